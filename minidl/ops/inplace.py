"""The edits that are not one function's result stored back: `x[key] = y`, `fill_` and the like.

core/features/edits.py sees to the history.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import MinidlError, ShapeError
from minidl.core.features.convert import to_array
from minidl.core.features.messages import in_users_terms
from minidl.core.features.sizes import Unknown
from minidl.engine import Array, Spec, Tensor, array_of, op, rules, wrap
from minidl.ops.index import put, put_spec, select, write_part

__all__: list[str] = []


def _overwrite_spec(old: Spec, new: Spec) -> Spec:
    for size, room in zip(new.shape, old.shape, strict=True):
        rules.same_size(size, room, f"The new values are {new.shape}, but the old are {old.shape}.")
    return old


@op(infer=_overwrite_spec, constant=["new"], hides_edit=True, lod=lambda old_lod: old_lod)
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


def setitem(x: Tensor, key: Any, value: Any) -> None:
    """What `x[key] = value` does."""
    view, indices, axes = select(x.shape, key)
    if isinstance(value, list | tuple):
        engine.as_operands([value])  # refuses a list of tensors that want gradients
    if isinstance(value, Unknown):
        value = engine.as_operands([value])[0]
    value = value.to(x.dtype) if isinstance(value, Tensor) else wrap(to_array(value, x.dtype))
    while value.shape[:1] == (1,):  # leading 1s may be more than the place has axes for
        value = value[0]

    def write() -> None:
        try:  # `put` would copy all of x. Its checks and its write cost only the value's size.
            put_spec(x.spec, value.spec, [i.spec for i in indices], view, axes)
            chosen = [array_of(i) for i in indices]
            write_part(engine.writable(x), array_of(value), chosen, view, axes)
        except MinidlError as error:
            raise in_users_terms(
                error, put, (x, value, *indices), {"key": view, "axes": axes}
            ) from None

    if engine.has_history(x, (value, *indices)):
        is_plain = not any(y.is_symbolic or y.spec.lod_level for y in (value, *indices))
        engine.store(
            x, lambda old: put(old, value, indices, view, axes), write if is_plain else None
        )
    else:
        if engine.state.recorder:  # it sees only ops, so it is shown the same edit as one
            put(x, value, indices, view, axes)
        write()


def copy_(x: Tensor, source: Any) -> Tensor:
    """Overwrite x with `source`, broadcast to its shape and cast to its dtype."""
    setitem(x, ..., source)
    return x


def fill_(x: Tensor, value: Any) -> Tensor:
    """Set every element to one value."""
    if (value.ndim if isinstance(value, Tensor) else np.ndim(value)) > 0:
        raise engine.refusal(
            x, "can be filled with one number only. For many, use copy_.", ShapeError
        )
    return copy_(x, value)


def fill_diagonal_(x: Tensor, fill_value: Any) -> Tensor:
    """Set the main diagonal of a matrix to one value."""
    if x.ndim != 2:
        raise engine.refusal(x, f"is {x.shape}, and fill_diagonal_ takes a matrix.", ShapeError)
    fill_(x.diagonal(), fill_value)
    return x


def reshape_in_place(x: Tensor, reshape: Callable[..., Tensor], axis: Any) -> Tensor:
    """What `x.unsqueeze_(0)` and `x.squeeze_()` do: the same memory, under another shape."""
    if x.requires_grad or x.is_symbolic:
        raise engine.refusal(
            x, f"is part of a graph, which fixes its shape. Use x = x.{reshape.__name__}(...)."
        )
    engine.replace_data(x, reshape(x.detach(), axis))
    return x
