"""What an in-place edit does to a tensor's history. Each gives PyTorch's result, or an error.

Where no history is involved, an edit just writes to the array. Otherwise it is computed as a new
tensor, whose values and node the edited tensor then takes over. Nodes themselves never change.
An edit of a view is an edit of its base, and the base's other views catch up when next used.
"""

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from minidl.core.errors import DTypeError, GradientError, MinidlError, NoValueError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.names import name_of
from minidl.core.features.source import here, locate
from minidl.core.features.tracing import Update, is_tracing, tensor_for
from minidl.core.features.views import (
    Origin,
    array_of,
    as_it_is,
    mark_as_copy,
    refresh,
    version_of,
    views_up_from,
    writable,
)
from minidl.core.node import Leaf
from minidl.core.state import state, tick, using
from minidl.core.tensor import Tensor, wrap


def edit(x: Tensor, function: Callable[..., Tensor], /, *args: Any, **keywords: Any) -> Tensor:
    """`x.add_(y)` and its kin: compute a function of x, and store the result in x."""

    def compute(old: Tensor) -> Tensor:
        new = function(old, *(old if a is x else a for a in args), **keywords)
        _require_room(x, new)
        return new.to(x.dtype) if new.dtype != x.dtype else new

    if has_history(x, (*args, *keywords.values())):
        store(x, compute)
    else:
        values = array_of(compute(x))
        np.copyto(writable(x), values)
    return x


def receive(out: Tensor, result: Tensor) -> Tensor:
    """Store a result in the tensor that was given as `out=`."""
    if result.requires_grad or (out.requires_grad and state.grad_enabled):
        raise refusal(out, "cannot be given as out= where a gradient is wanted. Use the result.")
    _require_room(out, result)
    return out.copy_(result)


def _require_room(x: Tensor, new: Tensor) -> None:
    if new.shape != x.shape and (new.ndim != x.ndim or (new.spec.is_known and x.spec.is_known)):
        raise refusal(x, f"is {x.shape}, so it cannot hold a result of {new.shape}.", ShapeError)
    if dt.category(new.dtype) > dt.category(x.dtype):
        raise refusal(x, f"is {x.dtype}, so it cannot hold a result of {new.dtype}.", DTypeError)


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
    array = array_of(value)
    array_of(x)  # a view catches up with its base, before it leaves it
    if state.undo is not None:
        state.undo += (as_it_is(x), as_it_is(version_of(x)))
    if state.recorder:
        state.recorder.will_edit(x)
    if value.spec != x.spec:
        x._leaf = x._node = None
    version_of(x).stamp()
    x._version = version_of(value)
    x._version.stamp()  # so that a backward pass that saved x notices
    x._array, x.spec, x._lod, x._origin = array, value.spec, value._lod, None
    x._replaced = tick()


def substitute(x: Tensor, array: dt.Array) -> Callable[[], None]:
    """Make x a leaf that holds another array, until the function that is returned is called."""
    restore = as_it_is(x)
    x._array, x.spec = array, x.spec._replace(dtype=array.dtype)
    x._node = x._leaf = x._origin = x._version = x._hooks = None
    return restore


def _replace_symbolic_data(x: Tensor, value: Tensor) -> None:
    origin = value._origin
    if origin is not None and origin.base is x and origin.op.name == "detach":
        return  # the second half of `x.data -= step`
    if (value.ndim, value.dtype) != (x.ndim, x.dtype):
        raise refusal(x, f"is {x.spec}, and in a graph its .data cannot become {value.spec}.")
    if not x.is_symbolic or x._node is None:  # a weight or a buffer: each run stores the values
        with using(grad_enabled=False):
            x.copy_(value)
    elif any(view is x for view in views_up_from(value)):
        raise refusal(x, "cannot take its own view as .data in a graph. Use a .clone() of it.")
    else:
        with using(grad_enabled=True):
            new = x._overwritten_by(value)
        x._version = version_of(value)
        x._origin = Origin(value, Tensor._detach_op(), {}, state.grad_enabled, copied=False)
        detach_from(x, new)
    x._replaced = tick()


def update_state(buffer: Tensor, value: Tensor, alongside: Tensor) -> None:
    """Store a running statistic: now, or whenever a graph computes `alongside`."""
    if value.is_symbolic:
        alongside.node.updates += (Update(buffer, value.node),)
    else:
        np.copyto(writable(buffer), array_of(value), casting="same_kind")


def refusal(x: Tensor, why: str, kind: type[MinidlError] = GradientError) -> MinidlError:
    return kind(f"{name_of(x) or 'This tensor'} {why}\n  at {locate(here())}")


def _existed_before_tape(x: Tensor) -> bool:
    """As a buffer or a parameter did. A graph reads it by reference, and must not replace it."""
    return state.tape is not None and x._born < state.tape.started and not x.is_symbolic


def _is_detached(x: Tensor) -> bool:
    return x._origin is not None and x._origin.op.name == "detach"


def has_history(x: Tensor, operands: Iterable[object]) -> bool:
    """Whether an edit of x must be recorded. If not, it is enough to write to the array."""
    tensors = [x, *(operand for operand in operands if isinstance(operand, Tensor))]
    for tensor in tensors:
        if tensor._origin is not None:
            refresh(tensor)
    chain = views_up_from(x)
    base = chain[-1]
    _require_writable(chain)
    if is_tracing() or any(tensor._array is None for tensor in tensors):
        return True
    if base.is_leaf and (base._requires_grad or _existed_before_tape(base)):
        # A weight must stay a leaf. So, as when no tape runs, its `.data` has a history of its own.
        detached = [view for view in chain if _is_detached(view)]
        if detached:
            base = detached[-1]
            base._origin = None
    if not base.is_leaf or (state.grad_enabled and any(t._requires_grad for t in (base, *tensors))):
        return True
    if state.tape is not None and not (base._requires_grad or _existed_before_tape(base)):
        return True
    if base._node is not None:  # it was computed from parameters, and now no longer is
        base._node, base._from_parameters = None, False
    return False


def _require_writable(chain: list[Tensor]) -> None:
    x = chain[0]
    copied = any(v._origin and v._origin.copied and not _is_detached(v) for v in chain)
    if copied or (x._array is not None and not x._array.flags.writeable):
        raise refusal(
            x,
            "is a view that cannot be written through, because it repeats its elements or had to "
            "be copied. Edit a .clone() of it.",
        )


def store(
    x: Tensor, compute: Callable[[Tensor], Tensor], write: Callable[[], None] | None = None
) -> None:
    """Give x the values of `compute(x)`, in its own memory, and their history.

    `write` is a cheaper way to store the same values, for an edit of only a part of x.
    """
    chain = views_up_from(x)
    base = chain[-1]
    _require_editable(chain)
    # A loop of small edits must not copy the whole base each time. So the ops that make the base's
    # history run without data, and only the edited part is written.
    is_repeated = _is_plain_repeat(chain)
    if is_repeated and write:
        new = compute(tensor_for(x.node))
    else:
        # The op may save x's old values for backward, so it gets a copy that the edit won't touch.
        new, write = compute(_before_edit(x)), None
        if is_repeated and x is not base and new.spec == x.spec and not new.is_symbolic:
            new, write = tensor_for(new.node), partial(_write, x, new._array)
    is_hidden = not state.grad_enabled  # from autodiff
    own_histories = []
    for view in chain:
        if new.spec != view.spec:  # another LoD, or sizes that must prove equal
            new = view._replaced_by(new)
        if view is base or _is_detached(view):
            # A symbolic tensor may yet want a gradient, when its graph runs.
            if is_hidden and (view.requires_grad or new.requires_grad or new.is_symbolic):
                with using(grad_enabled=True):
                    new = view._overwritten_by(new)
            if view is not base and new.requires_grad:
                own_histories.append((view, new))
            is_hidden = True
        if view._origin is not None:
            if not is_hidden:
                _require_recorded(view, view._origin, new)
            new = _undo_view(view, view._origin, new)
    _take_over(base, new, write)
    for detached, values in own_histories:
        detach_from(detached, values)
    refresh(x)


def _is_plain_repeat(chain: list[Tensor]) -> bool:
    """Whether the base has been edited before, and nobody needs to see the values of this edit."""
    base = chain[-1]
    is_watched = state.tape or state.observers or state.recorder or state.undo is not None
    if is_watched or not state.grad_enabled or base.is_leaf or not version_of(base).rerouted:
        return False
    return all(
        not (view.is_symbolic or view._lod or _is_detached(view))
        and (view._origin is None or view._origin.op.builtin)
        for view in chain
    )


def _write(x: Tensor, values: dt.Array) -> None:
    np.copyto(writable(x), values)


def detach_from(x: Tensor, history: Tensor) -> None:
    """Give a detached view a history of its own. It cannot then be made again from its base."""
    x._node, x._requires_grad, x._born = history.node, history._requires_grad, tick()
    mark_as_copy(x)


def _require_editable(chain: list[Tensor]) -> None:
    x, base = chain[0], chain[-1]
    owner = next((view for view in chain if _is_detached(view)), base)  # of x's history
    if owner.is_leaf and owner.requires_grad and state.grad_enabled:
        raise refusal(
            x if name_of(owner) is None else owner,
            "is a leaf that wants a gradient, or a view of one. An edit would lose the value that "
            "the gradient is for. To update a weight, do it inside `with md.no_grad():`.",
        )
    if base.is_symbolic and base._node is None:
        raise refusal(base, "is a graph's argument, and cannot be edited. Edit a .clone() of it.")
    if any(above._replaced > view._born for view, above in pairwise(chain)):
        raise refusal(x, "is a view of a tensor whose .data has been replaced. Make it again.")
    if is_tracing() and sum(map(_existed_before_tape, chain)) > 1:
        raise refusal(x, "is a view made before tracing began. Make it inside the function.")


def _before_edit(x: Tensor) -> Tensor:
    has_values = not (x.is_symbolic or is_tracing())
    old = wrap(np.copy(x._array) if has_values else x._array, x.spec, x._lod)
    old._node, old._requires_grad = x.node, x._requires_grad
    return old


def _require_recorded(view: Tensor, origin: Origin, new: Tensor) -> None:
    if not origin.grad_enabled and (origin.base.requires_grad or new.requires_grad):
        raise refusal(view, "is a view made under no_grad, so it can only be edited under no_grad.")


def _undo_view(view: Tensor, origin: Origin, new: Tensor) -> Tensor:
    """What the view's base becomes if the view becomes `new`."""
    write_back, name = origin.op.write_back, origin.op.name
    base = write_back(origin.base, new, **origin.attrs) if write_back else None
    if base is None:
        raise refusal(
            view, f"was made by {name}, which an edit cannot pass through. Edit a .clone()."
        )
    return base


def _take_over(x: Tensor, new: Tensor, write: Callable[[], None] | None) -> None:
    version = version_of(x)
    if write:  # first, since it may yet find an index out of range
        write()
    elif new.is_symbolic and not x.is_symbolic and state.tape is None:
        raise refusal(
            x,
            "holds data, and a symbolic value cannot be written into it. Write `x = x + y` rather "
            "than `x += y`, or build the graph with md.trace.",
            NoValueError,
        )
    if state.tape is not None and new.is_symbolic and _existed_before_tape(x):
        state.tape.updates.append(Update(x, new.node))  # later reads of x will take this node
        if state.undo is not None:
            state.undo.append(as_it_is(version))
        version.edited = version.rerouted = tick()
        version.site = here()
        return
    old = x.node
    if isinstance(old, Leaf):  # earlier nodes read the old values, and must replay with them
        old.hold(wrap(np.copy(x._array), x.spec, x._lod))
    elif (
        isinstance(new.node, Leaf) or not new.node.op.hides_edit
    ):  # `retain_grad` follows the edits that autodiff sees
        while not isinstance(old, Leaf) and old.op.hides_edit and old.retained is None:
            old = old.inputs[0]
        if old.retained is not None and not isinstance(old, Leaf):
            old.retained, new.node.retained = None, weakref.ref(x)
    if state.undo is not None and _existed_before_tape(x):
        state.undo.append(as_it_is(x))
    if not new.is_symbolic:
        _write(x, new._array)
    elif not write:
        x._array = None
        version.stamp()
    version.rerouted = version.edited
    x._node, x._leaf, x._requires_grad = new.node, None, new._requires_grad
    x._from_parameters = new._from_parameters
