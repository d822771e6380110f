"""Tensor: an array, and a handle on the node that made it.

A symbolic tensor is simply one without an array. Ops, layers and the backward walk treat both
alike, which is why each of them is written only once.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from minidl.core.errors import DTypeError, GradientError, NoValueError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features.convert import from_sizes_or_data, print_options
from minidl.core.features.display import Displayable
from minidl.core.features.gradient_cuts import note_cut
from minidl.core.features.lod import LoD
from minidl.core.features.source import Site, here, locate
from minidl.core.methods import TensorMethods
from minidl.core.node import Leaf, Node
from minidl.core.registry import functions
from minidl.core.spec import Shape, Spec
from minidl.core.state import state, tick, using

if TYPE_CHECKING:
    from minidl.core.op import Op


class Version:
    """When some memory was last edited, and where. All views of that memory share one."""

    edited = 0
    rerouted = 0  # the last edit that also changed the memory's history
    site: Site | None = None
    on_edit: Callable[[], None] | None = None  # called once, at the next edit

    def __reduce__(self) -> tuple[Any, ...]:
        return Version, ()  # a copy has not been edited yet

    def stamp(self, site: Site | None = None) -> None:
        if self.on_edit is not None:
            notify, self.on_edit = self.on_edit, None
            notify()
        self.edited, self.site = tick(), site or here()


class Origin(NamedTuple):
    """How a view was made from its base, so that it can be made again after an edit."""

    base: Tensor
    op: Op
    attrs: dict[str, Any]
    grad_enabled: bool
    copied: bool  # the memory layout allowed no true view


class Tensor(TensorMethods, Displayable):
    """An n-dimensional array that remembers how it was computed. Make one with `md.tensor`."""

    spec: Spec
    name: str | None = None
    _array: Any  # None while symbolic
    _born: int
    _lod: LoD = ()
    _node: Node | None = None
    _leaf: Callable[[], Leaf | None] | None = None
    _requires_grad = False
    _grad: Tensor | None = None
    _used = 0  # on a leaf: when an op last recorded it
    _replaced = 0  # when `.data` was last assigned
    _grad_read = 0  # when `.grad` was last looked at
    _filled = 0  # on a gradient: when backward last added to it
    _hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None
    _version: Version | None = None
    _origin: Origin | None = None
    _from_parameters = False  # a Parameter, or computed from Parameters alone

    __array_priority__ = 1000  # so that `array * tensor` asks the tensor

    def __init__(self, *data: Any) -> None:
        """As in PyTorch, always float32: `Tensor([1, 2])` holds data, `Tensor(2, 3)` is a shape."""
        array = from_sizes_or_data(data, dt.float32)
        self._array, self.spec, self._born = array, Spec(array.shape, array.dtype), tick()

    @classmethod
    def _of(cls, array: Any, spec: Spec | None = None, lod: LoD = ()) -> Self:
        """Wrap an array without copying or checking it."""
        self = object.__new__(cls)
        self._array = array
        self.spec = spec or Spec(array.shape, array.dtype, len(lod))
        self._born = tick()
        if lod:
            self._lod = lod
        return self

    def _alias(self) -> Tensor:
        """Another handle on the same memory, with no history."""
        twin = Tensor._of(self._array, self.spec, self._lod)
        twin._version = self._shared_version()
        return twin

    def _shared_version(self) -> Version:
        if self._version is None:
            self._version = Version()
        return self._version

    # What it is.

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> dt.DType:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def lod(self) -> list[list[int]]:
        """The offsets that divide the rows into sequences, outermost level first."""
        if self.spec.lod_level:
            self._values()
        return [list(level) for level in self._lod]

    @property
    def is_symbolic(self) -> bool:
        return self._array is None

    def named(self, name: str) -> Self:
        """Set the name that graphs, pictures and errors use for this tensor."""
        self.name = self.node.name = str(name)
        return self

    # Its history.

    @property
    def node(self) -> Node:
        """The node that made this tensor, or else a leaf that stands for it."""
        if self._node is not None:
            return self._node
        self._used, leaf = tick(), self._leaf and self._leaf()
        if leaf is None:
            leaf = Leaf(self)
            self._leaf = weakref.ref(leaf)
        else:
            leaf._held = self
        return leaf

    def _refresh_history(self) -> None:
        if self._origin and self._version and self._version.rerouted > self._born:
            refresh(self)

    @property
    def grad_fn(self) -> Node | None:
        self._refresh_history()
        return self._node if self._node is not None and self._node.wanted else None

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    @property
    def requires_grad(self) -> bool:
        self._refresh_history()
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype not in dt.INEXACT:
            raise DTypeError(
                f"Only floats and complex numbers have gradients, and this tensor is {self.dtype}. "
                "Write 1.0 rather than 1, or call .float()."
            )
        if not self.is_leaf and not wanted:
            raise GradientError("This tensor is computed from others. Use .detach() to cut it off.")
        if wanted and not self._requires_grad and not self.is_symbolic:
            self._node = self._origin = None  # gradients end here, so this is now a leaf
        self._requires_grad = bool(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self) -> Tensor | None:
        self._grad_read = tick()
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            if not isinstance(value, Tensor) or value.dtype != self.dtype:
                got = value.dtype if isinstance(value, Tensor) else type(value).__name__
                raise DTypeError(f".grad must be a {self.dtype} tensor or None, not {got}.")
            if value.shape != self.shape:
                raise ShapeError(f".grad must have the shape {self.shape}, not {value.shape}.")
        self._set_grad(value)

    def _set_grad(self, value: Tensor | None) -> None:
        if state.undo is not None:
            state.undo.append(partial(setattr, self, "_grad", self._grad))
        self._grad = value

    @property
    def data(self) -> Tensor:
        """The same memory without the history. Edits through it are still noticed."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        functions["replace_data"](self, value)

    # Its numbers.

    def _values(self) -> dt.Array:
        if self._array is None:
            raise NoValueError(
                f"{self.name or 'This tensor'} has a shape, {self.shape}, but no values yet: a "
                "graph is being built, and data arrives only when it runs. So `if`, .item() and "
                f"the like have nothing to read ({locate(here())}). To choose, use md.where."
            )
        if self._origin is not None:
            refresh(self)
        array: dt.Array = self._array
        return array

    def _values_for_python(self) -> dt.Array:
        tape = state.tape
        if tape and tape.symbolic and self._born < tape.started and self._array is not None:
            raise NoValueError(
                f"The value of {self.name or 'this tensor'} would be fixed in the graph being "
                f"traced, and miss later changes ({locate(here())}). Keep it a tensor, or read it "
                "before tracing."
            )
        if self._requires_grad and self._node is not None:
            note_cut("a conversion to plain numbers", [self])
        return self._values()

    def _edit(self, site: Site | None = None) -> dt.Array:
        """The array, to write into. Every in-place edit comes through here and leaves a stamp."""
        is_plain = self._origin is None and self._array is not None
        array: dt.Array = self._array if is_plain else self._values()
        version = self._version or self._shared_version()
        if not array.flags.writeable:
            raise GradientError(
                f"{self.name or 'This tensor'} is a view that cannot be written through: it "
                f"repeats its elements or had to be copied ({locate(here())}). Edit a .clone()."
            )
        if state.undo is not None:
            state.undo.append(partial(np.copyto, array, array.copy()))
            state.undo.append(partial(setattr, version, "__dict__", vars(version).copy()))
        version.stamp(site)
        return array

    def numpy(self) -> dt.Array:
        """The values, read-only: an edit made through NumPy could not be noticed."""
        array = self._values_for_python().view()
        array.flags.writeable = False
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> dt.Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def item(self) -> Any:
        if self._values_for_python().size != 1:
            raise ShapeError(
                f"A tensor of shape {self.shape} is not one number. Reduce it first, with "
                ".sum(), .mean(), .any() or .all()."
            )
        return self._array.item()

    def tolist(self) -> Any:
        return self._values_for_python().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iub" or self.spec.numel != 1:
            raise DTypeError(f"Only a single integer can be an index, not {self.spec}.")
        return int(self)

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("A 0-d tensor is a single number, and has no length. Use .item().")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __format__(self, style: str) -> str:
        is_number = not self.is_symbolic and (style or not self.shape)
        return format(self.item() if is_number else repr(self), style)

    def __repr__(self) -> str:
        if self.is_symbolic:
            return f"{self.name or 'tensor'}: {self.spec}, no data yet"
        parts = [np.array2string(self._values(), separator=", ", prefix="tensor(", **print_options)]
        if self._array.size == 0 and self.ndim > 1:
            parts.append(f"shape={self.shape}")
        if self.dtype not in dt.OF_SCALAR.values():
            parts.append(f"dtype={self.dtype}")
        if self._lod:
            parts.append(f"lod={self.lod}")
        if self.grad_fn is not None:
            parts.append(f"grad_fn=<{self.grad_fn.op.name}>")
        elif self.requires_grad:
            parts.append("requires_grad=True")
        return f"tensor({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        """What a copy keeps: the values and the gradient, but no history and no hooks."""
        if not self.is_leaf and not self.is_symbolic:
            raise GradientError("Only a leaf can be copied whole. Use .detach().clone().")
        history = ("_node", "_leaf", "_hooks", "_origin")
        return {name: value for name, value in vars(self).items() if name not in history}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved, _born=tick())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin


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
                f"{functions['name_of'](view) or 'A tensor'} {why}, so it missed the later edit at "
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
        view._array, view._node, view._born = again._array, again._node, again._born
        view._requires_grad = again._requires_grad
