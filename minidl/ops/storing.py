"""What an in-place edit does to a tensor's history.

Where no history is involved, an edit just writes to the array. Otherwise it is computed as a new
tensor, whose values and node the edited tensor then takes over. Nodes themselves never change.
An edit of a view is an edit of its base, and the base's other views catch up when next used.
"""

import weakref
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from minidl.core.blame import name_of
from minidl.core.errors import GradientError, MinidlError, NoValueError
from minidl.core.node import Leaf, Update
from minidl.core.source import here, locate
from minidl.core.state import state, tick, using
from minidl.core.tensor import Origin, Tensor, refresh
from minidl.ops.arrange import diagonal_indices
from minidl.ops.assign import overwrite, put
from minidl.ops.shape import inverse_order

__all__: list[str] = []


def refusal(x: Tensor, why: str, kind: type[MinidlError] = GradientError) -> MinidlError:
    return kind(f"{name_of(x) or 'This tensor'} {why}\n  at {locate(here())}")


def _existed_before_tape(x: Tensor) -> bool:
    """As a buffer or a parameter did. A graph reads it by reference, and must not replace it."""
    return state.tape is not None and x._born < state.tape.started and not x.is_symbolic


def is_tracing() -> bool:
    return state.tape is not None and state.tape.symbolic


def views_up_from(x: Tensor) -> list[Tensor]:
    """x, what it is a view of, and so on up to the tensor that owns the memory."""
    chain = [x]
    while x._origin is not None:
        x = x._origin.base
        chain.append(x)
    return chain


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


def store(x: Tensor, compute: Callable[[Tensor], Tensor]) -> None:
    """Give x the values of `compute(x)`, in its own memory, and their history."""
    chain = views_up_from(x)
    base = chain[-1]
    _require_editable(chain)
    # The op may save x's old values for backward, so it gets a copy that the edit won't touch.
    new = compute(_before_edit(x))
    is_hidden = not state.grad_enabled  # from autodiff
    own_histories = []
    for view in chain:
        if new.spec != view.spec:  # another LoD, or sizes that must prove equal
            new = put(view, new, [])
        if view is base or _is_detached(view):
            # A symbolic tensor may yet want a gradient, when its graph runs.
            if is_hidden and (view.requires_grad or new.requires_grad or new.is_symbolic):
                with using(grad_enabled=True):
                    new = overwrite(view, new)
            if view is not base and new.requires_grad:
                own_histories.append((view, new))
            is_hidden = True
        if view._origin is not None:
            if not is_hidden:
                _require_recorded(view, view._origin, new)
            new = _undo_view(view, view._origin, new)
    _take_over(base, new)
    for detached, values in own_histories:
        detach_from(detached, values)
    refresh(x)


def detach_from(x: Tensor, history: Tensor) -> None:
    """Give a detached view a history of its own. It cannot then be made again from its base."""
    x._node, x._requires_grad, x._born = history.node, history._requires_grad, tick()
    if x._origin is not None:
        x._origin = x._origin._replace(copied=True)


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
    old = Tensor._of(np.copy(x._array) if has_values else x._array, x.spec, x._lod)
    old._node, old._requires_grad = x.node, x._requires_grad
    return old


def _require_recorded(view: Tensor, origin: Origin, new: Tensor) -> None:
    if not origin.grad_enabled and (origin.base.requires_grad or new.requires_grad):
        raise refusal(view, "is a view made under no_grad, so it can only be edited under no_grad.")


def _undo_view(view: Tensor, origin: Origin, new: Tensor) -> Tensor:
    """What the view's base becomes if the view becomes `new`."""
    base, name, attrs = origin.base, origin.op.name, origin.attrs
    if name == "detach":
        return new
    if name == "slice":
        return put(base, new, [], **attrs)
    if name == "transpose":
        return new.permute(inverse_order(attrs["axes"]))
    if name == "reshape" or (name == "expand" and view.numel() == base.numel()):
        return new.reshape(base.shape)
    if name == "diagonal":
        axes, last_two = (attrs["first"], attrs["second"]), (base.ndim - 2, base.ndim - 1)
        places = diagonal_indices(view.shape[-1], attrs["offset"])
        return put(base.movedim(axes, last_two), new, places, (), last_two).movedim(last_two, axes)
    raise refusal(view, f"was made by {name}, which an edit cannot pass through. Edit a .clone().")


def _take_over(x: Tensor, new: Tensor) -> None:
    version = x._shared_version()
    if new.is_symbolic and not x.is_symbolic and state.tape is None:
        raise refusal(
            x,
            "holds data, and a symbolic value cannot be written into it. Write `x = x + y` rather "
            "than `x += y`, or build the graph with md.trace.",
            NoValueError,
        )
    if state.tape is not None and new.is_symbolic and _existed_before_tape(x):
        state.tape.updates.append(Update(x, new.node))  # later reads of x will take this node
        if state.undo is not None:
            stamps = vars(version).copy()
            state.undo.append(lambda: setattr(version, "__dict__", stamps))
        version.edited = version.rerouted = tick()
        version.site = here()
        return
    old = x.node
    if isinstance(old, Leaf):  # earlier nodes read the old values, and must replay with them
        old.hold(Tensor._of(np.copy(x._array), x.spec, x._lod))
    elif old.retained is not None:
        old.retained, new.node.retained = None, weakref.ref(x)
    if state.undo is not None and _existed_before_tape(x):
        before = vars(x).copy()
        state.undo.append(lambda: setattr(x, "__dict__", before))
    if new.is_symbolic:
        x._array = None
        version.stamp()
    else:
        np.copyto(x._edit(), new._array)
    version.rerouted = version.edited
    x._node, x._leaf, x._requires_grad = new.node, None, new._requires_grad
    x._from_parameters = new._from_parameters
