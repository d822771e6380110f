"""Sorting. One op finds the order, and `gather` then takes the values, which gives the gradient."""

from typing import Annotated, Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.attribute import at_least
from minidl.core.dtypes import Array
from minidl.core.errors import BoundsError
from minidl.core.op import op
from minidl.core.registry import function
from minidl.core.sizes import derive
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.ops.extremes import Picked, pick
from minidl.ops.reduce import as_tensor_of

__all__ = ["argsort", "sort", "topk"]

LONG_ROW = 256  # from here on, choosing the best few before sorting them pays


def _order_spec(x: Spec, axis: int, descending: bool, k: int | None) -> Spec:
    axis, shape = rules.axis(axis, x.ndim or 1), list(x.shape or (1,))
    if k is not None:
        fitting = derive("min", k, shape[axis])
        if isinstance(fitting, int) and fitting != k:
            raise BoundsError(f"k is {k}, but there are only {shape[axis]} elements.", [(0, axis)])
        shape[axis] = rules.same_size(fitting, k, "")
    return Spec(tuple(shape[: x.ndim]), dt.int64, x.lod_level if axis else 0)


@op(name="argsort", infer=_order_spec, dtypes=dt.REALS)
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
