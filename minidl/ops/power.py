"""Powers, and division that keeps whole numbers whole."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.core.features import dtypes as dt
from minidl.core.features import rules
from minidl.core.features.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.registry import function
from minidl.core.tensor import Tensor
from minidl.ops.arithmetic import conj
from minidl.ops.compare import keep_where, where
from minidl.ops.creation import zeros_like
from minidl.ops.elementwise import log

__all__ = ["floor_divide", "pow", "remainder", "square"]

# The common powers, many times faster than by the general method.
_SHORTCUTS: dict[float, Callable[[Array], Any]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: np.sqrt,
    -0.5: lambda x: 1 / np.sqrt(x),
}


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common", dtypes=dt.NUMBERS)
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


whole = op(
    infer=rules.broadcast, family=Family.PAIRWISE, promote="common", dtypes=dt.INTEGERS + dt.FLOATS
)


def _divisor(a: Array, b: Array) -> Array:
    # Floats have inf and NaN to answer with. For integers, NumPy would quietly say 0.
    if np.result_type(a, b).kind != "f" and np.size(a) and not np.all(b):
        raise ArgumentError("An integer cannot be divided by zero.")
    return b


@whole
def floor_divide(a: Array, b: Array, /) -> Any:
    """Divide, and round down.

    >>> md.tensor([7, -7]) // 2
    tensor([ 3, -4])
    """
    return np.floor_divide(a, _divisor(a, b))


@floor_divide.gradient("a")
@floor_divide.gradient("b")
def _(grad: Tensor) -> Tensor:
    """The result moves in jumps and is flat between them, so the gradient is 0."""
    return zeros_like(grad)


@whole
def remainder(a: Array, b: Array, /) -> Any:
    """What is left after floor division. It has the sign of the divisor.

    >>> md.tensor([7, -7]) % 3
    tensor([1, 2])
    """
    return np.remainder(a, _divisor(a, b))


@remainder.gradient("a")
def _(grad: Tensor) -> Tensor:
    """Between its jumps, the remainder moves one for one with the number divided."""
    return grad


@remainder.gradient("b")
def _(grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The divisor was taken away once for each time that it fits."""
    return -grad * floor_divide(a, b)
