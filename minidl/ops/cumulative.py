"""Running sums: a reduction that keeps every partial result on its way."""

from typing import Any

import numpy as np

from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import op
from minidl.core.registry import function
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.ops.reduce import in_dtype, total_dtype

__all__ = ["cumsum"]


def running_spec(x: Spec, axis: int, **attributes: Any) -> Spec:
    rules.axes(axis, x.ndim)
    return x._replace(dtype=total_dtype(x.dtype))


def running(step: np.ufunc, x: Array, axis: int, reverse: bool = False) -> Array:
    values = np.atleast_1d(x)
    totals = np.empty_like(values, total_dtype(x.dtype))
    source, target = (np.flip(values, axis), np.flip(totals, axis)) if reverse else (values, totals)
    # One running total drifts in float32, so it is kept in 64 bits.
    target[...] = step.accumulate(source, axis, np.promote_types(totals.dtype, np.int64))
    return totals.reshape(x.shape)


@op(name="cumsum", infer=running_spec)
def _cumsum(x: Array, /, axis: int, reverse: bool = False) -> Array:
    """The running total along an axis, from its start or, with `reverse`, from its end.

    >>> md.tensor([1, 2, 3]).cumsum(0)
    tensor([1, 3, 6])
    """
    return running(np.add, x, axis, reverse)


@_cumsum.gradient("x")
def _(grad: Tensor, axis: int, reverse: bool) -> Tensor:
    """An element is part of every total from its own place on, and gets all their gradients."""
    return _cumsum(grad, axis=axis, reverse=not reverse)


@function
def cumsum(x: Tensor, axis: int, *, dtype: Any = None) -> Tensor:
    """The running total along an axis."""
    return in_dtype(_cumsum, x, dtype, axis=axis)
