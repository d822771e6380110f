"""Tensors from nothing. These are ops too, so a traced size can be their argument."""

from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.convert import to_array
from minidl.core.dtypes import Array, DType
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.lod import checked
from minidl.core.op import op
from minidl.core.registry import function
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor

__all__ = ["full", "ones", "ones_like", "tensor", "zeros", "zeros_like"]


def as_shape(sizes: tuple[Any, ...]) -> Shape:
    """Accept both f(2, 3) and f((2, 3))."""
    return tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes


def finished(x: Tensor, *, requires_grad: bool = False, device: object = None) -> Tensor:
    """Apply the options that every way of making a tensor takes."""
    if device is not None and str(device) != "cpu":
        raise ArgumentError(f"minidl runs on the CPU only, so device={device!r} cannot work.")
    return x.requires_grad_() if requires_grad else x


def tensor(data: Any, dtype: Any = None, *, lod: Any = None, **options: Any) -> Tensor:
    """A tensor holding a copy of `data`. `lod` gives offsets that divide the rows into sequences."""
    array = to_array(data, dtype)
    levels = getattr(data, "_lod", ()) if lod is None else checked(lod, array.shape)
    return finished(Tensor._of(array, lod=levels), **options)


def new_spec(shape: Shape, dtype: DType, **others: Any) -> Spec:
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ShapeError(f"A size cannot be negative, as in {shape}.")
    return Spec(shape, dtype)


@op(name="full", infer=new_spec)
def _full(*, shape: tuple[int, ...], value: Any, dtype: DType) -> Array:
    """A tensor with the same value everywhere."""
    return np.full(shape, value, dtype)


@function
def full(size: Shape, fill_value: dt.Scalar, *, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor with the same value everywhere."""
    value = to_array(fill_value, dtype)
    return finished(_full(shape=size, value=value.item(), dtype=value.dtype), **options)


def zeros(*size: Any, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor of zeros."""
    return full(as_shape(size), 0.0, dtype=dtype, **options)


def ones(*size: Any, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor of ones."""
    return full(as_shape(size), 1.0, dtype=dtype, **options)


@function
def zeros_like(x: Tensor, *, dtype: Any = None, **options: Any) -> Tensor:
    """Zeros with the shape and dtype of x."""
    return zeros(x.shape, dtype=x.dtype if dtype is None else dtype, **options)


@function
def ones_like(x: Tensor, *, dtype: Any = None, **options: Any) -> Tensor:
    """Ones with the shape and dtype of x."""
    return ones(x.shape, dtype=x.dtype if dtype is None else dtype, **options)


@op(infer=lambda size: Spec((), dt.int64))
def size_value(*, size: int) -> Array:
    """A size as a number, so that `x / x.shape[0]` works before the size is known."""
    return np.array(size, np.int64)
