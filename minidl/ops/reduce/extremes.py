"""The largest and the smallest element, and where they are. As in PyTorch, a NaN beats any number.

Ties follow PyTorch too: `amax` and `max()` share the gradient among the equal elements, while
`max(dim)` names the first of them, and gives it all.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from minidl.core.errors import ArgumentError, BoundsError
from minidl.core.features.attributes import at_least
from minidl.core.features.sizes import derive
from minidl.engine import Array, DType, Family, Op, Spec, Tensor, dt, function, op, rules, unlink
from minidl.ops.piecewise import maximum, minimum
from minidl.ops.reduce.accumulation import Accumulation, Axes, Partial, in_rows
from minidl.ops.reduce.sums import as_tensor_of, lined_up, reduction

__all__ = ["amax", "amin", "argmax", "argmin", "argsort", "max", "min", "sort", "topk"]


class Picked(NamedTuple):
    """Some elements of a tensor, and the places along one axis that they came from."""

    values: Tensor
    indices: Tensor


def lowest(dtype: DType) -> Any:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min)
    return dtype.type(-np.inf if dtype.kind == "f" else False)


def _highest(dtype: DType) -> Any:
    return dtype.type(np.iinfo(dtype).max if dtype.kind in "iu" else np.inf)


def _extreme_spec(x: Spec, axis: Axes, keepdims: bool) -> Spec:
    for gone in rules.axes(axis, x.ndim):
        size = x.shape[gone]
        if size == 0:
            raise BoundsError(f"Axis {gone} is empty, so there is nothing to pick.", [(0, gone)])
        rules.same_size(derive("min", size, 1), 1, "")  # checked when the size is known
    return rules.reduction(x, axis, keepdims)


def _extreme(start: Callable[[DType], Any], better: np.ufunc) -> Accumulation:
    return Accumulation(
        start=start, update=better, shortcut=lambda x, axes: better.reduce(x, axes, keepdims=True)
    )


MAX, MIN = _extreme(lowest, np.maximum), _extreme(_highest, np.minimum)


@reduction(MAX, name="max", infer=_extreme_spec, dtypes=dt.REALS)
def _max(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
    """The largest element along some axes, or of all.

    >>> md.tensor([[1, 5], [7, 2]]).amax(1)
    tensor([5, 7])
    """
    return MAX.whole(x, axis=axis, keepdims=keepdims)


@reduction(MIN, name="min", infer=_extreme_spec, dtypes=dt.REALS)
def _min(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
    """The smallest element along some axes, or of all.

    >>> md.tensor([[1, 5], [7, 2]]).amin(1)
    tensor([1, 2])
    """
    return MIN.whole(x, axis=axis, keepdims=keepdims)


@_max.gradient("x")
@_min.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, axis: Axes) -> Tensor:
    """Only the element that was picked gets the gradient. Equal ones share it."""
    won = x.eq(lined_up(out, x.shape, axis))
    if axis is None:  # PyTorch's max() hands the gradient to a NaN, and its amax does not
        won = won | x.isnan()
    return lined_up(grad, x.shape, axis) / won.sum(axis, keepdim=True) * won


def _position_of_extreme(
    start: Callable[[DType], Any], beats: np.ufunc, find: Callable[..., Any]
) -> Accumulation:
    """A partial result is (the best value, its position, how many elements were seen)."""

    def combine(earlier: Partial, later: Partial) -> Partial:
        (best, position, seen), (rival, rival_position, rival_seen) = earlier, later
        wins = beats(rival, best) | (np.isnan(rival) & ~np.isnan(best))
        position = np.where(wins, seen + rival_position, position)
        return np.where(wins, rival, best), position, seen + rival_seen

    def shortcut(x: Array, axes: tuple[int, ...]) -> Partial:
        rows = in_rows(x, axes)
        position = find(rows, axis=-1, keepdims=True)
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        best = np.take_along_axis(rows, position, -1)
        return best.reshape(shape), position.reshape(shape), np.full(shape, rows.shape[-1])

    return Accumulation(
        start=lambda dtype: (start(dtype), np.int64(0), np.int64(0)),
        update=lambda partial, value: combine(partial, (value, 0, 1)),
        combine=combine,
        finish=lambda partial: partial[1],
        shortcut=shortcut,
    )


ARGMAX = _position_of_extreme(lowest, np.greater, np.argmax)
ARGMIN = _position_of_extreme(_highest, np.less, np.argmin)


def _position_spec(x: Spec, axis: int | None, keepdims: bool) -> Spec:
    return _extreme_spec(x, axis, keepdims)._replace(dtype=dt.int64)


@reduction(ARGMAX, infer=_position_spec, family=Family.INDEX_REDUCTION, dtypes=dt.REALS)
def argmax(x: Array, /, axis: int | None = None, keepdims: bool = False) -> Any:
    """Where the first largest element is along an axis, or among all elements read in order.

    >>> md.tensor([3, 9, 9]).argmax()
    tensor(1)
    """
    return np.argmax(x, axis if x.ndim else None, keepdims=keepdims)


@reduction(ARGMIN, infer=_position_spec, family=Family.INDEX_REDUCTION, dtypes=dt.REALS)
def argmin(x: Array, /, axis: int | None = None, keepdims: bool = False) -> Any:
    """Where the first smallest element is along an axis, or among all elements read in order.

    >>> md.tensor([9, 3, 3]).argmin()
    tensor(1)
    """
    return np.argmin(x, axis if x.ndim else None, keepdims=keepdims)


@function
def amax(x: Tensor, axis: Axes = (), keepdims: bool = False) -> Tensor:
    """The largest element along some axes, or of all."""
    return _max(x, axis=axis, keepdims=keepdims)


@function
def amin(x: Tensor, axis: Axes = (), keepdims: bool = False) -> Tensor:
    """The smallest element along some axes, or of all."""
    return _min(x, axis=axis, keepdims=keepdims)


@function
def max(x: Tensor, axis: Any = None, keepdims: bool = False, *, other: Any = None) -> Any:
    """`max(x)` is the largest element, `max(x, dim)` gives `.values` and `.indices` along an
    axis, and `max(x, other)` is the larger of each pair."""
    return _three_forms(_max, argmax, maximum, x, axis, keepdims, other)


@function
def min(x: Tensor, axis: Any = None, keepdims: bool = False, *, other: Any = None) -> Any:
    """`min(x)` is the smallest element, `min(x, dim)` gives `.values` and `.indices` along an
    axis, and `min(x, other)` is the smaller of each pair."""
    return _three_forms(_min, argmin, minimum, x, axis, keepdims, other)


def _three_forms(
    overall: Op, find: Op, pairwise: Op, x: Tensor, axis: Any, keepdims: bool, other: Any
) -> Any:
    if other is None and isinstance(axis, Tensor | np.ndarray):
        axis, other = None, axis
    if other is not None:
        if axis is not None or keepdims:
            raise ArgumentError(f"{overall.name} of two tensors takes no dim or keepdim.")
        return pairwise(x, other)
    if axis is None:
        return overall(x, keepdims=keepdims)
    if not isinstance(axis, int | np.integer):
        raise ArgumentError(
            f"{overall.name} takes one axis or a second tensor, not {axis!r}. For several axes "
            f"use a{overall.name}, and to compare with a number use clamp."
        )
    x = as_tensor_of(x)
    indices = find(x, axis=axis, keepdims=True)
    picked = pick(x, indices, int(axis))
    shape = rules.reduction(x.spec, int(axis), keepdims).shape
    return picked if keepdims else Picked(*(unlink(part.reshape(shape)) for part in picked))


def pick(x: Tensor, indices: Tensor, axis: int) -> Picked:
    """The elements at these places along an axis. The gradient goes back to just those."""
    return Picked(x.gather(axis, indices) if x.ndim else x.clone(), indices)


LONG_ROW = 256  # from here on, choosing the best few before sorting them pays


def _order_spec(x: Spec, axis: int, descending: bool, k: int | None) -> Spec:
    axis, shape = rules.axis(axis, x.ndim or 1), list(x.shape or (1,))
    if k is not None:
        fitting = derive("min", k, shape[axis])
        if isinstance(fitting, int) and fitting != k:
            raise BoundsError(f"k is {k}, but there are only {shape[axis]} elements.", [(0, axis)])
        shape[axis] = rules.same_size(fitting, k, "")
    return Spec(tuple(shape[: x.ndim]), dt.int64, x.lod_level if axis else 0)


@op(name="argsort", infer=_order_spec, dtypes=dt.REALS, axes="sorts")
def _argsort(
    x: Array,
    /,
    axis: int = -1,
    descending: bool = False,
    k: Annotated[int | None, at_least(0)] = None,
) -> Array:
    """The positions of the elements in sorted order, or of the first k. Equal elements keep their
    order, and NaN counts as the largest.

    >>> md.tensor([30, 10, 20]).argsort()
    tensor([1, 2, 0])
    """
    if not x.ndim:
        return np.zeros((), np.int64)
    rows = np.moveaxis(x, axis, -1)
    length = rows.shape[-1]
    if k and length >= LONG_ROW and 4 * k < length and not np.isnan(rows).any():
        best = _best(rows, k, descending)
        order = np.take_along_axis(best, _order(np.take_along_axis(rows, best, -1), descending), -1)
    else:
        order = _order(rows, descending)[..., :k]
    return np.ascontiguousarray(np.moveaxis(order, -1, axis))


def _order(rows: Array, descending: bool) -> Any:
    if not descending:
        return rows.argsort(kind="stable")
    # Reversing both before and after leaves equal elements in their order.
    return rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]


def _best(rows: Array, k: int, descending: bool) -> Array:
    """The positions of each row's k best, unsorted. Partitioning is linear; sorting is not."""
    place = rows.shape[-1] - k if descending else k - 1
    last = np.partition(rows, place)[..., place, None]
    better = rows > last if descending else rows < last
    tied = rows == last  # the first of these fill the places that are left
    chosen = better | (tied & (tied.cumsum(-1) <= k - better.sum(-1, keepdims=True)))
    return np.nonzero(chosen)[-1].reshape(*rows.shape[:-1], k)


@function
def argsort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The positions of the elements in sorted order. The sort is always stable."""
    return _argsort(x, axis=axis, descending=descending)


@function
def sort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Picked:
    """The sorted `.values`, and the `.indices` that they had. The sort is always stable."""
    return pick(as_tensor_of(x), argsort(x, axis, descending), axis)


@function
def topk(x: Tensor, k: int, axis: int = -1, largest: bool = True, sorted: bool = True) -> Picked:
    """The `.values` and `.indices` of the k largest or smallest elements, always sorted."""
    return pick(as_tensor_of(x), _argsort(x, axis=axis, descending=largest, k=k), axis)
