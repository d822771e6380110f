"""The one interpreter: it runs recorded nodes again, on other tensors.

Each node goes back through `apply`, so the run is checked and differentiable like any eager code,
and with symbolic tensors it builds a new graph.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, Self

from minidl import engine
from minidl.core.errors import ShapeError
from minidl.core.features.runtime_attributes import resolve, runtime_parts
from minidl.core.features.sizes import Size, Unknown, evaluate
from minidl.engine import Leaf, Node, Scope, Shape, Tensor, apply, state


class Interpreter:
    """One pass over some nodes: the tensor that each has produced, and the sizes seen so far."""

    def __init__(self, given: Mapping[Node, Tensor] | None = None) -> None:
        self.values: dict[Node, Tensor] = {}
        self.sizes: dict[str, Size] = {}
        self.postponed: list[tuple[Size, Size]] = []  # equal sizes that are not both known yet
        self._outer = state.layer
        self._scopes: dict[Scope, Scope | None] = {}
        for node, value in (given or {}).items():
            self.give(node, value)

    def run(
        self,
        nodes: Iterable[Node],
        step: Callable[[Node], object] | None = None,
        *,
        symbolic: bool = False,
        last_uses: Mapping[Node, list[Node]] | None = None,
    ) -> Self:
        """Give each node that has no value one: a leaf its tensor, and an op by `repeat` or `step`.

        `last_uses` lists the values that can be dropped once a node has run.
        """
        for node in nodes:
            if node in self.values:
                continue
            if isinstance(node, Leaf):
                assert node.tensor is not None  # one that may have let go of it must be given
                self.values[node] = node.tensor
            elif step is None:
                self.repeat(node, symbolic=symbolic)
            else:
                step(node)
            for unneeded in last_uses.get(node, ()) if last_uses else ():
                del self.values[unneeded]
        return self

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
        return node.inputs_in(self.values)

    def attrs_of(self, node: Node, symbolic: bool) -> dict[str, Any]:
        if not node.has_runtime_attrs:
            return node.attrs
        return {name: resolve(v, self.sizes, symbolic) for name, v in node.attrs.items()}

    def repeat(
        self,
        node: Node,
        inputs: Sequence[Any] | None = None,
        symbolic: bool = False,
        changes: dict[str, Any] | None = None,
    ) -> Tensor:
        """Run one node, as from its own line and layer.

        `symbolic` keeps modes open, and `changes` replaces some of its attributes.
        """
        attrs = self.attrs_of(node, symbolic)
        inputs = self.inputs_of(node) if inputs is None else inputs
        before = state.repeating, state.layer, state.grad_enabled
        state.repeating, state.layer = node, self._scope(node.layer)
        state.grad_enabled = state.grad_enabled and node.differentiable
        try:
            out = apply(node.op, inputs, attrs | changes if changes else attrs)
        finally:
            state.repeating, state.layer, state.grad_enabled = before
        self.give(node, out)
        if made := engine.history_of(out):
            served = made.gradient_of or node.gradient_of
            engine.annotate(made, label=node.name or node.label, gradient_of=served)
        for pair in node.assumes:
            self._check(node, *pair)
        if self.postponed and out.is_symbolic:
            engine.require_equal(out.node, self.postponed)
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


def last_uses_in(nodes: Iterable[Node], kept: Iterable[Node]) -> dict[Node, list[Node]]:
    """For each node, the values that nothing needs once it has run. Those `kept` are in none."""
    last_reader = {source: node for node in nodes for source in (node, *node.parents)}
    for node in kept:
        last_reader.pop(node, None)
    last_uses: dict[Node, list[Node]] = {}
    for source, reader in last_reader.items():
        last_uses.setdefault(reader, []).append(source)
    return last_uses


def between(given: Container[Node], ends: Iterable[Node]) -> list[Node]:
    """The nodes that make the ends out of the given ones, in running order."""
    found, stack = set(), list(ends)
    while stack:
        if (node := stack.pop()) not in found and node not in given:
            found.add(node)
            stack += node.parents
    return sorted(found, key=lambda node: node.order)


def unknown_names(value: Any) -> set[str]:
    """The names of the sizes that a shape or an attribute mentions."""
    return {
        name for part in runtime_parts(value) if isinstance(part, Unknown) for name in part.names()
    }
