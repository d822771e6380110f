"""The graph: each Node records one op that ran, and points back at the nodes it read.

Arrows only ever point backwards in time, so there are no cycles, dropping the last tensor frees
its whole history, and sorting nodes by their clock stamp puts them in running order.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from minidl.core.features.source import Location, Site, locate
from minidl.core.state import tick

if TYPE_CHECKING:
    from minidl.core.features.dtypes import DType
    from minidl.core.features.lod import LoD
    from minidl.core.features.runtime_attributes import Mode
    from minidl.core.features.sizes import Size
    from minidl.core.op import Op
    from minidl.core.spec import Shape, Spec
    from minidl.core.tensor import Tensor


class Scope:
    """One call of a Module, inside the call that made it."""

    __slots__ = ("module", "parent", "pins")

    def __init__(self, module: Any, parent: Scope | None) -> None:
        self.module, self.parent = module, parent
        # The modes that Python code has branched on. One record serves the whole outermost call.
        self.pins: dict[Mode, bool] = parent.pins if parent else {}

    def chain(self) -> list[Scope]:
        """The calls of Modules that lead here, outermost first."""
        scopes: list[Scope] = []
        scope: Scope | None = self
        while scope is not None:
            scopes += [] if scope.module is None else [scope]
            scope = scope.parent
        return scopes[::-1]


class Update(NamedTuple):
    """State that a graph changes: after each run, `buffer` holds the value of `node`."""

    buffer: Tensor
    node: Node


class Node:
    """One op applied to its inputs. An input is a Node, a Python number, or None if left out."""

    name: str | None = None  # chosen with `.named`, or given by the Graph that owns the node
    label: str | None = None  # the name of the graph node that this one is a run of
    is_late = False  # an attribute is only known when a graph runs
    is_copy = False  # owned by a Graph
    site: Site | None = None
    layer: Scope | None = None
    lod: LoD = ()
    differentiable = True  # false under no_grad
    wanted: tuple[int, ...] = ()  # the positions of the inputs that want a gradient
    saved: list[Any] | None = None  # the inputs, then the output, where a gradient rule needs them
    assumes: tuple[tuple[Size, Size], ...] = ()  # sizes that must prove equal when data arrives
    updates: tuple[Update, ...] = ()
    gradient_of: Node | None = None  # on a backward program's nodes: whose rule made this one
    hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None
    retained: Callable[[], Tensor | None] | None = None  # the tensor whose .grad is to be filled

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

    def twin(self, inputs: tuple[Any, ...]) -> Node:
        """A copy that reads other nodes, and holds nothing from any particular run."""
        twin = copy.copy(self)
        twin.inputs, twin.order, twin.is_copy = inputs, tick(), True
        twin.saved, twin.updates, twin.hooks = None, (), None
        return twin

    def __repr__(self) -> str:
        return f"<{self.name + ' = ' if self.name else ''}{self.op.name} {self.shape}>"


class Leaf(Node):
    """Where a graph starts: a parameter, a batch of data or an Input. It has no op.

    The leaf holds its tensor and the tensor only remembers its leaf weakly, to avoid a cycle.
    """

    kept = False  # a traced graph reads this tensor, so never let go of it

    def __init__(self, tensor: Tensor) -> None:
        self.inputs, self.attrs, self.spec, self.order = (), {}, tensor.spec, tick()
        self.name, self.lod, self.hooks = tensor.name, tensor._lod, tensor._hooks
        self.retained = weakref.ref(tensor)
        self._held: Tensor | None = tensor

    @property
    def tensor(self) -> Tensor | None:
        """None once the leaf has let go and nobody else holds the tensor."""
        return self.retained() if self.retained else None

    def twin(self, inputs: tuple[Any, ...]) -> Node:
        twin = cast(Leaf, super().twin(inputs))
        twin._held = self.tensor
        return twin

    def let_go(self) -> None:
        self._held = self._held if self.kept else None

    def hold(self, tensor: Tensor) -> None:
        self._held, self.retained = tensor, weakref.ref(tensor)

    def __repr__(self) -> str:
        return f"<{self.name or 'leaf'} {self.shape}>"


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
