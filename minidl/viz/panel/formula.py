"""A step's formula, in the learner's names.

No formula is written down anywhere. The real gradient rule is run on named tensors without data,
and the ops that it makes are spelled out, so the formula cannot drift from the code.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from minidl.core.apply import apply
from minidl.core.autodiff import Handoff
from minidl.core.node import Leaf, Node, ancestors
from minidl.core.state import Tape, tick
from minidl.core.tensor import Tensor
from minidl.diagnose import probe
from minidl.diagnose.arithmetic import INFIX, number
from minidl.graph.recording import Recording
from minidl.ops.fit import sum_to

NEGATION, GRADIENT, ATOM = 4, 6, 7  # how tightly they bind, on the scale of INFIX
_LONGEST_NAME, _LONGEST_DEFINITION, _LONGEST_PART = 20, 60, 120  # characters
_MOST_LISTED = 4
_PLUMBING = ("seed", "seeds", "wiring", "program")  # attributes that mean nothing to a reader


class Text(NamedTuple):
    words: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.words if self.binding >= binding else f"({self.words})"


def spell(node: Node, inputs: Sequence[Text | None]) -> Text:
    """One op as Python would write it, given how its inputs are written."""
    name, attrs, given = node.op.name, node.attrs, [x for x in inputs if x]
    if name == "mmul":
        flips = attrs["transpose_a"], attrs["transpose_b"]
        sides = zip(given, flips, node.inputs, strict=True)
        given = [_transposed(text, len(x.shape)) if flip else text for text, flip, x in sides]
    if name in INFIX and len(given) == 2:
        sign, binding = INFIX[name]
        left, right = (
            given[0].within(binding + (name in ("pow", "mmul"))),
            given[1].within(binding + 1),
        )
        return Text(f"{left} {sign} {right}", binding)
    if name == "neg":
        return Text(f"-{given[0].within(NEGATION + 1)}", NEGATION)
    if name == "slice":
        return Text(
            f"{given[0].within(GRADIENT)}[{_key(attrs['key'])}]",
            given[0].binding if given[0].binding == GRADIENT else ATOM,
        )
    if name == "index" and attrs["axes"] == tuple(range(len(given) - 1)):
        return Text(f"{given[0].within(ATOM)}[{', '.join(x.words for x in given[1:])}]")
    if name == "transpose" and tuple(attrs["axes"]) == _last_two_swapped(len(node.shape)):
        return _transposed(given[0], len(node.shape))
    if name == "expand" and node.gradient_of and node.shape == node.inputs[0].shape:
        return given[0]  # a rule's, that changes nothing
    if name in ("reshape", "expand") and attrs["shape"]:
        return Text(f"{given[0].within(ATOM)}.{name}({', '.join(map(str, attrs['shape']))})")
    arguments: list[Any] = list(node.op.grouped([x.words if x else "None" for x in inputs]))
    if node.op.takes_list:
        many = arguments[-1]
        arguments[-1] = (
            f"[{', '.join(many if len(many) <= _MOST_LISTED else [*many[:2], '…', many[-1]])}]"
        )
    while arguments and arguments[-1] == "None":
        arguments.pop()
    for key, value in attrs.items():
        if key not in _PLUMBING and repr(value) != repr(node.op.attributes[key].default):
            arguments.append(f"{key}={_attribute(key, value)}")
    return Text(f"{name}({', '.join(arguments)})")


def _last_two_swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _transposed(x: Text, rank: int) -> Text:
    return x if rank < 2 else Text(x.within(ATOM) + (".T" if rank == 2 else ".mT"))


def _key(key: tuple[Any, ...]) -> str:
    def part(p: Any) -> str:
        if not isinstance(p, slice):
            return str(p)
        bounds = (p.start, p.stop) if p.step is None else (p.start, p.stop, p.step)
        return ":".join("" if bound is None else str(bound) for bound in bounds)

    return ", ".join(map(part, key)) or "..."


def _attribute(key: str, value: Any) -> str:
    if isinstance(value, tuple) and any(isinstance(part, slice) for part in value):
        return f"[{_key(value)}]"
    if isinstance(value, tuple) and len(value) == 1 and key == "axis":
        return str(value[0])
    if isinstance(value, str):
        return f'"{value}"'
    text = number(value, 4) if isinstance(value, float) else str(value)
    return text if len(text) <= 40 else text[:39] + "…"


def constant(value: Any) -> Text | None:
    if value is None:
        return None
    words = number(value, 4)
    return Text(words, 2 if words[-1] == "j" else NEGATION if words[0] == "-" else ATOM)


class Names:
    """What to call the nodes of a recording in a formula."""

    def __init__(self, recording: Recording) -> None:
        self.names = recording.names
        root = self.names[recording.outputs[0]]
        is_taken = any(name.text == "loss" for name in self.names.values())
        self.loss = root.text if root.is_own or is_taken else "loss"
        self.root = recording.outputs[0] if recording.grads else None

    def of(self, node: Node) -> Text:
        """Its own name, or else a short expression in the learner's names, or else the op's."""
        return self._in_own_names(node, depth=2) or Text(self.names[node].text)

    def _in_own_names(self, x: Any, depth: int) -> Text | None:
        if not isinstance(x, Node):
            return constant(x)
        if x is self.root:
            return Text(self.loss)
        if self.names[x].is_own or isinstance(x, Leaf):
            return Text(self.names[x].text)
        if not depth or not 0 < len(x.inputs) <= _MOST_LISTED:
            return None
        inputs = [self._in_own_names(source, depth - 1) for source in x.inputs]
        if inputs.count(None) > sum(source is None for source in x.inputs):
            return None
        text = spell(x, inputs)
        return text if len(text.words) <= _LONGEST_NAME else None

    def gradient(self, node: Node) -> Text:
        name = self.of(node)
        # Without brackets, ∂loss/∂x.T would read as the transpose of ∂loss/∂x.
        is_clear = name.words in (self.names[node].text, self.loss) or name.words.startswith(
            f"{node.op.name}("
        )
        return Text(f"∂{self.loss}/∂{name.words if is_clear else f'({name.words})'}", GRADIENT)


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
        for node in self.between(self.result, self.operands):
            if isinstance(node, Leaf):
                x = node.tensor
                is_number = x is not None and not x.is_symbolic and x.spec.numel == 1
                text = constant(x.item()) if x is not None and is_number else None
                self.texts[node] = text or Text("constant")
                continue
            inputs = [self.texts[x] if isinstance(x, Node) else constant(x) for x in node.inputs]
            short = [
                Text("(…)") if x and len(x.words) > _LONGEST_PART and y not in self.operands else x
                for x, y in zip(inputs, node.inputs, strict=True)
            ]
            self.texts[node] = spell(node, short)

    def __str__(self) -> str:
        return self.texts[self.result].words

    def between(self, last: Node, given: Mapping[Node, Any]) -> list[Node]:
        """The nodes that make `last` out of the given ones, in running order."""
        needed, found = {last}, []
        for node in reversed(ancestors([last], self.started)):
            if node in needed and node not in given:
                needed.update(node.parents)
                found.append(node)
        return found[::-1]

    def evaluate(self, last: Node, given: Mapping[Node, Tensor] | None = None) -> Tensor:
        """The value of one of its nodes, from the real operands or from those given."""
        values = {node: operand.value for node, operand in self.operands.items()} | dict(
            given or {}
        )
        for node in self.between(last, values):
            if isinstance(node, Leaf):
                values[node] = node.tensor  # type: ignore[assignment]
            else:
                inputs = [values[x] if isinstance(x, Node) else x for x in node.inputs]
                values[node] = apply(node.op, inputs, node.attrs)
        return values[last]

    def viewed(self, node: Node) -> Node | None:
        """The operand that this node only rearranges, as c.T does c."""
        while node not in self.operands and not isinstance(node, Leaf) and node.op.view:
            node = node.inputs[0]
        return node if node in self.operands else None

    def _show_transposes(self) -> None:
        """mmul transposes for free, by a flag. The reader should see c.T itself."""
        for node in self.between(self.result, self.operands):
            if not isinstance(node, Leaf) and node.op.name == "mmul":
                flips = node.attrs["transpose_a"], node.attrs["transpose_b"]
                node.inputs = tuple(
                    _flipped(x) if flip else x for x, flip in zip(node.inputs, flips, strict=True)
                )
                node.attrs = dict.fromkeys(node.attrs, False)
            node.order = tick()


def _flipped(node: Node) -> Node:
    if len(node.shape) < 2:
        return node
    x = Tensor._of(None, node.spec)
    x._node = node
    with probe.aside():
        return x.transpose(-1, -2).node


def _stand_in(x: Tensor, with_data: bool) -> Tensor:
    return probe.holding(x._values(), x) if with_data else Tensor._of(None, x.spec)


def forward_formula(recording: Recording, names: Names, node: Node) -> Formula:
    started, operands, inputs = tick(), {}, list(node.inputs)
    for k, source in enumerate(node.inputs):
        if isinstance(source, Node):
            value = recording.values[source]
            inputs[k] = _stand_in(value, with_data=False).node
            operands[inputs[k]] = Operand(names.of(source), value, k, source)
    root = Node(node.op, tuple(inputs), node.attrs, node.spec)
    return Formula(operands, root, root, started)


def backward_formula(recording: Recording, names: Names, use: Handoff) -> Formula:
    node = use.node
    sources = [*node.inputs, node]
    read = {
        k: Operand(names.of(sources[k]), recording.values[sources[k]], k, sources[k])
        for k in probe.rule_inputs(node, use.position)
        if isinstance(sources[k], Node)
    }
    read[len(sources)] = Operand(names.gradient(node), use.incoming, len(sources), node, True)

    def run(with_data: bool) -> Formula:
        started = tick()
        given = [None if isinstance(x, Node) else x for x in [*sources, node]]
        for k, operand in read.items():
            given[k] = _stand_in(operand.value, with_data)
        with probe.aside(tape=Tape(symbolic=not with_data), grad_enabled=False):
            raw = probe.run_rule(node, use.position, given)
            result = sum_to(raw, sources[use.position].shape)
        operands = {given[k].node: operand for k, operand in read.items()}  # type: ignore[union-attr]
        return Formula(operands, raw.node, result.node, started)

    return _without_data_if_possible(run)


def _without_data_if_possible(run: Callable[[bool], Formula]) -> Formula:
    """A learner's rule may use an op with no shape rule, or look at the numbers."""
    try:
        return run(False)
    except Exception:
        return run(True)


def definition_text(recording: Recording, names: Names, node: Node) -> str | None:
    """A tuned kernel in simpler ops, such as x @ W.T + b, if that fits in a few words."""
    if node.op.plain is None:
        return None
    started, operands, inputs = tick(), {}, list(node.inputs)
    for k, source in enumerate(node.inputs):
        if isinstance(source, Node):
            inputs[k] = _stand_in(recording.values[source], with_data=False)
            operands[inputs[k].node] = Operand(names.of(source), inputs[k], k, source)
    try:
        with probe.aside(tape=Tape(symbolic=True), grad_enabled=False):
            root = node.op.plain(*node.op.grouped(inputs), **node.attrs).node
    except Exception:  # a learner's definition may need data
        return None
    text = str(Formula(operands, root, root, started))
    return text if len(text) <= _LONGEST_DEFINITION and "…" not in text else None
