"""Views: tensors that share memory, such as `x` and `x.T`, so that an edit of one shows in both.

All views of some memory share a Version, which says when it was last edited. Each view also has an
Origin, from which its history is made again if an edit has changed that of its base.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minidl.core.errors import GradientError, NoValueError
from minidl.core.features.dtypes import Array
from minidl.core.features.names import name_of
from minidl.core.features.source import Site, here, locate
from minidl.core.state import state, tick, using

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.plan import Compute, Plan
    from minidl.core.tensor import Tensor


class Version:
    """When some memory was last edited, and where."""

    edited = 0
    rerouted = 0  # the last edit that also changed the memory's history
    site: Site | None = None
    on_edit: Callable[[], None] | None = None  # called once, at the next edit
    on_print: Callable[[], bool] | None = None  # called at each print, until it returns True

    def __reduce__(self) -> tuple[Any, ...]:
        return Version, ()  # a copy has not been edited yet

    def stamp(self, site: Site | None = None) -> None:
        if self.on_edit is not None:
            notify, self.on_edit = self.on_edit, None
            notify()
        self.edited, self.site = tick(), site or here()


class Origin(NamedTuple):
    """How a view was made from its base."""

    base: Tensor
    op: Op
    attrs: dict[str, Any]
    grad_enabled: bool
    copied: bool  # the memory layout allowed no true view


def version_of(x: Tensor) -> Version:
    if x._version is None:
        x._version = Version()
    return x._version


def edited_after(x: Tensor, when: int) -> Site | None:
    """Where the memory of x was last edited, if that was after this tick of the clock."""
    return x._version.site if x._version is not None and x._version.edited > when else None


def share_memory(a: Tensor, b: Tensor) -> bool:
    return a is b or (a._version is not None and a._version is b._version)


def origin_of(x: Tensor) -> Origin | None:
    return x._origin


def views_up_from(x: Tensor) -> list[Tensor]:
    """x, what it is a view of, and so on up to the tensor that owns the memory."""
    chain = [x]
    while x._origin is not None:
        x = x._origin.base
        chain.append(x)
    return chain


def array_of(x: Tensor) -> Array:
    """The array itself, to read. Unlike `x.numpy()`, this is not taken for the learner's doing."""
    if x._array is None:
        raise NoValueError(
            f"{x.name or 'This tensor'} has a shape, {x.shape}, but no values yet: a "
            "graph is being built, and data arrives only when it runs. So `if`, .item() and "
            f"the like have nothing to read ({locate(here())}). To choose, use md.where."
        )
    if x._origin is not None:
        refresh(x)
    array: Array = x._array
    return array


def arrays_of(tensors: Sequence[Tensor]) -> list[Any]:
    """`array_of` for many tensors at once, with None for each that is symbolic."""
    for x in tensors:
        if x._origin is not None:
            refresh(x)
    return [x._array for x in tensors]


def writable(x: Tensor, site: Site | None = None) -> Array:
    """The array, to write into. Every in-place edit comes through here and leaves a stamp."""
    array: Array = x._array if x._origin is None and x._array is not None else array_of(x)
    version = x._version or version_of(x)
    if not array.flags.writeable:
        raise GradientError(
            f"{x.name or 'This tensor'} is a view that cannot be written through: it "
            f"repeats its elements or had to be copied ({locate(here())}). Edit a .clone()."
        )
    if state.undo is not None:
        state.undo += (partial(np.copyto, array, array.copy()), as_it_is(version))
    if state.recorder:
        state.recorder.will_edit(x)
    version.stamp(site)
    return array


def as_it_is(thing: object) -> Callable[[], None]:
    """A function that gives `thing` back the attributes that it has now."""
    return partial(setattr, thing, "__dict__", vars(thing).copy())


def _is_view(array: Array, of: Array) -> bool:
    owner = array.base  # NumPy points every view at the array that owns the memory
    return owner is of or (owner is not None and owner is of.base) or np.may_share_memory(array, of)


def as_view(
    compute: Compute, op: Op, plan: Plan, inputs: Sequence[Any], attrs: dict[str, Any]
) -> Tensor:
    """Compute, and link the result to the first input."""
    out, base = compute(op, plan, inputs, attrs), inputs[0]
    array = out._array
    copied = array is not None and array.size > 0 and not _is_view(array, base._array)
    if copied:
        array.flags.writeable = False  # a write would never reach the base
    out._version = base._version or version_of(base)
    out._origin = Origin(base, op, attrs, state.grad_enabled, copied)
    return out


def mark_as_copy(view: Tensor) -> None:
    """Say that it may not share its base's memory after all, so that edits are refused."""
    if view._origin is not None:
        view._origin = view._origin._replace(copied=True)


def unlink(view: Tensor) -> Tensor:
    """Make a tensor of its own out of a view that is a copy, or whose base nobody else has."""
    origin, array, view._origin = view._origin, view._array, None
    if origin is not None and array is not None and not array.flags.writeable:
        view._array, view._version = array if origin.copied else array.copy(), None
        view._array.flags.writeable = True
    return view


def refresh_history(view: Tensor) -> None:
    if view._version and view._version.rerouted > view._born:
        refresh(view)


def refresh(view: Tensor) -> None:
    """Bring a view's history up to date, if its base has been edited since it was made."""
    stale, tape = [], state.tape
    while (origin := view._origin) and (version := view._version) and version.edited > view._born:
        is_stale, why = version.rerouted > view._born, None
        if origin.copied:
            why = f"was made by {origin.op.name}, which had to copy"
        elif is_stale and origin.base._replaced > view._born:
            why = "is a view of a tensor whose .data has been replaced"
        elif tape and tape.symbolic and view._born < tape.started < version.edited:
            why = "is a view made before tracing began"
        if why and version.site:
            raise GradientError(
                f"{name_of(view) or 'A tensor'} {why}, so it missed the later edit at "
                f"{locate(version.site)}. Make it again after the edit, or .clone() it before, to "
                "keep the old values."
            )
        if is_stale:
            stale.append((view, origin))
        view = origin.base
    for view, origin in reversed(stale):
        # A view from before the tape is not part of it, and must keep its data.
        own_tape = tape if tape and view._born > tape.started else None
        with using(grad_enabled=origin.grad_enabled, tape=own_tape):
            again = origin.op(origin.base, **origin.attrs)
        if (old := view._node) and (new := again._node):
            # What was asked of the view still holds: its checks of sizes, and `retain_grad`.
            new.assumes = tuple(dict.fromkeys(new.assumes + old.assumes))
            new.retained, old.retained = old.retained, None
        view._array, view._node, view._born = again._array, again._node, again._born
        view._requires_grad = again._requires_grad
