"""Functions with kinks and jumps. At a kink any slope between the two sides would do, and each
rule here makes the same choice as PyTorch.
"""

from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.engine import Array, Family, Spec, Tensor, dt, function, op, rules
from minidl.ops.compare import ge, gt, keep_where, lt, where
from minidl.ops.creation import zeros_like

__all__ = [
    "abs", "ceil", "clamp", "clamp_max", "clamp_min", "clip", "floor", "maximum", "minimum",
    "round", "sign", "trunc",
]  # fmt: skip

stepped = op(
    infer=rules.same_as_input,
    family=Family.TRANSFORM,
    dtypes=dt.INTEGERS + dt.FLOATS,
    staircase=True,
)
choosing = op(
    infer=rules.broadcast, family=Family.PAIRWISE, promote="common", dtypes=dt.REALS, commutes=True
)


def real_spec(x: Spec) -> Spec:
    return x._replace(dtype=dt.real_of(x.dtype))


@op(infer=real_spec, family=Family.TRANSFORM, dtypes=dt.NUMBERS)
def abs(x: Array, /) -> Any:
    """The distance of each element from zero.

    >>> md.abs(md.tensor([-1, 2]))
    tensor([1, 2])
    """
    return np.absolute(x)


@abs.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The slope is 1 above zero and -1 below it. At zero itself it is taken to be 0."""
    if x.dtype.kind == "c":
        return grad * (x / where(x == 0, 1, abs(x)))
    return grad * sign(x)


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.REALS, staircase=True)
def sign(x: Array, /) -> Any:
    """1 for a positive element, -1 for a negative one, and 0 for zero and NaN.

    >>> md.sign(md.tensor([-5, 0, 5]))
    tensor([-1,  0,  1])
    """
    return np.subtract(x > 0, x < 0, dtype=np.int8).astype(x.dtype)


@stepped
def floor(x: Array, /) -> Any:
    """Round down.

    >>> md.floor(md.tensor([1.5, -1.5]))
    tensor([ 1., -2.])
    """
    return np.floor(x)


@stepped
def ceil(x: Array, /) -> Any:
    """Round up.

    >>> md.ceil(md.tensor([1.5, -1.5]))
    tensor([ 2., -1.])
    """
    return np.ceil(x)


@stepped
def trunc(x: Array, /) -> Any:
    """Round toward zero.

    >>> md.trunc(md.tensor([1.5, -1.5]))
    tensor([ 1., -1.])
    """
    return np.trunc(x)


@stepped
def round(x: Array, /, *, decimals: int = 0) -> Any:
    """Round to the nearest whole number, or to some decimals. A tie goes to the even neighbour.

    >>> md.round(md.tensor([0.5, 1.5, 1.7]))
    tensor([0., 2., 2.])
    """
    return np.round(x, decimals)


@sign.gradient("x")
@floor.gradient("x")
@ceil.gradient("x")
@trunc.gradient("x")
@round.gradient("x")
def _(grad: Tensor) -> Tensor:
    """A staircase is flat between its steps, so the gradient is 0."""
    return zeros_like(grad)


@choosing(notation="max({a}, {b})")
def maximum(a: Array, b: Array, /) -> Any:
    """The larger of matching elements.

    >>> md.maximum(md.tensor([1, 5]), md.tensor([3, 3]))
    tensor([3, 5])
    """
    return np.maximum(a, b)


@choosing(notation="min({a}, {b})")
def minimum(a: Array, b: Array, /) -> Any:
    """The smaller of matching elements.

    >>> md.minimum(md.tensor([1, 5]), md.tensor([3, 3]))
    tensor([1, 3])
    """
    return np.minimum(a, b)


@maximum.gradient("a")
@minimum.gradient("b")
def _(grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The gradient goes to the element that was chosen. In a tie, each gets half."""
    return keep_where(where(a == b, grad / 2, grad), ~lt(a, b))


@maximum.gradient("b")
@minimum.gradient("a")
def _(grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The gradient goes to the element that was chosen. In a tie, each gets half."""
    return keep_where(where(a == b, grad / 2, grad), ~gt(a, b))


def _clamp_spec(x: Spec, min: Spec | None, max: Spec | None) -> Spec:
    if min is None and max is None:
        raise ArgumentError("It needs min, max or both.")
    return rules.broadcast(x, min, max)


@op(infer=_clamp_spec, family=Family.PAIRWISE, promote="common", dtypes=dt.INTEGERS + dt.FLOATS)
def clamp(x: Array, min: Array | None = None, max: Array | None = None, /) -> Any:
    """Move each element that is outside the limits to the nearer one.

    >>> md.clamp(md.tensor([-5, 1, 5]), min=0, max=2)
    tensor([0, 1, 2])
    """
    return np.clip(x, min, max)


@clamp.gradient("x")
def _(grad: Tensor, x: Tensor, min: Tensor | None, max: Tensor | None) -> Tensor:
    """The gradient passes where the input was within the limits, and stops where it was moved."""
    if min is not None:
        grad = keep_where(grad, ge(x, min))
    return grad if max is None else keep_where(grad, ge(max, x))


@clamp.gradient("min")
def _(grad: Tensor, x: Tensor, min: Tensor, max: Tensor | None) -> Tensor:
    """The lower limit gets the gradient of each element that was raised to it."""
    return keep_where(grad, lt(x, min) if max is None else lt(x, min) & lt(min, max))


@clamp.gradient("max")
def _(grad: Tensor, x: Tensor, min: Tensor | None, max: Tensor) -> Tensor:
    """The upper limit gets the gradient of each element that was lowered to it."""
    return keep_where(grad, gt(x, max) if min is None else gt(x, max) | gt(min, max))


clip = clamp


@function
def clamp_min(x: Tensor, min: Any) -> Tensor:
    """Raise each element that is below `min` to it."""
    return clamp(x, min, None)


@function
def clamp_max(x: Tensor, max: Any) -> Tensor:
    """Lower each element that is above `max` to it."""
    return clamp(x, None, max)
