"""How large and how spread out the elements are: norm, variance and standard deviation."""

import math
from typing import Annotated, Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError
from minidl.core.features.attributes import Check
from minidl.engine import Array, Op, Spec, Tensor, dt, function, rules
from minidl.ops.compare import keep_where, where
from minidl.ops.creation import size_value
from minidl.ops.reduce.accumulation import Accumulation, Axes, Partial
from minidl.ops.reduce.summation import add_up
from minidl.ops.reduce.sums import as_tensor_of, count_of, lined_up, reduction

__all__ = ["norm", "std", "var"]

_OF_ONE_NUMBER = (
    "The spread of a single number is 0 / 0. Give it two or more, or pass correction=0."
)


def _real_spec(x: Spec, axis: Axes, keepdims: bool, **settings: float) -> Spec:
    return rules.reduction(x, axis, keepdims)._replace(dtype=dt.real_of(x.dtype))


def _squared(x: Array) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _divided(a: Tensor, b: Tensor) -> Tensor:
    """a / b, but 0 where b is 0: the slope that PyTorch gives the tip of a cone."""
    return keep_where(a / where(b == 0, 1, b), b != 0)


NORM = Accumulation(
    start=0,
    map=lambda x, p=2: _squared(x) if p == 2 else np.abs(x) ** p,
    update=np.add,
    finish=lambda total, p=2: np.sqrt(total) if p == 2 else total ** (1 / p),
    shortcut=add_up,
)
Power = Annotated[float, Check(lambda p: p != 0 and math.isfinite(p), "finite and not 0")]


@reduction(NORM, name="norm", infer=_real_spec, dtypes=dt.INEXACT)
def _norm(x: Array, /, p: Power = 2, axis: Axes = None, keepdims: bool = False) -> Array:
    """The length of a vector: the p-th root of the sum of |x| to the power p.

    >>> md.tensor([3.0, 4.0]).norm()
    tensor(5.)
    """
    return NORM.whole(x, axis=axis, keepdims=keepdims, p=p)


@_norm.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, p: float, axis: Axes) -> Tensor:
    """A vector's length grows fastest along the vector itself. At length 0 the slope is 0."""
    grad, out = lined_up(grad, x.shape, axis), lined_up(out, x.shape, axis)
    if p == 2:
        return x * _divided(grad, out)
    share = _divided(x.abs(), out)
    return x * _divided(grad, out) * where(share == 0, 1, share) ** (p - 2)


@function
def norm(
    x: Tensor,
    p: float | str | None = "fro",
    axis: Axes = None,
    keepdims: bool = False,
    *,
    dtype: Any = None,
) -> Tensor:
    """The p-norm of the elements along some axes, or of all. "fro" is 2; inf and 0 work too."""
    x = as_tensor_of(x, dtype)
    if x.dtype not in dt.INEXACT:
        raise DTypeError(f"norm takes floats or complex numbers, not {x.dtype}. Call .float().")
    p = 2 if p is None or p == "fro" else p
    if isinstance(p, str):
        raise ArgumentError(f'norm takes a number or "fro" for p. p={p!r} is not supported.')
    if p == 0:
        return x.ne(0).sum(axis, keepdims, dtype=dt.real_of(x.dtype))
    if p == 1:
        return x.abs().sum(axis, keepdims)
    if p == math.inf:
        return x.abs().amax(axis, keepdims)
    if p == -math.inf:
        return x.abs().amin(axis, keepdims)
    return _norm(x, p=p, axis=axis, keepdims=keepdims)


# A partial variance is (count, mean, sum of squared distances from that mean). Keeping the sum of
# squares instead would be simpler, but far from zero it loses every digit that matters.


def _combine_spreads(earlier: Partial, later: Partial) -> Partial:
    (count, mean, squares), (later_count, later_mean, later_squares) = earlier, later
    gap, total = later_mean - mean, count + later_count
    share = np.asarray(later_count / np.maximum(total, 1), gap.real.dtype)
    between = _squared(gap * np.sqrt(np.asarray(count, share.dtype) * share))
    return total, mean + gap * share, squares + later_squares + between


def _spread_of_block(x: Array, axes: tuple[int, ...]) -> Partial:
    # Measuring from the first element makes the variance of equal elements exactly 0.
    first = x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]
    count, shifted = math.prod(x.shape[axis] for axis in axes), x - first
    mean = add_up(shifted, axes) / count
    shifted -= mean
    return np.full(mean.shape, count), first + mean, add_up(_squared(shifted), axes)


def _variance(partial: Partial, count: int, correction: float = 1) -> Any:
    return partial[2] / max(count - correction, 0)


def _spread(finish: Any) -> Accumulation:
    return Accumulation(
        start=lambda dtype: (np.int64(0), dtype.type(0), dt.real_of(dtype).type(0)),
        update=lambda partial, value: _combine_spreads(partial, (1, value, 0)),
        combine=_combine_spreads,
        finish=finish,
        shortcut=_spread_of_block,
    )


VAR = _spread(_variance)
STD = _spread(lambda partial, count, correction=1: np.sqrt(_variance(partial, count, correction)))


@reduction(VAR, name="var", infer=_real_spec, dtypes=dt.INEXACT, advice=_OF_ONE_NUMBER)
def _var(x: Array, /, axis: Axes = None, keepdims: bool = False, correction: float = 1) -> Array:
    """The variance: the sum of squared distances from the mean, over the count less `correction`.

    >>> md.tensor([1.0, 3.0]).var()
    tensor(2.)
    """
    return VAR.whole(x, axis=axis, keepdims=keepdims, correction=correction)


@reduction(STD, name="std", infer=_real_spec, dtypes=dt.INEXACT, advice=_OF_ONE_NUMBER)
def _std(x: Array, /, axis: Axes = None, keepdims: bool = False, correction: float = 1) -> Array:
    """The standard deviation: the square root of the variance.

    >>> md.tensor([1.0, 3.0]).std(correction=0)
    tensor(1.)
    """
    return STD.whole(x, axis=axis, keepdims=keepdims, correction=correction)


def _half_slope_of_variance(x: Tensor, axis: Axes, correction: float) -> Tensor:
    count = count_of(x.shape, axis)
    if isinstance(count, int):
        return (x - x.mean(axis, keepdim=True)) / max(count - correction, 0)
    freedom = as_tensor_of(size_value(size=count), dt.real_of(x.dtype)) - correction
    return (x - x.mean(axis, keepdim=True)) / freedom.relu()


@_var.gradient("x")
def _(grad: Tensor, x: Tensor, axis: Axes, correction: float) -> Tensor:
    """The further an element is from the mean, the more it moves the variance."""
    return lined_up(2 * grad, x.shape, axis) * _half_slope_of_variance(x, axis, correction)


@_std.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, axis: Axes, correction: float) -> Tensor:
    """The further an element is from the mean, the more it counts. If all are equal, none does."""
    scale = lined_up(_divided(grad, out), x.shape, axis)
    return scale * _half_slope_of_variance(x, axis, correction)


@function
def var(
    x: Tensor,
    axis: Axes = None,
    unbiased: bool | None = None,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance. It divides by the count less `correction`: 1, or 0 with `unbiased=False`."""
    return _corrected(_var, x, axis, unbiased, keepdims, correction)


@function
def std(
    x: Tensor,
    axis: Axes = None,
    unbiased: bool | None = None,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`, with the same arguments."""
    return _corrected(_std, x, axis, unbiased, keepdims, correction)


def _corrected(
    spread: Op, x: Tensor, axis: Axes, unbiased: Any, keepdims: bool, correction: float | None
) -> Tensor:
    if isinstance(axis, bool) and unbiased is None:  # PyTorch's x.var(False)
        axis, unbiased = None, axis
    if unbiased is not None and correction is not None:
        raise ArgumentError(f"{spread.name} takes unbiased or correction, not both.")
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    return spread(x, axis=axis, keepdims=keepdims, correction=correction)
