"""Heads, channels or filters side by side as small tiles, and the ways to choose among slices."""

import math
from collections.abc import Callable
from html import escape
from typing import NamedTuple

from minidl.diagnose.indexing import Index
from minidl.viz.grids.overlays import INK
from minidl.viz.grids.slices import Slices
from minidl.viz.lettering import label_text, text_width
from minidl.viz.picture import Sketch, box, caption, colour, label

CONTROL = 24  # pixels: the least size of anything to click
_LARGEST, _GAP, _LINE = 48, 3, 15
_INERT = "pointer-events:none"


class Sheet(NamedTuple):
    """How tiles are set out. If `rows` times `columns` is too few, they come in pages."""

    rows: int
    columns: int
    side: int
    is_numbered: bool

    @staticmethod
    def fitting(count: int, width: float, height: float) -> "Sheet":
        """With the largest tiles of which all fit, under a line for the title."""
        is_numbered = count <= 6
        for side in range(_LARGEST, CONTROL - 1, -4):
            rows = max(int((height - _LINE) // (side + _GAP + _LINE * is_numbered)), 1)
            columns = max(int(width // (side + _GAP)), 1)
            if rows * columns >= count:
                columns = math.ceil(count / rows)
                return Sheet(math.ceil(count / columns), columns, side, is_numbered)
        return Sheet(rows, columns, CONTROL, is_numbered)

    @property
    def width(self) -> int:
        return self.columns * (self.side + _GAP) + _GAP

    def page(self, count: int, chosen: int) -> range:
        size = self.rows * self.columns
        return range(chosen - chosen % size, count)[:size]

    def draw(
        self, title: str, tiles: dict[int, tuple[str, str]], chosen: int | None, role: str
    ) -> Sketch:
        """`tiles` has the picture and the name of each, by its place along the axis."""
        width = max(self.width, text_width(title))
        top = _LINE + 1 if title else 2
        parts, pitch = [label(title, width / 2, 11)], self.side + _GAP + _LINE * self.is_numbered
        for count, (place, (picture, name)) in enumerate(tiles.items()):
            row, column = divmod(count, self.columns)
            tile = f"<title>{escape(name)}</title>{picture}"
            tile += box(0, 0, self.side, self.side, role, style=f"{_INERT};stroke-width:1")
            if place == chosen:  # dark against the tile, and then the opposite of the page
                tile += box(-1, -1, self.side + 2, self.side + 2, "text", style=_INERT)
                inside = f"{_INERT};stroke:{INK};stroke-width:2"
                tile += box(1, 1, self.side - 2, self.side - 2, "text", style=inside)
            if self.is_numbered:
                short = label_text(name, self.side // 7)
                tile += label(short, self.side / 2, self.side + 13, "text")
            x = (width - self.width) // 2 + _GAP + column * (self.side + _GAP)
            parts.append(Sketch(tile, 0, 0).at(x, top + row * pitch))
        return Sketch("".join(parts), width, top + self.rows * pitch)


def head(grid: Slices, leading: Index, axis: int, first: int, step: int, count: int = 0) -> Sketch:
    """Which place, or run of `count` places, shows. If cells can be clicked, arrows go on."""
    size, name = grid.values.shape[axis], label_text(grid.axes[axis].name or "")
    if count:
        words, widest = f"{name} {first}–{first + count - 1}", f"{name} {size}–{size}"
    elif name:
        words, widest = grid.name_of(axis, first), grid.name_of(axis, size - 1)
        widest = "n" * min(grid.longest, 12) if grid.axes[axis].labels else widest
    else:
        words, widest = (f"[{':, ' * axis}{place}]" for place in (first, size))
    if grid.key is None:
        return caption(f"{words} of {size:,}")

    def token_for(way: int) -> str:
        cell = [*leading, *grid.centre[len(leading) :]]
        cell[axis] = min(first + way * step, size - 1) if count else first + way
        is_last = count and way > 0 and first + count >= size
        cell[axis] = 0 if is_last else size - 1 if cell[axis] < 0 else cell[axis] % size
        return grid.token(tuple(cell))

    return _turner(words, widest, token_for)


def _turner(words: str, widest: str, token_for: Callable[[int], str]) -> Sketch:
    """◀ words ▶. It is as wide as its widest words, so that the arrows stay where they are."""
    width = max(text_width(words), text_width(widest)) + 2 * CONTROL - 8
    parts = [label(words, width / 2, 16, "text")]
    for way, x, arrow in ((-1, 0, "M14 7v10l-8 -5z"), (1, width - CONTROL, "M10 7v10l8 -5z")):
        button = (
            f'<path d="{arrow}" style="fill:{colour("forward")}"/><rect width="{CONTROL}" '
            f'height="{CONTROL}" fill="transparent" data-pick="{token_for(way)}"/>'
        )
        parts.append(Sketch(button, 0, 0).at(x, 0))
    return Sketch("".join(parts), width, CONTROL - 2)
