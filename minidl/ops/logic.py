"""And, or and not, the questions about numbers that are built from them, and choosing by a mask."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.errors import ShapeError
from minidl.core.features.convert import to_array
from minidl.engine import Array, Family, Node, Tensor, dt, function, op, rules
from minidl.ops import compare
from minidl.ops.arithmetic import sub
from minidl.ops.compare import eq, ne
from minidl.ops.creation import as_tensor
from minidl.ops.gather import nonzero
from minidl.ops.piecewise import abs

__all__ = [
    "allclose", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "equal", "isclose",
    "isfinite", "isinf", "isnan", "lerp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "masked_fill", "nan_to_num", "where",
]  # fmt: skip

BITS = (dt.bool_, *dt.INTEGERS)
bitwise = op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common", dtypes=BITS)
_BRACKETS = "To combine comparisons, put each in brackets, as in (x > 0) & (x < 1)."


def _for_booleans(notation: str) -> Callable[[Node], str | None]:
    return lambda node: notation if node.dtype == dt.bool_ else None


@bitwise(dtype_advice=_BRACKETS, notation=_for_booleans("{a} and {b}"))
def bitwise_and(a: Array, b: Array, /) -> Any:
    """True where both are. Integers are compared bit by bit.

    >>> md.tensor([True, False]) & True
    tensor([ True, False])
    """
    return np.bitwise_and(a, b)


@bitwise(dtype_advice=_BRACKETS, notation=_for_booleans("{a} or {b}"))
def bitwise_or(a: Array, b: Array, /) -> Any:
    """True where either is. Integers are compared bit by bit.

    >>> md.tensor([True, False]) | False
    tensor([ True, False])
    """
    return np.bitwise_or(a, b)


@bitwise(dtype_advice="In Python, ^ is not a power: write x ** 2.")
def bitwise_xor(a: Array, b: Array, /) -> Any:
    """True where exactly one is. Integers are compared bit by bit.

    >>> md.tensor([True, False]) ^ True
    tensor([False,  True])
    """
    return np.bitwise_xor(a, b)


@op(
    infer=rules.same_as_input,
    family=Family.TRANSFORM,
    dtypes=BITS,
    dtype_advice="To negate a comparison, put it in brackets, as in ~(x > 0).",
    notation=_for_booleans("not {x}"),
)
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


@function
def lerp(x: Tensor, end: Tensor, weight: Any) -> Tensor:
    """The point that is `weight` of the way from x to `end`."""
    gap = sub(end, x)  # measure from the nearer end, so that a weight of 1 gives exactly `end`
    if isinstance(weight, int | float):
        return x + gap * weight if weight < 0.5 else end - gap * (1 - weight)
    chosen: Tensor = where(weight < 0.5, x + gap * weight, end - gap * (1 - weight))
    return chosen


@function
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """Take `input` where the condition holds, and `other` elsewhere.

    With the condition alone: where it holds, as one tensor of indices for each axis.
    """
    if input is None and other is None:
        return nonzero(as_tensor(condition), as_tuple=True)
    return compare.where(condition, input, other)


@function
def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    """x, with `value` wherever the mask is True. The dtype stays that of x."""
    if isinstance(value, int | float | complex | np.generic):
        return compare.where(mask, to_array(value, x.dtype).item(), x)
    value = as_tensor(value, x.dtype)
    if value.ndim:
        raise ShapeError(f"masked_fill fills in one number, not {value.shape}. Use md.where.")
    return compare.where(mask, value, x)


@function
def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN, and the infinities: by default with 0, and the largest numbers of the dtype."""
    x = as_tensor(x)
    if x.dtype not in dt.INEXACT:
        return x.clone()
    if x.dtype.kind == "c":
        real, imag = (nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag))
        return real + imag * 1j
    largest = float(np.finfo(x.dtype).max)
    result = masked_fill(x, x == math.inf, largest if posinf is None else posinf)
    result = masked_fill(result, x == -math.inf, -largest if neginf is None else neginf)
    return masked_fill(result, isnan(x), nan)
