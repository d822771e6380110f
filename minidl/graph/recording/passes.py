"""One real backward pass, told again in the mirror's nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minidl import engine
from minidl.core.features.source import here
from minidl.engine import Handoff, Leaf, Node, Tensor, array_of, wrap
from minidl.graph.identity import same_numbers
from minidl.graph.recording.mirror import Mirror
from minidl.graph.run import Change, Pass, Step


class PassFollower:
    def __init__(self, mirror: Mirror, seeds: Sequence[engine.Seed]) -> None:
        self.mirror, self.started = mirror, engine.tick()
        self.backward = Pass({}, here())
        self.steps: list[Step] = []
        self.reaches_back = False  # into ops that ran before the recording began
        self._latest: dict[Node, Node] = {}  # by real node: its copy that last got a gradient
        self._real_totals: dict[Node, Tensor] = {}  # by copy, while its total is the walk's own
        self._closed: set[Node] = set()
        self._kept: dict[int, tuple[Tensor, Tensor]] = {}
        for real, grad in seeds:
            if copy := self._copy(real):
                self.backward.seeds[copy] = self._receive(real, copy, grad, None, grad)[1]
                self._step(copy)

    def watch(self, real: Handoff) -> None:
        node = self.mirror.copies.get(real.node)
        while node and node.inputs and node.op is not real.node.op:  # it was edited afterwards
            node = node.inputs[0]
        if node is None or isinstance(node, Leaf):
            if node:
                self.close(real.node, real.incoming)
            self.reaches_back = True
            return
        self.close(real.node, real.incoming)
        source = real.node.inputs[real.position]
        earlier, total = self._receive(
            source, node.inputs[real.position], real.piece, real.earlier, real.total
        )
        incoming, raw, piece = map(self._keep, (real.incoming, real.raw, real.piece))
        self._step(node, handoff=Handoff(node, real.position, incoming, raw, piece, earlier, total))

    def close(self, real: Node, grad: Tensor) -> Node | None:
        """A node has all of its gradient. If that is not the sum of what it was handed, say why."""
        copy, grads = self._latest.get(real), self.backward.grads
        if copy is None or real in self._closed:
            return copy
        self._closed.add(real)
        for edit in self._edits_of(real, copy):
            if edit in grads:
                piece, copy = grads[edit], edit.inputs[0]
                earlier, total = self._receive(real, copy, piece, None, piece)
                self._step(edit, handoff=Handoff(edit, 0, piece, piece, piece, earlier, total))
        if self._real_totals.get(copy) is not grad and (real.hooks or self.reaches_back):
            self.change(copy, "hook" if real.hooks else "earlier ops", self._keep(grad))
        return copy

    def change(self, copy: Node, cause: Any, after: Tensor) -> None:
        before = self.backward.grads[copy]
        if not same_numbers(before, after):
            self.backward.grads[copy] = after
            self._step(copy, change=Change(cause, before, after))

    def _edits_of(self, real: Node, copy: Node) -> list[Node]:
        """The mirror's nodes for edits that autodiff never saw, the latest first."""
        edits, node = [], self.mirror.copies.get(real, copy)
        while node.inputs and node.op is not real.op:
            edits.append(node)
            node = node.inputs[0]
        return edits

    def _copy(self, real: Node) -> Node | None:
        if isinstance(real, Leaf) and real.tensor is not None:
            return self.mirror.node_for(real.tensor)
        self.reaches_back |= real not in self.mirror.copies
        return self.mirror.copies.get(real)

    def _receive(
        self, real: Node, copy: Node, piece: Tensor, real_earlier: Tensor | None, real_total: Tensor
    ) -> tuple[Tensor | None, Tensor]:
        """Add a piece to the copy's gradient. Returns that gradient before and after."""
        earlier = self.backward.grads.get(copy)
        is_in_step = self._real_totals.pop(copy, None) is real_earlier
        if is_in_step and (earlier is None) == (real_earlier is None):
            self._real_totals[copy], total = real_total, self._keep(real_total)
        else:  # one real tensor is several nodes here, since it had several values
            total = self._keep(piece)
            if earlier is not None:
                total = wrap(
                    array_of(earlier) + array_of(piece), earlier.spec, engine.lod_of(piece)
                )
        self._latest[real], self.backward.grads[copy] = copy, total
        return earlier, total

    def _keep(self, grad: Tensor) -> Tensor:
        """What the walk made, nobody edits. Anything older, such as a seed, is copied."""
        if id(grad) not in self._kept:
            owner = engine.views_up_from(grad)[-1]
            if engine.made_at(owner) > self.started and not grad.requires_grad:
                self.mirror.bytes += array_of(grad).nbytes if owner is grad else 0
                kept = wrap(array_of(grad), grad.spec, engine.lod_of(grad))
            else:
                kept = self.mirror.copy_of(grad)
            self._kept[id(grad)] = grad, kept
        return self._kept[id(grad)][1]

    def _step(self, node: Node, **what: Any) -> None:
        self.steps.append(Step("backward", node, within=self.backward, **what))
