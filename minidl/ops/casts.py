"""Ops that keep every value and change something else: the memory, dtype, LoD or history.

`x.to(...)` also takes a device. minidl has one, the CPU.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.core.features.convert import from_sizes_or_data, refuse_pytorch
from minidl.core.features.gradient_cuts import note_cut
from minidl.core.features.lod import checked
from minidl.engine import (
    Array,
    DType,
    Family,
    LoD,
    Node,
    Spec,
    Tensor,
    dt,
    function,
    op,
    rules,
    state,
    wrap,
)

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "IntTensor", "LongTensor", "clone",
    "detach", "device",
]  # fmt: skip


@op(infer=rules.same_as_input, family=Family.TRANSFORM, keeps_values=True)
def clone(x: Array, /) -> Array:
    """A copy with memory of its own.

    >>> md.clone(md.tensor([1, 2]))
    tensor([1, 2])
    """
    return np.copy(x)


@clone.gradient("x")
def _(grad: Tensor) -> Tensor:
    """A copy passes its gradient straight back."""
    return grad


@op(
    name="detach",
    infer=rules.same_as_input,
    view=True,
    constant=["x"],
    write_back=lambda x, new: new,
)
def detach_op(x: Array, /) -> Array:
    """The same values, through which no gradient passes.

    >>> md.tensor([1.0], requires_grad=True).detach().requires_grad
    False
    """
    return x


@function
def detach(x: Tensor) -> Tensor:
    """The same memory, through which no gradient passes."""
    if not x.is_symbolic and state.tape is None:
        engine.refresh(x)
        if engine.history_of(x) is not None and x.requires_grad:
            note_cut("detach", [x])
        return engine.alias(x)  # with no link back to x, so that x's history can be freed
    return detach_op(x)


@op(infer=lambda x, dtype: x._replace(dtype=dtype), family=Family.TRANSFORM, keeps_values=True)
def cast(x: Array, /, dtype: DType) -> Array:
    """Convert to another dtype. Complex to real drops the imaginary part.

    >>> md.registry["cast"](md.tensor([1.7, -1.7]), md.int64)
    tensor([ 1, -1])
    """
    return (x.real if dtype.kind not in "cb" else x).astype(dtype)


@cast.gradient("x")
def _(grad: Tensor, x_dtype: DType) -> Tensor:
    """The gradient is converted back to the input's dtype."""
    return cast(grad, x_dtype)


def _with_lod_spec(x: Spec, lod: LoD) -> Spec:
    if x.is_known:
        checked(lod, x.shape)
    return x._replace(lod_level=len(lod))


@op(infer=_with_lod_spec, lod=lambda lod: lod, view=True)
def with_lod(x: Array, /, lod: tuple[tuple[int, ...], ...]) -> Array:
    """The same rows, divided into sequences by these offsets. An empty LoD makes them plain.

    >>> md.registry["with_lod"](md.tensor([1, 2, 3]), [[0, 2, 3]]).lod
    [[0, 2, 3]]
    """
    return x


def _lod_like_spec(x: Spec, like: Spec) -> Spec:
    rules.same_size(x.shape[0], like.shape[0], "Both must have the same number of rows.")
    return x._replace(lod_level=like.lod_level)


@op(infer=_lod_like_spec, lod=lambda like_lod: like_lod, selectors=["like"], dtypes=dt.ALL)
def lod_like(x: Array, like: Array, /) -> Array:
    """The same rows, divided into sequences as those of `like` are.

    >>> md.registry["lod_like"](md.ones(3), md.tensor([1, 2, 3], lod=[[0, 2, 3]])).lod
    [[0, 2, 3]]
    """
    return x


def with_lod_of(x: Tensor, node: Node) -> Tensor:
    """x, with its rows divided into sequences as those of the node's result are."""
    if node.spec.lod_level and not node.lod:  # symbolic: the offsets come with the data
        return lod_like(x, engine.tensor_for(node))
    is_same = x.spec.lod_level == node.spec.lod_level and engine.lod_of(x) == node.lod
    return x if is_same else with_lod(x, node.lod)


@with_lod.gradient("x")
@lod_like.gradient("x")
def _(grad: Tensor) -> Any:
    """Only the grouping of the rows changed, so the gradient passes straight back."""
    return grad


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


@dataclass(frozen=True)
class TensorType:
    """PyTorch's older way to name a dtype: `LongTensor([1, 2])` and `x.type(LongTensor)`."""

    name: str
    dtype: dt.DType

    def __call__(self, *data: Any) -> Tensor:
        if len(data) == 1 and isinstance(data[0], Tensor):  # a copy, with its history
            return to(data[0], self.dtype, copy=True)
        return wrap(from_sizes_or_data(data, self.dtype))

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype == self.dtype


_NAMES = ("Bool", "Byte", "Int", "Long", "Float", "Double", "ComplexFloat", "ComplexDouble")
_TYPES = [TensorType(f"{name}Tensor", dtype) for name, dtype in zip(_NAMES, dt.ALL, strict=True)]
BoolTensor, ByteTensor, IntTensor, LongTensor, FloatTensor, DoubleTensor = _TYPES[:6]


def type_or_cast(x: Tensor, dtype: Any = None) -> Tensor | str:
    """What `x.type()` does: name the tensor's type, or cast it to the one that is given."""
    if dtype is None:
        return f"minidl.{_TYPES[dt.ALL.index(x.dtype)].name}"
    named = (kind for kind in _TYPES if isinstance(dtype, str) and dtype.endswith(f".{kind.name}"))
    return to(x, next(named, dtype))
