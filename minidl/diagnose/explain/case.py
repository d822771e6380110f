"""One loss of a Run, with the parts that the experiments ask about picked out of its graph.

Nothing here knows a layer's class. A layer is an op that multiplies by weights or looks rows up in
them, so a network that is written with `@` or in PyTorch is examined like any other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from minidl.core.features.source import Site, locate
from minidl.diagnose.explain.inlining import unrolled
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Array, Leaf, Node, Tensor, ancestors, array_of
from minidl.graph.downstream import descendants
from minidl.graph.run import Pass, Run
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter

NEEDS_A_RUN = "a loss alone does not show it. Use `with md.record() as run:` and md.explain(run)"
_MOST_NAMES = 4


class CannotCheck(Exception):
    """An experiment does not apply here. The message says why, and goes into the report."""


def is_product(node: Node) -> bool:
    """A product of matrices, or a convolution."""
    return bool(node.inputs) and (node.op.picture in ("rows", "product") or node.op.channels_first)


def is_random(node: Node) -> bool:
    return not isinstance(node, Leaf) and node.op.random


def only_moves(node: Node) -> bool:
    """Its result holds the numbers of its first input, perhaps in other places."""
    return bool(node.inputs) and (node.op.view or node.op.keeps_values)


def behind_views(node: Node) -> Node:
    """The W of W.T."""
    while only_moves(node):
        node = node.parents[0]
    return node


def before(nodes: Iterable[Node]) -> set[Node]:
    """All that these nodes are computed from."""
    return set(ancestors(x for node in nodes for x in node.parents))


def is_one_hot(values: Array) -> bool:
    return sums_to_one(values) and bool(np.isin(values, (0, 1)).all())


def sums_to_one(values: Array, axis: int = -1) -> bool:
    if values.dtype.kind == "c" or not values.ndim or not values.size or values.min() < 0:
        return False
    return bool(np.allclose(values.sum(axis), 1, atol=0.02))


@dataclass(eq=False)
class Case:
    run: Run
    loss: Node
    backward: Pass | None = None
    model: Module | None = None  # these two only if the learner passed them
    optimizer: Any = None
    replayed: Tensor | None = None  # the learner's own loss, if the Run is a replay of it

    @cached_property
    def nodes(self) -> list[Node]:
        return ancestors([self.loss])

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        found = defaultdict[Node, list[Node]](list)
        for node in self.nodes:
            for x in dict.fromkeys(node.parents):
                found[x].append(node)
        return found

    @cached_property
    def alone(self) -> Run:
        """A Run of this loss and its backward pass alone, with any loop over time unrolled."""
        run = replace(self.run.during(self.backward), outputs=[self.loss])
        whole = unrolled(run, self.loss)
        return replace(run, nodes=self.nodes) if whole is run else whole

    @cached_property
    def inside(self) -> "Case":
        """The case of that Run, for the experiments that look at each repeat of a loop."""
        backward = self.backward and self.alone.last_pass_at(self.alone.outputs[0])
        return replace(self, run=self.alone, loss=self.alone.outputs[0], backward=backward)

    def shown_in(self, node: Node) -> Run:
        return self.run if node in self.run.names else self.alone

    def array(self, node: Node) -> Array:
        if self.run.values[node].is_symbolic:
            raise CannotCheck("there are no numbers")
        return array_of(self.run.values[node])

    @property
    def grads(self) -> dict[Node, Tensor]:
        if self.backward is None:
            raise CannotCheck("there is no backward pass")
        return self.backward.grads

    def after(self, starts: Iterable[Node]) -> set[Node]:
        """These nodes, and all that are computed from them."""
        return descendants(starts, self.nodes)

    def onward(self, node: Node, passes: Callable[[Node], bool]) -> Node:
        """Follow a value for as long as it has one reader, and that is one which `passes`."""
        while len(readers := self.readers[node]) == 1 and passes(readers[0]):
            node = readers[0]
        return node

    # The parts of a network.

    @cached_property
    def weights(self) -> set[Node]:
        """The parameters, frozen or not, and what is computed from them alone, such as `W.T`."""
        run = self.run
        has_layers = any(isinstance(x, Parameter) for x in run.originals.values())
        found = set(run.parameters)
        for node in self.nodes:
            if isinstance(node, Leaf):  # beside Parameters, one that wants a gradient may be data
                factor = any(is_product(r) and r.inputs[0] is not node for r in self.readers[node])
                if run.values[node].requires_grad and (factor or not has_layers):
                    found.add(node)
            elif node.parents and found.issuperset(node.parents):
                found.add(node)
        return found

    @cached_property
    def learned(self) -> set[Node]:
        """All that depends on a weight. The rest is data."""
        return self.after(self.weights)

    @cached_property
    def layers(self) -> dict[Node, Node]:
        """Each layer's result, with its first weight."""
        found = {}
        for node in self.nodes:
            if node.inputs and node not in self.weights:
                factors = node.parents[:2] if is_product(node) else node.parents
                own = [x for x in factors if x in self.weights]
                if not node.op.builtin:  # an op of the learner's is a layer if it has a matrix
                    own = [x for x in own if len(x.shape) > 1]
                is_layer = is_product(node) or node.op.loops or not node.op.builtin
                if own and (is_layer or self.tokens_of(node)):
                    found[node] = own[0]
        return found

    @cached_property
    def learning(self) -> dict[Node, Node]:
        """The same, without the layers that are frozen."""
        return {x: w for x, w in self.layers.items() if self.run.values[w].requires_grad}

    def tokens_of(self, node: Node) -> Node | None:
        """The whole numbers with which a node looks up rows of a weight, if it does."""
        others = [x for x in node.parents if x not in self.weights]
        if len(node.parents) == 2 and len(others) == 1 and others[0].dtype.kind in "iu":
            is_rows = node.shape[:-1] == others[0].shape and bool(node.op.selectors)
            return others[0] if is_rows else None
        return None

    def is_in_model(self, node: Node) -> bool:
        """Whether it ran in a layer of `model`. A compiled model shares its original's modes."""
        parts = {x._mode for x in Module.modules(self.model)} if self.model is not None else ()
        return any(call.module._mode in parts for call in node.scopes)

    def input_of(self, layer: Node) -> Node:
        return next(x for x in layer.parents if x not in self.weights)

    @cached_property
    def hidden(self) -> set[Node]:
        """The nodes that have a layer after them."""
        return before(self.layers)

    @cached_property
    def first_layers(self) -> list[Node]:
        later = self.after(self.layers)
        return [layer for layer in self.layers if self.input_of(layer) not in later]

    @cached_property
    def entrances(self) -> list[Node]:
        """Where data comes in as real numbers: as it was given, or else once it is looked up."""
        found = []
        for layer in self.first_layers:
            x = layer if self.tokens_of(layer) else self.input_of(layer)
            while x is not layer and (earlier := self._made_from(x)):
                x = earlier
            found.append(x)
        return [x for x in dict.fromkeys(found) if x.dtype.kind == "f" and x.spec.numel]

    def _made_from(self, node: Node) -> Node | None:
        sources = [x for x in node.parents if x not in self.weights and not is_random(x)]
        if len(sources) == 1 and sources[0].spec.numel == node.spec.numel:
            return sources[0] if sources[0].dtype.kind == "f" else None
        return None

    # Words.

    def name(self, node: Node) -> str:
        return self.run.names[node].text

    def op_text(self, node: Node) -> str:
        """An op's name, with that of the layer that it is a part of."""
        calls = node.scopes
        if not calls:
            return node.op.name
        return f"{node.op.name} (in {type(calls[-1].module).__name__})"

    def corner(self, node: Node, caption: str) -> Evidence:
        """A node's first few rows and columns."""
        values = np.atleast_2d(array_of(self.shown_in(node).values[node]))
        return Evidence(
            caption, values[(0,) * (values.ndim - 2)][:6, :8] if values.size else values
        )

    def finding(
        self,
        kind: str,
        what: str,
        advice: str,
        node: Node | None = None,
        evidence: Evidence | None = None,
        site: Site | None = None,
    ) -> Finding:
        site = site or (node.site if node else None)
        found = Finding(kind, what, advice, location=site and locate(site))
        return found.about(self.shown_in(node), node, evidence) if node else found


def listed(names: Iterable[str]) -> str:
    texts = list(dict.fromkeys(names))
    rest = len(texts) - _MOST_NAMES
    return ", ".join(texts[:_MOST_NAMES]) + (f" and {rest} more" if rest > 0 else "")


def as_note(what: str) -> str:
    """A finding's words go on from its kind. In a note they start the sentence."""
    return what[0].upper() + what[1:]
