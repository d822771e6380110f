"""Products of vectors and matrices. `mmul` does the work, and its gradients are products too.

Its transposes are attributes rather than ops, so a backward pass needs no nodes for them.
"""

import math
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import DTypeError, ShapeError
from minidl.engine import Array, Shape, Spec, Tensor, dt, function, op, rules
from minidl.ops.arithmetic import conj
from minidl.ops.reduce.accumulation import Accumulation
from minidl.ops.reduce.summation import add_up
from minidl.ops.reduce.sums import as_tensor_of, reduction

__all__ = ["bmm", "dot", "matmul", "mm", "mmul", "mv", "outer"]


def _require_one_dtype(a: Spec, b: Spec) -> None:
    if a.dtype != b.dtype:
        raise DTypeError(f"Both sides must have one dtype, not {a.dtype} and {b.dtype}.")


def _mmul_spec(a: Spec, b: Spec, transpose_a: bool, transpose_b: bool) -> Spec:
    if not a.ndim or not b.ndim:
        raise ShapeError("Both sides need at least one axis. To scale by a number, use *.")
    _require_one_dtype(a, b)
    # The axis that each side sums over. A vector has only one, transposed or not.
    inner_a = max(a.ndim - (2 if transpose_a else 1), 0)
    inner_b = max(b.ndim - (1 if transpose_b else 2), 0)
    k_a, k_b = a.shape[inner_a], b.shape[inner_b]
    problem = f"The left side's rows have {k_a} numbers, but the right side's columns have {k_b}."
    rules.same_size(k_a, k_b, problem, [(0, inner_a), (1, inner_b)])
    batch = rules.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows = [a.shape[-1 if transpose_a else -2]] if a.ndim > 1 else []
    columns = [b.shape[-2 if transpose_b else -1]] if b.ndim > 1 else []
    shape = (*batch, *rows, *columns)
    keeps_rows = inner_a > 0 and b.ndim <= a.ndim and shape[0] == a.shape[0]
    return Spec(shape, a.dtype, a.lod_level if keeps_rows else 0)


def _mmul_flops(out: Spec, a: Spec, b: Spec, transpose_a: bool, transpose_b: bool) -> Any:
    return 2 * out.numel * a.shape[-2 if transpose_a and a.ndim > 1 else -1]


@op(
    infer=_mmul_spec,
    dtypes=dt.NUMBERS,
    lod=lambda a_lod: a_lod,
    flops=_mmul_flops,
    fresh=True,
    symbol="@",
    picture="product",
)
def mmul(a: Array, b: Array, /, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    """The matrix product: each result is a row of the left times a column of the right, summed.

    Axes before the last two are batches, and broadcast. A vector acts as one row on the left and
    as one column on the right. With `out=`, the result is written into that tensor.

    >>> md.tensor([[1, 2]]) @ md.tensor([[3], [4]])
    tensor([[11]])
    """
    if a.ndim == b.ndim == 2 and a.size > 1 and b.size > 1:
        # dot starts quicker than matmul. But it takes a lone 0 times inf to be 0.
        return (a.T if transpose_a else a).dot(b.T if transpose_b else b)
    a = a.mT if transpose_a and a.ndim > 1 else a
    b = b.mT if transpose_b and b.ndim > 1 else b
    if a.ndim > 2 and b.ndim == 2 and a.size:  # one tall product is faster than many short ones
        return (a.reshape(-1, a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    if a.ndim > 2 and b.ndim > 2 and b.strides[-1] != b.itemsize and 4 * b.shape[-2] <= a.shape[-2]:
        b = np.ascontiguousarray(b)  # BLAS's kernel for small matrices wants this side untransposed
    return np.matmul(a, b)


@mmul.gradient("a")
def _(grad: Tensor, b: Tensor, a_shape: Shape, transpose_a: bool, transpose_b: bool) -> Tensor:
    """An element on the left helped to make one row of the result. It collects that row's
    gradients, each times the element on the right that it met."""
    b = conj(b)
    if b.ndim == 1:
        pairs = grad.unsqueeze(-1) * b
        return pairs.transpose(-1, -2) if transpose_a and len(a_shape) > 1 else pairs
    if len(a_shape) == 1:
        return mmul(grad.unsqueeze(-2), b, transpose_b=not transpose_b)
    if transpose_a:
        return mmul(b, grad, transpose_a=transpose_b, transpose_b=True)
    return mmul(grad, b, transpose_b=not transpose_b)


@mmul.gradient("b")
def _(grad: Tensor, a: Tensor, b_shape: Shape, transpose_a: bool, transpose_b: bool) -> Tensor:
    """An element on the right helped to make one column of the result. It collects that column's
    gradients, each times the element on the left that it met."""
    a = conj(a)
    if a.ndim == 1:
        if len(b_shape) == 1:
            return grad * a
        return grad.unsqueeze(-1) * a if transpose_b else a.unsqueeze(-1) * grad.unsqueeze(-2)
    if len(b_shape) == 1:
        return mmul(grad.unsqueeze(-2), a, transpose_b=transpose_a)
    if len(b_shape) == 2 and a.ndim > 2 and not transpose_a:  # fold the batches into the rows
        rows = math.prod(a.shape[:-1])
        a, grad = a.reshape(rows, a.shape[-1]), grad.reshape(rows, grad.shape[-1])
    if transpose_b:
        return mmul(grad, a, transpose_a=True, transpose_b=transpose_a)
    return mmul(a, grad, transpose_a=not transpose_a)


matmul = mmul


def _with_axes(name: str, ranks: tuple[int, int], a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    a, b = map(as_tensor_of, engine.as_operands([a, b]))
    if (a.ndim, b.ndim) != ranks:
        raise ShapeError(
            f"{name} takes a {ranks[0]}-d and a {ranks[1]}-d tensor, not {a.shape} and {b.shape}. "
            "For other shapes, use @ or md.einsum."
        )
    return a, b


@function
def mm(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices. Unlike `@`, it takes nothing else."""
    return mmul(*_with_axes("mm", (2, 2), a, b), **({} if out is None else {"out": out}))


@function
def mv(a: Tensor, b: Tensor) -> Tensor:
    """A matrix times a vector. Unlike `@`, it takes nothing else."""
    return mmul(*_with_axes("mv", (2, 1), a, b))


@function
def bmm(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor:
    """(batch, n, k) times (batch, k, m), one pair at a time. Unlike `@`, it never broadcasts."""
    a, b = _with_axes("bmm", (3, 3), a, b)
    if a.shape[0] != b.shape[0] and 1 in (a.shape[0], b.shape[0]):  # mmul checks the other cases
        raise ShapeError(f"bmm needs equally many matrices, not {a.shape[0]} and {b.shape[0]}.")
    return mmul(a, b, **({} if out is None else {"out": out}))


@function
def outer(a: Tensor, b: Tensor) -> Tensor:
    """The table of every element of the vector a times every element of the vector b."""
    a, b = _with_axes("outer", (1, 1), a, b)
    return a.unsqueeze(1) * b


def _dot_spec(a: Spec, b: Spec) -> Spec:
    if a.ndim != 1 or b.ndim != 1:
        raise ShapeError("It takes two vectors. For matrices, use @.")
    _require_one_dtype(a, b)
    problem = f"The vectors have {a.shape[0]} and {b.shape[0]} elements."
    rules.same_size(a.shape[0], b.shape[0], problem, [(0, 0), (1, 0)])
    return Spec((), a.dtype)


DOT = Accumulation(
    start=0,
    map=np.multiply,
    update=np.add,
    shortcut=lambda products, axes: add_up(products, axes).astype(products.dtype, copy=False),
)


@reduction(DOT, infer=_dot_spec, dtypes=dt.NUMBERS, flops=lambda out, a, b: 2 * a.numel)
def dot(a: Array, b: Array, /) -> Array:
    """Multiply two vectors element by element, and add up. Nothing is conjugated.

    >>> md.dot(md.tensor([1, 2]), md.tensor([3, 4]))
    tensor(11)
    """
    return DOT.whole(a, b)


@dot.gradient("a")
def _(grad: Tensor, b: Tensor) -> Tensor:
    """The slope for each element is its partner in the other vector."""
    return grad * conj(b)


@dot.gradient("b")
def _(grad: Tensor, a: Tensor) -> Tensor:
    """The slope for each element is its partner in the other vector."""
    return grad * conj(a)
