"""PyTorch's functions that are another one in a slightly different form."""

from typing import Any

from minidl import engine
from minidl.core.errors import DTypeError, ShapeError
from minidl.core.features.sizes import may_broadcast
from minidl.engine import Tensor, dt, function
from minidl.ops.arithmetic import remainder
from minidl.ops.compare import where
from minidl.ops.creation import as_tensor
from minidl.ops.linalg import mm

__all__ = ["addmm", "fmod"]


@function
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2).

    >>> md.addmm(md.ones(1), md.ones(1, 2), md.ones(2, 1))
    tensor([[3.]])
    """
    start, product = as_tensor(input), mm(mat1, mat2)
    if start.dtype != product.dtype:
        raise DTypeError(f"addmm cannot add {start.dtype} to a product of {product.dtype}.")
    if not may_broadcast(start.shape, product.shape):
        raise ShapeError(
            f"addmm: {start.shape} does not broadcast to the product, {product.shape}."
        )
    if beta != 1:  # a beta of 0 drops even a NaN
        start = start * beta if beta else where(False, start, 0)
    return start + (product if alpha == 1 else product * alpha)


@function
def fmod(x: Tensor, other: Any) -> Tensor:
    """What is left after a division that rounds toward zero. It has the sign of x.

    >>> md.fmod(md.tensor([7, -7]), 3)
    tensor([ 1, -1])
    """
    x, other = engine.as_operands([as_tensor(x), other])
    tensors = [y for y in (x, other) if isinstance(y, Tensor)]
    dtype = dt.result_type(
        [y.dtype for y in tensors if y.ndim],
        [y.dtype for y in tensors if not y.ndim],
        [] if isinstance(other, Tensor) else [as_tensor(other).dtype],
    )
    x, divisor = x.to(dtype), as_tensor(other, dtype)
    # A remainder has the sign of its divisor, so give the divisor that of x.
    return remainder(x, where((x < 0) == (divisor < 0), divisor, -divisor))
