"""A step's formula, in the learner's names.

No formula is written down anywhere. The real gradient rule is run on named tensors without data,
and the ops that it makes are spelled out, so the formula cannot drift from the code.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from minidl import engine
from minidl.diagnose.why import probe
from minidl.engine import Handoff, Leaf, Node, Tensor, array_of, wrap
from minidl.graph.interpreter import Interpreter, between
from minidl.graph.run import Run
from minidl.ops.linalg import mmul
from minidl.viz.spelling import Names, Text, constant, spell

_LONGEST_DEFINITION, _LONGEST_PART = 72, 120  # characters


class Operand(NamedTuple):
    """A tensor of the recording that a formula reads."""

    text: Text
    value: Tensor
    key: int  # among the `sources` of a Why
    node: Node  # in the recording
    is_gradient: bool = False


@dataclass
class Formula:
    """A small graph of its own, from the operands to one step's result."""

    operands: dict[Node, Operand]
    raw: Node  # the op, or the last op of the rule
    result: Node  # the same, with broadcasting summed out
    started: int

    def __post_init__(self) -> None:
        self._show_transposes()
        self.texts = {node: operand.text for node, operand in self.operands.items()}
        for node in between(self.operands, [self.result]):
            if isinstance(node, Leaf):
                x = node.tensor
                is_number = x is not None and not x.is_symbolic and x.spec.numel == 1
                text = constant(x.item()) if x is not None and is_number else None
                self.texts[node] = text or Text(node.name or "constant")
                continue
            inputs = [self.texts[x] if isinstance(x, Node) else constant(x) for x in node.inputs]
            short = [
                Text("(…)") if x and len(x.words) > _LONGEST_PART and y not in self.operands else x
                for x, y in zip(inputs, node.inputs, strict=True)
            ]
            self.texts[node] = spell(node, short)

    def __str__(self) -> str:
        return self.texts[self.result].words

    def evaluate(self, last: Node, given: Mapping[Node, Tensor] | None = None) -> Tensor:
        """The value of one of its nodes, from the real operands or from those given."""
        values = {node: operand.value for node, operand in self.operands.items()} | {
            **(given or {})
        }
        return Interpreter(values).run(between(values, [last])).values[last]

    def operands_used(self) -> list[Node]:
        """Those that the result is made from, the incoming gradient first."""
        nodes = between(self.operands, [self.result])
        used = {self.result, *(source for node in nodes for source in node.parents)}
        in_order = [node for node in self.operands if node in used]
        return sorted(in_order, key=lambda node: not self.operands[node].is_gradient)

    def viewed(self, node: Node) -> Node | None:
        """The operand that this node only rearranges, as c.T does c."""
        while node not in self.operands and not isinstance(node, Leaf) and node.op.view:
            node = node.inputs[0]
        return node if node in self.operands else None

    def _show_transposes(self) -> None:
        """mmul transposes for free, by a flag. The reader should see c.T itself."""
        became: dict[Any, Node] = {}
        for node in between(self.operands, [self.result]):
            if isinstance(node, Leaf) or node.order < self.started:  # the learner's own: leave it
                continue
            inputs, attrs = [became.get(x, x) for x in node.inputs], node.attrs
            if node.op is mmul:
                flips = attrs["transpose_a"], attrs["transpose_b"]
                inputs = [_flipped(x) if flip else x for x, flip in zip(inputs, flips, strict=True)]
                attrs = dict.fromkeys(attrs, False)
            became[node] = node.copy(inputs, attrs=attrs)
        self.raw, self.result = became.get(self.raw, self.raw), became.get(self.result, self.result)


def _flipped(node: Node) -> Node:
    if len(node.shape) < 2:
        return node
    with probe.aside():
        return engine.tensor_for(node).transpose(-1, -2).node


def _stand_in(x: Tensor, with_data: bool) -> Tensor:
    return probe.holding(array_of(x), x) if with_data else wrap(None, x.spec)


def _without_data(
    recording: Run, names: Names, node: Node
) -> tuple[list[Any], dict[Node, Operand]]:
    """The inputs of an op as tensors without data, and what each of those stands for."""
    inputs, operands = list(node.inputs), {}
    for k, source in enumerate(node.inputs):
        if isinstance(source, Node):
            value = recording.values[source]
            inputs[k] = _stand_in(value, with_data=False)
            operands[inputs[k].node] = Operand(names.of(source), value, k, source)
    return inputs, operands


def forward_formula(recording: Run, names: Names, node: Node) -> Formula:
    started = engine.tick()
    inputs, operands = _without_data(recording, names, node)
    sources = tuple(x.node if isinstance(x, Tensor) else x for x in inputs)
    root = Node(node.op, sources, node.attrs, node.spec)
    return Formula(operands, root, root, started)


def backward_formula(recording: Run, names: Names, use: Handoff) -> Formula:
    node = use.node
    sources = [*node.inputs, node]
    read = {
        k: Operand(names.of(sources[k]), recording.values[sources[k]], k, sources[k])
        for k in probe.rule_inputs(node, use.position)
        if isinstance(sources[k], Node)
    }
    read[len(sources)] = Operand(names.gradient(node), use.incoming, len(sources), node, True)

    def run(with_data: bool) -> Formula:
        started = engine.tick()
        given = [None if isinstance(x, Node) else x for x in [*sources, node]]
        for k, operand in read.items():
            given[k] = _stand_in(operand.value, with_data)
        with probe.aside(grad_enabled=False), engine.taping(not with_data):
            raw = probe.run_rule(node, use.position, given)
            result = engine.sum_to(raw, sources[use.position].shape)
        operands = {given[k].node: operand for k, operand in read.items()}  # type: ignore[union-attr]
        return Formula(operands, raw.node, result.node, started)

    try:
        return run(with_data=False)
    except Exception:  # a learner's rule may use an op with no shape rule, or look at the numbers
        return run(with_data=True)


def definition_text(recording: Run, names: Names, node: Node) -> str | None:
    """A tuned kernel in simpler ops, such as x @ W.T + b, if that fits in a few words."""
    if node.op.plain is None:
        return None
    started = engine.tick()
    inputs, operands = _without_data(recording, names, node)
    try:
        with probe.aside(grad_enabled=False), engine.taping():
            root = node.op.plain(*node.op.grouped(inputs), **node.attrs).node
    except Exception:  # a learner's definition may need data
        return None
    text = str(Formula(operands, root, root, started))
    return text if len(text) <= _LONGEST_DEFINITION and "…" not in text else None
