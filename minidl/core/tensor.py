"""Tensor: an array, the node that made it, and its gradient.

A tensor that no op made, such as a weight or a batch of data, is a *leaf*. One without an array is
*symbolic*: it has a shape and no numbers yet. Ops, layers and the backward walk treat it like any
other, which is why each of them is written only once.
"""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any, Self, TypeVar, overload

from minidl.core.errors import DTypeError, GradientError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features.convert import from_sizes_or_data
from minidl.core.features.display import Displayable
from minidl.core.features.python_values import PythonValues
from minidl.core.features.views import array_of, refresh_history, version_of
from minidl.core.methods import TensorMethods
from minidl.core.node import Leaf, Node
from minidl.core.spec import LoD, Shape, Spec
from minidl.core.state import state, tick


class Tensor(TensorMethods, PythonValues, Displayable):
    """An n-dimensional array that remembers how it was computed. Make one with `md.tensor`."""

    spec: Spec
    name: str | None = None
    _array: Any  # the numbers, as a NumPy array. None while symbolic.
    _born: int  # when it was made, by the clock in state.py
    _node: Node | None = None  # the record of the op that made it, if that was recorded
    _leaf: weakref.ref[Leaf] | None = None  # otherwise, the node that stands for it in a graph
    _requires_grad = False
    _grad: Tensor | None = None
    # The other private fields belong to features, and are declared in features/fields.py.

    def __init__(self, *data: Any) -> None:
        """As in PyTorch, always float32: `Tensor([1, 2])` holds data, `Tensor(2, 3)` is a shape."""
        if len(data) == 1 and isinstance(data[0], Tensor):  # a copy, with its history
            vars(self).update(vars(data[0].to(dt.float32, copy=True)))
            return
        array = from_sizes_or_data(data, dt.float32)
        self._array, self.spec, self._born = array, Spec(array.shape, array.dtype), tick()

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
    def is_symbolic(self) -> bool:
        return self._array is None

    def named(self, name: str) -> Self:
        """Set the name that graphs, pictures and errors use for this tensor."""
        self.name = self.node.name = str(name)
        return self

    # Its history.

    @property
    def node(self) -> Node:
        """The node that made this tensor, or else a Leaf that stands for it."""
        if self._node is not None:
            return self._node
        self._used = tick()  # so that a diagnosis can tell which weights took part
        leaf = self._leaf() if self._leaf else None
        if leaf is None:
            leaf = Leaf(self)
            self._leaf = weakref.ref(leaf)  # weakly, since the leaf holds the tensor
        else:
            leaf._held = self  # an earlier backward pass may have let go of it
        return leaf

    @property
    def grad_fn(self) -> Node | None:
        """The node that made this tensor, if a gradient passes through it."""
        return self._node if self.requires_grad and self._node and self._node.wanted else None

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    # Its gradient.

    @property
    def requires_grad(self) -> bool:
        """Whether it wants a gradient: because it was told to, or was made from one that does."""
        if self._origin:  # a view shares its memory, and the other tensor may have been edited
            refresh_history(self)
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
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that backward() has left here, or None."""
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
        set_grad(self, value)


def set_grad(x: Tensor, value: Tensor | None) -> None:
    if state.undo is not None:  # a picture is being made, which must leave things as they were
        state.undo.append(partial(setattr, x, "_grad", x._grad))
    if state.recorder:
        state.recorder.will_set_grad(x, value)
    x._grad = value


T = TypeVar("T", bound=Tensor)


@overload
def wrap(array: dt.Array | None, spec: Spec | None = None, lod: LoD = ()) -> Tensor: ...
@overload
def wrap(
    array: dt.Array | None, spec: Spec | None = None, lod: LoD = (), *, kind: type[T]
) -> T: ...
def wrap(array: Any, spec: Spec | None = None, lod: LoD = (), kind: Any = Tensor) -> Any:
    """A tensor around an array, which is neither copied nor checked. With None, a symbolic one."""
    x = object.__new__(kind)
    x._array, x._born = array, tick()
    x.spec = spec or Spec(array.shape, array.dtype, len(lod))
    if lod:
        x._lod = lod
    return x


def alias(x: Tensor) -> Tensor:
    """Another tensor on the same memory, with no history."""
    other = wrap(x._array, x.spec, x._lod)
    other._version = version_of(x)  # so that an edit of either is noticed in both
    return other


def snapshot(x: Tensor) -> Tensor:
    """A copy of the values as they are now, with no history."""
    return wrap(array_of(x).copy(order="K"), x.spec, x._lod)


def attach(x: Tensor, node: Node) -> Tensor:
    """Make x the result of `node`, and return it."""
    source = node.tensor if isinstance(node, Leaf) else None
    x._node, x._requires_grad = node, bool(node.wanted) if source is None else source.requires_grad
    return x
