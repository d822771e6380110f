"""One tensor as a picture of its own, with its name, shape and colour scale."""

from typing import Any

from minidl.core.convert import refuse_pytorch, to_array
from minidl.core.lod import lengths
from minidl.core.tensor import Tensor
from minidl.diagnose.arithmetic import number
from minidl.graph.naming import variable_names
from minidl.nn.parameter import Parameter
from minidl.viz.grid import Grid
from minidl.viz.overlays import sequence_bands
from minidl.viz.picture import Picture, beside, caption, on_card, stacked
from minidl.viz.shape_view import Box, draw_boxes

_ROOM, _ROOM_FOR_SLICES = (520, 280), (760, 150)


def show(x: Any, name: str | None = None) -> Picture:
    """Draw a tensor or an array. A notebook does this for a tensor on a cell's last line."""
    refuse_pytorch(x)
    name = name or getattr(x, "name", None) or variable_names().get(id(x))
    tensor = x if isinstance(x, Tensor) else Tensor._of(to_array(x))
    role = "parameter" if isinstance(x, Parameter) else "input" if tensor.is_leaf else "forward"
    facts = [f"{tensor.shape} {tensor.dtype}"]
    if tensor.grad_fn is not None:
        facts.append(f"grad_fn={tensor.grad_fn.op.name}")
    elif tensor.requires_grad:
        facts.append("requires_grad")
    if tensor.is_symbolic:
        parts = [
            caption(", ".join([*facts, "no data yet"])),
            draw_boxes([Box(name or "", tensor.spec, role)], []),
        ]
    else:
        values = tensor._values()
        room = _ROOM_FOR_SLICES if values.ndim > 2 else _ROOM
        grid = Grid(
            values,
            role,
            bands=sequence_bands(tensor._lod),
            room=room,
            style="full" if values.ndim < 3 else "digits",
        )
        title = beside(
            [*[caption(str(name), "text", bold=True)] * bool(name), caption(", ".join(facts))]
        )
        parts = [
            title,
            grid.draw(),
            *[grid.legend()] * (values.size > 1 and values.dtype.kind != "b"),
        ]
        parts += map(caption, _notes(tensor, grid))
    return Picture(on_card(stacked(parts, 2, centred=False)).svg, repr(tensor)[:5000])


def _notes(tensor: Tensor, grid: Grid) -> list[str]:
    """What the grid leaves out."""
    values, notes = grid.values, list[str]()
    if not values.size:
        return notes
    if not grid.shows_digits:
        notes.append(f"from {number(grid.summary.low)} to {number(grid.summary.high)}")
        rows, columns = grid.block_shape()
        notes[0] += f"; a square is the furthest from 0 of {rows}×{columns} cells" * (
            rows * columns > 1
        )
        if (bad := grid.summary.first_bad) is not None:
            notes.append(f"first {'NaN' if grid.summary.nans else 'inf'} at {list(bad)}")
    shown, total = len(grid.slices()), values.size // (grid.plane[0] * grid.plane[1])
    notes += [f"{shown} of {total:,} slices; index the tensor to see others"] * (shown < total)
    for level in lengths(tensor._lod):
        more = f", … {len(level) - 12:,} more" * (len(level) > 12)
        notes.append(f"sequence lengths {', '.join(map(str, level[:12]))}{more}")
    return notes
