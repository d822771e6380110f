"""Powers. The base and the exponent may each be a tensor or a number."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.engine import Array, Family, Tensor, dt, function, op, rules
from minidl.ops.arithmetic import conj
from minidl.ops.compare import keep_where, where
from minidl.ops.creation import zeros_like
from minidl.ops.elementwise import ROOT_OF_NEGATIVE, log

__all__ = ["pow", "square"]

# The common powers, many times faster than by the general method.
_SHORTCUTS: dict[float, Callable[[Array], Any]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: np.sqrt,
    -0.5: lambda x: 1 / np.sqrt(x),
}


@op(
    infer=rules.broadcast,
    family=Family.PAIRWISE,
    promote="common",
    dtypes=dt.NUMBERS,
    symbol="**",
    advice=f"A fractional or negative power is a root or a division. {ROOT_OF_NEGATIVE}",
)
def pow(base: Array, exponent: Array, /) -> Any:
    """Raise each element to a power.

    >>> md.tensor([2, 3]) ** 2
    tensor([4, 9])
    """
    if isinstance(exponent, int | float) and exponent in _SHORTCUTS:
        return _SHORTCUTS[exponent](base)
    if np.result_type(base, exponent).kind in "iu" and np.any(exponent < 0):
        raise ArgumentError(
            "An integer to a negative power is not an integer. Call .float() first."
        )
    return np.power(base, exponent)


@pow.gradient("base")
def _(grad: Tensor, base: Tensor, exponent: Any) -> Tensor:
    """The power rule: multiply by the exponent, and lower it by one."""
    if isinstance(exponent, Tensor):  # x**0 is flat even at 0, where the rule says 0 * inf
        return keep_where(grad * conj(exponent * base ** (exponent - 1)), exponent != 0)
    if exponent == 0:
        return zeros_like(grad)
    return grad * conj(exponent * (base if exponent == 2 else base ** (exponent - 1)))


@pow.gradient("exponent")
def _(grad: Tensor, base: Any, exponent: Tensor, out: Tensor) -> Tensor:
    """The slope is the output times the logarithm of the base."""
    if not isinstance(base, Tensor):
        if isinstance(base, int | float) and base > 0:
            return grad * conj(out * math.log(base))
        base = out.new_full((), base)
    is_flat = (base == 0) & (exponent.real >= 0)  # 0 to any such power stays what it is
    return grad * conj(out * log(where(is_flat, 1, base)))


@function
def square(x: Tensor) -> Tensor:
    """Each element times itself."""
    return pow(x, 2)
