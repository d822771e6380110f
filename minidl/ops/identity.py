"""Ops that keep every value and change something else: the memory, dtype, LoD or history."""

from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.cuts import note_cut
from minidl.core.dtypes import Array, DType
from minidl.core.lod import LoD, checked
from minidl.core.op import Family, op
from minidl.core.registry import function
from minidl.core.spec import Spec
from minidl.core.state import state
from minidl.core.tensor import Tensor

__all__ = ["clone", "detach"]


@op(infer=rules.same_as_input, family=Family.TRANSFORM)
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


@op(name="detach", infer=rules.same_as_input, view=True, constant=["x"])
def _detach(x: Array, /) -> Array:
    """The same values, through which no gradient passes.

    >>> md.tensor([1.0], requires_grad=True).detach().requires_grad
    False
    """
    return x


@function
def detach(x: Tensor) -> Tensor:
    """The same memory, through which no gradient passes."""
    if not x.is_symbolic and state.tape is None:
        x._values()
        if x._node is not None and x._requires_grad:
            note_cut("detach", [x])
        return x._alias()  # with no link back to x, so that x's history can be freed
    return _detach(x)


@function
def shallow_copy(x: Tensor) -> Tensor:
    """What `copy.copy(x)` does, as matplotlib calls it: another handle on the same memory."""
    if not x.is_leaf or x.is_symbolic:
        return x[...]
    twin = type(x)._of(x._values(), x.spec, x._lod)
    twin._version, twin._requires_grad = x._shared_version(), x.requires_grad
    return twin


@op(infer=lambda x, dtype: x._replace(dtype=dtype), family=Family.TRANSFORM)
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


@with_lod.gradient("x")
@lod_like.gradient("x")
def _(grad: Tensor) -> Any:
    """Only the grouping of the rows changed, so the gradient passes straight back."""
    return grad
