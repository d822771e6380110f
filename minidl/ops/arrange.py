"""New tensors that repeat, reorder or blank out elements."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.sizes import Unknown, derive
from minidl.engine import Array, Shape, Spec, Tensor, function, op, rules, unlink
from minidl.ops.compare import keep_where
from minidl.ops.creation import arange, as_shape, as_tensor
from minidl.ops.gather import index_select
from minidl.ops.index import put, take_slice, unindex
from minidl.ops.reduce.counting import repeated_indices
from minidl.ops.shape import copy_in_order

__all__ = [
    "broadcast_tensors", "diag", "diagonal", "flip", "meshgrid", "repeat_interleave", "roll",
    "tile", "tril", "triu",
]  # fmt: skip


@function
def repeat(x: Tensor, *repeats: Any) -> Tensor:
    """Copy the whole tensor, so many times along each axis."""
    counts = as_shape(repeats)
    if len(counts) < x.ndim or any(not isinstance(n, Unknown) and n < 0 for n in counts):
        raise ShapeError(
            f"repeat needs a count of 0 or more for each axis of {x.shape}, not {counts}."
        )
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    # Put a new axis before each old one, stretch it to the count, and merge the two.
    spaced = x.reshape([n for _, size in pairs for n in (1, size)])
    copies = copy_in_order(spaced.expand([n for pair in pairs for n in pair]))
    return unlink(copies.reshape([count * size for count, size in pairs]))


@function
def tile(x: Tensor, *repeats: Any, dims: Shape | None = None) -> Tensor:
    """As `repeat`, but leading axes that have no count are kept as they are."""
    counts = as_shape(repeats, dims)
    return repeat(x, (1,) * (x.ndim - len(counts)) + counts)


@function
def repeat_interleave(x: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeat each element on the spot, as in [1, 1, 2, 2]. Each may have its own count."""
    x, axis = (x.flatten(), 0) if axis is None else (x, rules.axis(axis, x.ndim))
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if isinstance(repeats, Unknown) or (isinstance(repeats, int) and repeats >= 0):
        copies = copy_in_order(x.unsqueeze(axis + 1).expand(*before, size, repeats, *after))
        return copies.reshape(*before, size * repeats, *after)
    return index_select(x, axis, repeated_indices(as_tensor(repeats).expand(size)))


@function
def flip(x: Tensor, *which: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the order reversed along some axes."""
    named = as_shape(which, dims)  # type: ignore[arg-type]
    flipped = rules.axes(named, x.ndim) if named else ()
    steps = (-1 if axis in flipped else None for axis in range(x.ndim))
    return copy_in_order(take_slice(x, [slice(None, None, step) for step in steps]))


@function
def roll(x: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Tensor:
    """Shift along some axes, or else in reading order. What leaves one end enters at the other."""
    if dims is None:
        return unlink(roll(x.flatten(), shifts, 0).reshape(x.shape))
    steps, axes = as_shape((shifts,)), as_shape((dims,))
    if not steps or len(steps) != len(axes):
        raise ArgumentError(f"roll needs one shift for each axis, not {shifts} for {dims}.")
    for step, axis in zip(steps, axes, strict=True):
        size = x.size(axis)
        x = index_select(x, axis, (arange(size) - step) % size)
    return x


def _diagonal_numbers(name: str, x: Tensor) -> Tensor:
    """For each place in a matrix, its diagonal: 0 on the main one, and positive above it."""
    if x.ndim < 2:
        raise ShapeError(f"{name} takes a matrix or a batch of them, not {x.shape}.")
    return arange(x.shape[-1]) - arange(x.shape[-2])[:, None]


@function
def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    """Keep the lower triangle of each matrix, and put 0 above the diagonal."""
    return keep_where(x, _diagonal_numbers("tril", x) <= diagonal)


@function
def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    """Keep the upper triangle of each matrix, and put 0 below the diagonal."""
    return keep_where(x, _diagonal_numbers("triu", x) >= diagonal)


@function
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of one diagonal of the matrices that two axes form. It becomes the last axis."""
    if len(rules.axes((dim1, dim2), x.ndim)) < 2:
        raise ShapeError(f"diagonal takes a matrix or a batch of them, not {x.shape}.")
    return _diagonal(x, offset=offset, first=dim1 % x.ndim, second=dim2 % x.ndim)


def _diagonal_spec(x: Spec, offset: int, first: int, second: int) -> Spec:
    rows, columns = x.shape[first] + min(offset, 0), x.shape[second] - max(offset, 0)
    length = rows if rows == columns else derive("min", rows, columns)
    rest = [size for axis, size in enumerate(x.shape) if axis not in (first, second)]
    return Spec((*rest, derive("max", length, 0) if offset else length), x.dtype)


def _with_diagonal(x: Tensor, new: Tensor, offset: int, first: int, second: int) -> Tensor:
    axes, last_two = (first, second), (x.ndim - 2, x.ndim - 1)
    places = diagonal_indices(new.shape[-1], offset)
    return put(x.movedim(axes, last_two), new, places, (), last_two).movedim(last_two, axes)


def _add_to_diagonal(whole: Array, part: Array, **where: int) -> None:
    _diagonal.kernel(whole, **where)[...] += part


@op(
    name="diagonal",
    infer=_diagonal_spec,
    view=True,
    add_back=_add_to_diagonal,
    write_back=_with_diagonal,
)
def _diagonal(x: Array, /, offset: int, first: int, second: int) -> Array:
    """One diagonal of the matrices that two axes form.

    >>> md.tensor([[1, 2], [3, 4]]).diagonal()
    tensor([1, 4])
    """
    view = np.diagonal(x, offset, first, second)
    view.flags.writeable = x.flags.writeable  # NumPy makes this one view read-only
    return view


def diagonal_indices(length: Any, offset: int) -> list[Tensor]:
    """The rows and the columns of a diagonal."""
    return [arange(length) - min(offset, 0), arange(length) + max(offset, 0)]


@_diagonal.gradient("x")
def _(grad: Tensor, x_shape: Shape, offset: int, first: int, second: int) -> Tensor:
    """The gradient goes back to the diagonal. The rest gets 0."""
    shape = (*grad.shape[:-1], x_shape[first], x_shape[second])
    places = diagonal_indices(grad.shape[-1], offset)
    matrices = unindex(grad, places, shape=shape, axes=(grad.ndim - 1, grad.ndim))
    return matrices.movedim((-2, -1), (first, second))


@function
def diag(x: Tensor, diagonal: int = 0) -> Tensor:
    """From a vector, a matrix with it on the diagonal. From a matrix, a copy of its diagonal."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"diag takes a vector or a matrix, not {x.shape}.")
    if x.ndim == 2:
        return copy_in_order(x.diagonal(diagonal))
    side = x.shape[0] + abs(diagonal)
    return unindex(x, diagonal_indices(x.shape[0], diagonal), shape=(side, side), axes=(0, 1))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all stretched to one shape."""
    shape = rules.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(as_tensor(x).expand(shape) for x in tensors)


def meshgrid(*tensors: Any, indexing: Literal["ij", "xy"] = "ij") -> tuple[Tensor, ...]:
    """From n vectors, n grids that hold every combination. "xy" swaps the first two axes."""
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    if indexing not in ("ij", "xy"):
        raise ArgumentError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}.")
    if any(x.ndim > 1 for x in vectors):
        raise ShapeError(f"meshgrid takes vectors, not {[x.shape for x in vectors]}.")
    count = len(vectors)
    lines = (x.reshape(x.numel(), *[1] * (count - 1 - i)) for i, x in enumerate(vectors))
    grids = broadcast_tensors(*lines)
    return tuple(g.transpose(0, 1) for g in grids) if indexing == "xy" and count > 1 else grids
