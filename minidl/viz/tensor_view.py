"""One tensor as a picture of its own, with its name, shape and colour scale."""

import math
from collections.abc import Iterator
from typing import Any

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.core.features.convert import to_array
from minidl.core.features.lod import lengths
from minidl.engine import Array, Tensor, array_of, wrap
from minidl.graph.axes import labelling_for
from minidl.graph.naming import variable_names
from minidl.graph.run import Run
from minidl.graph.text import number
from minidl.ops.labelling import Labelling
from minidl.viz.grids import excerpts, photos
from minidl.viz.grids.gallery import gallery, with_pixels_last
from minidl.viz.grids.grid import Grid
from minidl.viz.grids.overlays import sequence_bands
from minidl.viz.picture import Picture, Sketch, beside, caption, on_card, stacked
from minidl.viz.shape_boxes import ShapeBox, draw_boxes

_ROOM, _ROOM_FOR_SLICES = (520, 280), (760, 150)
_ROOM_FOR_PHOTO, _ROOM_FOR_LABELS = (256, 256), (720, 560)


def show(x: Any, name: str | None = None) -> Picture:
    """Draw a tensor or an array. A notebook does this for a tensor on a cell's last line.

    The picture follows the axes, where `md.label`, a data set or an op has named them: photos show
    as photos, heads and channels side by side, and classes and tokens by their labels.
    """
    if isinstance(x, Run):
        raise ArgumentError('A Run holds many tensors. Choose one, as in show(run.value("h")).')
    name = name or getattr(x, "name", None) or variable_names().get(id(x))
    labelling = labelling_for(x, with_history=True) or Labelling(())
    tensor = x if isinstance(x, Tensor) else wrap(numbers_of(x))
    is_parameter = any(kind.__name__ == "Parameter" for kind in type(x).__mro__)  # PyTorch's too
    role = "parameter" if is_parameter else "input" if getattr(x, "is_leaf", True) else "forward"
    facts = [f"{tensor.shape} {getattr(x, 'dtype', tensor.dtype)}".replace("torch.", "")]
    if tensor.grad_fn is not None:
        facts.append(f"grad_fn={tensor.grad_fn.op.name}")
    elif getattr(x, "requires_grad", False):
        facts.append("requires_grad")
    elif is_parameter:
        facts.append("frozen")
    if tensor.is_symbolic:
        title = caption(", ".join([*facts, "no data yet"]))
        parts = [title, draw_boxes([ShapeBox(name or "", tensor.spec, role)], [])]
    else:
        title = caption(", ".join(facts))
        title = beside([caption(str(name), "text", bold=True), title]) if name else title
        grid = Grid(array_of(tensor), role, axes=labelling.axes, words=labelling.values)
        grid = with_pixels_last(grid)
        grid.frozen, grid.bands = "frozen" in facts, sequence_bands(engine.lod_of(tensor))
        parts = [title, *_numbers(tensor, grid)]
    return Picture(on_card(stacked(parts, 2, centred=False)).svg, repr(tensor)[:5000])


def numbers_of(x: Any) -> Array:
    """The values of a tensor, ours or PyTorch's from any device, or of plain data."""
    if isinstance(x, Tensor):
        return array_of(x)
    if hasattr(x, "detach"):
        is_narrow = x.is_floating_point() and x.element_size() < 4  # NumPy has no bfloat16
        x = (x.float() if is_narrow else x).to_dense().numpy(force=True)
    return to_array(x)


def _numbers(tensor: Tensor, grid: Grid) -> list[Sketch]:
    shape, left_out = grid.values.shape, 0
    is_photo = grid.values.size and photos.channels_of(grid.axes, shape) and min(grid.plane) >= 8
    grid.photo = bool(is_photo) and grid.role != "parameter" and grid.values.dtype.kind in "fu"
    is_colour_filter = grid.role == "parameter" and photos.channels_of(grid.axes, shape) == 3
    grid.photo |= is_colour_filter and min(grid.plane) > 1
    if len(shape) > 2 + grid.is_colour and grid.values.size and any(a.name for a in grid.axes):
        drawing, grid, left_out = gallery(grid)
    else:
        grid.room, grid.style = (_ROOM, "full") if len(shape) < 3 else (_ROOM_FOR_SLICES, "digits")
        if grid.photo or any(axis.labels for axis in grid.axes):
            grid.room = _ROOM_FOR_PHOTO if grid.photo else _ROOM_FOR_LABELS
            grid.style = "digits"
        grid = excerpts.likeliest(grid)
        drawing = grid.draw()
        left_out = (
            0 if grid.photo or not grid.values.size else math.prod(shape[:-2]) - len(grid.slices())
        )
    parts = [drawing]
    if (legend := grid.legend()).width:
        parts.append(legend)
    return [*parts, *map(caption, _notes(tensor, grid, left_out))]


def _notes(tensor: Tensor, grid: Grid, left_out: int) -> Iterator[str]:
    """What the grid leaves out."""
    if not grid.values.size:
        return
    if not grid.shows_digits:
        span = f"from {number(grid.summary.low)} to {number(grid.summary.high)}"
        rows, columns = grid.block_shape()
        if rows * columns > 1 and not grid.photo:
            span += f"; a square is the furthest from 0 of {rows}×{columns} cells"
        if not (grid.photo and grid.summary[:2] == grid.black_and_white):  # as its scale says
            yield span
        if (bad := grid.summary.first_bad) is not None:
            yield f"first {'NaN' if grid.summary.nans else 'inf'} at {list(bad)}"
    if excerpt := grid.excerpt():
        yield f"the {excerpt}"
    if left_out:
        total = math.prod(grid.values.shape[: -3 if grid.is_colour else -2])
        yield f"{total - left_out} of {total:,} slices; index the tensor to see others"
    for level in lengths(engine.lod_of(tensor)):
        more = f", … {len(level) - 12:,} more" if len(level) > 12 else ""
        yield f"sequence lengths {', '.join(map(str, level[:12]))}{more}"
