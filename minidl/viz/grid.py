"""A tensor as a grid of cells: digits when it is small, a heat map when it is not.

The last two axes make the grid, and a tensor with more shows a few of its slices. Whatever the
tensor's size, the drawing fits the room that it is given.
"""

import functools
import math
import re
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from minidl.diagnose.why.probe import Index
from minidl.engine import Array
from minidl.graph.text import number
from minidl.viz import heatmap, theme
from minidl.viz.overlays import INK, Band, fences, outline, rings, scale_bar
from minidl.viz.picture import Drawing, beside, box, caption, colour, label, stacked, text_width

MOST_DIGITS = 10  # rows or columns
_MOST_BLOCKS = 128  # along each side of a heat map
_MOST_SLICES = 8


# From the most room to the least. Short digits drop the leading 0, as in -.25 and 1.5.
Style = Literal["full", "digits", "short", "heat"]


def cell_text(value: Any, style: Style, limit: float) -> str:
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, complex):
        return number(value, 3 if style == "full" else 2)
    is_fraction = isinstance(value, float) and math.isfinite(value) and not value.is_integer()
    if style == "short" and is_fraction and 0.001 <= limit < 100:
        decimals = 1 - math.floor(math.log10(limit))
        if abs(value) < 1 <= limit < 10:
            decimals += 1  # in the room of the 0 that is left out
        return re.sub(r"^(-?)0\.", r"\1.", f"{value:.{max(decimals, 1)}f}")
    text = number(value, 4 if style == "full" else 2 if abs(value) < 1 else 3)
    looks_whole = is_fraction and len(text) <= 2 and abs(value) < 10
    return f"{text}.0" if looks_whole else text  # 0.9997 is not 1


@dataclass
class Grid:
    values: Array
    role: str = "forward"  # the colour of its frame
    marks: Array | None = None  # the cells to outline
    focus: Index | None = None  # a cell whose slice must show
    bands: list[Band] = field(default_factory=list)
    faded: Array | None = None  # cells that are only copies, or were masked out
    key: str | None = None  # makes the cells clickable, with tokens that start with it
    hidden: bool = False  # question marks in place of the numbers
    style: Style = "digits"  # if it is small enough for digits at all
    limit: float | None = None  # of the colour scale, if it is shared with other grids
    saturates: bool = False  # let the largest cells run off the scale, so that the rest show
    room: tuple[float, float] = (320, 320)

    @property
    def plane(self) -> tuple[int, int]:
        """The rows and columns of one slice. A vector is one row."""
        rows, columns = (1, 1, *self.values.shape)[-2:]
        return rows, columns

    @property
    def shows_digits(self) -> bool:
        return max(self.plane) <= MOST_DIGITS and self.style != "heat"

    @functools.cached_property
    def summary(self) -> heatmap.Summary:
        return heatmap.summary(self.values)

    @functools.cached_property
    def scale_end(self) -> float:
        """One weight of 1 would turn all the rest of an attention map white."""
        if self.saturates and not self.shows_digits:
            first = self._matrix(self.values, (0,) * (self.values.ndim - 2))
            sizes = np.abs(heatmap.shrunk(heatmap.real(first), *self._blocks()))
            sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
            if sizes.size and (typical := float(np.quantile(sizes, 0.97))) < self.summary.limit / 3:
                return typical
        return self.limit or self.summary.limit

    def slice_width(self) -> float:
        """About how wide one slice is drawn, with its title."""
        leading = (0,) * (self.values.ndim - 2)
        if not self.values.size:
            return 60
        title = 36 + (36 if self.key else 20) * len(leading) if leading else 0
        if self.shows_digits:
            return max(self._cell_width(leading) * self.plane[1] + 6, title)
        return max(self._heat_size()[0] + 6, title)

    def slices(self) -> list[Index]:
        """The leading indices of the slices to show: as many as fit, the marked ones first."""
        leading = self.values.shape[:-2]
        if not leading:
            return [()]
        total = math.prod(leading)
        wish = self.focus or self.summary.first_bad
        first = int(np.ravel_multi_index(wish[:-2], leading)) if wish else 0
        width = self.slice_width()
        count = int(np.clip((self.room[0] + 8) // (width + 8), 1, _MOST_SLICES))
        chosen = list(range(first - first % count, total)[:count])
        if self.marks is not None and self.focus is None and self.marks.any():
            chosen = np.flatnonzero(self.marks.any(axis=(-2, -1)))[:count].tolist()
        return [tuple(map(int, np.unravel_index(flat, leading))) for flat in chosen]

    def token(self, index: Index) -> str:
        return f"{self.key}:{','.join(map(str, index))}"

    def cell_at(self, leading: Index, x: float, y: float) -> Index:
        """The cell that gave a heat map its colour at a point. x and y run from 0 to 1."""
        matrix, spans = self._matrix(self.values, leading), []
        for size, most, share in zip(self.plane, self._blocks(), (y, x), strict=True):
            cuts = heatmap.edges(size, most)
            block = min(int(share * (len(cuts) - 1)), len(cuts) - 2)
            spans.append(slice(cuts[block], cuts[block + 1]))
        block_values = np.abs(heatmap.real(matrix[tuple(spans)]).astype(float))
        row, column = np.unravel_index(block_values.argmax(), block_values.shape)
        return self._index(leading, int(spans[0].start + row), int(spans[1].start + column))

    def draw(self) -> Drawing:
        if self.values.size == 0:
            dashed = box(1, 1, 58, 24, self.role, style="stroke-dasharray:4 3")
            return Drawing(dashed + label("empty", 30, 17), 60, 26)
        return beside([self._titled(leading) for leading in self.slices()])

    def legend(self) -> Drawing:
        """The colour scale, and a count of what is not finite."""
        parts = []
        if self.values.size > 1 and self.values.dtype.kind != "b" and not self.hidden:
            is_open, is_complex = self.scale_end < self.summary.limit, self.values.dtype.kind == "c"
            parts.append(scale_bar(self.scale_end, is_open, is_complex, self.summary.low < 0))
        if self.values.size > 1 and not self.hidden:
            counts = {"NaN": self.summary.nans, "inf": self.summary.infinities}
            if words := ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count):
                width = text_width(words, 13)
                parts.append(
                    Drawing(label(words, width / 2, 12, "error", "font-weight:600"), width, 16)
                )
        return beside(parts) if parts else Drawing("", 0, 16)

    def block_shape(self) -> tuple[int, int]:
        """How many cells one square of the heat map stands for, at most."""
        rows, columns = (-(-n // most) for n, most in zip(self.plane, self._blocks(), strict=True))
        return rows, columns

    def _matrix(self, array: Array, leading: Index) -> Array:
        return np.reshape(array[leading], self.plane)

    def _index(self, leading: Index, row: int, column: int) -> Index:
        return (*leading, *(row, column)[2 - min(self.values.ndim, 2) :])

    def _heat_size(self) -> tuple[int, int]:
        """Square cells if they fit. A long thin matrix is stretched, to stay visible."""
        rows, columns = self.plane
        height = self.room[1] - (18 if self.values.ndim > 2 else 0)  # less the slice's title
        side = min(self.room[0] / columns, height / rows, 16)
        side = math.floor(side) if side >= 2 else side
        width, height = (max(count * side, min(count * 16, 48)) for count in (columns, rows))
        return round(width), round(height)

    def _blocks(self) -> tuple[int, int]:
        width, height = self._heat_size()
        most = _MOST_BLOCKS // (2 if self.values.ndim > 2 else 1)
        return min(height, most), min(width, most)

    def _titled(self, leading: Index) -> Drawing:
        """One slice under its indices. If cells can be clicked, arrows lead to other slices."""
        if not leading:
            return self._slice(leading)
        parts, width = [], text_width(f"{leading}, :, :")
        for axis, i in enumerate(leading):
            if self.key is not None and self.values.shape[axis] > 1:
                parts.append(f"{self._arrow(leading, axis, -1)}{i}{self._arrow(leading, axis, 1)}")
                width += 20
            else:
                parts.append(str(i))
        place = f'x="{width / 2}" y="13" style="fill:{colour("muted")}"'
        heads = [Drawing(f"<text {place}>[{', '.join(parts)}, :, :]</text>", width, 17)]
        for band in self.bands:
            if band.axis < len(leading) and band.start <= leading[band.axis] < band.stop:
                heads.append(caption(band.name, "text"))
        return stacked([beside(heads, 2), self._slice(leading)])

    def _arrow(self, leading: Index, axis: int, way: int) -> str:
        index = [*leading, *(self.focus or (0, 0))[-2:]]
        index[axis] = (index[axis] + way) % self.values.shape[axis]
        link = f'data-pick="{self.token(tuple(index))}" style="fill:{colour("forward")}"'
        return f"<tspan {link}>{'◀' if way < 0 else '▶'}&#xFE0E;</tspan>"

    def _slice(self, leading: Index) -> Drawing:
        cells, width, height = self._digits(leading) if self.shows_digits else self._heat(leading)
        over, left, top = fences(self.bands, self.values.shape, width, height)
        over += box(-1, -1, width + 2, height + 2, self.role, style="stroke-width:2")
        if self.marks is not None:
            marks = self._matrix(self.marks, leading)
            marks = marks if self.shows_digits else heatmap.shrunk(marks, *self._blocks()) > 0
            over += outline(marks, width, height)
        body = Drawing(f'{cells}<g pointer-events="none">{over}</g>', width, height)
        return Drawing(body.at(left + 3, top + 3), left + width + 6, top + height + 6)

    def _texts(self, leading: Index) -> list[str]:
        values = self._matrix(self.values, leading).ravel().tolist()
        return [
            "?" if self.hidden else cell_text(v, self.style, self.summary.limit) for v in values
        ]

    def _cell_width(self, leading: Index) -> float:
        return max(28, max(map(text_width, self._texts(leading))) + 5)

    def _digits(self, leading: Index) -> Drawing:
        matrix = self._matrix(self.values, leading)
        texts = self._texts(leading)
        width, height = self._cell_width(leading), 23 if len(matrix) <= 6 else 18
        colours = self._colours(heatmap.real(matrix), leading)
        cells = []
        for (row, column), text in zip(np.ndindex(self.plane), texts, strict=True):
            x, y, index = column * width, row * height, self._index(leading, row, column)
            pick = f' data-pick="{self.token(index)}"' if self.key else ""
            ink = ' font-weight="600"' if self.marks is not None and self.marks[index] else ""
            if not (self.hidden or np.isfinite(matrix[row, column])):
                ink += ' fill="#fff"'
            elif self.faded is not None and self.faded[index]:
                ink += f' fill="{theme.LIGHT["muted"]}"'
            cells.append(
                f'<g{pick}><rect x="{x}" y="{y}" width="{width}" height="{height}" '
                f'stroke="#e4e7eb" fill="{theme.hex_of(colours[row, column])}"/>'
                f'<text x="{x + width / 2:g}" y="{y + height / 2 + 4:g}"{ink}>{text}</text></g>'
            )
        body = f'<g fill="{INK}">{"".join(cells)}</g>'
        return Drawing(body, width * self.plane[1], height * self.plane[0])

    def _heat(self, leading: Index) -> Drawing:
        width, height = self._heat_size()
        blocks = heatmap.shrunk(heatmap.real(self._matrix(self.values, leading)), *self._blocks())
        pick = f' data-pick-at="{self.token(leading)}"' if self.key else ""
        uri = heatmap.png_uri(self._colours(blocks, leading))
        image = (
            f'<image width="{width}" height="{height}" preserveAspectRatio="none"{pick} '
            f'style="image-rendering:pixelated" href="{uri}"/>'
        )
        return Drawing(
            image if self.hidden else image + rings(blocks, width, height), width, height
        )

    def _colours(self, blocks: Array, leading: Index) -> Array:
        shown = np.zeros(blocks.shape) if self.hidden else blocks.astype(float)
        if self.faded is not None:
            faded = heatmap.shrunk(~self._matrix(self.faded, leading), *blocks.shape) == 0
            shown = np.where(faded, shown * 0.3, shown)
        return theme.scale(shown, self.scale_end)
