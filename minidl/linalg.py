"""The lengths of vectors, under the names that newer PyTorch code uses."""

from typing import Any

from minidl.core.errors import ArgumentError
from minidl.engine import Tensor
from minidl.ops.creation import as_tensor

__all__ = ["norm", "vector_norm"]


def vector_norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The length of the vector that the chosen axes hold, or that all elements make."""
    return as_tensor(x).norm(ord, dim, keepdim)


def norm(input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The length of a vector, or the root of the sum of a matrix's squares."""
    x = as_tensor(input)
    count = x.ndim if dim is None else len(dim) if isinstance(dim, tuple | list) else 1
    if count > 1 and ord not in (None, "fro"):
        raise ArgumentError(
            f"Over several axes, ord={ord!r} means a matrix norm, which is not supported. For the "
            "norm of the elements, use linalg.vector_norm."
        )
    return x.norm(ord, dim, keepdim)
