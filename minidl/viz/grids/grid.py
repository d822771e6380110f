"""A tensor as a grid of cells: digits when it is small, a heat map or a photo when it is not.

The last two axes make the grid, and a tensor with more shows a few of its slices. Whatever the
tensor's size, the drawing fits the room that it is given.
"""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, Literal

import numpy as np

from minidl.diagnose.indexing import Index, largest_cell, unravel
from minidl.engine import Array
from minidl.ops.labelling import Labels
from minidl.viz import theme
from minidl.viz.grids import heatmap, photos, rulers
from minidl.viz.grids.digits import Digits, Style
from minidl.viz.grids.multiples import Sheet, head
from minidl.viz.grids.overlays import INK, Band, fences, grey_bar, outline, rings, scale_bar
from minidl.viz.grids.rulers import Ruler
from minidl.viz.grids.slices import Slices
from minidl.viz.lettering import label_text, text_width
from minidl.viz.picture import Sketch, beside, box, caption, in_line, label, stacked

MOST_DIGITS = 10  # rows or columns
_MOST_BLOCKS = 128  # along each side of a heat map
_MOST_SLICES = 8


@dataclass
class Grid(Slices):
    role: str = "forward"  # the colour of its frame
    bands: list[Band] = field(default_factory=list)
    faded: Array | None = None  # cells that are only copies, or were masked out
    hidden: bool = False  # question marks in place of the numbers
    style: Style = "digits"  # if it is small enough for digits at all
    limit: float | None = None  # of the colour scale, if it is shared with other grids
    saturates: bool = False  # let the largest cells run off the scale, so that the rest show
    room: tuple[float, float] = (320, 320)
    is_tight: bool = False  # a short colour scale, and none under digits
    frozen: bool = False  # a parameter that does not learn

    # What follows from its axes.
    words: Labels | None = None  # written in place of the whole numbers 0, 1, 2...
    photo: bool = False
    is_bare: bool = False  # without rulers
    # An axis whose slices all show as tiles, which are beside the chosen slice or in its place.
    tiled: int | None = None
    tiles: Literal["beside", "alone"] = "beside"
    tile_room: float = 110
    follows: Collection[int] = ()  # axes along which another grid says which place shows

    def but(self, **changes: Any) -> "Grid":
        """The same values drawn another way. They are not read again for their range."""
        changes.setdefault("kept", dict(self.kept))
        other = replace(self, **changes)
        if self.values.size:
            other.summary = self.summary
        return other

    @property
    def shows_digits(self) -> bool:
        is_small = max(self.plane) <= MOST_DIGITS and self.style != "heat"
        return is_small and not self.photo and (self.tiled is None or self.tiles == "beside")

    @property
    def is_colour(self) -> bool:
        return self.photo and photos.channels_of(self.axes, self.values.shape) == 3

    def slices(self) -> list[Index]:
        """The leading indices of the slices to show: as many as fit, the marked ones first."""
        leading = self.values.shape[:-2]
        if not leading or any(axis.name for axis in self.axes):
            return [self.centre[:-2]]
        first = int(np.ravel_multi_index(self.centre[:-2], leading))
        count = int(np.clip((self.room[0] + 8) // (self.slice_width() + 8), 1, _MOST_SLICES))
        chosen = list(range(first - first % count, math.prod(leading))[:count])
        if self.marks is not None and self.focus is None and self.marks.any():
            chosen = np.flatnonzero(self.marks.any(axis=(-2, -1)))[:count].tolist()
        return [unravel(flat, leading) for flat in chosen]

    def cell_at(self, leading: Index, x: float, y: float) -> Index:
        """The cell that gave a heat map its colour at a point. x and y run from 0 to 1."""
        matrix, spans = self.matrix(self.values, leading), []
        for size, most, share in zip(self.plane, self._blocks(), (y, x), strict=True):
            cuts = heatmap.edges(size, most)
            block = min(int(share * (len(cuts) - 1)), len(cuts) - 2)
            spans.append(slice(cuts[block], cuts[block + 1]))
        block_values = np.abs(heatmap.real(matrix[tuple(spans)]).astype(float))
        row, column = largest_cell(block_values)
        return self.index(leading, int(spans[0].start + row), int(spans[1].start + column))

    # Its numbers.

    @functools.cached_property
    def digits(self) -> Digits:
        """Chosen for the whole tensor if that is small, so that its slices can be compared."""
        is_small = self.values.size <= 1000
        cells = self.values if is_small else self.matrix(self.values, self.centre[:-2])
        return Digits.chosen_for(np.asarray(cells), self.style)

    @functools.cached_property
    def scale_end(self) -> float:
        """One weight of 1 would turn all the rest of an attention map white."""
        is_whole = self.tiled is None  # one tile says little about the others
        if self.saturates and is_whole and not self.shows_digits:
            first = self.matrix(self.values, (0,) * (self.values.ndim - 2))
            sizes = np.abs(heatmap.shrunk(heatmap.real(first), *self._blocks()))
            sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
            if sizes.size and (typical := float(np.quantile(sizes, 0.97))) < self.summary.limit / 3:
                return typical
        return self.limit or self.summary.limit

    # The whole drawing.

    def draw(self) -> Sketch:
        if self.values.size == 0:
            dashed = box(1, 1, 58, 24, self.role, style="stroke-dasharray:4 3")
            return Sketch(dashed + label("empty", 30, 17), 60, 26)
        return beside([self._titled(leading) for leading in self.slices()])

    def slice_width(self) -> float:
        """How wide one slice is drawn, with its title and its tiles."""
        if not self.values.size:
            return 60
        return self._titled((0,) * (self.values.ndim - 2), is_blank=True).width

    def legend(self) -> Sketch:
        """The factor of the digits, the colour scale, and a count of what is not finite."""
        if self.values.size <= 1 or self.hidden:
            return Sketch("", 0, 0)
        parts, kind = [], self.values.dtype.kind
        if self.shows_digits and self.digits.factor:
            parts.append(_strong(self.digits.factor, "text"))
        if self.photo:
            parts.append(grey_bar(*self.black_and_white))
        elif kind != "b" and not (self.shows_digits and (self.words or self.is_tight)):
            is_open = self.scale_end < self.summary.limit
            signed = self.summary.low < 0
            parts.append(scale_bar(self.scale_end, is_open, kind == "c", signed, self.is_tight))
        counts = {"NaN": self.summary.nans, "inf": self.summary.infinities}
        if words := ", ".join(f"{count:,} {name}" for name, count in counts.items() if count):
            parts.append(_strong(words, "error"))
        return beside(parts) if parts else Sketch("", 0, 0)

    def block_shape(self) -> tuple[int, int]:
        """How many cells one square of the heat map stands for, at most."""
        rows, columns = (-(-n // most) for n, most in zip(self.plane, self._blocks(), strict=True))
        return rows, columns

    def _titled(self, leading: Index, is_blank: bool = False) -> Sketch:
        """One slice, under the words that say which it is, and beside the tiles of the others."""
        parts = [] if self.tiled is None else [self._sheet(leading, self.tiled, is_blank)]
        if not parts or self.tiles == "beside":
            parts.append(self.framed(leading, is_blank))
        body, heads = in_line(parts, gap=4), self._heads(leading)
        lines: list[list[Sketch]] = []
        for words in heads:
            if not lines or beside([*lines[-1], words], 2).width > max(body.width, 150):
                lines.append([])
            lines[-1].append(words)
        return stacked([*(beside(line, 2) for line in lines), body])

    def _heads(self, leading: Index) -> list[Sketch]:
        shape, heads = self.values.shape, []
        if leading and not self.key and not any(axis.name for axis in self.axes):
            heads.append(caption(f"[{', '.join(map(str, leading))}, :, :]"))
        else:
            for axis, place in enumerate(leading):
                is_merged = self.is_colour and axis == len(leading) - 1
                if shape[axis] > 1 and axis not in (self.tiled, *self.follows) and not is_merged:
                    heads.append(head(self, leading, axis, place, 1))
                elif axis == self.tiled and (page := len(self._page(leading, axis))) < shape[axis]:
                    size = self._sheet_plan.rows * self._sheet_plan.columns
                    heads.append(head(self, leading, axis, place - place % size, size, page))
        for axis, (places, why) in self.kept.items():
            if not why and axis not in self.follows:  # a page of neighbours
                heads.append(head(self, leading, axis, places[0], len(places), len(places)))
        for band in self.bands:
            if band.axis < len(leading) and band.start <= leading[band.axis] < band.stop:
                heads.append(caption(band.name, "text"))
        return heads

    # The tiles.

    @property
    def _sheet_plan(self) -> Sheet:
        return Sheet.fitting(self.values.shape[self.tiled or 0], self.tile_room, self.room[1] + 20)

    def _page(self, leading: Index, axis: int) -> range:
        return self._sheet_plan.page(self.values.shape[axis], leading[axis])

    def _sheet(self, leading: Index, axis: int, is_blank: bool) -> Sketch:
        plan, tiles, (name, labels, _) = self._sheet_plan, {}, self.axes[axis]
        is_alone = self.tiles == "alone"
        for place in () if is_blank else self._page(leading, axis):
            at = (*leading[:axis], place, *leading[axis + 1 :])
            same_cell = f' data-pick="{self.token((*at, *self.centre[-2:]))}"'
            link = f' data-pick-at="{self.token(at)}"' if is_alone else same_cell
            tile = self._image(at, plan.side, plan.side, (plan.side,) * 2, link if self.key else "")
            if is_alone and self.marks is not None:
                marks = heatmap.shrunk(self.matrix(self.marks, at), plan.side, plan.side) > 0
                tile += f'<g pointer-events="none">{outline(marks, plan.side, plan.side)}</g>'
            tiles[place] = tile, label_text(labels[place]) if labels else str(place)
        chosen = None if is_alone else leading[axis]
        is_paged = plan.rows * plan.columns < self.values.shape[axis]  # the arrows have its name
        return plan.draw("" if is_paged else label_text(name or ""), tiles, chosen, self.role)

    # One slice.

    def framed(self, leading: Index, is_blank: bool = False) -> Sketch:
        """Its cells in their frame. A blank one is only good for measuring."""
        width, height = self._digits_size(leading) if self.shows_digits else self._heat_size()
        over, left, top = fences([] if self.kept else self.bands, self.values.shape, width, height)
        dashes = ";stroke-dasharray:5 3" if self.frozen else ""
        over += box(-1, -1, width + 2, height + 2, self.role, style=f"stroke-width:2{dashes}")
        cells = ""
        if not is_blank:
            cells = (self._digits if self.shows_digits else self._heat)(leading, width, height)
        if self.marks is not None and not is_blank:
            marks = self.matrix(self.marks, leading)
            if self.is_colour:
                marks = self.marks[leading[:-1]].any(axis=0)
            marks = marks if self.shows_digits else heatmap.shrunk(marks, *self._blocks()) > 0
            over += outline(marks, width, height, on_photo=self.photo)
        body = Sketch(f'{cells}<g pointer-events="none">{over}</g>', width, height)
        if left or top:  # the bands' names are where the rulers would be
            return Sketch(body.at(left + 3, top + 3), left + width + 6, top + height + 6)
        rows, columns = map(self._ruler, self.sides)
        return rulers.around(body, rows, columns, self.longest)

    def _ruler(self, axis: int | None) -> Ruler:
        if axis is None or self.is_bare or photos.has_pixels(self.axes):
            return Ruler()
        (name, labels, _), places = self.axes[axis], self.places(axis)
        title = label_text(name or "", 2 * self.longest - 6) if self.values.shape[axis] > 1 else ""
        first = places.index(self.centre[axis]) if self.centre[axis] in places else None
        if axis not in self.kept:
            return Ruler(title, labels or (), first)
        return Ruler(title, [labels[i] if labels else str(i) for i in places], first)

    def _texts(self, leading: Index) -> list[str]:
        values = self.matrix(self.values, leading).ravel().tolist()
        if self.hidden:
            return ["?"] * len(values)
        names = self.words if self.words and self.values.dtype.kind in "iu" else ()
        named = {
            v: label_text(names[v], self.longest) for v in values if names and 0 <= v < len(names)
        }
        return [named[v] if v in named else self.digits.text(v) for v in values]

    def _digits_size(self, leading: Index) -> tuple[float, float]:
        rows, columns = self.plane
        width = max(28, max(map(text_width, self._texts(leading))) + 5)
        heads = self._ruler(self.sides[1]).labels
        widest = max(
            (text_width(label_text(words, self.longest)) + 6 for words in heads), default=0
        )
        width = max(width, widest) if widest <= width + 16 else width  # or else they are slanted
        height = self.room[1] - (0 if not heads else 16 if widest <= width else rulers.rise(widest))
        return width * columns, int(np.clip(height // rows, 15, 23)) * rows

    def _digits(self, leading: Index, whole_width: float, whole_height: float) -> str:
        matrix = self.matrix(self.values, leading)
        width, height = whole_width / self.plane[1], whole_height / self.plane[0]
        colours = self._colours(heatmap.real(matrix), leading)
        cells = []
        for (row, column), text in zip(np.ndindex(self.plane), self._texts(leading), strict=True):
            x, y, index = column * width, row * height, self.index(leading, row, column)
            pick = f' data-pick="{self.token(index)}"' if self.key else ""
            ink = ' font-weight="600"' if self.marks is not None and self.marks[index] else ""
            if not (self.hidden or np.isfinite(matrix[row, column])):
                ink += ' fill="#fff"'
            elif self.faded is not None and self.faded[index]:
                ink += f' fill="{theme.LIGHT["muted"]}"'
            cells.append(
                f'<g{pick}><rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" '
                f'stroke="#e4e7eb" fill="{theme.hex_of(colours[row, column])}"/><text '
                f'x="{x + width / 2:g}" y="{y + height / 2 + 4:g}"{ink}>{escape(text)}</text></g>'
            )
        return f'<g fill="{INK}">{"".join(cells)}</g>'

    def _heat_size(self) -> tuple[int, int]:
        """Square cells if they fit. A long thin matrix is stretched, to stay visible, and a
        labelled one to fit its labels."""
        rows, columns = self.plane
        side = min(self.room[0] / columns, self.room[1] / rows, 16)
        side = math.floor(side) if side >= 2 else side
        sizes = []
        for axis, count, room in zip(self.sides, self.plane, self.room[::-1], strict=True):
            is_labelled = axis is not None and (self.axes[axis].labels or axis in self.kept)
            least = 1.0 if self.photo else min(count * 16, 48)
            if is_labelled:
                is_few = count <= 8 and axis == self.sides[1]
                least = count * rulers.PITCH if is_few else min(count * rulers.PITCH, room)
            sizes.append(round(max(count * side, least)))
        return sizes[1], sizes[0]

    def _blocks(self) -> tuple[int, int]:
        width, height = self._heat_size()
        most = _MOST_BLOCKS // (2 if self.values.ndim > 2 else 1)
        most = 2 * _MOST_BLOCKS if self.photo else most
        return min(height, most), min(width, most)

    def _heat(self, leading: Index, width: float, height: float) -> str:
        pick = f' data-pick-at="{self.token(leading)}"' if self.key and not self.kept else ""
        image = self._image(leading, width, height, self._blocks(), pick)
        if not (self.key and self.kept):
            return image
        # An excerpt changes from click to click, so each patch of it must say which cell it is.
        rows, columns = (min(count, 10) for count in self.plane)
        for row, column in np.ndindex(rows, columns):
            cell = self.cell_at(leading, (column + 0.5) / columns, (row + 0.5) / rows)
            image += (
                f'<rect x="{column * width / columns:.1f}" y="{row * height / rows:.1f}" '
                f'width="{width / columns:.1f}" height="{height / rows:.1f}" fill="transparent" '
                f'data-pick="{self.token(cell)}"/>'
            )
        return image

    def _image(
        self, leading: Index, width: float, height: float, most: tuple[int, int], link: str
    ) -> str:
        blocks = heatmap.shrunk(heatmap.real(self.matrix(self.values, leading)), *most)
        if self.photo and not self.hidden:
            channels = self.values[leading[:-1]] if self.is_colour else self.values[leading][None]
            colours = photos.pixels(channels, self.black_and_white, *most)
        else:
            colours = self._colours(blocks, leading)
        image = (
            f'<image width="{width}" height="{height}" preserveAspectRatio="none"{link} '
            f'style="image-rendering:pixelated" href="{heatmap.png_uri(colours)}"/>'
        )
        return image if self.hidden else image + rings(blocks, width, height)

    @property
    def black_and_white(self) -> tuple[float, float]:
        return photos.black_and_white(self.summary, self.values.dtype)

    def _colours(self, blocks: Array, leading: Index) -> Array:
        is_plain = self.hidden or (self.words and self.shows_digits)  # a class has no size
        shown = np.zeros(blocks.shape) if is_plain else blocks.astype(float)
        if self.faded is not None:
            faded = heatmap.shrunk(~self.matrix(self.faded, leading), *blocks.shape) == 0
            shown = np.where(faded, shown * 0.3, shown)
        return theme.scale(shown, self.scale_end)


def _strong(words: str, role: str) -> Sketch:
    width = text_width(words, 13)
    return Sketch(label(words, width / 2, 12, role, "font-weight:600"), width, 16)
