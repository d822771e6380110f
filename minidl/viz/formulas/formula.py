"""A step's formula: the derivation of its op or its rule, spelled in the learner's names."""

from collections.abc import Mapping
from typing import NamedTuple

from minidl.diagnose.why import derivation
from minidl.diagnose.why.derivation import Derivation
from minidl.engine import Handoff, Leaf, Node, Tensor, rules
from minidl.graph.downstream import descendants
from minidl.graph.interpreter import Interpreter, between
from minidl.graph.run import Run
from minidl.viz.formulas.names import Names
from minidl.viz.formulas.notation import Text, chained, constant, indexed, listed, raised, spell

_LONGEST_PART = 120  # characters


class Operand(NamedTuple):
    """A tensor of the run that a formula reads."""

    text: Text
    value: Tensor
    key: int  # among the `sources` of a Why
    node: Node  # in the run
    is_gradient: bool = False


class Formula:
    """A small graph of its own, from the operands to one step's result.

    `is_call` says that it is the learner's own call, of which nothing may be left out.
    """

    def __init__(
        self, found: Derivation, operands: Mapping[int, Operand], is_call: bool = False
    ) -> None:
        self.raw, self.result, self.is_textbook = found.raw, found.result, found.is_textbook
        self.operands = {node: operands[k] for node, k in found.operands.items()}
        self.texts = {node: operand.text for node, operand in self.operands.items()}
        self.where: dict[str, Text] = {}  # the parts that a definition has named
        self.nodes, self._is_call = found.nodes, is_call
        self._in_main = self._outside_names()
        # If all its sums and softmaxes run along the same axes, that is said once, after them.
        along = self._reductions = [x for x in self.nodes if _runs_along_axes(x, is_call)]
        along = [x for x in along if x in self._in_main] or along
        self.along = along if len(set(map(axes_of, along))) == 1 else []
        varying = descendants(self.operands, self.nodes)
        for node in self.nodes:
            text = self.texts[node] = self._spelled(node)
            if name := self._name_of(node):
                self.texts[node] = Text(name)
                if node in varying:  # and so no mere constant, as a causal mask is
                    self.where[name] = text

    def _name_of(self, node: Node) -> str | None:
        is_part = node.inputs and node not in self.operands and node is not self.result
        return (node.label or node.op.result) if is_part and not self._is_call else None

    def _outside_names(self) -> set[Node]:
        found = {self.result}
        for node in reversed(self.nodes):
            if node in found:
                found.update(x for x in node.parents if not self._name_of(x))
        return found

    @property
    def sums_in_main(self) -> bool:
        """Or else they are only in the parts that have names."""
        return not self._in_main.isdisjoint(self.along)

    @property
    def text(self) -> Text:
        return self.texts[self.result]

    @property
    def without_attributes(self) -> Text:
        inputs = [self.texts[x] if isinstance(x, Node) else constant(x) for x in self.raw.inputs]
        return spell(self.raw, inputs, attributes=False)

    def __str__(self) -> str:
        return self.text.words

    def _spelled(self, node: Node) -> Text:
        if isinstance(node, Leaf):
            x = node.tensor
            is_number = x is not None and not x.is_symbolic and x.spec.numel == 1
            text = constant(x.item()) if x is not None and is_number else None
            return text or Text(node.name or "constant")
        inputs = [self.texts[x] if isinstance(x, Node) else constant(x) for x in node.inputs]
        inputs = [
            Text("(…)") if x and len(x.words) > _LONGEST_PART and y not in self.operands else x
            for x, y in zip(inputs, node.inputs, strict=True)
        ]
        given = [x for x in inputs if x]
        if self._is_call:
            return spell(node, inputs, attributes=node not in self.along)
        if self._goes_unsaid(node):
            return given[0]
        if node.op.symbol == "*" and node.inputs[0] is node.inputs[1]:
            return raised(given[0], 2)
        if node.op.symbol == "*" and self._is_seed(node.inputs[0]):
            return given[1]
        if node.op.picture == "copies" and node is self.result:
            return chained([given[0], Text(f", copied to {node.shape}")], "", "")
        is_pick = node.op.keeps_values and node.op.selectors and not node.op.notation
        if is_pick and node.shape != node.inputs[0].shape:
            return indexed(given[0], given[1:])
        if node.op.picture == "pieces" and all(
            x.shape == node.shape[1:] for x in map(_before_reshape, node.inputs)
        ):
            return listed(given)  # it is a stack
        is_named_part = node in self._reductions and node not in self._in_main
        is_plain = node in self.along or is_named_part or _makes_classes(node)
        return spell(node, inputs, attributes=not is_plain)

    def _goes_unsaid(self, node: Node) -> bool:
        """What only lines things up for NumPy, as a textbook leaves to its reader."""
        is_masking = node.op.family.is_elementwise and node.op.selectors and not node.op.chooses
        if is_masking and node.dtype.kind == "i":
            return True  # an ignored label must still be the number of some class
        if not (node.op.view or node.op.keeps_values) or len(node.inputs) != 1:
            return False
        before, after = node.inputs[0].shape, node.shape
        is_reshape, is_expand = node.op.axes == "reshapes", node.op.picture == "copies"
        if node.op.picture == "part":  # all of it, unless that is backwards
            steps = [getattr(part, "step", None) for part in node.attrs["key"]]
            return before == after and not any(steps) and node is not self.result
        if before == after and (not node.op.view or is_expand or not node.op.rules):
            return True
        if node is self.result and not self.is_textbook:
            return False
        squeezed = [[size for size in shape if size != 1] for shape in (before, after)]
        keeps_rows = before[-1:] == after[-1:] or squeezed[0] == squeezed[1]
        return (is_reshape and keeps_rows) or (is_expand and node is not self.result)

    def _is_seed(self, x: object) -> bool:
        """The loss's own gradient is 1, so a product need not mention it."""
        operand = self.operands.get(x) if isinstance(x, Node) else None
        if not (operand and operand.is_gradient and self.is_textbook) or operand.value.shape:
            return False
        return not operand.value.is_symbolic and operand.value.item() == 1

    def evaluate(self, last: Node, given: Mapping[Node, Tensor] | None = None) -> Tensor:
        """The value of one of its nodes, from the real operands or from those given."""
        values = {node: operand.value for node, operand in self.operands.items()}
        values.update(given or {})
        return Interpreter(values).run(between(values, [last])).values[last]

    def operands_used(self) -> list[Node]:
        """What to show of it, the incoming gradient first: its operands, or a function of them
        that it reads as a whole, such as softmax(scores)."""
        found, seen, stack = dict[Node, None](), set[Node](), [self.result]
        while stack:
            node = stack.pop()
            is_op = node not in self.operands and node.inputs and node is not self.result
            is_function = (
                is_op
                and (node.op.as_written or node.op.result)
                and not node.op.family.is_elementwise
            )
            if node in self.operands or is_function:
                found[node] = None
            elif node not in seen:
                seen.add(node)
                stack += reversed(node.parents)
        shown = [node for node in found if not self._is_seed(node)] or list(found)
        return sorted(
            shown, key=lambda x: not (x in self.operands and self.operands[x].is_gradient)
        )

    def viewed(self, node: Node) -> Node | None:
        """The operand that this node only rearranges, as c.T does c."""
        while node not in self.operands and not isinstance(node, Leaf) and node.op.view:
            node = node.inputs[0]
        return node if node in self.operands else None


def _before_reshape(node: Node) -> Node:
    return node.inputs[0] if node.inputs and node.op.axes == "reshapes" else node


def _makes_classes(node: Node) -> bool:
    """As one_hot does. How many there are goes without saying."""
    return isinstance(node.op.axes, Mapping) and node.op.axes.get("out", "").endswith("class")


def _runs_along_axes(node: Node, is_call: bool) -> bool:
    if isinstance(node, Leaf) or len(node.inputs) != 1 or node.op.takes_list:
        return False
    # In a definition, a variance is the textbook's: the mean of the squares.
    usual = {"axis", "keepdims"} if is_call else {"axis", "keepdims", "correction"}
    defaults = node.op.attributes
    others = [k for k, v in node.attrs.items() if k not in usual and v != defaults[k].default]
    return node.attrs.get("axis") is not None and not others and bool(node.inputs[0].shape)


def axes_of(node: Node) -> tuple[int, ...]:
    return tuple(rules.axes(node.attrs["axis"], len(node.inputs[0].shape)))


def _operands(run: Run, names: Names, node: Node, of_rule: bool = False) -> dict[int, Operand]:
    sources = [*node.inputs, node] if of_rule else node.inputs
    return {
        k: Operand(names.as_read_by(x, node), run.values[x], k, x)
        for k, x in enumerate(sources)
        if isinstance(x, Node)
    }


def forward_formula(run: Run, names: Names, node: Node) -> Formula:
    found = derivation.of_call(node, node.inputs_in(run.values))
    return Formula(found, _operands(run, names, node), is_call=True)


def definition_formula(run: Run, names: Names, node: Node) -> Formula | None:
    """The op in simpler ops, such as x @ W.T + b."""
    found = derivation.of_definition(node, node.inputs_in(run.values))
    return Formula(found, _operands(run, names, node)) if found else None


def backward_formula(run: Run, names: Names, use: Handoff) -> Formula:
    node, last = use.node, len(use.node.inputs) + 1
    found = derivation.of_rule(use, [*node.inputs_in(run.values), run.values[node]])
    operands = _operands(run, names, node, of_rule=True)
    operands[last] = Operand(names.gradient(node), use.incoming, last, node, True)
    return Formula(found, operands)
