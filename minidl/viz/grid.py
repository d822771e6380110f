"""A tensor as a grid of cells: digits when it is small, a heat map when it is not.

The last two axes make the grid, and a tensor with more shows a few of its slices. Whatever the
tensor's size, the drawing fits the room that it is given.
"""

import functools
import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from minidl.core.dtypes import Array
from minidl.core.lod import LoD
from minidl.diagnose.arithmetic import number
from minidl.diagnose.probe import Index
from minidl.viz import heatmap, theme
from minidl.viz.picture import Drawing, beside, box, colour, label, line, stacked, text_width

MOST_DIGITS = 10  # rows or columns
_MOST_BLOCKS = 128  # along each side of a heat map
_MOST_SLICES, _MOST_BANDS, _MOST_RINGS, _MOST_EDGES = 8, 64, 12, 400
_INK = theme.LIGHT["text"]  # cells keep their light colours on a dark page


class Band(NamedTuple):
    """A stretch of one axis, fenced off and named: a piece of a concat, a sequence, a block."""

    axis: int
    start: int
    stop: int
    name: str


def sequence_bands(lod: LoD) -> list[Band]:
    """The innermost sequences. In a nested LoD, 1.0 is the first of the second group."""
    if not lod or len(lod[-1]) > _MOST_BANDS + 1:
        return []
    names = [str(i) for i in range(len(lod[0]) - 1)]
    for level in lod[:-1]:
        groups = zip(names, pairwise(level), strict=True)
        names = [f"{name}.{i}" for name, (start, stop) in groups for i in range(stop - start)]
    spans = zip(names, pairwise(lod[-1]), strict=True)
    return [Band(0, start, stop, f"seq {name}") for name, (start, stop) in spans]


def cell_text(value: Any, digits: int = 0) -> str:
    if isinstance(value, bool):
        return "T" if value else "F"
    return number(value, digits or (2 if isinstance(value, complex) or abs(value) < 1 else 3))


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
    digits: int = 0  # significant ones. 0 is as few as still tell the cells apart.
    room: tuple[float, float] = (320, 320)

    @property
    def plane(self) -> tuple[int, int]:
        """The rows and columns of one slice. A vector is one row."""
        rows, columns = (1, 1, *self.values.shape)[-2:]
        return rows, columns

    @property
    def shows_digits(self) -> bool:
        return max(self.plane) <= MOST_DIGITS

    @functools.cached_property
    def summary(self) -> heatmap.Summary:
        return heatmap.summary(self.values)

    def slices(self) -> list[Index]:
        """The leading indices of the slices to show: as many as fit, the marked ones first."""
        leading = self.values.shape[:-2]
        if not leading:
            return [()]
        total = math.prod(leading)
        wish = self.focus or self.summary.first_bad
        first = int(np.ravel_multi_index(wish[:-2], leading)) if wish else 0
        width = 40 * self.plane[1] if self.shows_digits else self._heat_size()[0]
        count = int(
            np.clip((self.room[0] + 8) // (max(width, 24 * self.values.ndim) + 8), 1, _MOST_SLICES)
        )
        chosen = list(range(first - first % count, total)[:count])
        if self.marks is not None and self.focus is None and self.marks.any():
            chosen = np.flatnonzero(self.marks.any(axis=(-2, -1)))[:count].tolist()
        return [tuple(map(int, np.unravel_index(flat, leading))) for flat in chosen]

    def token(self, index: Index) -> str:
        return f"{self.key}:{','.join(map(str, index))}"

    def cell_at(self, leading: Index, x: float, y: float) -> Index:
        """The cell at a point of a heat map, given in fractions: the one that gave it its colour."""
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
            parts.append(scale_bar(self.summary.limit, magnitude=self.values.dtype.kind == "c"))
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
        return array[(*leading, ...)].reshape(self.plane)

    def _index(self, leading: Index, row: int, column: int) -> Index:
        return (*leading, *(row, column)[2 - min(self.values.ndim, 2) :])

    def _heat_size(self) -> tuple[int, int]:
        """Square cells if they fit. A long thin matrix is stretched, to stay visible."""
        rows, columns = self.plane
        height = self.room[1] - 18 * (self.values.ndim > 2)
        side = min(self.room[0] / columns, height / rows, 16)
        side = math.floor(side) if side >= 2 else side
        return round(max(columns * side, min(columns * 16, 48))), round(
            max(rows * side, min(rows * 16, 48))
        )

    def _blocks(self) -> tuple[int, int]:
        width, height = self._heat_size()
        most = _MOST_BLOCKS // (2 if self.values.ndim > 2 else 1)
        return min(height, most), min(width, most)

    def _titled(self, leading: Index) -> Drawing:
        """One slice under its indices. Where cells can be clicked, arrows lead to its neighbours."""
        drawing = self._slice(leading)
        if not leading:
            return drawing
        parts = []
        for axis, i in enumerate(leading):
            size = self.values.shape[axis]
            can_move = self.key is not None and size > 1
            parts.append(
                f"{self._arrow(leading, axis, -1)}{i}{self._arrow(leading, axis, 1)}"
                if can_move
                else str(i)
            )
        owner = [
            b.name
            for b in self.bands
            if b.axis < len(leading) and b.start <= leading[b.axis] < b.stop
        ]
        width = text_width(f"{leading}:, :") + 20 * len(leading) * (self.key is not None)
        title = f'<text x="{width / 2}" y="12" style="fill:{colour("muted")}">[{", ".join(parts)}, :, :]</text>'
        heads = [Drawing(title, width, 16)]
        heads += [
            Drawing(label(name, text_width(name) / 2, 12, "text"), text_width(name), 16)
            for name in owner
        ]
        return stacked([beside(heads, 2), drawing])

    def _arrow(self, leading: Index, axis: int, way: int) -> str:
        index = [*leading, *(self.focus or (0, 0))[-2:]]
        index[axis] = (index[axis] + way) % self.values.shape[axis]
        paint = f"fill:{colour('forward')}"
        return f'<tspan data-pick="{self.token(tuple(index))}" style="{paint}">{"◂" if way < 0 else "▸"}</tspan>'

    def _slice(self, leading: Index) -> Drawing:
        cells = self._digits(leading) if self.shows_digits else self._heat(leading)
        _, width, height = cells
        over = box(-1, -1, width + 2, height + 2, self.role, style="stroke-width:2")
        if self.marks is not None:
            marks = self._matrix(self.marks, leading)
            marks = marks if self.shows_digits else heatmap.shrunk(marks, *self._blocks()) > 0
            over += _outline(marks, width, height)
        fences, left, top = self._fences(width, height)
        body = f'{cells.body}<g pointer-events="none">{over}{fences}</g>'
        return Drawing(
            Drawing(body, 0, 0).at(left + 3, top + 3), left + width + 6, top + height + 6
        )

    def _digits(self, leading: Index) -> Drawing:
        matrix = self._matrix(self.values, leading)
        texts = [
            ["?" if self.hidden else cell_text(v, self.digits) for v in row]
            for row in matrix.tolist()
        ]
        width = max(28, max(text_width(text) for row in texts for text in row) + 5)
        height = 23 if len(matrix) <= 6 else 18
        colours = self._colours(heatmap.real(matrix), leading)
        marks, faded = (
            np.zeros(self.plane, bool) if m is None else self._matrix(m, leading)
            for m in (self.marks, self.faded)
        )
        cells = []
        for (row, column), value in np.ndenumerate(matrix):
            x, y = column * width, row * height
            pick = f' data-pick="{self.token(self._index(leading, row, column))}"' * (
                self.key is not None
            )
            is_bad = not (self.hidden or np.isfinite(value))
            ink = ' fill="#fff"' if is_bad else ' fill="#6e7781"' * bool(faded[row, column])
            cells.append(
                f'<g{pick}><rect x="{x}" y="{y}" width="{width}" height="{height}" stroke="#e4e7eb" '
                f'fill="{theme.hex_of(colours[row, column])}"/><text x="{x + width / 2:g}" '
                f'y="{y + height / 2 + 4:g}"{ink}{" font-weight=%r" % "600" * bool(marks[row, column])}>'
                f"{texts[row][column]}</text></g>"
            )
        return Drawing(
            f'<g fill="{_INK}">{"".join(cells)}</g>', width * self.plane[1], height * len(matrix)
        )

    def _heat(self, leading: Index) -> Drawing:
        width, height = self._heat_size()
        blocks = heatmap.shrunk(heatmap.real(self._matrix(self.values, leading)), *self._blocks())
        pick = f' data-pick-at="{self.token(leading)}"' * (self.key is not None)
        body = (
            f'<image width="{width}" height="{height}" preserveAspectRatio="none"{pick} '
            f'style="image-rendering:pixelated" href="{heatmap.png_uri(self._colours(blocks, leading))}"/>'
        )
        bad = np.argwhere(~np.isfinite(blocks))
        if len(bad) <= _MOST_RINGS and not self.hidden:  # a lone pixel is easy to miss
            for y, x in (bad + 0.5) / blocks.shape * (height, width):
                ring = f'cx="{x:.1f}" cy="{y:.1f}" r="7" fill="none" pointer-events="none"'
                body += f'<circle {ring} stroke="{theme.hex_of(theme.NAN)}" stroke-width="2"/>'
        return Drawing(body, width, height)

    def _colours(self, blocks: Array, leading: Index) -> Array:
        shown = np.zeros(blocks.shape) if self.hidden else blocks.astype(float)
        if self.faded is not None:
            faded = heatmap.shrunk(~self._matrix(self.faded, leading), *blocks.shape) == 0
            shown = np.where(faded, shown * 0.3, shown)
        return theme.scale(shown, self.summary.limit)

    def _fences(self, width: float, height: float) -> tuple[str, float, float]:
        """Lines between the bands, and their names. Also the room that the names take."""
        parts, left, top = [], 0.0, 0.0
        for band in self.bands[:_MOST_BANDS]:
            back = self.values.ndim - band.axis  # 1 for columns, 2 for rows
            if back > 2 or band.start == band.stop:
                continue
            step = width / self.plane[1] if back == 1 else height / self.plane[0]
            start, stop = round(band.start * step, 1), round(band.stop * step, 1)
            if back == 1:
                fence, bracket = f"M{start} 0V{height}", f"M{start + 2} -5H{stop - 2}"
                fits, name = (
                    text_width(band.name) <= stop - start + 6,
                    label(band.name, (start + stop) / 2, -9),
                )
                top = max(top, 20 if fits else 5)
            else:
                fence, bracket = f"M0 {start}H{width}", f"M-5 {start + 2}V{stop - 2}"
                fits, name = (
                    stop - start >= 12,
                    label(band.name, -9, (start + stop) / 2 + 4, style="text-anchor:end"),
                )
                left = max(left, text_width(band.name) + 9 if fits else 5)
            if band.start:
                parts.append(
                    f'<path d="{fence}" stroke="{_INK}" stroke-width="1.5" stroke-dasharray="4 2"/>'
                )
            parts.append(line(bracket, "muted") * (stop - start > 5) + name * fits)
        return "".join(parts), left, top


def _outline(marks: Array, width: float, height: float) -> str:
    """The border of the marked cells, with straight runs joined."""
    dy, dx = height / marks.shape[0], width / marks.shape[1]
    padded, strokes = np.pad(marks, 1), []
    for is_level, borders in ((True, np.diff(padded, axis=0)), (False, np.diff(padded, axis=1).T)):
        places, ends = np.nonzero(np.diff(borders, axis=1))
        for at, start, stop in zip(places[::2], ends[::2], ends[1::2], strict=True):
            strokes.append(
                f"M{start * dx:.1f} {at * dy:.1f}H{stop * dx:.1f}"
                if is_level
                else f"M{at * dx:.1f} {start * dy:.1f}V{stop * dy:.1f}"
            )
    if len(strokes) > _MOST_EDGES:  # too scattered to trace, so draw round them all
        rows, columns = (np.flatnonzero(marks.any(axis)) for axis in (1, 0))
        around = np.zeros_like(marks)
        around[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
        return _outline(around, width, height)
    paint = (
        f'stroke="{_INK}" stroke-width="{2.2 if min(dx, dy) > 8 else 1.4}" stroke-linecap="square"'
    )
    return f'<path class="md-marks" d="{"".join(strokes)}" {paint}/>' if strokes else ""


def scale_bar(limit: float, magnitude: bool = False) -> Drawing:
    """The colour scale between its two ends, which are printed."""
    low, high = ("|z|: 0" if magnitude else cell_text(-limit)), cell_text(limit)
    left, steps = text_width(low) + 3, np.linspace(0 if magnitude else -1, 1, 7)
    bar = "".join(
        f'<rect x="{left + 6 * i}" y="4" width="6" height="8" fill="{theme.hex_of(shade)}"/>'
        for i, shade in enumerate(theme.scale(steps, 1))
    )
    ends = label(low, left - 3, 12, style="text-anchor:end") + label(
        high, left + 45, 12, style="text-anchor:start"
    )
    return Drawing(f'<g class="md-scale">{bar}{ends}</g>', left + 45 + text_width(high), 16)
