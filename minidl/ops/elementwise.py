"""Functions of one element at a time. Each gradient is the incoming one times the slope there."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from minidl.engine import Array, Family, Tensor, dt, function, op, rules
from minidl.ops.arithmetic import conj, div

__all__ = ["erf", "exp", "expm1", "log", "log1p", "log2", "log10", "reciprocal", "rsqrt", "sqrt"]

_LOG_OF_ZERO = (
    "The logarithm of 0 is -inf, and of a negative number NaN. For probabilities, use log_softmax "
    "or a loss that takes logits. Otherwise keep its input above 0, as in (x + 1e-8).log() or "
    "x.clamp(min=1e-8).log()."
)

ROOT_OF_NEGATIVE = (
    "A root is NaN below 0, and infinitely steep at 0. Keep its input above 0, as in "
    "(x + 1e-8).sqrt() or x.clamp(min=1e-8).sqrt()."
)

_OVERFLOWS = (
    "exp overflows above 88 in float32. Subtract the largest value first, as in "
    "(x - x.max()).exp(), or use softmax, logsumexp, sigmoid or softplus, which do."
)

smooth = op(infer=rules.same_as_input, family=Family.TRANSFORM, promote="float")


@smooth(advice=_OVERFLOWS)
def exp(x: Array, /) -> Any:
    """Raise e to the power of each element.

    >>> md.exp(md.tensor([0.0, 1.0]))
    tensor([1.    , 2.7183])
    """
    return np.exp(x)


@exp.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The exponential is its own slope."""
    return grad * conj(out)


@smooth
def expm1(x: Array, /) -> Any:
    """exp(x) - 1, without the rounding error that subtracting makes near zero.

    >>> md.expm1(md.tensor([1e-10]))
    tensor([1.e-10])
    """
    return np.expm1(x)


@expm1.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is the exponential, which is the output plus 1."""
    return grad * conj(out + 1)


@smooth(advice=_LOG_OF_ZERO)
def log(x: Array, /) -> Any:
    """The natural logarithm of each element.

    >>> md.log(md.tensor([1.0, 2.0]))
    tensor([0.    , 0.6931])
    """
    return np.log(x)


@log.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is 1 over the input, so it grows without limit near zero."""
    return grad / conj(x)


@smooth(advice=_LOG_OF_ZERO)
def log1p(x: Array, /) -> Any:
    """log(1 + x), without the rounding error that adding makes near zero.

    >>> md.log1p(md.tensor([1e-10]))
    tensor([1.e-10])
    """
    return np.log1p(x)


@log1p.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is 1 over one more than the input."""
    return grad / conj(x + 1)


@smooth(advice=_LOG_OF_ZERO)
def log2(x: Array, /) -> Any:
    """The logarithm to base 2. Unlike log(x) / log(2), it is exact at the powers of 2.

    >>> md.log2(md.tensor([1.0, 8.0]))
    tensor([0., 3.])
    """
    return np.log2(x)


@log2.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is the natural logarithm's, divided by log(2)."""
    return grad / conj(x * math.log(2))


@smooth(advice=_LOG_OF_ZERO)
def log10(x: Array, /) -> Any:
    """The logarithm to base 10.

    >>> md.log10(md.tensor([1.0, 100.0]))
    tensor([0., 2.])
    """
    return np.log10(x)


@log10.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is the natural logarithm's, divided by log(10)."""
    return grad / conj(x * math.log(10))


@smooth(advice=ROOT_OF_NEGATIVE, notation="√{x}")
def sqrt(x: Array, /) -> Any:
    """The square root of each element.

    >>> md.sqrt(md.tensor([4.0, 9.0]))
    tensor([2., 3.])
    """
    return np.sqrt(x)


@sqrt.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is 1 over twice the root, which is infinite at zero."""
    return grad / (2 * conj(out))


@smooth(advice=ROOT_OF_NEGATIVE)
def rsqrt(x: Array, /) -> Any:
    """1 over the square root of each element.

    >>> md.rsqrt(md.tensor([4.0]))
    tensor([0.5])
    """
    return np.divide(1, np.sqrt(x))


@rsqrt.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is minus half the cube of the output."""
    return grad * conj(-0.5 * out * out * out)


@function
def reciprocal(x: Tensor) -> Tensor:
    """1 over each element."""
    return div(1, x)


# The error function, which GELU needs and NumPy lacks. Each precision has its own method.

SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)

# erf(x) is close to x * P(x*x) / Q(x*x) on [-4, 4]. These are P and Q, highest power first, from
# a least-squares fit to math.erf. Beyond 4, erf is 1 to float32's precision.
_P = (1.98677986e-06, 0.000284567149, 0.00388338336, 0.0531018645, 0.193545932, 1.12837914)
_Q = (3.74202156e-05, 0.00118558145, 0.0152073282, 0.115350364, 0.504858172, 1.0)

_POINTS_PER_UNIT, _LAST_POINT, _TERMS = 256, 6, 7  # beyond 6, erf is 1 to float64's precision


def polynomial(coefficients: Iterable[Any], x: Array) -> Any:
    """By Horner's rule, in one array. The highest power's coefficient comes first."""
    first, *middle, last = coefficients
    total = np.asarray(first * x)
    for coefficient in middle:
        total += coefficient
        total *= x
    total += last
    return total


def _single(x: Array) -> Any:
    x = np.clip(x, -4, 4)
    squared = x * x
    result = polynomial(_P, squared)
    result *= x
    result /= polynomial(_Q, squared)
    return np.clip(result, -1, 1)


@functools.cache
def _taylor_table() -> Array:
    """The Taylor coefficients of erf at evenly spaced points: (term, point), highest term first."""
    points = np.arange(_LAST_POINT * _POINTS_PER_UNIT + 1) / _POINTS_PER_UNIT
    slopes = [np.array([math.erf(p) for p in points]), SLOPE_AT_ZERO * np.exp(-(points**2))]
    for n in range(_TERMS - 2):  # erf'' = -2x erf', differentiated n more times
        slopes.append(-2 * points * slopes[-1] - 2 * n * slopes[-2])
    return np.array([slope / math.factorial(n) for n, slope in enumerate(slopes)][::-1])


def _double(x: Array) -> Any:
    distance = np.minimum(np.abs(x), _LAST_POINT)
    nearest = np.rint(distance * _POINTS_PER_UNIT)
    places = nearest.astype(np.intp)
    terms = (row.take(places, mode="clip") for row in _taylor_table())  # clip: NaN has no place
    return np.copysign(polynomial(terms, distance - nearest / _POINTS_PER_UNIT), x)


@op(infer=rules.same_as_input, family=Family.TRANSFORM, promote="float", dtypes=dt.FLOATS)
def erf(x: Array, /) -> Any:
    """The area under the bell curve 2/sqrt(pi) * exp(-t*t), from 0 to each element.

    >>> md.erf(md.tensor([0.0, 1.0]))
    tensor([0.    , 0.8427])
    """
    method = _single if x.dtype == np.float32 else _double
    # Each method passes over its data some thirty times, so it gets blocks that stay in the cache.
    with np.nditer(
        [x, None], ["external_loop", "buffered", "zerosize_ok"], buffersize=32768
    ) as blocks:
        for block, result in blocks:
            result[...] = method(block)
        return blocks.operands[1]


@erf.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope of an area is the height of its curve, here the bell."""
    return grad * (SLOPE_AT_ZERO * exp(-(x * x)))
