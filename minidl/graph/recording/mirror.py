"""A copy of each op that runs, with a copy of its value, kept beside the real graph.

The real graph has nodes only where a gradient is wanted, and its tensors are edited and freed. So
the mirror has nodes of its own. Its one hard task is to say which of them an input is *now*. It
guesses from the tensor's history and memory, and believes a guess only if the numbers are the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from minidl import engine
from minidl.core.features.source import Site, where_called
from minidl.engine import Array, Leaf, Node, Op, Tensor, array_of, state, using, wrap
from minidl.graph.identity import ByIdentity, same_numbers
from minidl.graph.run import Run
from minidl.ops.casts import detach_op
from minidl.ops.inplace import overwrite


class Seen(NamedTuple):
    """The node that a tensor was when it was last looked at."""

    node: Node
    when: int
    history: Node | None
    requires_grad: bool


class Mirror:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.copies: dict[Node, Node] = {}  # by the real node, where there is one
        self.made_by: dict[Node, Node] = {}  # for the leaf of an edited weight, the edit's result
        self.latest: Node | None = None
        self.bytes = 0
        self._seen = ByIdentity[Seen]()  # by tensor
        self._arrays = ByIdentity[Node]()  # a detached tensor has its source's very array
        self._written = ByIdentity[Node]()  # by memory: the op that ran just before its last edit
        self._shared = ByIdentity[bool]()  # arrays that nobody will write to

    def add(
        self, op: Op, saves: Sequence[int], inputs: Sequence[Any], attrs: Any, out: Tensor
    ) -> Node:
        sources = [self.node_for(x) if isinstance(x, Tensor) else x for x in inputs]
        real = engine.history_of(out)
        is_redone = op.view and not self._shared.get(array_of(out))
        value = self._view(op, sources, attrs) if is_redone else self.copy_of(out)
        node = self.latest = self._node(op, sources, attrs, value, real.wanted if real else ())
        if saves and node.wanted:
            saved = engine.needed_by_rules(saves, node.inputs_in(self.run.values), value)
            engine.replace_saved(node, saved)
        if real:
            self.copies[real] = node
        self._remember(out, node)
        return node

    def node_for(self, x: Tensor) -> Node:
        """The node that has the values which x has now."""
        engine.refresh(x)
        seen = self._seen.get(x)
        if seen and (seen.history, seen.requires_grad) != (engine.history_of(x), x.requires_grad):
            seen = None  # it has become another tensor, as after detach_()
        if seen is None or engine.edited_after(x, seen.when):
            seen = self._remember(x, self._look_for(x, seen.node if seen else None))
        engine.annotate(seen.node, name=x.name)
        return seen.node

    def will_edit(self, x: Tensor) -> None:
        if self.latest:
            self._written[engine.version_of(x)] = self.latest

    def source_of(self, x: Tensor, *guesses: Node | None) -> Node | None:
        """A node with the values of x: one of these, or one that its memory came from."""
        by_memory = self._written.get(engine.version_of(x)), self._arrays.get(array_of(x))
        values = self.run.values
        return next((n for n in (*guesses, *by_memory) if n and same_numbers(values[n], x)), None)

    def share(self, array: Array, is_view: bool = False) -> Array:
        """Promise that nobody will write to this array, so that it need not be copied."""
        self.bytes += 0 if is_view or self._shared.get(array) else array.nbytes
        self._shared[array] = True
        return array

    def copy_of(self, x: Tensor) -> Tensor:
        if self._shared.get(array_of(x)):
            return wrap(array_of(x), x.spec)
        self.bytes += array_of(x).nbytes
        return engine.snapshot(x)

    def _look_for(self, x: Tensor, before: Node | None) -> Node:
        """A node for a tensor that is new here, or has been edited since it was `before`."""
        history, values = engine.history_of(x), self.run.values
        if isinstance(history, Leaf) and history.tensor is not None:  # its values before an edit
            return self.node_for(history.tensor)
        before = before or (self.copies.get(history) if history else None)
        source = self.source_of(x, before)
        if source and source is before and values[source].requires_grad == x.requires_grad:
            return source
        if not x.requires_grad:
            if source and values[source].requires_grad:
                return self._node(detach_op, [source], {}, engine.alias(values[source]), ())
            return source or self._leaf(x)
        if before and history and not isinstance(before, Leaf):  # edited behind autodiff's back
            new, site = source or self._leaf(x.detach()), engine.edited_after(x, before.order)
            edited = self._node(overwrite, [before, new], {}, engine.alias(values[new]), (0,), site)
            self.copies[history] = edited
            return edited
        leaf = self._leaf(x)
        if source and source.inputs:
            self.made_by[leaf] = source
        if history:
            self.copies[history] = leaf
        return leaf

    def _leaf(self, x: Tensor) -> Node:
        value = self.copy_of(x).requires_grad_(x.requires_grad)
        self.run.originals[value.node], self.run.values[value.node] = x, value
        return value.node

    def _view(self, op: Op, sources: Sequence[Any], attrs: Any) -> Tensor:
        """A view of our copy costs no memory, where a copy of `W.T` would cost as much as W."""
        inputs = [self.run.values[x] if isinstance(x, Node) else x for x in sources]
        with using(recorder=None, tape=None, observers=(), grad_enabled=False):
            return engine.alias(
                op.apply([x.detach() if isinstance(x, Tensor) else x for x in inputs], attrs)
            )

    def _node(
        self,
        op: Op,
        sources: Sequence[Any],
        attrs: Any,
        value: Tensor,
        wanted: tuple[int, ...],
        site: Site | None = None,
    ) -> Node:
        called, layer = where_called()
        node = engine.new_node(
            op, sources, attrs, value.spec, site=site or called, layer=layer, wanted=wanted,
            differentiable=state.grad_enabled, lod=engine.lod_of(value),
        )  # fmt: skip
        if (model := state.repeating) and model.is_copy:  # a Graph is running one of its nodes
            engine.annotate(node, label=model.name, gradient_of=model.gradient_of)
        self.run.values[node] = engine.attach(value, node)
        return node

    def _remember(self, x: Tensor, node: Node) -> Seen:
        seen = self._seen[x] = Seen(node, engine.tick(), engine.history_of(x), x.requires_grad)
        self.run.twins[x] = self._arrays[array_of(x)] = node
        return seen
