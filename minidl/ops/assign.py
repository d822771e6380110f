"""`x[key] = value` as a graph sees it: a new tensor, like x but with one part replaced."""

from typing import Any

import numpy as np

from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.errors import ShapeError
from minidl.core.op import op
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor
from minidl.ops.index import Key, index, index_spec, numpy_key, slice_spec, take_slice

__all__: list[str] = []


def require_fit(value: Shape, place: Shape) -> None:
    problem = f"A value of shape {value} does not fit in a place of shape {place}."
    if len(value) > len(place):
        raise ShapeError(problem)
    for size, room in zip(reversed(value), reversed(place), strict=False):
        if size != 1:
            rules.same_size(size, room, problem)


def put_spec(x: Spec, value: Spec, indices: list[Spec], key: Key, axes: tuple[int, ...]) -> Spec:
    place = slice_spec(x, key)
    require_fit(value.shape, (index_spec(place, indices, axes) if indices else place).shape)
    return x


def write_part(x: Array, value: Any, indices: list[Array], key: Key, axes: tuple[int, ...]) -> None:
    view = x[(*key, ...)]
    view[numpy_key(indices, axes, view.shape)] = value


@op(infer=put_spec, selectors=["indices"], lod=lambda x_lod: x_lod)
def put(
    x: Array, value: Array, indices: list[Array], /, key: Key = (), axes: tuple[int, ...] = ()
) -> Array:
    """A copy of x with one part replaced by `value`.

    >>> md.registry["put"](md.zeros(3), 5.0, [], key=(1,))
    tensor([0., 5., 0.])
    """
    result = np.copy(x)
    write_part(result, value, indices, key, axes)
    return result


@put.gradient("x")
def _(grad: Tensor, indices: list[Tensor], key: Key, axes: tuple[int, ...]) -> Tensor:
    """What was overwritten had no effect on the result, so its gradient is 0."""
    return put(grad, 0, indices, key, axes)


@put.gradient("value")
def _(grad: Tensor, indices: list[Tensor], key: Key, axes: tuple[int, ...]) -> Tensor:
    """The value gets the gradient of the place that it was written to."""
    part = take_slice(grad, key)
    return index(part, indices, axes) if indices else part


def _overwrite_spec(old: Spec, new: Spec) -> Spec:
    for size, room in zip(new.shape, old.shape, strict=True):
        rules.same_size(size, room, f"The new values are {new.shape}, but the old are {old.shape}.")
    return old


@op(infer=_overwrite_spec, constant=["new"], lod=lambda old_lod: old_lod)
def overwrite(old: Array, new: Array, /) -> Array:
    """An edit made under no_grad: the new values, with the old ones' history.

    >>> md.registry["overwrite"](md.zeros(2), md.ones(2))
    tensor([1., 1.])
    """
    return new


@overwrite.gradient("old")
def _(grad: Tensor) -> Tensor:
    """The edit was hidden from autodiff, so the gradient passes as if nothing had changed."""
    return grad
