"""The words for the steps that no op makes. An update's terms are written twice: as a formula of
names, and as the arithmetic of one cell.
"""

from collections.abc import Iterator

from minidl.core.features.source import Site
from minidl.diagnose.why import expression
from minidl.diagnose.why.expression import (
    ARITHMETIC,
    NEGATION,
    ON_PAPER,
    PRODUCT,
    Expression,
    Number,
    Place,
)
from minidl.engine import Leaf
from minidl.graph.run import Step
from minidl.graph.updates import GRADIENT, WEIGHT, Index, Term, Update
from minidl.viz.formulas.names import Names
from minidl.viz.formulas.notation import Text, between, called, chained, constant, root

# What optimizers keep, by PyTorch's keys for it.
_IN_WORDS = {
    "momentum_buffer": "velocity",
    "exp_avg": "mean gradient",
    "grad_avg": "mean gradient",
    "exp_avg_sq": "mean square",
    "square_avg": "mean square",
    "max_exp_avg_sq": "highest mean square",
    "acc_delta": "mean square step",
    "sum": "sum of squares",
}
CHANGES = {
    "hook": ("hook({})", "A hook was given this gradient, and what it returned goes on instead."),
    "earlier passes": (
        "{} + what .grad held",
        "backward() adds to .grad, and this one still held a gradient from before.",
    ),
    "earlier ops": (
        "{} + the rest",
        "Ops that ran before the recording began also read this, and handed it the rest.",
    ),
}
_MOST_TERMS = 160


def has_no_op(step: Step) -> bool:
    return step.phase == "update" or step.change is not None


def site_of(step: Step) -> Site | None:
    """The learner's line for any step."""
    if step.update:
        return step.update.site
    is_about_pass = step.phase != "forward" and (step.change or isinstance(step.node, Leaf))
    return step.within.site if is_about_pass and step.within else step.node.site


def title_of(step: Step, names: Names) -> str:
    name = names.of(step.node).words
    if step.change:
        what = "the hook on" if step.change.cause == "hook" else "the total for"
        return f"Backward: {what} {name}"
    return f"Update: {name}" if step.update else f"Update: {name}, before and after"


def equation_of(step: Step, names: Names) -> Text:
    if step.change:
        before, after = CHANGES[step.change.cause][0].split("{}")
        grad, left = names.gradient(step.node), Text(f"{names.of(step.node).words}.grad")
        right = chained([Text(before), grad, Text(after)][not before :], "", "")
        return chained([left, right], " = ", " = ")
    if step.update is None:
        name = names.of(step.node).words
        return chained([Text(f"{name} before"), Text(f"{name} after")], " → ", r" \to ")
    change = Text("Δweight", tex=r"\Delta\text{weight}")
    term = term_of(step.update, (0,) * step.update.before.ndim)
    if term is None:
        return chained([change, Text("new weight − weight")], " = ", " = ")
    if moved := change_in(term):
        return chained([change, formula(moved, False)], " = ", " = ")
    return chained([Text("new weight"), formula(term)], " = ", " = ")


def term_of(update: Update, index: Index) -> Term | None:
    term = update.term_at(index) if update.before.spec.numel else None
    is_short = term and all(count < _MOST_TERMS for count, _ in enumerate(all_in(term)))
    return term if term and is_short and term.op and term.value is not None else None


def in_words(key: str) -> str:
    return _IN_WORDS.get(key, key)


def all_in(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands:
        yield from all_in(operand)


def change_in(term: Term) -> Term | None:
    """From `weight − step`, the change `−step`."""
    if term.op in "+-" and len(term.operands) == 2:
        old, step = term.operands
        if old.name == WEIGHT and not old.op:
            return step if term.op == "+" else Term(-step.value, "-", (step,))
    return None


def _in_order(term: Term) -> tuple[Term, ...]:
    """The operands, with a constant factor first, as the rate is on paper."""
    is_scaled = term.op == "*" and not (term.operands[1].op or term.operands[1].name)
    return term.operands[::-1] if is_scaled else term.operands


def formula(term: Term, is_top: bool = True) -> Text:
    """A part that has a name is written by that name."""
    if term.name and not (is_top and term.op):
        is_old = not term.op and term.name in _IN_WORDS
        return Text(("old " if is_old else "") + in_words(term.name))
    if not term.op:
        return constant(term.value) or Text("a tensor")
    parts = [formula(x, False) for x in _in_order(term)]
    if term.op == "-" and len(parts) == 1:
        x = parts[0].bound(NEGATION + 1 if parts[0].words[0] == "−" else PRODUCT)
        return Text("−" + x.words, min(x.binding, NEGATION), "-" + x.latex)
    if (sign := term.op.replace("**", "^")) in ARITHMETIC and len(parts) == 2:
        return between(parts[0], ON_PAPER.get(sign, sign), parts[1], ARITHMETIC[sign][1])
    if term.op == "sqrt":
        return root(parts[0])
    return called(term.op, chained(parts, ", ", ", "))


def arithmetic(term: Term, gradient: Place | None, is_top: bool = True) -> Expression:
    """The same with numbers. The gradient's is a link to where it was made."""
    is_whole = all(x.value is not None for x in term.operands)
    if not term.op or not is_whole or (term.name and not is_top):
        return Number(term.value, gradient if term.name == GRADIENT else None)
    parts = [arithmetic(x, gradient, False) for x in _in_order(term)]
    if term.op == "-" and len(parts) == 1:
        return expression.negated(parts[0])
    if (sign := term.op.replace("**", "^")) in ARITHMETIC and len(parts) == 2:
        return expression.operation(parts[0], sign, parts[1])
    if term.op == "sqrt":
        return expression.root(parts[0])
    return expression.call_of(term.op, parts, lambda *_: term.value)
