"""The graph: each Node records one op that ran, and points back at the nodes that it read.

Arrows only ever point backwards in time, so there are no cycles, dropping the last tensor frees
its whole history, and sorting nodes by their clock stamp puts them in running order. What a node
computes never changes. To have it compute something else, make a copy.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from minidl.core.features.dtypes import DType
from minidl.core.features.fields import NodeFields
from minidl.core.features.source import Location, Site, locate
from minidl.core.spec import Shape, Spec
from minidl.core.state import tick

if TYPE_CHECKING:
    from minidl.core.features.runtime_attributes import Mode
    from minidl.core.op import Op
    from minidl.core.tensor import Tensor


class Node(NodeFields):
    """One op applied to its inputs. An input is a Node, a Python number, or None if left out."""

    wanted: tuple[int, ...] = ()  # the positions of the inputs that want a gradient
    saved: list[Any] | None = None  # the inputs, then the output, where a gradient rule needs them
    site: Site | None = None  # the place in the learner's code that called the op
    layer: Scope | None = None  # the call of a Module that it ran in
    name: str | None = None  # chosen with `.named`, or given by the Graph that owns the node

    def __init__(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], spec: Spec) -> None:
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.spec = spec
        self.order = tick()

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def parents(self) -> list[Node]:
        return [source for source in self.inputs if isinstance(source, Node)]

    @property
    def location(self) -> Location | None:
        return self.site and locate(self.site)

    @property
    def scopes(self) -> list[Scope]:
        """The calls of Modules that it ran in, outermost first."""
        return self.layer.chain() if self.layer else []

    def inputs_in(self, table: Mapping[Node, Any]) -> list[Any]:
        """The inputs, with each node among them replaced by what the table has for it."""
        return [table[x] if isinstance(x, Node) else x for x in self.inputs]

    def copy(self, inputs: Iterable[Any] = (), **changes: Any) -> Self:
        """A node like this one that reads other nodes, and holds nothing from any one run."""
        new = copy.copy(self)
        fresh = {"order": tick(), "is_copy": True, "saved": None, "updates": (), "hooks": None}
        vars(new).update(fresh | changes, inputs=tuple(inputs))
        return new

    def __repr__(self) -> str:
        return f"<{self.name + ' = ' if self.name else ''}{self.op.name} {self.shape}>"


class Leaf(Node):
    """Where a graph starts: a weight, a batch of data or a graph's argument. It has no op."""

    def __init__(self, tensor: Tensor) -> None:
        self.inputs, self.attrs, self.spec, self.order = (), {}, tensor.spec, tick()
        self.name, self.lod, self.hooks = tensor.name, tensor._lod, tensor._hooks
        self.hold(tensor)

    def hold(self, tensor: Tensor) -> None:
        self.retained = weakref.ref(tensor)
        self._held: Tensor | None = tensor  # keeps it alive, until backward lets go of a batch

    @property
    def tensor(self) -> Tensor | None:
        """None once the leaf has let go and nobody else holds the tensor."""
        return self.retained() if self.retained else None

    @property
    def variable(self) -> Tensor | None:
        """PyTorch's name for `tensor`."""
        return self.tensor

    def copy(self, inputs: Iterable[Any] = (), **changes: Any) -> Self:
        return super().copy(_held=self.tensor, **changes)

    def __repr__(self) -> str:
        return f"<{self.name or 'leaf'} {self.shape}>"


class Scope:
    """One call of a Module, inside the call that made it. Pictures use it; gradients do not."""

    __slots__ = ("module", "parent", "pins")

    def __init__(self, module: Any, parent: Scope | None) -> None:
        self.module, self.parent = module, parent
        # For tracing: the train-or-eval modes that an `if` has read, in the whole outermost call.
        self.pins: dict[Mode, bool] = parent.pins if parent else {}

    def chain(self) -> list[Scope]:
        """The calls of Modules that lead here, outermost first."""
        scopes: list[Scope] = []
        scope: Scope | None = self
        while scope is not None:
            scopes += [] if scope.module is None else [scope]
            scope = scope.parent
        return scopes[::-1]


def ancestors(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """The roots and all they depend on, in running order. A loop, since graphs can be deep."""
    seen = set(roots)
    stack = list(seen)
    while stack:
        for source in stack.pop().inputs:
            if isinstance(source, Node) and source not in seen and source.order >= since:
                seen.add(source)
                stack.append(source)
    return sorted(seen, key=lambda node: node.order)
