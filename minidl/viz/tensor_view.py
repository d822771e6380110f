"""One tensor as a picture of its own, with its name, shape and colour scale."""

import math
from collections.abc import Iterator
from typing import Any

from minidl import engine
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.lod import lengths
from minidl.engine import Tensor, array_of, wrap
from minidl.graph.naming import variable_names
from minidl.graph.text import number
from minidl.nn.parameter import Parameter
from minidl.viz.boxes import Box, draw_boxes
from minidl.viz.grid import Grid
from minidl.viz.overlays import sequence_bands
from minidl.viz.picture import Drawing, Picture, beside, caption, on_card, stacked

_ROOM, _ROOM_FOR_SLICES = (520, 280), (760, 150)


def show(x: Any, name: str | None = None) -> Picture:
    """Draw a tensor or an array. A notebook does this for a tensor on a cell's last line."""
    refuse_pytorch(x)
    name = name or getattr(x, "name", None) or variable_names().get(id(x))
    tensor = x if isinstance(x, Tensor) else wrap(to_array(x))
    role = "parameter" if isinstance(x, Parameter) else "input" if tensor.is_leaf else "forward"
    facts = [f"{tensor.shape} {tensor.dtype}"]
    if tensor.grad_fn is not None:
        facts.append(f"grad_fn={tensor.grad_fn.op.name}")
    elif tensor.requires_grad:
        facts.append("requires_grad")
    if tensor.is_symbolic:
        title = caption(", ".join([*facts, "no data yet"]))
        parts = [title, draw_boxes([Box(name or "", tensor.spec, role)], [])]
    else:
        title = caption(", ".join(facts))
        title = beside([caption(str(name), "text", bold=True), title]) if name else title
        parts = [title, *_numbers(tensor, role)]
    return Picture(on_card(stacked(parts, 2, centred=False)).svg, repr(tensor)[:5000])


def _numbers(tensor: Tensor, role: str) -> list[Drawing]:
    grid = Grid(array_of(tensor), role, bands=sequence_bands(engine.lod_of(tensor)))
    grid.room, grid.style = (_ROOM, "full") if tensor.ndim < 3 else (_ROOM_FOR_SLICES, "digits")
    parts = [grid.draw()]
    if (legend := grid.legend()).width:
        parts.append(legend)
    return [*parts, *map(caption, _notes(tensor, grid))]


def _notes(tensor: Tensor, grid: Grid) -> Iterator[str]:
    """What the grid leaves out."""
    if not grid.values.size:
        return
    if not grid.shows_digits:
        span = f"from {number(grid.summary.low)} to {number(grid.summary.high)}"
        rows, columns = grid.block_shape()
        if rows * columns > 1:
            span += f"; a square is the furthest from 0 of {rows}×{columns} cells"
        yield span
        if (bad := grid.summary.first_bad) is not None:
            yield f"first {'NaN' if grid.summary.nans else 'inf'} at {list(bad)}"
    shown, total = len(grid.slices()), math.prod(grid.values.shape[:-2])
    if shown < total:
        yield f"{shown} of {total:,} slices; index the tensor to see others"
    for level in lengths(engine.lod_of(tensor)):
        more = f", … {len(level) - 12:,} more" if len(level) > 12 else ""
        yield f"sequence lengths {', '.join(map(str, level[:12]))}{more}"
