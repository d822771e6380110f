"""The same elements in another arrangement. These are views: they share their input's memory."""

import math
import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ShapeError
from minidl.engine import Array, Node, Origin, Shape, Spec, Tensor, array_of, function, op, rules
from minidl.ops.creation import as_shape

__all__ = [
    "broadcast_to", "flatten", "moveaxis", "movedim", "permute", "ravel", "reshape", "squeeze",
    "swapaxes", "t", "transpose", "unflatten", "unsqueeze",
]  # fmt: skip


def stride(x: Tensor, axis: int | None = None) -> Any:
    """For each axis, or for one, how many elements apart in memory its neighbours are."""
    steps = tuple(step // x.dtype.itemsize for step in array_of(x).strides)
    return steps if axis is None else steps[rules.axis(axis, x.ndim)]


def is_contiguous(x: Tensor) -> bool:
    """Whether the elements lie in memory in reading order, with no gaps.

    A symbolic tensor has no memory, so the answer comes from the views that made it.
    """
    while x.is_symbolic and (origin := engine.origin_of(x)) and not origin.copied:
        if not _keeps_order(x, origin):
            return False
        x = origin.base
    return x.is_symbolic or array_of(x).flags.c_contiguous


def _keeps_order(view: Tensor, origin: Origin) -> bool:
    if origin.op.name == "transpose":
        order = [axis % view.ndim for axis in origin.attrs["axes"] if origin.base.shape[axis] != 1]
        return order == sorted(order)
    if origin.op.name == "slice":  # x[2, 1:3] is one block of memory, and x[:, 1] is not
        key = [part for part in origin.attrs["key"] if part is not None]
        ranges = [place for place, part in enumerate(key) if isinstance(part, slice)]
        return not ranges or (ranges == [len(key) - 1] and key[-1].step in (None, 1))
    return bool(view.spec.numel == origin.base.spec.numel)


@op(name="contiguous", infer=rules.same_as_input, keeps_values=True)
def copy_in_order(x: Array, /) -> Array:
    """A copy whose elements lie in memory in reading order.

    >>> md.zeros(2, 3).T.contiguous().stride()
    (2, 1)
    """
    return np.copy(x, order="C")


@copy_in_order.gradient("x")
def _(grad: Tensor) -> Tensor:
    """Only the place of each element in memory changed, so the gradient passes straight back."""
    return grad


def contiguous(x: Tensor) -> Tensor:
    """x itself if it lies in memory in reading order, and otherwise a copy that does."""
    return x if is_contiguous(x) else copy_in_order(x)


def _reshape_spec(x: Spec, shape: Shape) -> Spec:
    if shape.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in shape):
        raise ShapeError(f"{shape} is not a shape. Only one size may be -1, and none may be less.")
    problem = f"Its {x.numel} elements cannot be arranged as {shape}."
    if -1 in shape:
        rest = math.prod(size for size in shape if size != -1)
        if rest == 0:
            raise ShapeError(f"In {shape}, the -1 could be any size.")
        shape = tuple(x.numel // rest if size == -1 else size for size in shape)
    rules.same_size(x.numel, math.prod(shape), problem)
    return Spec(shape, x.dtype, x.lod_level if shape[:1] == x.shape[:1] else 0)


@op(
    name="reshape",
    infer=_reshape_spec,
    view=True,
    axes="reshapes",
    notation=lambda node: "{x}.reshape({*shape})" if node.shape else None,
    write_back=lambda x, new, shape: new.reshape(x.shape),
)
def reshaping(x: Array, /, shape: tuple[int, ...]) -> Array:
    """Read the elements in order, and lay them out in a new shape. One size may be -1.

    >>> md.arange(4).reshape(2, -1).tolist()
    [[0, 1], [2, 3]]
    """
    return x.reshape(shape)


@reshaping.gradient("x")
def _(grad: Tensor, x_shape: Shape) -> Tensor:
    """No element changed, so the gradient is only laid out in the old shape again."""
    return reshaping(grad, shape=x_shape)


@function
def reshape(x: Tensor, *sizes: Any, shape: Shape | None = None) -> Tensor:
    """Read the elements in order, and lay them out in a new shape. One size may be -1."""
    out = view(x, *sizes, size=shape)
    origin = engine.origin_of(out)
    # If the user's own views forced a copy, PyTorch makes one too: it is a free tensor.
    if (
        origin
        and origin.copied
        and not out.is_symbolic
        and is_contiguous(engine.views_up_from(x)[-1])
    ):
        engine.unlink(out)
    return out


def view(x: Tensor, *sizes: Any, size: Shape | None = None) -> Tensor:
    """As `reshape`, for code that counts on shared memory. If it has to copy, edits are refused."""
    out = reshaping.apply((x,), {"shape": as_shape(sizes, size)})
    if out.is_symbolic and not is_contiguous(x):
        # With no memory to look at, only a reshape that splits axes is sure to be a view.
        old, new = (set(accumulate(y.shape, operator.mul, initial=1)) for y in (x, out))
        if not old <= new:
            engine.mark_as_copy(out)
    return out


@function
def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim`, both included, into one."""
    first, last = (rules.axis(axis, x.ndim or 1) for axis in (start_dim, end_dim))
    if first > last:
        raise ShapeError(f"flatten: start_dim={start_dim} comes after end_dim={end_dim}.")
    merged = math.prod(x.shape[first : last + 1])
    return reshape(x, (*x.shape[:first], merged, *x.shape[last + 1 :]))


@function
def ravel(x: Tensor) -> Tensor:
    """All the elements along one axis."""
    return flatten(x)


@function
def unflatten(x: Tensor, axis: int, sizes: Shape) -> Tensor:
    """Split one axis into several. One size may be -1."""
    axis = rules.axis(axis, x.ndim)
    sizes = _reshape_spec(Spec((x.shape[axis],)), tuple(sizes)).shape
    return reshape(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@function
def squeeze(x: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    """Drop the axes of size 1, or those of them that are named. An unknown size stays."""
    listed = range(x.ndim) if axis is None else as_shape((axis,))
    named = rules.axes(listed, x.ndim) if listed else ()
    return reshaping(x, shape=[n for i, n in enumerate(x.shape) if n != 1 or i not in named])


@function
def unsqueeze(x: Tensor, axis: int) -> Tensor:
    """Add an axis of size 1."""
    axis = rules.axis(axis, x.ndim + 1)
    return reshaping(x, shape=(*x.shape[:axis], 1, *x.shape[axis:]))


def _permute_spec(x: Spec, axes: tuple[int, ...]) -> Spec:
    order = [rules.axis(axis, x.ndim) for axis in axes]
    if sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"The new order {axes} must name each of the {x.ndim} axes once.")
    depth = x.lod_level if order[:1] == [0] else 0  # an LoD lasts while the rows stay first
    return Spec(tuple(x.shape[axis] for axis in order), x.dtype, depth)


def _shortest_transpose(node: Node) -> str:
    moved = [axis for axis, source in enumerate(node.attrs["axes"]) if axis != source]
    if len(moved) != 2:
        return "{x}.permute({*axes})" if moved else "{x}"
    if moved[0] == len(node.shape) - 2:
        return "{x}.mT" if moved[0] else "{x}.T"
    return f"{{x}}.transpose({moved[0]}, {moved[1]})"


@op(
    name="transpose",
    infer=_permute_spec,
    view=True,
    notation=_shortest_transpose,
    write_back=lambda x, new, axes: new.permute(inverse_order(axes)),
)
def permutation(x: Array, /, axes: tuple[int, ...]) -> Array:
    """Put the axes in a new order.

    >>> md.zeros(2, 3, 4).permute(2, 0, 1).shape
    (4, 2, 3)
    """
    return x.transpose(axes)


@permutation.gradient("x")
def _(grad: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The gradient's axes go back in their old order."""
    return grad.permute(inverse_order(axes))


def inverse_order(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=lambda place: axes[place] % len(axes)))


@function
def permute(x: Tensor, *order: Any, axes: tuple[int, ...] | None = None) -> Tensor:
    """Put the axes in a new order."""
    return permutation(x, axes=as_shape(order) if axes is None else axes)


@function
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two axes."""
    order = list(range(x.ndim))
    a, b = rules.axis(dim0, len(order) or 1), rules.axis(dim1, len(order) or 1)
    if order:
        order[a], order[b] = b, a
    return permutation.apply((x,), {"axes": order})


def reverse_axes(x: Tensor) -> Tensor:
    """What `x.T` does."""
    return permutation(x, axes=tuple(reversed(range(x.ndim))))


def matrix_transpose(x: Tensor) -> Tensor:
    """What `x.mT` does: transpose each matrix of a batch."""
    return transpose(x, -2, -1)


@function
def t(x: Tensor) -> Tensor:
    """Transpose a matrix. A vector stays as it is."""
    if x.ndim > 2:
        raise ShapeError(f"t() is for matrices, not {x.shape}. Use transpose, and name two axes.")
    return reverse_axes(x)


@function
def movedim(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Move some axes to new places. The others keep their order."""
    moved, places = (
        [rules.axis(axis, x.ndim or 1) for axis in as_shape((given,))]
        for given in (source, destination)
    )
    if not len(moved) == len(places) == len(set(moved)) == len(set(places)):
        raise ShapeError(
            f"movedim: {source} and {destination} must pair different axes one to one."
        )
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permutation(x, axes=order[: x.ndim])


def _expand_spec(x: Spec, shape: Shape) -> Spec:
    added = len(shape) - x.ndim
    if added < 0 or any(isinstance(size, int) and size < 0 for size in shape):
        raise ShapeError(f"It cannot be stretched to {shape}.")
    for axis, (old, new) in enumerate(zip(x.shape, shape[added:], strict=True)):
        if old != 1:
            problem = f"Only a size of 1 stretches, so {old} cannot become {new} in {shape}."
            rules.same_size(old, new, problem, [(0, axis)])
    return Spec(shape, x.dtype, x.lod_level if not added and shape[:1] == x.shape[:1] else 0)


def _unexpanded(x: Tensor, new: Tensor, shape: Shape) -> Tensor | None:
    return new.reshape(x.shape) if new.numel() == x.numel() else None


@op(
    name="expand",
    infer=_expand_spec,
    view=True,
    picture="copies",
    notation="{x}.expand({*shape})",
    write_back=_unexpanded,
)
def expansion(x: Array, /, shape: tuple[int, ...]) -> Array:
    """Broadcast to a larger shape. Nothing is copied: each repeat is the same memory.

    >>> md.tensor([1, 2]).expand(2, 2).tolist()
    [[1, 2], [1, 2]]
    """
    return x.reshape(shape) if x.size == math.prod(shape) else np.broadcast_to(x, shape)


@expansion.gradient("x")
def _(grad: Tensor) -> Tensor:
    """Each element was used many times, so the gradients of its copies are summed."""
    return grad


@function
def expand(x: Tensor, *sizes: Any) -> Tensor:
    """Broadcast to a larger shape without copying. A size of -1 stays as it is."""
    shape = as_shape(sizes)
    old = (-1,) * (len(shape) - x.ndim) + x.shape
    return expansion(x, shape=tuple(o if n == -1 else n for n, o in zip(shape, old, strict=False)))


broadcast_to, moveaxis, swapaxes = expand, movedim, transpose
