"""How a tensor lies in memory. A view changes the strides, the steps between neighbours."""

from typing import Any

import numpy as np

from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import op
from minidl.core.registry import function
from minidl.core.tensor import Origin, Tensor

__all__: list[str] = []


@function
def stride(x: Tensor, axis: int | None = None) -> Any:
    """For each axis, or for one, how many elements apart in memory its neighbours are."""
    steps = tuple(step // x.dtype.itemsize for step in x._values().strides)
    return steps if axis is None else steps[rules.axis(axis, x.ndim)]


@function
def is_contiguous(x: Tensor) -> bool:
    """Whether the elements lie in memory in reading order, with no gaps.

    A symbolic tensor has no memory, so the answer comes from the views that made it.
    """
    while x.is_symbolic and x._origin is not None and not x._origin.copied:
        if not _keeps_order(x, x._origin):
            return False
        x = x._origin.base
    return x.is_symbolic or x._array.flags.c_contiguous


def _keeps_order(view: Tensor, origin: Origin) -> bool:
    if origin.op.name == "transpose":
        order = [axis % view.ndim for axis in origin.attrs["axes"] if origin.base.shape[axis] != 1]
        return order == sorted(order)
    if origin.op.name == "slice":  # x[2, 1:3] is one block of memory, and x[:, 1] is not
        key = [part for part in origin.attrs["key"] if part is not None]
        ranges = [place for place, part in enumerate(key) if isinstance(part, slice)]
        return not ranges or (ranges == [len(key) - 1] and key[-1].step in (None, 1))
    return bool(view.spec.numel == origin.base.spec.numel)


@op(name="contiguous", infer=rules.same_as_input)
def copy_in_order(x: Array, /) -> Array:
    """A copy whose elements lie in memory in reading order.

    >>> md.zeros(2, 3).T.contiguous().stride()
    (2, 1)
    """
    return np.copy(x, order="C")


@copy_in_order.gradient("x")
def _(grad: Tensor) -> Tensor:
    """Only the place of each element in memory changed, so the gradient passes straight back."""
    return grad


@function
def contiguous(x: Tensor) -> Tensor:
    """x itself if it lies in memory in reading order, and otherwise a copy that does."""
    return x if is_contiguous(x) else copy_in_order(x)
