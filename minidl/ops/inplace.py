"""The ways to edit a tensor in place: `x += y`, `x[key] = y`, `out=` and `.data`.

Each gives PyTorch's result, or an error.
"""

import weakref
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from minidl.core.apply import as_operands
from minidl.core.errors import DTypeError, GradientError, MinidlError, NoValueError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features import rules
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.dtypes import Array
from minidl.core.features.messages import blame, name_of
from minidl.core.features.sizes import Unknown
from minidl.core.features.source import here, locate
from minidl.core.node import Leaf, Update
from minidl.core.op import op
from minidl.core.registry import function, functions, registry
from minidl.core.spec import Shape, Spec
from minidl.core.state import state, tick, using
from minidl.core.tensor import Origin, Tensor, refresh
from minidl.ops.arrange import diagonal_indices
from minidl.ops.index import Key, index, index_spec, numpy_key, select, slice_spec, take_slice
from minidl.ops.shape import inverse_order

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
