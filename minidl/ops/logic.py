"""And, or and not, and the questions about numbers that are built from them."""

import math
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.registry import function
from minidl.core.tensor import Tensor
from minidl.ops.compare import eq, ne
from minidl.ops.piecewise import abs

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "equal",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
]

BITS = (dt.bool_, *dt.INTEGERS)
bitwise = op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common", dtypes=BITS)


@bitwise
def bitwise_and(a: Array, b: Array, /) -> Any:
    """True where both are. Integers are compared bit by bit.

    >>> md.tensor([True, False]) & True
    tensor([ True, False])
    """
    return np.bitwise_and(a, b)


@bitwise
def bitwise_or(a: Array, b: Array, /) -> Any:
    """True where either is. Integers are compared bit by bit.

    >>> md.tensor([True, False]) | False
    tensor([ True, False])
    """
    return np.bitwise_or(a, b)


@bitwise
def bitwise_xor(a: Array, b: Array, /) -> Any:
    """True where exactly one is. Integers are compared bit by bit.

    >>> md.tensor([True, False]) ^ True
    tensor([False,  True])
    """
    return np.bitwise_xor(a, b)


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=BITS)
def bitwise_not(x: Array, /) -> Any:
    """Swap True and False. In an integer, every bit flips.

    >>> ~md.tensor([True, False])
    tensor([False,  True])
    """
    return np.invert(x)


def _truth(x: Tensor) -> Tensor:
    return x if isinstance(x, Tensor) and x.dtype == dt.bool_ else ne(x, 0)


@function
def logical_and(a: Tensor, b: Tensor) -> Tensor:
    """True where neither is zero."""
    return _truth(a) & _truth(b)


@function
def logical_or(a: Tensor, b: Tensor) -> Tensor:
    """True where at least one is not zero."""
    return _truth(a) | _truth(b)


@function
def logical_xor(a: Tensor, b: Tensor) -> Tensor:
    """True where exactly one is not zero."""
    return _truth(a) ^ _truth(b)


@function
def logical_not(x: Tensor) -> Tensor:
    """True where x is zero."""
    return ~_truth(x)


@function
def isnan(x: Tensor) -> Tensor:
    """True where x is NaN, the only value that differs from itself."""
    return ne(x, x)


@function
def isinf(x: Tensor) -> Tensor:
    """True where x is infinite, of either sign."""
    if isinstance(x, Tensor) and x.dtype.kind == "c":
        return isinf(x.real) | isinf(x.imag)
    return eq(x, math.inf) | eq(x, -math.inf)


@function
def isfinite(x: Tensor) -> Tensor:
    """True where x is neither infinite nor NaN."""
    return ~(isnan(x) | isinf(x))


@function
def isclose(
    a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """True where a is within `atol + rtol * abs(b)` of b."""
    gap = abs(a * 1.0 - b * 1.0)  # as floats, since a difference of uint8 would wrap around
    close = eq(a, b) | (isfinite(gap) & (gap <= atol + rtol * abs(b * 1.0)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@function
def allclose(
    a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether every element of a is close to its match in b."""
    return bool(isclose(a, b, rtol, atol, equal_nan).numpy().all())


@function
def equal(a: Tensor, b: Tensor) -> bool:
    """Whether both have the same shape and the same elements."""
    return a.shape == b.shape and bool(eq(a, b).numpy().all())
