"""Add, subtract, multiply and divide, with broadcasting.

The rules here ignore broadcasting: the engine sums each gradient back to its input's shape. They
call `conj`, which does nothing to real numbers, so that complex gradients are PyTorch's too.
"""

from typing import Any, Literal

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.warnings import column_against_row
from minidl.engine import Array, Family, Spec, Tensor, dt, function, op, rules
from minidl.ops.creation import zeros_like

__all__ = [
    "add", "addcdiv", "addcmul", "conj", "div", "divide", "floor_divide", "mul", "multiply", "neg",
    "remainder", "rowwise_add", "sub", "subtract",
]  # fmt: skip

_BY_ZERO = "This divides by zero. Add a little to the divisor, as in a / (b + 1e-8)."


# `infer` is the shape rule. All the options are listed under `op`, in core/op.py.
@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common", symbol="+", commutes=True)
def add(a: Array, b: Array, /) -> Any:
    """Add matching elements.

    >>> md.tensor([1, 2]) + 10
    tensor([11, 12])
    """
    return np.add(a, b)


@add.gradient("a")
@add.gradient("b")
def _(grad: Tensor) -> Tensor:
    """A sum moves one for one with each of its terms, so the gradient passes through."""
    return grad


@op(
    infer=rules.broadcast,
    family=Family.PAIRWISE,
    promote="common",
    dtypes=dt.NUMBERS,
    symbol="-",
    check_for=column_against_row,
)
def sub(a: Array, b: Array, /) -> Any:
    """Subtract matching elements.

    >>> md.tensor([1, 2]) - 10
    tensor([-9, -8])
    """
    return np.subtract(a, b)


@sub.gradient("a")
def _(grad: Tensor) -> Tensor:
    """The difference rises one for one with the left side."""
    return grad


@sub.gradient("b")
def _(grad: Tensor) -> Tensor:
    """The difference falls as the right side rises, so the sign flips."""
    return -grad


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common", symbol="*", commutes=True)
def mul(a: Array, b: Array, /) -> Any:
    """Multiply matching elements.

    >>> md.tensor([1, 2]) * md.tensor([3, 4])
    tensor([3, 8])
    """
    return np.multiply(a, b)


@mul.gradient("a")
def _(grad: Tensor, b: Tensor) -> Tensor:
    """The slope for one factor is the other factor."""
    return grad * conj(b)


@mul.gradient("b")
def _(grad: Tensor, a: Tensor) -> Tensor:
    """The slope for one factor is the other factor."""
    return grad * conj(a)


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="float", symbol="/", advice=_BY_ZERO)
def div(a: Array, b: Array, /) -> Any:
    """Divide matching elements. Integers become floats.

    >>> md.tensor([1, 2]) / 4
    tensor([0.25, 0.5 ])
    """
    return np.divide(a, b)


@div.gradient("a")
def _(grad: Tensor, b: Tensor) -> Tensor:
    """The gradient is divided just as the value was."""
    return grad / conj(b)


@div.gradient("b")
def _(grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """A larger divisor shrinks the result: the slope is minus the quotient over the divisor."""
    return -grad * conj(a / b / b)


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.NUMBERS, symbol="-")
def neg(x: Array, /) -> Any:
    """Flip the sign of each element.

    >>> -md.tensor([1, -2])
    tensor([-1,  2])
    """
    return np.negative(x)


@neg.gradient("x")
def _(grad: Tensor) -> Tensor:
    """The gradient's sign flips too."""
    return -grad


@op(name="conj", infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.NUMBERS)
def _conj(x: Array, /) -> Any:
    """Flip the sign of the imaginary part.

    >>> md.conj(md.tensor([1 + 2j]))
    tensor([1.-2.j])
    """
    return np.conjugate(x)


@_conj.gradient("x")
def _(grad: Tensor) -> Tensor:
    """The gradient's imaginary part flips too."""
    return conj(grad)


def conj(x: Tensor) -> Tensor:
    """Flip the sign of the imaginary part. A real tensor is returned as it is."""
    if isinstance(x, Tensor):
        return _conj(x) if x.spec.dtype.kind == "c" else x
    return x.conjugate()  # in a rule, the other operand may be a Python number


def _rowwise_spec(X: Spec, b: Spec) -> Spec:
    if X.ndim != 2 or b.ndim != 1:
        raise ShapeError("It adds a vector to a matrix: the first needs 2 axes, and the second 1.")
    problem = f"The rows are {X.shape[1]} wide, but the vector is {b.shape[0]} long."
    width = rules.same_size(X.shape[1], b.shape[0], problem, [(0, 1), (1, 0)])
    return X._replace(shape=(X.shape[0], width))


@op(infer=_rowwise_spec, family=Family.BROADCAST, promote="common", symbol="+", commutes=True)
def rowwise_add(X: Array, b: Array, /) -> Any:
    """Add the vector b to every row of the matrix X.

    >>> md.rowwise_add(md.zeros(2, 2), md.tensor([1.0, 2.0]))
    tensor([[1., 2.],
            [1., 2.]])
    """
    return np.add(X, b)


@rowwise_add.gradient("X")
def _(grad: Tensor) -> Tensor:
    """Each element of the matrix reached one element of the result, unchanged."""
    return grad


@rowwise_add.gradient("b")
def _(grad: Tensor) -> Tensor:
    """The vector was added to every row, so its gradient is the sum over the rows."""
    return grad.sum(0)


subtract, multiply, divide = sub, mul, div


def _scaled(x: Any, factor: Any, *others: Any) -> Any:
    """x * factor, in the dtype that x will share with the others. In its own it might overflow."""
    x, *rest = engine.as_operands([x, *others])
    if isinstance(x, Tensor):
        tensors = [y for y in (x, *rest) if isinstance(y, Tensor)]
        if any(y.dtype != x.dtype for y in tensors):
            with_axes = [y.dtype for y in tensors if y.ndim]
            x = x.to(dt.result_type(with_axes, [y.dtype for y in tensors if not y.ndim]))
    return x * factor


def add_scaled(x: Tensor, other: Any, *, alpha: Any = None) -> Tensor:
    """What `x.add(other, alpha=...)` does: x + alpha * other."""
    return add(x, other if alpha is None else _scaled(other, alpha, x))


def sub_scaled(x: Tensor, other: Any, *, alpha: Any = None) -> Tensor:
    """What `x.sub(other, alpha=...)` does: x - alpha * other."""
    return sub(x, other if alpha is None else _scaled(other, alpha, x))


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
        return div(x, other).trunc()
    return add(down, (down < 0) & (down * other != x))  # negative quotients went one too far


add.variants, sub.variants = {"alpha": function(add_scaled)}, {"alpha": function(sub_scaled)}
div.variants = {"rounding_mode": function(div_rounded)}


@function
def addcmul(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """x + value * tensor1 * tensor2."""
    return add(x, mul(_scaled(tensor1, value, x, tensor2), tensor2))


@function
def addcdiv(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """x + value * tensor1 / tensor2."""
    return add(x, div(_scaled(tensor1, value, x, tensor2), tensor2))


whole = op(
    infer=rules.broadcast,
    family=Family.PAIRWISE,
    promote="common",
    dtypes=dt.INTEGERS + dt.FLOATS,
    advice=_BY_ZERO,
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
