"""Functions of one element at a time. Each gradient is the incoming one times the slope there."""

from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.tensor import Tensor
from minidl.ops.arithmetic import conj
from minidl.ops.compare import keep_where

__all__ = ["exp", "log", "relu", "sqrt", "tanh"]

smooth = op(infer=rules.same_as_input, family=Family.TRANSFORM, promote="float")


@smooth
def exp(x: Array, /) -> Any:
    """Raise e to the power of each element."""
    return np.exp(x)


@exp.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The exponential is its own slope."""
    return grad * conj(out)


@smooth
def log(x: Array, /) -> Any:
    """The natural logarithm of each element."""
    return np.log(x)


@log.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is 1 over the input, so it grows without limit near zero."""
    return grad / conj(x)


@smooth
def sqrt(x: Array, /) -> Any:
    """The square root of each element."""
    return np.sqrt(x)


@sqrt.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is 1 over twice the root, which is infinite at zero."""
    return grad / (2 * conj(out))


@smooth
def tanh(x: Array, /) -> Any:
    """Squash each element into (-1, 1)."""
    return np.tanh(x)


@tanh.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is 1 at zero and fades as the output nears -1 or 1."""
    return grad * conj(1 - out * out)


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.INTEGERS + dt.FLOATS)
def relu(x: Array, /) -> Any:
    """Keep the positive elements, and put 0 in place of the rest."""
    return np.maximum(x, 0)


@relu.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The gradient passes where the input was positive, and stops where it was cut to 0."""
    return keep_where(grad, out != 0)
