"""A tensor in a few dozen pixels. A single number is written out instead."""

from typing import NamedTuple

import numpy as np

from minidl.engine import Array, Tensor
from minidl.graph.text import number
from minidl.viz import theme
from minidl.viz.drawing.placement import Area, Point
from minidl.viz.drawing.svg import pixels, rectangle, text_line
from minidl.viz.grids import heatmap
from minidl.viz.lettering import text_width

HEIGHT, WIDTH, LARGEST_CELL = 36, 40, 8


class Thumbnail(NamedTuple):
    size: Point
    marks: list[str]
    summary: str  # for the tooltip
    has_nan: bool


def thumbnail(x: Tensor, role: str) -> Thumbnail:
    """`role` colours its frame. Of more than two axes, the first slice is shown."""
    values = x.numpy()
    low, high, nans, infinities, _ = heatmap.summary(values)
    has_nan = nans > 0
    if values.size == 1:
        written = number(x.item() * 1)  # a Boolean as 1 or 0
        width = max(text_width(written) + 6, 22)
        text = text_line((width / 2, 9), written, "error" if has_nan else "text", centred=True)
        frame = rectangle(Area(0, 0, width, 18), role, "page")
        return Thumbnail((width, 18), [frame, text], written, has_nan)

    matrix = np.atleast_2d(values)[(0,) * max(values.ndim - 2, 0)]
    small = heatmap.shrunk(heatmap.real(matrix), HEIGHT // 2, WIDTH // 2)
    rows, columns = small.shape
    across, down = min(WIDTH // columns, LARGEST_CELL), min(HEIGHT // rows, LARGEST_CELL)
    if max(rows, columns) <= 12:
        across = down = min(across, down)  # square cells, while they can be counted
    area = Area(0, 0, columns * across, rows * down)
    marks = [pixels(area, theme.scale(small)), *_boundaries(x, matrix, area)]
    summary = f"from {number(low * 1)} to {number(high * 1)}"
    for kind, count in (("NaN", nans), ("inf", infinities)):
        summary += f", with {count:,} {kind}" if count else ""
    return Thumbnail((area.width, area.height), [*marks, rectangle(area, role)], summary, has_nan)


def _boundaries(x: Tensor, matrix: Array, area: Area) -> list[str]:
    """Lines between the sequences of a ragged batch, while there is room to tell them apart."""
    if not x.lod or x.ndim != 2 or len(x.lod[-1]) > HEIGHT // 4:
        return []
    heights = (area.height * offset / len(matrix) for offset in x.lod[-1][1:-1])
    return [rectangle(Area(0, y - 0.5, area.width, 1), None, "#000000") for y in heights]
