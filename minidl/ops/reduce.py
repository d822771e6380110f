"""Reductions: many elements into one."""

import math
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor

__all__ = ["mean", "sum"]

Axes = int | tuple[int, ...] | None


def spread(grad: Tensor, shape: Shape, axis: Axes) -> Tensor:
    """Repeat a reduced tensor along the axes that were reduced."""
    gone = rules.axes(axis, len(shape))
    if len(gone) < len(shape) and grad.ndim < len(shape):
        grad = grad.reshape([1 if i in gone else size for i, size in enumerate(shape)])
    return grad.expand(shape)


def _sum_spec(x: Spec, axis: Axes, keepdims: bool) -> Spec:
    result = rules.reduction(x, axis, keepdims)
    return result if x.dtype in dt.INEXACT else result._replace(dtype=dt.int64)


@op(infer=_sum_spec, family=Family.REDUCTION)
def sum(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Any:
    """Add up the elements along some axes, or all of them."""
    dtype = x.dtype if x.dtype.kind in "fc" else np.int64
    return np.add.reduce(x, rules.axes(axis, x.ndim), dtype, keepdims=keepdims)


@sum.gradient("x")
def _(grad: Tensor, x_shape: Shape, axis: Axes) -> Tensor:
    """Every element counted once in the sum, so each gets the same gradient."""
    return spread(grad, x_shape, axis)


@op(infer=rules.reduction, family=Family.REDUCTION, dtypes=dt.INEXACT)
def mean(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Any:
    """The average along some axes, or of all elements."""
    axes = rules.axes(axis, x.ndim)
    return np.add.reduce(x, axes, keepdims=keepdims) / math.prod(x.shape[i] for i in axes)


@mean.gradient("x")
def _(grad: Tensor, x_shape: Shape, axis: Axes) -> Tensor:
    """Each element had an equal share in the average, and gets an equal share of the gradient."""
    count = math.prod(x_shape[i] for i in rules.axes(axis, len(x_shape)))
    return spread(grad / count, x_shape, axis)
