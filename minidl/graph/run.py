"""A Run: every value and every gradient of some code, for the views and diagnoses to show.

Its nodes and tensors are copies, so later training changes nothing in it. recording/ makes one.
"""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, GradientError, NoValueError
from minidl.core.features.display import Printable
from minidl.core.features.source import Site
from minidl.engine import Handoff, Node, Scope, Tensor, array_of, dt, using, wrap
from minidl.graph.axes import Axis, AxisTable
from minidl.graph.identity import ByIdentity
from minidl.graph.interpreter import Interpreter, last_uses_in
from minidl.graph.naming import Name, by_name
from minidl.graph.updates import Update

Phase = Literal["forward", "backward", "update"]


class Change(NamedTuple):
    """Something other than a gradient rule made a node's gradient `after` out of `before`."""

    cause: Literal["hook", "earlier ops", "earlier passes"]
    before: Tensor
    after: Tensor


@dataclass(eq=False)
class Pass:
    """One backward pass. `seeds` are where it started, the loss first, each with its gradient."""

    seeds: dict[Node, Tensor]
    site: Site | None = None
    grads: dict[Node, Tensor] = field(default_factory=dict)  # with every Change made

    @property
    def loss(self) -> Node:
        return next(iter(self.seeds))


@dataclass(frozen=True, eq=False)
class Step:
    """Forward, `node` is computed. Backward, it is seeded, makes a `handoff`, or has its gradient
    changed. In an update it is the weight that moves or, last and with no `update`, the loss."""

    phase: Phase
    node: Node
    handoff: Handoff | None = None
    change: Change | None = None
    update: Update | None = None
    within: Pass | None = None  # the backward pass that it is part of, or that it follows

    def __iter__(self) -> Iterator[Any]:
        return iter((self.phase, self.node, self.handoff))


@dataclass(eq=False)
class Event:
    """A call of zero_grad, backward or step, or the same thing done by hand."""

    kind: Literal["zero_grad", "backward", "step"]
    site: Site
    place: int  # how many of the Run's steps came before it
    weights: list[Any] = field(default_factory=list)  # the learner's tensors that it was for
    optimizer: Any = None


@dataclass(eq=False, repr=False)
class Run(Printable):
    """What some code computed. `md.record` makes one, and every view and diagnosis takes one.

    `value(x)` and `grad(x)` look a tensor up. `notes` lists what a reader must know to trust the
    numbers, and `opaque` the PyTorch functions that minidl has no op for.
    """

    # What was computed.
    nodes: list[Node] = field(default_factory=list)  # leaves and ops, in running order
    outputs: list[Node] = field(default_factory=list)  # the loss first, if there is one
    names: dict[Node, Name] = field(default_factory=dict)
    paths: dict[Any, str] = field(default_factory=dict)  # of the layers, by Module
    values: dict[Node, Tensor] = field(default_factory=dict)  # symbolic where there is no data
    parameters: set[Node] = field(default_factory=set)
    originals: dict[Node, Tensor] = field(default_factory=dict)  # the learner's, behind each leaf
    notes: list[str] = field(default_factory=list)
    opaque: list[str] = field(default_factory=list)
    grads: dict[Node, Tensor] = field(default_factory=dict)  # from the last pass to reach each
    # What happened, in order.
    steps: list[Step] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    warnings: list[tuple[Site, str]] = field(default_factory=list)  # each MistakeWarning raised
    modes: dict[Scope, bool] = field(default_factory=dict)  # was each call of a layer training?
    # The ways in from the learner's objects, for `find`.
    twins: ByIdentity[Node] = field(default_factory=ByIdentity)  # by the real tensor, or its node
    stand_ins: ByIdentity[Any] = field(default_factory=ByIdentity)  # by PyTorch's object
    aliases: dict[str, Node] = field(default_factory=dict)  # variables, and layers' paths
    # In a replay: each real `.grad` that differs from the gradient here.
    untrue: dict[Node, Tensor] = field(default_factory=dict)
    axis_table: AxisTable = field(default_factory=AxisTable)
    # It was computed again from a history, not watched. So it has no events, modes or updates.
    is_replay: bool = False
    # It is a replay, and its notes give a reason why the real numbers may have been others.
    is_doubtful: bool = False
    is_open: bool = False  # its `with` block has not ended
    # PyTorch rounded some values to half precision, so an op that is run again gives other numbers.
    has_halves: bool = False

    # For the learner.

    def value(self, x: Any) -> Tensor:
        """The value of a tensor that took part, or of the variable, parameter or layer so named.

        A weight's is the one that was first read.
        """
        node = self.find(x)
        if self.values[node].is_symbolic:
            raise NoValueError(" ".join([f"{self.names[node].text} has no numbers.", *self.notes]))
        return self.axis_table.put_on(engine.snapshot(self.values[node]), node)

    def grad(self, x: Any) -> Tensor:
        """Its gradient, as the last backward pass to reach it left it."""
        node = self.find(x, with_gradient=True)
        return self.axis_table.put_on(engine.snapshot(self.grads[node]), node)

    def axes(self, x: Any) -> tuple[Axis, ...]:
        """One Axis for each of its dimensions, with a `.name` and `.labels`, if known."""
        return self.axis_table[self.find(x)].axes

    def __repr__(self) -> str:
        if self.is_open:
            return "A Run that is still being recorded."
        counts = Counter(step.phase for step in self.steps)
        parts = ", ".join(f"{count:,} {phase}" for phase, count in counts.items())
        kinds = [event.kind for event in self.events[:12]] + ["…"] * (len(self.events) > 12)
        calls = [f"Calls: {', '.join(kinds)}"] if kinds else []
        return "\n".join([f"A Run of {parts or 'no'} steps.", *calls, *self.notes])

    # For the views.

    @property
    def is_symbolic(self) -> bool:
        return any(self.values[node].is_symbolic for node in self.outputs)

    def own(self, x: Any) -> Any:
        """What stands here for a PyTorch tensor, layer or optimizer. Anything else is itself."""
        ours = self.stand_ins.get(x)
        return x if ours is None else ours

    def read_labels(self) -> None:
        """Take over what `md.label` has said of the tensors that took part."""
        pairs = [*((x, node) for node, x in self.originals.items()), *self.twins.items()]
        self.axis_table = AxisTable.of_copies(self.nodes, self.values, pairs)

    def require_finished(self) -> None:
        if self.is_open:
            raise ArgumentError("This Run is still being recorded. Look at it after its block.")

    def find(self, x: Any, with_gradient: bool = False) -> Node:
        """The node for a tensor or a name."""
        self.require_finished()
        node = self._named(x) if isinstance(x, str) else self._standing_for(self.own(x))
        if not with_gradient:
            return node
        # A weight that is read again after its update has a leaf for each of its values.
        original = self.originals.get(node, node)
        same = [node, *(leaf for leaf, other in self.originals.items() if other is original)]
        for backward in reversed(self.passes):
            if reached := [leaf for leaf in same if leaf in backward.grads]:
                return reached[-1]
        if not self.passes:
            raise GradientError(
                "There is no backward pass here. Gradients start from one real number that wants "
                "them, such as a loss, and a `with` block must call its backward()."
            )
        name = self.names[node].text
        raise GradientError(f"No gradient reaches {name}. Does it have requires_grad=True?")

    def _named(self, name: str) -> Node:
        known = by_name(self.names) | self.aliases
        if name not in known:
            nearest = difflib.get_close_matches(name, known, cutoff=0.5)
            nearest = nearest or difflib.get_close_matches(name, known, cutoff=0)
            hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
            raise ArgumentError(f"Nothing here is named {name!r}.{hint}")
        return known[name]

    def node_of(self, x: Any) -> Node | None:
        """The node for one of the learner's tensors or nodes. A weight's is its first leaf."""
        leaves = [leaf for leaf, original in self.originals.items() if original is x]
        history = engine.history_of(x) if isinstance(x, Tensor) else None
        found = (*leaves, self.twins.get(x), history and self.twins.get(history))
        return next((node for node in found if node in self.names), None)

    def _standing_for(self, x: Any) -> Node:
        if isinstance(x, Node) and x in self.names:
            return x
        if node := self.node_of(x):
            return node
        for node in reversed(self.nodes):  # a layer stands for its last result
            if any(call.module is x for call in node.scopes):
                return node
        if not hasattr(x, "shape"):
            raise ArgumentError(f"That takes a tensor or its name, not {type(x).__name__}.")
        raise ArgumentError("The result was not computed from that tensor. Try giving its name.")

    def during(self, backward: Pass | None) -> Run:
        """The same Run, with the loss and the gradients of just one of its backward passes."""
        if backward is None or self.passes == [backward]:
            return self
        steps = [step for step in self.steps if step.within in (None, backward)]
        return replace(
            self, outputs=[backward.loss], grads=backward.grads, steps=steps, passes=[backward]
        )

    def last_pass_at(self, node: Node) -> Pass | None:
        return next((p for p in reversed(self.passes) if node in p.grads), None)

    def replay(
        self,
        changed: Mapping[Node, Tensor] | None = None,
        *,
        double: bool = False,
        ends_only: bool = False,
    ) -> dict[Node, Tensor]:
        """All values again, with some nodes given other values, and in float64 if `double`.

        With `ends_only`, all but the outputs are dropped as soon as they have been read.
        """
        last_uses = last_uses_in(self.nodes, kept=self.outputs) if ends_only else None
        wide = {dt.float32: dt.float64, dt.complex64: dt.complex128} if double else {}

        def widened(x: Tensor) -> Tensor:
            if x.dtype not in wide:
                return x
            return wrap(array_of(x).astype(wide[x.dtype]), lod=engine.lod_of(x))

        def step(node: Node) -> None:
            dtypes = {k: wide.get(v, v) for k, v in node.attrs.items() if isinstance(v, np.dtype)}
            run.values[node] = widened(node.op.apply(run.inputs_of(node), node.attrs | dtypes))

        # Without inputs, a node is its own value: in float64, a seed draws other numbers.
        given = {node: self.values[node] for node in self.nodes if not node.inputs}
        run = Interpreter({node: widened(x) for node, x in {**given, **(changed or {})}.items()})
        with using(
            grad_enabled=False, tape=None, observers=(), recorder=None, repeating=self.nodes[0]
        ):
            run.run(self.nodes, step, last_uses=last_uses)
        return run.values

    def loss_after(self, last: Step) -> Tensor:
        """The loss on the same batch, dropout masks included, with the weights as the updates up to
        this step left them. It takes a replay, so it is kept."""
        if last not in self._losses_after:
            self._losses_after[last] = self._replay_after(last)
        return self._losses_after[last]

    @cached_property
    def _losses_after(self) -> dict[Step, Tensor]:
        return {}

    def _replay_after(self, last: Step) -> Tensor:
        read = engine.ancestors([last.node])
        moved = {}
        for step in self.steps[: self.steps.index(last)]:
            if step.update and step.within is last.within:
                moved[id(self.originals[step.node])] = step.update.after
        weights = ((leaf, id(self.originals.get(leaf))) for leaf in read)
        changed = {leaf: moved[key] for leaf, key in weights if key in moved}
        part = replace(self, nodes=read, outputs=[last.node])
        return part.replay(changed, ends_only=True)[last.node]
