"""The slices of a tensor whose axes have names, each under its own name: heads, filters, photos."""

import math

import numpy as np

from minidl.diagnose.indexing import Index, unravel
from minidl.viz.grids import excerpts, photos
from minidl.viz.grids.grid import Grid
from minidl.viz.lettering import text_width
from minidl.viz.picture import Sketch, beside, caption, stacked

_WIDTH = 760
_MOST_SLICES, _MOST_DIGITS, _MOST_PIXELS = 64, 600, 64 * 48 * 48
_MOST_LINES = 3  # of one title


def gallery(whole: Grid) -> tuple[Sketch, Grid, int]:
    """The drawing, the grid as it was drawn, and how many slices are left out."""
    leading = whole.values.shape[: -3 if whole.is_colour else -2]
    total, cells = math.prod(leading), math.prod(excerpts.likeliest(whole).plane)
    has_labels = any(axis.labels for axis in whole.axes[-2:])
    count = min(total, 16 if has_labels else _MOST_SLICES)
    side = int(math.sqrt(_MOST_PIXELS / count))
    grid = whole.but(room=(min(side, 240 if has_labels else 128),) * 2, longest=14)
    if cells * count > _MOST_DIGITS:
        grid.style = "heat"
    whole = excerpts.likeliest(grid)
    first = int(np.ravel_multi_index(grid.centre[: len(leading)], leading)) if leading else 0
    tiles = []
    for flat in range(first - first % count, total)[:count]:
        at = unravel(flat, leading)
        corner = (*at, *[0] * (grid.values.ndim - len(at)))
        one = excerpts.likeliest(grid.but(focus=corner))
        one.digits = whole.digits  # one factor, in one legend
        picture = one.framed(corner[:-2])
        tiles.append((_title(grid, at, max(picture.width, 84)), picture))
    titled = [stacked([title, picture]) for title, picture in tiles]
    pitch, tallest = max(tile.width for tile in titled), max(title.height for title, _ in tiles)
    across = max(int((_WIDTH + 8) // (pitch + 8)), 1)
    if len(leading) > 1 and 1 < leading[-1] <= across:
        across -= across % leading[-1]  # so that a column is one channel, or one head
    placed = [
        tile.padded((pitch - tile.width) // 2, tallest - title.height)._replace(width=pitch)
        for tile, (title, _) in zip(titled, tiles, strict=True)
    ]
    rows = [beside(placed[start : start + across]) for start in range(0, len(placed), across)]
    return stacked(rows, 4, centred=False), whole, total - len(tiles)


def _title(grid: Grid, at: Index, width: float) -> Sketch:
    """The slice's names, wrapped to about this width."""
    names = [
        grid.but(longest=60).name_of(axis, place)
        for axis, place in enumerate(at)
        if grid.values.shape[axis] > 1 or grid.axes[axis].labels
    ]
    lines: list[str] = []
    for name in names:
        for k, word in enumerate(name.split(" ")):
            if k and (text_width(f"{lines[-1]} {word}") <= width or len(lines) >= _MOST_LINES):
                lines[-1] += f" {word}"
            else:
                lines.append(word)
    return stacked([caption(line, "text") for line in lines], -3) if lines else Sketch("", 0, 0)


def with_pixels_last(grid: Grid) -> Grid:
    """Pillow and matplotlib keep a photo as (height, width, channel)."""
    if not photos.has_pixels(grid.axes[:-1]) or grid.axes[-1].kind != "channel":
        return grid
    *rest, height, width, channel = grid.axes
    return Grid(np.moveaxis(grid.values, -1, -3), grid.role, axes=(*rest, channel, height, width))
