"""Add, subtract, multiply and divide, with broadcasting.

The rules here ignore broadcasting: the engine sums each gradient back to its input's shape. They
call `conj`, which does nothing to real numbers, so that complex gradients are PyTorch's too.
"""

import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from minidl.core.apply import as_operands
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features import rules
from minidl.core.features.dtypes import Array
from minidl.core.features.messages import name_of
from minidl.core.features.source import here, locate
from minidl.core.features.warnings import warn
from minidl.core.op import Family, op
from minidl.core.registry import by_name, function, functions
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor

__all__ = [
    "add",
    "addcdiv",
    "addcmul",
    "conj",
    "div",
    "divide",
    "mul",
    "multiply",
    "neg",
    "rowwise_add",
    "sub",
    "subtract",
]


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common")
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


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common", dtypes=dt.NUMBERS)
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


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="common")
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


@op(infer=rules.broadcast, family=Family.PAIRWISE, promote="float")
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


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.NUMBERS)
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


@by_name  # nearly every rule calls it, so it skips the handling of keywords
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


@op(infer=_rowwise_spec, family=Family.BROADCAST, promote="common")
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
    down: Tensor = functions["floor_divide"](x, other)
    if rounding_mode == "floor":
        return down
    if down.dtype in dt.FLOATS:
        return div(x, other).trunc()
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


@sub.suspicion
def _(a: Spec, b: Spec) -> Callable[[Tensor, Tensor], None] | None:
    flat, column = sorted((a.shape, b.shape), key=len)
    is_suspect = len(flat) == 1 and flat != (1,) and column == (*flat, 1)
    return _column_against_row if is_suspect else None


def _column_against_row(a: Tensor, b: Tensor) -> None:
    flat, column = sorted((a, b), key=lambda x: x.ndim)
    if _is_deliberate(column, flat):
        return
    n, column_name, flat_name = flat.shape[0], name_of(column), name_of(flat)
    cure = f"{column_name}.squeeze(1)" if column_name else ".squeeze(1) on the column"
    warn(
        f"{column_name or 'One side'} is {column.shape} and {flat_name or 'the other'} is "
        f"{flat.shape}, so they broadcast to ({n}, {n}): every element minus every other. "
        f"For one difference a row, give both one shape, with {cure}."
    )


def _is_deliberate(column: Tensor, flat: Tensor) -> bool:
    """Whoever writes `x[:, None] - y` has made the column for this very purpose."""
    text = locate(here()).text
    if column._origin is None or column._origin.base.ndim != 1:
        return bool(re.search(r"keepdims?=True", text))
    # A target that was reshaped long ago, against a flat prediction, is the mistake again.
    is_target = flat.requires_grad and not column.requires_grad
    return not is_target or bool(re.search(r"None|newaxis|unsqueeze|reshape|view", text))
