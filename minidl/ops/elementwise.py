"""Functions of one element at a time. Each gradient is the incoming one times the slope there."""

import math
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.registry import function
from minidl.core.tensor import Tensor
from minidl.ops.arithmetic import conj, div
from minidl.ops.compare import keep_where

__all__ = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "reciprocal",
    "relu",
    "rsqrt",
    "sigmoid",
    "sqrt",
    "tanh",
]

smooth = op(infer=rules.same_as_input, family=Family.TRANSFORM, promote="float")


@smooth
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


@smooth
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


@smooth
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


@smooth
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


@smooth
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


@smooth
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


@smooth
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


@smooth
def sigmoid(x: Array, /) -> Any:
    """Squash each element into (0, 1).

    >>> md.sigmoid(md.tensor([-1000.0, 0.0, 1000.0]))
    tensor([0. , 0.5, 1. ])
    """
    return np.divide(1, np.add(1, np.exp(np.negative(x))))  # on overflow, 1 / inf is rightly 0


@sigmoid.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is at most 1/4, at zero, and fades as the output nears 0 or 1."""
    return grad * conj(out * (1 - out))


@smooth
def tanh(x: Array, /) -> Any:
    """Squash each element into (-1, 1).

    >>> md.tanh(md.tensor([0.0, 1.0]))
    tensor([0.    , 0.7616])
    """
    return np.tanh(x)


@tanh.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is 1 at zero and fades as the output nears -1 or 1."""
    return grad * conj(1 - out * out)


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.INTEGERS + dt.FLOATS)
def relu(x: Array, /) -> Any:
    """Keep the positive elements, and put 0 in place of the rest.

    >>> md.relu(md.tensor([-1.0, 2.0]))
    tensor([0., 2.])
    """
    return np.maximum(x, 0)


@relu.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The gradient passes where the input was positive, and stops where it was cut to 0."""
    return keep_where(grad, out != 0)
