"""What a step says: its title, and its formula as text and as LaTeX."""

import re
from functools import cached_property

from minidl.diagnose.why.derivation import is_kernel
from minidl.engine import Handoff, Leaf, Node
from minidl.graph.calls import find_calls
from minidl.graph.run import Pass, Run, Step
from minidl.viz.formulas.formula import (
    Formula,
    axes_of,
    backward_formula,
    definition_formula,
    forward_formula,
)
from minidl.viz.formulas.names import Names, has_inside, only_rearranges
from minidl.viz.formulas.notation import Text, chained, derivative
from minidl.viz.formulas.updates import equation_of, has_no_op, title_of

# In characters: an op's definition, a heading that shows the call as well, and an opened kernel.
_LONGEST_DEFINITION, _LONGEST_HEADING, _LONGEST_RULE = 88, 60, 120
WHERE = ", where "
_TEX_SIGN = {" = ": " = ", " += ": r" \mathrel{+}= "}


class Wording:
    """Puts the steps of one run into words."""

    def __init__(self, run: Run) -> None:
        self.run, self._names = run, Names(run)
        self._by_pass: dict[Pass | None, Names] = {None: self._names}

    def of(self, step: Step) -> "WordedStep":
        return WordedStep(self, step)

    def _look_from(self, step: Step) -> Names:
        """Each backward pass has a loss of its own."""
        if step.within not in self._by_pass:
            self._by_pass[step.within] = Names(self.run.during(step.within))
        self._names = self._by_pass[step.within]
        self._names.look_from(step.node)
        return self._names

    def title(self, step: Step) -> str:
        """Such as "Forward: blocks.0 › attention › weights"."""
        node, names = step.node, self._look_from(step)
        if has_no_op(step):
            return title_of(step, names)
        what = names.of(node).words
        if step.handoff:
            what += f" → {names.as_read_by(step.handoff.source, node).words}"
        elif step.phase == "backward":
            what = f"start at {what}"
        phase = "Shapes" if self.run.is_symbolic else step.phase.capitalize()
        calls = node.scopes
        holders = [self.run.paths.get(call.module, "") for call in calls if has_inside(call.module)]
        path = re.split(r"\.(?!\d)", holders[-1]) if holders and holders[-1] else []
        what = what.replace(f"{holders[-1]}.", "", 1) if path and not step.handoff else what
        return f"{phase}: {' › '.join([*path, what])}"

    def equation(self, step: Step) -> Text:
        self._look_from(step)
        if has_no_op(step):
            return equation_of(step, self._names)
        if step.handoff:
            return self._backward(step.handoff)
        if step.phase == "backward":
            start = Text("1", tex="1") if starts_at_one(self.run, step) else Text("what was given")
            return _equal(self._names.gradient(step.node), start)
        return (
            self._names.of(step.node) if isinstance(step.node, Leaf) else self._forward(step.node)
        )

    def _forward(self, node: Node) -> Text:
        names = self._names
        formula = forward_formula(self.run, names, node)
        name, call = names.of(node), formula.text
        sides = [name] if names.is_named(node) else []
        definition = None if node.op.notation else definition_formula(self.run, names, node)
        if definition is None or not _reads_well(definition, _LONGEST_DEFINITION):
            return self._with_rest(_equal(*sides, call), formula, node)
        brief = formula.without_attributes
        is_short = len(_equal(*sides, brief, definition.text).words) <= _LONGEST_HEADING
        # A textbook writes relu(x) and softmax(x), but no linear(x, W, b) or layer_norm(x, w, b).
        is_function = len(node.parents) == 1 and not node.op.result and name.words != node.op.name
        if (is_short or not sides) if is_function else (is_short and not sides):
            sides.append(brief)
        return self._with_rest(_equal(*sides, definition.text), definition, node)

    def _backward(self, use: Handoff) -> Text:
        node, names = use.node, self._names
        source = names.as_read_by(use.source, node)
        left = names.gradient(use.source, source)
        formula = backward_formula(self.run, names, use)
        sign = " = " if use.earlier is None else " += "
        has_kernel = any(x.inputs and is_kernel(x.op) for x in formula.nodes)
        if has_kernel or (formula.is_textbook and not _reads_well(formula, _LONGEST_RULE)):
            slopes = derivative(names.of(node), source, bool(source.tex))
            chain_rule = chained([names.gradient(node), slopes], " · ", r" \cdot ")
            return chained([left, chain_rule], sign, _TEX_SIGN[sign])
        return self._with_rest(chained([left, formula.text], sign, _TEX_SIGN[sign]), formula, node)

    def _with_rest(self, main: Text, formula: Formula, node: Node) -> Text:
        """With what its named parts are, and the axes that it runs along."""
        parts = [main]
        if named := [_equal(Text(name), text) for name, text in formula.where.items()]:
            parts.append(chained(named, ", ", r",\ "))
        is_loss = bool(node.op.selectors) and node.op.as_written is not None
        if formula.along and not is_loss:  # a loss's softmax is over the classes, of course
            k = 0 if formula.sums_in_main else -1
            ops = dict.fromkeys(x.op.name for x in formula.along)
            is_clear = k or formula.result in formula.along or formula.result.op.takes_list
            which = "" if is_clear else f", with {' and '.join(ops)}"
            parts[k] = chained([parts[k], Text(which + self._over(formula, node))], "", "")
        return chained(parts, WHERE, r",\quad\text{where } ")

    def _over(self, formula: Formula, node: Node) -> str:
        """Such as " over key". Its sums run over a tensor that is shaped like one of the step's."""
        summed, axes = formula.along[0].inputs[0], axes_of(formula.along[0])
        for x in (x for x in (node, *node.parents) if x.shape == summed.shape):
            named = [self.run.axis_table[x].axes[axis].name for axis in axes]
            if all(named):
                return f" over {', '.join(map(str, named))}"
        return f" over {'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"

    def is_minor(self, step: Step) -> bool:
        """Next passes over what only rearranges, and over the books that a layer keeps."""
        node = step.node
        if step.phase != "forward" and step.handoff is None:
            return False
        return (only_rearranges(node) and node not in self.run.outputs) or node in self._books

    @cached_property
    def _books(self) -> set[Node]:
        """Ops of a call that nothing learns from, such as batch norm's running averages."""
        useful = set(self.run.outputs)
        for node in reversed(self.run.nodes):
            if node.wanted or node in useful:
                useful.update([node, *node.parents])
        learning = (
            call for call in find_calls(self.run.nodes) if any(x.wanted for x in call.nodes)
        )
        return {node for call in learning for node in call.nodes if node not in useful}


def starts_at_one(run: Run, start: Step) -> bool:
    """Or else backward was handed a gradient, as in `y.backward(weights)`."""
    seed = start.within.seeds[start.node] if start.within else run.grads[start.node]
    return bool(seed.spec.numel == 1 and seed.item() == 1)


def _equal(*sides: Text) -> Text:
    return chained(list({side.words: side for side in sides}.values()), " = ", " = ")


def _reads_well(formula: Formula, longest: int) -> bool:
    """Is it short, however long the learner's names are, and free of reshaping for NumPy's sake?"""
    words = formula.text.words
    for name in sorted((x.text.words for x in formula.operands.values()), key=len, reverse=True):
        words = words.replace(name, "a name") if len(name) > 6 else words
    return len(words) <= longest and not re.search(r"\(…\)|\.(reshape|expand|permute)\(", words)


class WordedStep:
    """One step of a stepper. Its words are worked out when they are first read."""

    def __init__(self, wording: Wording, step: Step) -> None:
        self._wording, self._step = wording, step
        self.phase, self.node, self.handoff = step.phase, step.node, step.handoff

    @property
    def is_minor(self) -> bool:
        """Does Next pass over it?"""
        return self._wording.is_minor(self._step)

    @cached_property
    def title(self) -> str:
        return self._wording.title(self._step)

    @cached_property
    def _equation(self) -> Text:
        return self._wording.equation(self._step)

    @property
    def formula(self) -> str:
        return self._equation.words

    @property
    def latex(self) -> str:
        return self._equation.latex

    def __repr__(self) -> str:
        return f"<{self.title}>"
