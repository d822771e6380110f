"""Setting the scene for a step that an op makes: which tensors to show, and under what words."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from minidl.diagnose.indexing import Index, cell_name
from minidl.diagnose.why import probe
from minidl.diagnose.why.arithmetic import sign_of
from minidl.diagnose.why.cells import Why, value_cell
from minidl.diagnose.why.expression import ATOM, signed
from minidl.diagnose.why.question import Explainer
from minidl.engine import Handoff, Leaf, Node, Tensor, array_of
from minidl.graph.run import Run, Step
from minidl.graph.text import infix
from minidl.viz.formulas.formula import Formula, backward_formula, forward_formula
from minidl.viz.formulas.names import Names
from minidl.viz.formulas.wording import Wording, starts_at_one
from minidl.viz.panel.scene import Figure, Scene

MOST_OPERANDS = 5
_LONGEST_CAPTION = 44  # characters


def first_sentence(doc: str | None) -> str:
    """A docstring's first paragraph, on one line and without its backticks."""
    paragraph = (doc or "").strip().split("\n\n")[0].partition(">>>")[0]
    return " ".join(paragraph.replace("`", "").split())


class Stage:
    """Sets the scene for each step of one run."""

    def __init__(self, run: Run) -> None:
        self.run, self.names = run, Names(run)
        self.wording = Wording(run)
        self.explainer = Explainer(run, lambda node: self.names.of(node).within(ATOM))

    def scene(self, step: Step) -> Scene:
        """Until the next one is asked for, `names` calls things as this step's layer does."""
        self.names.look_from(step.node)
        heading = self.wording.equation(step).words
        if step.handoff:
            return self._backward(step, heading, step.handoff)
        return (self._forward if step.phase == "forward" else self._seed)(step, heading)

    def _value(self, node: Node, caption: str, sign: str = "") -> Figure:
        is_parameter = node in self.run.parameters
        role = "parameter" if is_parameter else "input" if isinstance(node, Leaf) else "forward"
        return Figure(
            self.run.values[node],
            caption,
            role,
            lambda index, _: self.explainer.value(node, index),
            sign,
        )

    def _forward(self, step: Step, heading: str) -> Scene:
        node, names = step.node, self.names
        if isinstance(node, Leaf):
            name = names.of(node).words
            return Scene(step, heading, "It is given, not computed.", [], self._value(node, name))
        formula, name = forward_formula(self.run, names, node), names.of(node).words
        operands, tail = self._operands(formula, formula.raw.inputs, of_last_op=True)
        sign = "=" if infix(node.op) else "→" if operands else ""
        result = self._value(node, name, f"{tail} {sign}".strip())
        return Scene(step, heading, first_sentence(node.op.__doc__), operands, result, formula)

    def _seed(self, step: Step, heading: str) -> Scene:
        node, loss = step.node, self.names.loss
        explain = partial(self.explainer.gradient, node)
        result = Figure(self.run.grads[node], f"{loss}.grad", "backward", explain, "→")
        sentence = f"The backward pass starts here: raise {loss} by 1, and it rises by 1."
        if not starts_at_one(self.run, step):
            sentence = "The backward pass starts here, with the gradient that it was given."
        return Scene(step, heading, sentence, [self._value(node, loss)], result, picks_itself=False)

    def _backward(self, step: Step, heading: str, use: Handoff) -> Scene:
        node, explainer = use.node, self.explainer
        source = use.source
        formula = backward_formula(self.run, self.names, use)
        is_split = _shows_last_op(formula)
        parts = formula.raw.inputs if is_split else formula.operands_used()
        operands, tail = self._operands(formula, parts, is_split, ", saved in forward")
        is_equation = is_split and infix(formula.raw.op) and formula.result is formula.raw
        sign = f"{tail} {'=' if is_equation else '→'}".strip()

        uses = explainer.received[source]
        caption = explainer.caption(source) if len(uses) == 1 else f"from {explainer.giver(use)}"
        result = Figure(use.piece, caption, "backward", partial(explainer.piece, use), sign)
        sentence = first_sentence(node.op.rules[node.op.slot_of(use.position)].body.__doc__)
        scene = Scene(step, heading, sentence, operands, result, formula)
        if len(uses) > 1:
            self._add_running_sum(scene, use, source)
        return scene

    def _add_running_sum(self, scene: Scene, use: Handoff, source: Node) -> None:
        uses, name = self.explainer.received[source], self.explainer.name(source)
        count = next(i + 1 for i, other in enumerate(uses) if other is use)
        times = "twice" if len(uses) == 2 else f"{len(uses):,} times"
        scene.sentence += f" {name} was used {times}, so its gradients add up:"
        scene.sentence += f" {count:,} of {len(uses):,} received."
        if use.earlier is None:
            return

        def sum_after(last: Handoff, caption: str, sign: str) -> Figure:
            explain = partial(self.explainer.gradient, source, upto=last)
            return Figure(last.total, caption, "backward", explain, sign)

        before, whole = uses[count - 2], self.explainer.caption(source)
        origin = self.explainer.giver(before) if count == 2 else f"{count - 1:,} uses"
        scene.running_sum = [
            sum_after(before, f"from {origin}, earlier", "+"),
            sum_after(use, f"{name}.grad, so far" if count < len(uses) else whole, "="),
        ]

    def _operands(
        self, formula: Formula, parts: Sequence[Any], of_last_op: bool, saved: str = ""
    ) -> tuple[list[Figure], str]:
        """A figure for each tensor among `parts`. Numbers join the signs, or are left as a tail."""
        between = (of_last_op and sign_of(formula.raw.op)) or ","
        figures, pending = list[Figure](), list[str]()
        for place, part in enumerate(x for x in parts if x is not None):
            if place:
                pending.append(between)
            if not isinstance(part, Node):
                pending.append(signed(part, 4))
            elif len(figures) == MOST_OPERANDS:
                return figures, f"… {len(parts) - place:,} more"
            else:
                figures.append(self._operand(formula, part, saved))
                figures[-1].sign, figures[-1].part = " ".join(pending), part
                pending = []
        return figures, " ".join(pending)

    def _operand(self, formula: Formula, part: Node, saved: str) -> Figure:
        operand, words = formula.operands.get(part), formula.texts[part].words
        if operand and operand.is_gradient:
            explain = partial(self.explainer.gradient, operand.node)
            return Figure(operand.value, "incoming gradient", "backward", explain)
        if operand:
            return self._value(operand.node, words + saved)
        with probe.aside(grad_enabled=False):
            value = formula.evaluate(part)
        explain, base = partial(_explain_part, formula, part, value), formula.viewed(part)
        if base and formula.operands[base].is_gradient:
            how = "transposed" if words.endswith("T") else "rearranged"
            return Figure(value, f"incoming gradient, {how}", "backward", explain)
        words = words if len(words) <= _LONGEST_CAPTION else "computed by the rule"
        return Figure(value, words + saved if base else words, "forward", explain)


def _explain_part(formula: Formula, part: Node, value: Tensor, index: Index, check: bool) -> Why:
    """A cell of something that a rule works out on its way, such as 1 - h * h."""
    name = formula.texts[part].within(ATOM)
    if isinstance(part, Leaf):
        constant = array_of(value)[index].item()
        return Why(cell_name(name, index), constant, "It is a constant of the rule.")
    with probe.aside(grad_enabled=False):
        inputs = [formula.evaluate(x) if isinstance(x, Node) else x for x in part.inputs]
    names = [formula.texts[x].within(ATOM) if isinstance(x, Node) else repr(x) for x in part.inputs]
    return value_cell(part, inputs, names, value, name, index)


def _shows_last_op(formula: Formula) -> bool:
    """Is the rule's last op the incoming gradient with something else, as in c.T @ grad? Then its
    two sides say more than the tensors that the rule read."""
    raw = formula.raw
    if raw in formula.operands or isinstance(raw, Leaf) or not 1 < len(raw.inputs) <= 3:
        return False
    bases = [formula.viewed(x) for x in raw.parents]
    has_gradient = any(base and formula.operands[base].is_gradient for base in bases)
    return has_gradient and (raw.op.family.is_elementwise or all(bases))
