"""Add, subtract, multiply and divide, with broadcasting.

The rules here ignore broadcasting: the engine sums each gradient back to its input's shape. They
call `conj`, which does nothing to real numbers, so that complex gradients are PyTorch's too.
"""

from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.errors import ShapeError
from minidl.core.op import Family, op
from minidl.core.registry import by_name
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor

__all__ = [
    "add",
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
