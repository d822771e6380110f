"""Reductions that add: many elements into one.

Each op has its accumulation beside it, which is the same reduction in steps that can run block by
block. Going backward, a reduction spreads its gradient over the elements that went into it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.engine import Array, Family, Op, Shape, Spec, Tensor, dt, function, op, rules
from minidl.ops.casts import cast, clone
from minidl.ops.reduce.accumulation import Accumulation, Axes
from minidl.ops.reduce.summation import add_up

__all__ = ["Accumulation", "all", "any", "cumsum", "logsumexp", "mean", "sum"]

_axes = functools.lru_cache(rules.axes)  # working them out takes as long as a small sum


def reduction(steps: Accumulation, **options: Any) -> Callable[[Callable[..., Any]], Op]:
    """`@op`, for a reduction that these steps compute."""

    usual = {"infer": rules.reduction, "family": Family.REDUCTION, "accumulation": steps}
    return op(**usual | options)


def lined_up(reduced: Tensor, shape: Shape, axis: Axes) -> Tensor:
    """A reduced tensor, shaped so that it broadcasts against the `shape` that it came from."""
    if reduced.ndim in (0, len(shape)):
        return reduced
    gone = _axes(axis, len(shape))
    return reduced.reshape([1 if i in gone else size for i, size in enumerate(shape)])


def spread(grad: Tensor, shape: Shape, axis: Axes) -> Tensor:
    """Repeat a reduced tensor along the axes that were reduced."""
    return lined_up(grad, shape, axis).expand(shape)


def count_of(shape: Shape, axis: Axes) -> Any:
    """How many elements go into each result."""
    return math.prod([shape[i] for i in _axes(axis, len(shape))])


def as_tensor_of(x: Any, dtype: Any = None) -> Tensor:
    """x as a tensor, and in `dtype` if one is given."""
    tensor = x if isinstance(x, Tensor) else clone(x)  # any op converts what it is given
    is_right = dtype is None or tensor.dtype == dt.as_dtype(dtype)
    return tensor if is_right else cast(tensor, dt.as_dtype(dtype))


def in_dtype(total: Op, x: Tensor, dtype: Any, **attrs: Any) -> Tensor:
    """PyTorch's `dtype=` converts the input first, and is the result's dtype too."""
    return as_tensor_of(total(as_tensor_of(x, dtype), **attrs), dtype)


def total_dtype(dtype: dt.DType) -> dt.DType:
    """Small integers would soon overflow, so their sums and products are int64."""
    return dtype if dtype.kind in "fc" else dt.int64


def total_spec(x: Spec, axis: Axes, keepdims: bool) -> Spec:
    return rules.reduction(x, axis, keepdims)._replace(dtype=total_dtype(x.dtype))


SUM = Accumulation(start=lambda dtype: total_dtype(dtype).type(0), update=np.add, shortcut=add_up)


@reduction(SUM, name="sum", infer=total_spec, adds_up="total")
def _sum(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Any:
    """Add up the elements along some axes, or all of them.

    >>> md.tensor([[1, 2], [3, 4]]).sum(0)
    tensor([4, 6])
    """
    return add_up(x, _axes(axis, x.ndim), keepdims)


@_sum.gradient("x")
def _(grad: Tensor, x_shape: Shape, axis: Axes) -> Tensor:
    """Every element counted once in the sum, so each gets the same gradient."""
    return spread(grad, x_shape, axis)


@function
def sum(x: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """Add up the elements along some axes, or all of them."""
    if dtype is None:
        return _sum(x, axis=axis, keepdims=keepdims)
    return in_dtype(_sum, x, dtype, axis=axis, keepdims=keepdims)


MEAN = Accumulation(
    start=0, update=np.add, finish=lambda total, count: total / count, shortcut=add_up
)


@reduction(
    MEAN,
    name="mean",
    adds_up="mean",
    dtypes=dt.INEXACT,
    advice="The mean of no elements is 0 / 0. Check that the selection is not empty.",
)
def _mean(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Any:
    """The average along some axes, or of all elements. The mean of nothing is NaN.

    >>> md.tensor([1.0, 2.0]).mean()
    tensor(1.5)
    """
    return add_up(x, _axes(axis, x.ndim), keepdims) / count_of(x.shape, axis)


@_mean.gradient("x")
def _(grad: Tensor, x_shape: Shape, axis: Axes) -> Tensor:
    """Each element had an equal share in the average, and gets an equal share of the gradient."""
    return spread(grad / count_of(x_shape, axis), x_shape, axis)


@function
def mean(x: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """The average along some axes, or of all elements."""
    return _mean(as_tensor_of(x, dtype), axis=axis, keepdims=keepdims)


def _log_of_summed_exps(x: Array, axes: tuple[int, ...]) -> Any:
    peak = np.maximum.reduce(x, axes, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)  # inf - inf would be NaN
    return peak + np.log(add_up(np.exp(x - peak), axes))  # no exponent is above 0: no overflow


LOGSUMEXP = Accumulation(start=-math.inf, update=np.logaddexp, shortcut=_log_of_summed_exps)


@reduction(LOGSUMEXP, promote="float", dtypes=dt.FLOATS)
def logsumexp(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) without overflow: a smooth maximum.

    >>> md.tensor([900.0, 0.0]).logsumexp(0)
    tensor(900.)
    """
    return LOGSUMEXP.whole(x, axis=axis, keepdims=keepdims)


@logsumexp.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, axis: Axes) -> Tensor:
    """The slopes are the softmax: the larger an element, the larger its share of the gradient."""
    return lined_up(grad, x.shape, axis) * (x - lined_up(out, x.shape, axis)).exp()


def _logical(start: bool, update: np.ufunc) -> Accumulation:
    return Accumulation(
        start=start,
        map=lambda x: x.astype(bool, copy=False),
        update=update,
        shortcut=lambda x, axes: update.reduce(x, axes, keepdims=True),
    )


ALL, ANY = _logical(True, np.logical_and), _logical(False, np.logical_or)


def _truth_spec(x: Spec, axis: Axes, keepdims: bool) -> Spec:
    return rules.reduction(x, axis, keepdims)._replace(dtype=dt.bool_)


@reduction(ALL, infer=_truth_spec)
def all(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
    """True if no element is False or 0.

    >>> md.tensor([True, False]).all()
    tensor(False)
    """
    return ALL.whole(x, axis=axis, keepdims=keepdims)


@reduction(ANY, infer=_truth_spec)
def any(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
    """True if some element is neither False nor 0.

    >>> md.tensor([True, False]).any()
    tensor(True)
    """
    return ANY.whole(x, axis=axis, keepdims=keepdims)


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
