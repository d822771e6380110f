"""Editing a tensor in place.

Where no history is involved, an edit just writes to the array. Otherwise it is computed as a new
tensor, whose values and node the edited tensor then takes over. Nodes themselves never change.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.apply import as_operands
from minidl.core.blame import name_of
from minidl.core.convert import to_array
from minidl.core.errors import DTypeError, GradientError, NoValueError, ShapeError
from minidl.core.node import Leaf, Update
from minidl.core.plan import make_plan
from minidl.core.registry import function, functions
from minidl.core.source import here
from minidl.core.state import state, tick, using
from minidl.core.tensor import Tensor, refresh
from minidl.ops.assign import overwrite, put, write_part
from minidl.ops.identity import cast
from minidl.ops.index import select
from minidl.ops.shape import inverse_order

__all__: list[str] = []


@function
def edit(x: Tensor, name: str, /, *args: Any, **keywords: Any) -> Tensor:
    """`x.add_(y)` and its kin: compute the function `name` of x, and store the result in x."""

    def compute(old: Tensor) -> Tensor:
        new: Tensor = functions[name](old, *(old if a is x else a for a in args), **keywords)
        _require_room(x, new)
        return new

    return store(x, compute, *args, *keywords.values())


def _require_room(x: Tensor, new: Tensor) -> None:
    if new.shape != x.shape and (new.ndim != x.ndim or (new.spec.is_known and x.spec.is_known)):
        raise ShapeError(
            f"The result is {new.shape}, so it cannot be stored in place in {x.shape}."
        )
    if dt.category(new.dtype) > dt.category(x.dtype):
        raise DTypeError(
            f"The result is {new.dtype}, so it cannot be stored in place in {x.dtype}."
        )


@function
def setitem(x: Tensor, key: Any, value: Any) -> None:
    """What `x[key] = value` does."""
    view, indices, axes = select(x.shape, key)
    if not isinstance(value, Tensor):
        value = as_operands([x, value])[1]
    if not isinstance(value, Tensor):
        value = Tensor._of(to_array(value, x.dtype))
    if value.dtype != x.dtype:
        value = cast(value, x.dtype)
    while value.shape[:1] == (1,):  # leading 1s may be more than the place has axes for
        value = value[0]
    if _has_history(x, (value, *indices)):
        store(x, lambda old: put(old, value, indices, view, axes), value, *indices)
    else:  # this costs the size of the value, where `put` would copy all of x
        make_plan(put, (x, value, *indices), {"key": view, "axes": axes})
        write_part(x._edit(), value._values(), [i._values() for i in indices], view, axes)


@function
def copy_(x: Tensor, source: Any) -> Tensor:
    """Overwrite x with `source`, broadcast to its shape and cast to its dtype."""
    setitem(x, ..., source)
    return x


@function
def fill_(x: Tensor, value: Any) -> Tensor:
    """Set every element to one value."""
    return copy_(x, value)


@function
def zero_(x: Tensor) -> Tensor:
    """Set every element to 0."""
    return copy_(x, 0)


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
        raise GradientError("out= cannot be used where a gradient is wanted. Use the result.")
    _require_room(out, result)
    return copy_(out, result)


@function
def replace_data(x: Tensor, value: Tensor) -> None:
    """What `x.data = value` does: the same tensor, holding other numbers."""
    if not isinstance(value, Tensor):
        raise DTypeError(f".data must be a tensor, not a {type(value).__name__}.")
    if value._array is x._array and not x.is_symbolic:  # the second half of `x.data -= step`
        return
    if x.is_symbolic or value.is_symbolic:
        with using(grad_enabled=False):
            copy_(x, value)
        return
    if x.requires_grad and value.dtype not in dt.INEXACT:
        raise DTypeError(f"A tensor that wants a gradient cannot hold {value.dtype}.")
    if value.spec != x.spec:
        if not x.is_leaf:
            raise GradientError("Only a leaf's .data can change its shape or dtype.")
        x._leaf = x._node = None
    if state.undo is not None:
        before = vars(x).copy()
        state.undo.append(lambda: setattr(x, "__dict__", before))
    version = x._version = value._shared_version()
    version.edited, version.site = tick(), here()
    x._array, x.spec, x._lod, x._origin = value._values(), value.spec, value._lod, None


def _base(x: Tensor) -> Tensor:
    while x._origin is not None:
        x = x._origin.base
    return x


def _is_outside_state(x: Tensor) -> bool:
    """Whether x existed before the running tape began, as a buffer or a parameter does."""
    return state.tape is not None and x._born < state.tape.started and not x.is_symbolic


def _has_history(x: Tensor, operands: tuple[Any, ...]) -> bool:
    refresh(x)
    base, tape = _base(x), state.tape
    tensors = [x, *(operand for operand in operands if isinstance(operand, Tensor))]
    if not base.is_leaf or any(t.is_symbolic for t in tensors):
        return True
    if state.grad_enabled and any(t.requires_grad for t in (base, *tensors)):
        return True
    if tape is not None and (tape.symbolic or not _is_outside_state(base)):
        return True
    base._node, base._from_parameters = None, base._from_parameters and base._node is None
    return False


def store(x: Tensor, compute: Callable[[Tensor], Tensor], *operands: Any) -> Tensor:
    """Give x the values of `compute(x)`, in its own memory, and their history if they have one."""
    if not _has_history(x, operands):
        new = compute(x)._values()
        np.copyto(x._edit(), new, casting="unsafe")
        return x
    base = _base(x)
    _require_editable(x, base)
    # The op may save x's old values for backward, so it gets a copy that the edit won't touch.
    new_x = compute(_before_edit(x))
    if new_x.dtype != x.dtype:
        new_x = cast(new_x, x.dtype)
    new_base = _through_views(x, new_x)
    if new_base.is_symbolic and not base.is_symbolic and state.tape and _is_outside_state(base):
        state.tape.updates.append(Update(base, new_base.node))
        return x
    if new_base.is_symbolic and not base.is_symbolic and state.tape is None:
        raise NoValueError(
            f"{name_of(x) or 'This tensor'} holds data, and a symbolic value cannot be written into "
            "it. Write `x = x + y` rather than `x += y`, or build the graph with md.trace."
        )
    if not state.grad_enabled and base.requires_grad:
        with using(grad_enabled=True):
            new_base = overwrite(base, new_base)
    _take_over(base, new_base)
    refresh(x)
    return x


def _require_editable(x: Tensor, base: Tensor) -> None:
    if base.is_leaf and base.requires_grad and state.grad_enabled and x.requires_grad:
        raise GradientError(
            f"{name_of(base) or 'This tensor'} is a leaf that wants a gradient, so editing it would "
            "lose the value that its gradient is for. To update a weight, do it inside "
            "`with md.no_grad():`."
        )
    if base.is_symbolic and base._node is None:
        raise GradientError(
            f"A graph cannot edit its argument {base.name or ''} in place. Edit a .clone() of it."
        )
    if not x.is_symbolic and not x._array.flags.writeable:
        x._edit()  # raises, and says why


def _before_edit(x: Tensor) -> Tensor:
    if x.is_symbolic or (state.tape and state.tape.symbolic):
        old = Tensor._of(x._array, x.spec, x._lod)
    else:
        old = Tensor._of(np.copy(x._array), x.spec, x._lod)
    old._node, old._requires_grad = x.node, x._requires_grad
    return old


def _through_views(x: Tensor, new: Tensor) -> Tensor:
    """What x's base becomes if x becomes `new`: undo each view in turn."""
    while x._origin is not None:
        x, op, attrs, grad_enabled, _ = x._origin
        if state.grad_enabled and not grad_enabled and (x.requires_grad or new.requires_grad):
            raise GradientError("A view made under no_grad can only be edited under no_grad.")
        if op.name == "slice":
            new = put(x, new, [], **attrs)
        elif op.name == "transpose":
            new = new.permute(inverse_order(attrs["axes"]))
        elif op.name == "reshape":
            new = new.reshape(x.shape)
        elif op.name == "detach":
            new = overwrite(x, new)
        else:
            raise GradientError(f"An edit cannot pass through {op.name}. Edit a .clone() instead.")
    return new


def _take_over(x: Tensor, new: Tensor) -> None:
    old = x.node
    if isinstance(old, Leaf):  # earlier nodes read the old values, and must replay with them
        old.hold(Tensor._of(np.copy(x._array), x.spec, x._lod))
    elif old.retained is not None:
        old.retained, new.node.retained = None, weakref.ref(x)
    version = x._shared_version()
    if new.is_symbolic:
        x._array, version.edited, version.site = None, tick(), here()
    else:
        np.copyto(x._edit(), new._array)
    version.rerouted = version.edited
    x._node, x._leaf, x._requires_grad = new.node, None, new._requires_grad
    x._from_parameters = new._from_parameters


def update_state(buffer: Tensor, value: Tensor, alongside: Tensor) -> None:
    """Store a running statistic: now, or whenever a graph computes `alongside`."""
    if value.is_symbolic:
        alongside.node.updates += (Update(buffer, value.node),)
    else:
        np.copyto(buffer._edit(), value._values(), casting="same_kind")
