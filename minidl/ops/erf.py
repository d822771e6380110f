"""The error function, which GELU needs and NumPy lacks. Each precision has its own method."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.tensor import Tensor
from minidl.ops.elementwise import exp

__all__ = ["erf"]

SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)

# erf(x) is close to x * P(x*x) / Q(x*x) on [-4, 4]. These are P and Q, highest power first, from
# a least-squares fit to math.erf. Beyond 4, erf is 1 to float32's precision.
_P = (1.98677986e-06, 0.000284567149, 0.00388338336, 0.0531018645, 0.193545932, 1.12837914)
_Q = (3.74202156e-05, 0.00118558145, 0.0152073282, 0.115350364, 0.504858172, 1.0)

_POINTS_PER_UNIT, _LAST_POINT, _TERMS = 256, 6, 7  # beyond 6, erf is 1 to float64's precision


def _polynomial(coefficients: Iterable[Any], x: Array) -> Any:
    """Horner's rule, in one buffer."""
    first, *middle, last = coefficients
    total = first * x
    for coefficient in middle:
        total += coefficient
        total *= x
    total += last
    return total


def _single(x: Array) -> Any:
    x = np.clip(x, -4, 4)
    squared = x * x
    result = _polynomial(_P, squared)
    result *= x
    result /= _polynomial(_Q, squared)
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
    return np.copysign(_polynomial(terms, distance - nearest / _POINTS_PER_UNIT), x)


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
