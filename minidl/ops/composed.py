"""Elementwise functions that need no kernel or gradient rule, being a line or two of other ops."""

import math
from typing import Any, Literal

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.apply import as_operands
from minidl.core.convert import to_array
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.registry import function
from minidl.core.tensor import Tensor
from minidl.ops import compare
from minidl.ops.arithmetic import add, div, mul, sub
from minidl.ops.creation import as_tensor
from minidl.ops.gather import nonzero
from minidl.ops.habits import finfo
from minidl.ops.logic import isnan
from minidl.ops.piecewise import trunc
from minidl.ops.power import floor_divide

__all__ = ["addcdiv", "addcmul", "lerp", "masked_fill", "nan_to_num", "where"]


@function
def positive(x: Tensor) -> Tensor:
    """What `+x` does."""
    return x


def _scaled(x: Any, factor: Any, *others: Any) -> Any:
    """x * factor, in the dtype that x will share with the others. In its own it might overflow."""
    x, *rest = as_operands([x, *others])
    if isinstance(x, Tensor):
        tensors = [y for y in (x, *rest) if isinstance(y, Tensor)]
        if any(y.dtype != x.dtype for y in tensors):
            with_axes = [y.dtype for y in tensors if y.ndim]
            x = x.to(dt.result_type(with_axes, [y.dtype for y in tensors if not y.ndim]))
    return x * factor


@function
def add_scaled(x: Tensor, other: Any, *, alpha: Any = None) -> Tensor:
    """What `x.add(other, alpha=...)` does: x + alpha * other."""
    return add(x, other if alpha is None else _scaled(other, alpha, x))


@function
def sub_scaled(x: Tensor, other: Any, *, alpha: Any = None) -> Tensor:
    """What `x.sub(other, alpha=...)` does: x - alpha * other."""
    return sub(x, other if alpha is None else _scaled(other, alpha, x))


@function
def div_rounded(
    x: Tensor, other: Any, *, rounding_mode: Literal["floor", "trunc"] | None = None
) -> Tensor:
    """What `x.div(other, rounding_mode=...)` does: divide, then round down or toward zero."""
    if rounding_mode is None:
        return div(x, other)
    if rounding_mode not in ("floor", "trunc"):
        raise ArgumentError(
            f"rounding_mode must be 'floor', 'trunc' or None, not {rounding_mode!r}."
        )
    down = floor_divide(x, other)
    if rounding_mode == "floor":
        return down
    if down.dtype in dt.FLOATS:
        return trunc(div(x, other))
    return add(down, (down < 0) & (down * other != x))  # negative quotients went one too far


add.extras["alpha"], sub.extras["alpha"] = add_scaled, sub_scaled
div.extras["rounding_mode"] = div_rounded


@function
def addcmul(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """x + value * tensor1 * tensor2."""
    return add(x, mul(_scaled(tensor1, value, x, tensor2), tensor2))


@function
def addcdiv(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """x + value * tensor1 / tensor2."""
    return add(x, div(_scaled(tensor1, value, x, tensor2), tensor2))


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
def where_else(x: Tensor, condition: Tensor, other: Any) -> Tensor:
    """What `x.where(condition, other)` does."""
    return compare.where(condition, x, other)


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
    largest = finfo(x.dtype).max
    result = masked_fill(x, x == math.inf, largest if posinf is None else posinf)
    result = masked_fill(result, x == -math.inf, -largest if neginf is None else neginf)
    return masked_fill(result, isnan(x), nan)
