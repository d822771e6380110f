"""`x.to(...)`: another dtype, or another device. minidl has one device, the CPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.convert import from_sizes_or_data, refuse_pytorch
from minidl.core.errors import ArgumentError
from minidl.core.registry import function
from minidl.core.tensor import Tensor
from minidl.ops.identity import cast, clone

__all__ = [
    "BoolTensor",
    "ByteTensor",
    "DoubleTensor",
    "FloatTensor",
    "IntTensor",
    "LongTensor",
    "device",
]


@dataclass(frozen=True, init=False)
class device:
    """Where a tensor lives. Any device can be named, but only the CPU can be used."""

    type: str
    index: int | None

    def __init__(self, type: str | device, index: int | None = None) -> None:
        kind, _, number = str(type).partition(":")
        vars(self).update(type=kind, index=int(number) if number else index)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"


CPU = device("cpu")


def require_cpu(place: object) -> None:
    if place is not None and str(place) not in ("cpu", "cpu:0"):
        raise ArgumentError(f"minidl runs on the CPU only, so device={place!r} cannot work.")


@function
def device_of(x: Tensor) -> device:
    """What `x.device` does."""
    return CPU


def _is_device(target: object) -> bool:
    is_name = isinstance(target, str) and target not in np.sctypeDict
    return is_name or isinstance(target, device | int)


@function
def to(
    x: Tensor,
    *targets: Any,
    dtype: Any = None,
    device: object = None,
    non_blocking: bool = False,  # as in PyTorch, this only matters on the way to another device
    copy: bool = False,
) -> Tensor:
    """x on a device, with a dtype, or with another tensor's dtype. If nothing changes, x itself."""
    require_cpu(device)
    for target in targets:
        refuse_pytorch(target)
        if _is_device(target):
            require_cpu(target)
        elif target is not None:
            dtype = target.dtype if isinstance(target, Tensor | TensorType) else target
    if dtype is not None and dt.as_dtype(dtype) != x.dtype:
        return cast(x, dtype=dt.as_dtype(dtype))
    return clone(x) if copy else x


@function
def cpu(x: Tensor) -> Tensor:
    """x itself, which is on the CPU already."""
    return x


@function
def cuda(x: Tensor, *where: Any, **options: Any) -> Tensor:
    """Raises, and says why."""
    return to(x, "cuda")


@dataclass(frozen=True)
class TensorType:
    """PyTorch's older way to name a dtype: `LongTensor([1, 2])` and `x.type(LongTensor)`."""

    name: str
    dtype: dt.DType

    def __call__(self, *data: Any) -> Tensor:
        return Tensor._of(from_sizes_or_data(data, self.dtype))

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype == self.dtype


_NAMES = ("Bool", "Byte", "Int", "Long", "Float", "Double", "ComplexFloat", "ComplexDouble")
_TYPES = [TensorType(f"{name}Tensor", dtype) for name, dtype in zip(_NAMES, dt.ALL, strict=True)]
BoolTensor, ByteTensor, IntTensor, LongTensor, FloatTensor, DoubleTensor = _TYPES[:6]


@function
def type_or_cast(x: Tensor, dtype: Any = None) -> Tensor | str:
    """What `x.type()` does: name the tensor's type, or cast it to the one that is given."""
    if dtype is None:
        return f"minidl.{_TYPES[dt.ALL.index(x.dtype)].name}"
    named = (kind for kind in _TYPES if isinstance(dtype, str) and dtype.endswith(f".{kind.name}"))
    return to(x, next(named, dtype))
