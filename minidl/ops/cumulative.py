"""Running sums and products: a reduction that keeps every partial result on its way."""

from typing import Any

import numpy as np

from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import op
from minidl.core.registry import function
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.ops.arithmetic import conj
from minidl.ops.compare import keep_where, where
from minidl.ops.reduce import in_dtype, total_dtype

__all__ = ["cumprod", "cumsum"]


def _running_spec(x: Spec, axis: int, **attributes: Any) -> Spec:
    rules.axes(axis, x.ndim)
    return x._replace(dtype=total_dtype(x.dtype))


def _running(step: np.ufunc, x: Array, axis: int, reverse: bool = False) -> Array:
    values = np.atleast_1d(x)
    totals = np.empty_like(values, total_dtype(x.dtype))
    source, target = (np.flip(values, axis), np.flip(totals, axis)) if reverse else (values, totals)
    # One running total drifts in float32, so it is kept in 64 bits.
    target[...] = step.accumulate(source, axis, np.promote_types(totals.dtype, np.int64))
    return totals.reshape(x.shape)


@op(name="cumsum", infer=_running_spec)
def _cumsum(x: Array, /, axis: int, reverse: bool = False) -> Array:
    """The running total along an axis, from its start or, with `reverse`, from its end.

    >>> md.tensor([1, 2, 3]).cumsum(0)
    tensor([1, 3, 6])
    """
    return _running(np.add, x, axis, reverse)


@_cumsum.gradient("x")
def _(grad: Tensor, axis: int, reverse: bool) -> Tensor:
    """An element is part of every total from its own place on, and gets all their gradients."""
    return _cumsum(grad, axis=axis, reverse=not reverse)


@op(name="cumprod", infer=_running_spec)
def _cumprod(x: Array, /, axis: int) -> Array:
    """The running product along an axis.

    >>> md.tensor([2, 3, 4]).cumprod(0)
    tensor([ 2,  6, 24])
    """
    return _running(np.multiply, x, axis)


@_cumprod.gradient("x")
def _(grad: Tensor, x: Tensor, axis: int) -> Tensor:
    """An element is a factor of every product from its own place on, times the other factors."""

    def from_here_on(values: Tensor) -> Tensor:
        return _cumsum(values, axis=axis, reverse=True)

    # As in `prod`, a zero cannot be divided out, and a lone zero has a slope of its own.
    x, is_zero = conj(x), x == 0
    nonzero, zero = where(is_zero, 1, x), keep_where(x, is_zero)
    weighted, zeros = grad * _cumprod(nonzero, axis=axis), _cumsum(is_zero, axis=axis)
    none, one, two = (keep_where(weighted, zeros == count) for count in range(3))
    so_far = _cumsum(zero, axis=axis)
    at_zeros = from_here_on(one + two * so_far) - from_here_on(two) * zero
    return where(is_zero, at_zeros, from_here_on(none + one * so_far) / nonzero)


@function
def cumsum(x: Tensor, axis: int, *, dtype: Any = None) -> Tensor:
    """The running total along an axis."""
    return in_dtype(_cumsum, x, dtype, axis=axis)


@function
def cumprod(x: Tensor, axis: int, *, dtype: Any = None) -> Tensor:
    """The running product along an axis."""
    return in_dtype(_cumprod, x, dtype, axis=axis)
