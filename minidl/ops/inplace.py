"""The ways to edit a tensor in place: `x += y`, `x[key] = y`, `out=` and `.data`.

Each gives PyTorch's result, or an error. `storing.py` sees to the history.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.apply import as_operands
from minidl.core.blame import blame
from minidl.core.convert import refuse_pytorch, to_array
from minidl.core.errors import DTypeError, MinidlError, ShapeError
from minidl.core.node import Update
from minidl.core.registry import function, functions, registry
from minidl.core.sizes import Unknown
from minidl.core.state import state, tick, using
from minidl.core.tensor import Origin, Tensor
from minidl.ops.assign import overwrite, put, put_spec, write_part
from minidl.ops.storing import detach_from, has_history, is_tracing, refusal, store, views_up_from
from minidl.ops.subscript import select

__all__: list[str] = []


@function
def edit(x: Tensor, name: str, /, *args: Any, **keywords: Any) -> Tensor:
    """`x.add_(y)` and its kin: compute the function `name` of x, and store the result in x."""

    def compute(old: Tensor) -> Tensor:
        new: Tensor = functions[name](old, *(old if a is x else a for a in args), **keywords)
        _require_room(x, new)
        return new.to(x.dtype) if new.dtype != x.dtype else new

    if has_history(x, (*args, *keywords.values())):
        store(x, compute)
    else:
        values = compute(x)._values()
        np.copyto(x._edit(), values)
    return x


def _require_room(x: Tensor, new: Tensor) -> None:
    if new.shape != x.shape and (new.ndim != x.ndim or (new.spec.is_known and x.spec.is_known)):
        raise refusal(x, f"is {x.shape}, so it cannot hold a result of {new.shape}.", ShapeError)
    if dt.category(new.dtype) > dt.category(x.dtype):
        raise refusal(x, f"is {x.dtype}, so it cannot hold a result of {new.dtype}.", DTypeError)


@function
def setitem(x: Tensor, key: Any, value: Any) -> None:
    """What `x[key] = value` does."""
    view, indices, axes = select(x.shape, key)
    if isinstance(value, list | tuple):
        as_operands([value])  # refuses a list of tensors that want gradients
    if isinstance(value, Unknown):
        value = as_operands([value])[0]
    value = value.to(x.dtype) if isinstance(value, Tensor) else Tensor._of(to_array(value, x.dtype))
    while value.shape[:1] == (1,):  # leading 1s may be more than the place has axes for
        value = value[0]
    if has_history(x, (value, *indices)):
        store(x, lambda old: put(old, value, indices, view, axes))
        return
    try:  # `put` would copy all of x. Its checks and its write alone cost the size of the value.
        put_spec(x.spec, value.spec, [i.spec for i in indices], view, axes)
        write_part(x._edit(), value._values(), [i._values() for i in indices], view, axes)
    except MinidlError as error:
        blame(error, put, (x, value, *indices), {"key": view, "axes": axes})
        raise


@function
def copy_(x: Tensor, source: Any) -> Tensor:
    """Overwrite x with `source`, broadcast to its shape and cast to its dtype."""
    setitem(x, ..., source)
    return x


@function
def fill_(x: Tensor, value: Any) -> Tensor:
    """Set every element to one value."""
    if (value.ndim if isinstance(value, Tensor) else np.ndim(value)) > 0:
        raise refusal(x, "can be filled with one number only. For many, use copy_.", ShapeError)
    return copy_(x, value)


@function
def zero_(x: Tensor) -> Tensor:
    """Set every element to 0."""
    return copy_(x, 0)


@function
def fill_diagonal_(x: Tensor, fill_value: Any) -> Tensor:
    """Set the main diagonal of a matrix to one value."""
    if x.ndim != 2:
        raise refusal(x, f"is {x.shape}, and fill_diagonal_ takes a matrix.", ShapeError)
    fill_(x.diagonal(), fill_value)
    return x


@function
def detach_(x: Tensor) -> Tensor:
    """Cut x off from its history."""
    if x._origin is not None:
        raise refusal(x, "is a view, and shares its base's history. Write `x = x.detach()`.")
    if x._node is not None:
        x._node = x.detach()._node
    elif x.is_symbolic or is_tracing():
        raise refusal(x, "comes from outside the graph. Write `x = x.detach()`.")
    x._requires_grad = False
    return x


@function
def compute_into(
    compute: Callable[..., Tensor], /, *args: Any, out: Any, **keywords: Any
) -> Tensor:
    """What `out=` does. The result is complete before it is stored, so `out` may be an input."""
    result = compute(*args, **keywords)
    if out is None:
        return result
    if not isinstance(out, Tensor):
        raise DTypeError(f"out must be a tensor, not a {type(out).__name__}.")
    if result.requires_grad or (out.requires_grad and state.grad_enabled):
        raise refusal(out, "cannot be given as out= where a gradient is wanted. Use the result.")
    _require_room(out, result)
    return copy_(out, result)


@function
def replace_data(x: Tensor, value: Tensor) -> None:
    """What `x.data = value` does: the same tensor, with the memory of `value`."""
    if not isinstance(value, Tensor):
        refuse_pytorch(value)
        raise DTypeError(f".data must be a tensor, not a {type(value).__name__}.")
    if x.is_symbolic or value.is_symbolic:
        _replace_symbolic_data(x, value)
        return
    if value._array is x._array:  # the second half of `x.data -= step`
        return
    if x.requires_grad and value.dtype not in dt.INEXACT:
        raise refusal(x, f"wants a gradient, so it cannot hold {value.dtype}.", DTypeError)
    if value.spec != x.spec and not x.is_leaf:
        raise refusal(x, "is not a leaf, so its .data cannot change its shape or dtype.")
    array = value._values()
    x._values()  # a view catches up with its base, before it leaves it
    if state.undo is not None:
        before = vars(x).copy()
        state.undo.append(lambda: setattr(x, "__dict__", before))
    if value.spec != x.spec:
        x._leaf = x._node = None
    x._shared_version().stamp()
    x._version = value._shared_version()
    x._version.stamp()  # so that a backward pass that saved x notices
    x._array, x.spec, x._lod, x._origin = array, value.spec, value._lod, None
    x._replaced = tick()


@function
def reshape_in_place(x: Tensor, name: str, *args: Any, **keywords: Any) -> Tensor:
    """What `x.unsqueeze_(0)` and `x.squeeze_()` do: the same memory, under another shape."""
    if x.requires_grad or x.is_symbolic:
        raise refusal(x, f"is part of a graph, which fixes its shape. Use x = x.{name}(...).")
    replace_data(x, functions[name](x.detach(), *args, **keywords))
    return x


def _replace_symbolic_data(x: Tensor, value: Tensor) -> None:
    origin = value._origin
    if origin is not None and origin.base is x and origin.op.name == "detach":
        return  # the second half of `x.data -= step`
    if (value.ndim, value.dtype) != (x.ndim, x.dtype):
        raise refusal(x, f"is {x.spec}, and in a graph its .data cannot become {value.spec}.")
    if not x.is_symbolic or x._node is None:  # a weight or a buffer: each run stores the values
        with using(grad_enabled=False):
            copy_(x, value)
    elif any(view is x for view in views_up_from(value)):
        raise refusal(x, "cannot take its own view as .data in a graph. Use a .clone() of it.")
    else:
        with using(grad_enabled=True):
            new = overwrite(x, value)
        x._version = value._shared_version()
        x._origin = Origin(value, registry["detach"], {}, state.grad_enabled, copied=False)
        detach_from(x, new)
    x._replaced = tick()


def update_state(buffer: Tensor, value: Tensor, alongside: Tensor) -> None:
    """Store a running statistic: now, or whenever a graph computes `alongside`."""
    if value.is_symbolic:
        alongside.node.updates += (Update(buffer, value.node),)
    else:
        np.copyto(buffer._edit(), value._values(), casting="same_kind")
