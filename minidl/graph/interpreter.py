"""Running recorded nodes again, on other tensors. Graphs, replays and rewrites all use this.

Each node goes back through `apply`, so the run is checked and differentiable like any eager code,
and with symbolic tensors it builds a new graph.
"""

from collections.abc import Sequence
from typing import Any

from minidl.core.apply import apply
from minidl.core.errors import ShapeError
from minidl.core.features.runtime_attributes import late_parts, resolve
from minidl.core.features.sizes import Size, Unknown, evaluate
from minidl.core.node import Node, Scope
from minidl.core.spec import Shape
from minidl.core.state import state
from minidl.core.tensor import Tensor


class Run:
    """One pass over some nodes: the tensor that each has produced, and the sizes seen so far."""

    def __init__(self) -> None:
        self.values: dict[Node, Tensor] = {}
        self.sizes: dict[str, Size] = {}
        self.postponed: list[tuple[Size, Size]] = []  # equal sizes that are not both known yet
        self._outer = state.layer
        self._scopes: dict[Scope, Scope | None] = {}

    def give(self, node: Node, value: Tensor) -> None:
        """Let `value` stand for `node`, and learn from its shape what the unknown sizes are."""
        self.values[node] = value
        if node.spec.shape != value.spec.shape or value.is_symbolic:
            self._learn(node.shape, value.shape)

    def _learn(self, expected: Shape, actual: Shape) -> None:
        for size, value in zip(expected, actual, strict=True):
            if isinstance(size, Unknown) and (name := size.name):
                self.sizes.setdefault(name, value)

    def inputs_of(self, node: Node) -> list[Any]:
        return [self.values[x] if isinstance(x, Node) else x for x in node.inputs]

    def attrs_of(self, node: Node, symbolic: bool) -> dict[str, Any]:
        if not node.is_late:
            return node.attrs
        return {name: resolve(v, self.sizes, symbolic) for name, v in node.attrs.items()}

    def repeat(
        self, node: Node, inputs: Sequence[Any] | None = None, symbolic: bool = False
    ) -> Tensor:
        """Run one node, as from its own line and layer. `symbolic` keeps modes open."""
        inputs = self.inputs_of(node) if inputs is None else inputs
        before = state.repeating, state.layer, state.grad_enabled
        state.repeating, state.layer = node, self._scope(node.layer)
        state.grad_enabled = state.grad_enabled and node.differentiable
        try:
            out = apply(node.op, inputs, self.attrs_of(node, symbolic))
        finally:
            state.repeating, state.layer, state.grad_enabled = before
        self.give(node, out)
        if out._node is not None:
            out._node.label = node.name or node.label
            out._node.gradient_of = out._node.gradient_of or node.gradient_of
        for pair in node.assumes:
            self._check(node, *pair)
        if self.postponed and out.is_symbolic:
            out.node.assumes = tuple(dict.fromkeys([*out.node.assumes, *self.postponed]))
            self.postponed.clear()
        return out

    def _check(self, node: Node, first: Size, second: Size) -> None:
        a, b = evaluate(first, self.sizes), evaluate(second, self.sizes)
        if isinstance(a, int) and isinstance(b, int) and a != b:
            raise ShapeError(
                f"{node.op.name}: the graph was built on {first} being equal to {second}, "
                f"but with this data they are {a} and {b}.\n  at {node.location}"
            )
        if a != b:
            self.postponed.append((a, b))

    def _scope(self, scope: Scope | None) -> Scope | None:
        """The recorded call of a layer, as a new call inside the one that is running now."""
        result = self._outer
        if scope is not None and scope in self._scopes:
            return self._scopes[scope]
        for call in scope.chain() if scope else ():
            if call not in self._scopes:
                self._scopes[call] = Scope(call.module, result)
            result = self._scopes[call]
        return result


def unknown_names(value: Any) -> set[str]:
    """The names of the sizes that a shape or an attribute mentions."""
    return {
        name for part in late_parts(value) if isinstance(part, Unknown) for name in part.names()
    }
