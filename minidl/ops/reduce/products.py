"""Products, whole and running.

The slope for one factor is the product of the others. Dividing it out of the whole product would
fail at a zero, so these rules only multiply, and are exact for derivatives of any order.
"""

from typing import Any

import numpy as np

from minidl.engine import Array, Tensor, dt, function, op, rules
from minidl.ops.arithmetic import conj
from minidl.ops.reduce.accumulation import Accumulation, Axes
from minidl.ops.reduce.sums import (
    count_of,
    in_dtype,
    lined_up,
    reduction,
    running,
    running_spec,
    total_dtype,
    total_spec,
)
from minidl.ops.shape import inverse_order

__all__ = ["cumprod", "prod"]

PROD = Accumulation(
    start=lambda dtype: total_dtype(dtype).type(1),
    update=np.multiply,
    shortcut=lambda x, axes: np.multiply.reduce(x, axes, total_dtype(x.dtype), keepdims=True),
)


@reduction(PROD, name="prod", infer=total_spec)
def _prod(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
    """Multiply the elements along some axes, or all of them.

    >>> md.tensor([2, 3, 4]).prod()
    tensor(24)
    """
    return PROD.whole(x, axis=axis, keepdims=keepdims)


@_prod.gradient("x")
def _(grad: Tensor, x: Tensor, axis: Axes) -> Tensor:
    """The slope for one factor is the product of all the others: those before it and after it."""
    gone = rules.axes(axis, x.ndim)
    order = (*(i for i in range(x.ndim) if i not in gone), *gone)
    moved = conj(x).permute(order)
    rows = moved.reshape(*moved.shape[: x.ndim - len(gone)], count_of(x.shape, axis))
    before = _cumprod(shifted(rows, 1), axis=-1)
    after = _cumprod(shifted(rows.flip(-1), 1), axis=-1).flip(-1)
    others = (before * after).reshape(moved.shape).permute(inverse_order(order))
    return lined_up(grad, x.shape, axis) * others


@function
def prod(x: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """Multiply the elements along some axes, or all of them."""
    return in_dtype(_prod, x, dtype, axis=axis, keepdims=keepdims)


@op(name="cumprod", infer=running_spec)
def _cumprod(x: Array, /, axis: int) -> Array:
    """The running product along an axis.

    >>> md.tensor([2, 3, 4]).cumprod(0)
    tensor([ 2,  6, 24])
    """
    return running(np.multiply, x, axis)


@_cumprod.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    """An element is a factor of every product from its own place on, times the other factors."""
    from_later = carry(grad, shifted(conj(x), 1, axis, reverse=True), axis, reverse=True)
    return from_later * shifted(conj(out), 1, axis)


@function
def cumprod(x: Tensor, axis: int, *, dtype: Any = None) -> Tensor:
    """The running product along an axis."""
    return in_dtype(_cumprod, x, dtype, axis=axis)


def _in_running_order(x: Array, axis: int, reverse: bool) -> Array:
    return np.moveaxis(np.atleast_1d(x), axis, 0)[:: -1 if reverse else 1]


@op(infer=rules.same_as_input, dtypes=dt.INEXACT)
def shifted(x: Array, /, fill: float, axis: int = -1, reverse: bool = False) -> Array:
    """Move each element one place on along an axis, or back with `reverse`. `fill` fills the gap.

    >>> md.registry["shifted"](md.tensor([1.0, 2.0, 3.0]), 0)
    tensor([0., 1., 2.])
    """
    result = np.full_like(x, fill)
    _in_running_order(result, axis, reverse)[1:] = _in_running_order(x, axis, reverse)[:-1]
    return result


@shifted.gradient("x")
def _(grad: Tensor, axis: int, reverse: bool) -> Tensor:
    """Each gradient moves back to where its element came from."""
    return shifted(grad, 0, axis, reverse=not reverse)


@op(infer=rules.same_as_input, dtypes=dt.INEXACT, promote="common")
def carry(values: Array, factors: Array, /, axis: int = -1, reverse: bool = False) -> Array:
    """A running total that is scaled at each step: out[i] = values[i] + factors[i] * out[i - 1].

    >>> md.registry["carry"](md.tensor([1.0, 1.0, 1.0]), md.tensor([2.0, 2.0, 2.0]))
    tensor([1., 3., 7.])
    """
    result = np.copy(values)
    total, scale = (_in_running_order(a, axis, reverse) for a in (result, np.copy(factors)))
    reach = 1
    while reach < len(total):  # each pass doubles how far back the totals reach
        total[reach:] += scale[reach:] * total[:-reach]
        scale[reach:] *= scale[:-reach]
        reach *= 2
    return result


@carry.gradient("values")
def _(grad: Tensor, factors: Tensor, axis: int, reverse: bool) -> Tensor:
    """The gradient is carried the other way, through the same factors."""
    return _carried_back(grad, factors, axis, reverse)


@carry.gradient("factors")
def _(grad: Tensor, factors: Tensor, out: Tensor, axis: int, reverse: bool) -> Tensor:
    """Each factor scaled the total before it."""
    return _carried_back(grad, factors, axis, reverse) * shifted(conj(out), 0, axis, reverse)


def _carried_back(grad: Tensor, factors: Tensor, axis: int, reverse: bool) -> Tensor:
    return carry(grad, shifted(conj(factors), 1, axis, not reverse), axis, not reverse)
