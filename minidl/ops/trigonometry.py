"""Sines and their relatives. Angles are in radians."""

from typing import Any

import numpy as np

from minidl.engine import Array, Family, Tensor, dt, op, rules
from minidl.ops.arithmetic import conj
from minidl.ops.compare import where
from minidl.ops.elementwise import rsqrt, smooth

__all__ = ["acos", "asin", "atan", "atan2", "cos", "cosh", "sin", "sinh", "tan"]

_OUT_OF_RANGE = (
    "It is NaN outside -1 to 1, and infinitely steep at both ends. Keep its input inside, as in "
    "x.clamp(-1 + 1e-6, 1 - 1e-6)."
)


@smooth
def sin(x: Array, /) -> Any:
    """The sine of each element.

    >>> md.sin(md.tensor([1.0]))
    tensor([0.8415])
    """
    return np.sin(x)


@sin.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope of the sine is the cosine."""
    return grad * conj(cos(x))


@smooth
def cos(x: Array, /) -> Any:
    """The cosine of each element.

    >>> md.cos(md.tensor([1.0]))
    tensor([0.5403])
    """
    return np.cos(x)


@cos.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope of the cosine is minus the sine."""
    return grad * conj(-sin(x))


@smooth
def tan(x: Array, /) -> Any:
    """The tangent of each element.

    >>> md.tan(md.tensor([1.0]))
    tensor([1.5574])
    """
    return np.tan(x)


@tan.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is 1 plus the square of the output."""
    return grad * conj(1 + out * out)


@smooth(advice=_OUT_OF_RANGE, safe_input=0.0)
def asin(x: Array, /) -> Any:
    """The angle whose sine is each element.

    >>> md.asin(md.tensor([1.0]))
    tensor([1.5708])
    """
    return np.arcsin(x)


@asin.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is 1 at zero, and grows without limit toward -1 and 1."""
    return grad * conj(rsqrt(1 - x * x))


@smooth(advice=_OUT_OF_RANGE, safe_input=0.0)
def acos(x: Array, /) -> Any:
    """The angle whose cosine is each element.

    >>> md.acos(md.tensor([1.0]))
    tensor([0.])
    """
    return np.arccos(x)


@acos.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is -1 at zero, and falls without limit toward -1 and 1."""
    return grad * conj(-rsqrt(1 - x * x))


@smooth
def atan(x: Array, /) -> Any:
    """The angle whose tangent is each element.

    >>> md.atan(md.tensor([1.0]))
    tensor([0.7854])
    """
    return np.arctan(x)


@atan.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is 1 at zero, and fades on both sides."""
    return grad / conj(1 + x * x)


@smooth
def sinh(x: Array, /) -> Any:
    """The hyperbolic sine, (exp(x) - exp(-x)) / 2.

    >>> md.sinh(md.tensor([1.0]))
    tensor([1.1752])
    """
    return np.sinh(x)


@sinh.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is the hyperbolic cosine."""
    return grad * conj(cosh(x))


@smooth
def cosh(x: Array, /) -> Any:
    """The hyperbolic cosine, (exp(x) + exp(-x)) / 2.

    >>> md.cosh(md.tensor([1.0]))
    tensor([1.5431])
    """
    return np.cosh(x)


@cosh.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is the hyperbolic sine."""
    return grad * conj(sinh(x))


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="float", dtypes=dt.FLOATS)
def atan2(y: Array, x: Array, /) -> Any:
    """The angle of the point (x, y), from -pi to pi.

    >>> md.atan2(md.tensor([1.0]), md.tensor([-1.0]))
    tensor([2.3562])
    """
    return np.arctan2(y, x)


def _squared_radius(y: Tensor, x: Tensor) -> Tensor:
    """At the origin there is no angle, and an infinite radius makes the slope 0."""
    squared = x * x + y * y
    return where(squared == 0, np.inf, squared)


@atan2.gradient("y")
def _(grad: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Moving up turns the angle by x over the squared distance from the origin."""
    return grad * x / _squared_radius(y, x)


@atan2.gradient("x")
def _(grad: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Moving right turns the angle back by y over the squared distance from the origin."""
    return -grad * y / _squared_radius(y, x)
