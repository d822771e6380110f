"""Why is this number what it is? The cells that it came from, the arithmetic, and a check.

A cell of a gradient is the sum over j of incoming[j] × ∂out[j]/∂input[i]. A cell of a value is
written as a sum of products whenever the op proves to be one. Autodiff supplies the slopes for
both, so a learner's own op is explained as well as any other.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, BoundsError, NoValueError
from minidl.diagnose.indexing import Index, cell_name, unravel
from minidl.diagnose.why.cells import Why, value_cell
from minidl.diagnose.why.expression import (
    ATOM,
    Expression,
    Number,
    Place,
    equation,
    signed,
    sum_of,
    text_of,
    within,
    worded,
)
from minidl.diagnose.why.gradient_cells import gradient_cell
from minidl.diagnose.why.nudge import Nudger
from minidl.engine import Handoff, Leaf, Node, Tensor, array_of
from minidl.graph.recording import record
from minidl.graph.run import Change, Run
from minidl.ops.labelling import Axis

_MOST_PARTS, _LONGEST_LABEL = 8, 20


def why(
    target: Any, *inputs: Any, of: Any = None, at: Any = (), grad: bool = False, **keywords: Any
) -> Why:
    """Explain one number of a computation. Nothing is changed, and no backward() is needed.

    `target` is a Run, a tensor, or a function or Module with its `inputs`. `of` is a tensor on
    the way, or its name; by default, the result. `at` is the cell; `grad` asks for its gradient.

    >>> w = md.tensor([2.0, 3.0], requires_grad=True)
    >>> loss = (w * md.tensor([4.0, 5.0])).sum()
    >>> md.why(loss).arithmetic
    '8 + 15 = 23'
    >>> md.why(loss, of=w, at=1, grad=True).check.verdict
    'agrees'
    """
    run = record(target, *inputs, backward=grad, **keywords)
    node = run.outputs[0] if of is None else run.find(of)
    name = run.names[node].text
    if run.values[node].is_symbolic:
        raise NoValueError(" ".join([f"{name} has no numbers to explain.", *run.notes]))
    index = _index(at, name, node.shape)
    node = run.find(node, with_gradient=grad)
    run = run.during(run.last_pass_at(node))
    explainer = Explainer(run)
    answer = explainer.gradient(node, index) if grad else explainer.value(node, index)
    answer.asked, answer.notes = (run, node, index, grad), list(run.notes)
    return answer


class Explainer:
    """Answers for the cells of one run."""

    def __init__(self, run: Run, namer: Callable[[Node], str] | None = None) -> None:
        self.run, self.nudger = run, Nudger(run)
        self._namer = namer or (lambda node: run.names[node].text)
        self._op_counts = Counter(x.op for x in run.nodes if not isinstance(x, Leaf))
        self.received: dict[Node, list[Handoff]] = defaultdict(list)
        self.changes: dict[Node, list[Change]] = defaultdict(list)
        for step in run.steps:
            if step.change:
                self.changes[step.node].append(step.change)
            if step.handoff:
                self.received[step.handoff.source].append(step.handoff)

    def name(self, x: Any) -> str:
        return self._namer(x) if isinstance(x, Node) else repr(x)

    def caption(self, node: Node) -> str:
        """For all that a node is handed. Only if that is its `.grad` may it be called so."""
        whole = node.inputs[0] if self._only_regroups_rows(node, as_gradient=True) else node
        name = f"{self.name(whole)}.grad"
        if node in self.run.untrue:
            return f"{name} in this replay, not the real one"
        return f"{name}, so far" if self.changes[node] else name

    def cell(self, node: Node, index: Index, suffix: str = "") -> str:
        """Such as weights[0, “sat”, “cat”]: by label, along the axes that have them."""
        while self._only_regroups_rows(node, bool(suffix)):
            flat, node = np.ravel_multi_index(index, node.shape), node.inputs[0]
            index = unravel(flat, node.shape)
        axes = self.run.axis_table[node].axes
        return cell_name(self.name(node) + suffix, list(map(_label, axes, index)))

    def _only_regroups_rows(self, node: Node, as_gradient: bool) -> bool:
        """Then a cell of `scores.reshape(-1, 6)` is best called a cell of `scores`."""
        if isinstance(node, Leaf) or node.op.axes != "reshapes" or self.run.names[node].is_own:
            return False
        (whole,) = node.inputs
        has_all = not as_gradient or len(self.received[whole]) == 1
        return bool(has_all and node.shape and node.shape[-1:] == whole.shape[-1:])

    def giver(self, use: Handoff) -> str:
        """Who hands this gradient on: the learner's name, or else the op's if that is clear."""
        node = use.node
        is_clear = not self.run.names[node].is_own and self._op_counts[node.op] == 1
        name = node.op.name if is_clear else self.name(node)
        is_repeated = node.inputs.count(use.source) > 1
        return f"{name} (operand {use.position + 1})" if is_repeated else name

    def operands(self, node: Node) -> list[Any]:
        return [self.run.values[x] if isinstance(x, Node) else x for x in node.inputs]

    def value(self, node: Node, index: Index) -> Why:
        result, name = self.run.values[node], self.name(node)
        if isinstance(node, Leaf):
            kind = "a parameter" if node in self.run.parameters else "an input"
            value = array_of(result)[index].item()
            given = f"It was given: {name} is {kind}."
            return Why(self.cell(node, index), value, given, place=Place(node, index))
        names = [self.name(x) for x in node.inputs]
        answer = value_cell(node, self.operands(node), names, result, name, index)
        answer.cell = self.cell(node, index)
        return answer

    def piece(self, use: Handoff, index: Index, check: bool = True) -> Why:
        """What one use of a tensor hands to one of its cells."""
        node, source = use.node, use.source
        operands = [*self.operands(node), self.run.values[node]]
        names = [self.name(x) for x in (*node.inputs, node)]
        answer = gradient_cell(use, operands, names, index)
        answer.cell, answer.nudged = self.cell(source, index, ".grad"), self.cell(source, index)
        is_share = len(self.received[source]) > 1
        answer.place = Place(source, index, True, use if is_share else None)
        if is_share:
            answer.cell = f"the share of {answer.cell} from {self.giver(use)}"
            answer.nudged += f", only where {self.giver(use)} uses it,"
        elif self.changes[source]:
            answer.cell += ", so far,"
        self._mark_if_doubtful(answer, None if is_share else source, index)
        if check:
            answer.check = self.nudger.check(source, index, use if is_share else None)
        return answer

    def gradient(
        self, node: Node, index: Index, check: bool = True, upto: Handoff | None = None
    ) -> Why:
        """A cell's whole gradient, or its running sum just after the handoff `upto`."""
        answer = self._handed(node, index, check, upto)
        for change in () if upto else self.changes[node]:
            before, after = (array_of(x)[index].item() for x in (change.before, change.after))
            answer.cell, answer.value = self.cell(node, index, ".grad"), after
            answer.add(". " + change_text(change.cause, before, after))
            answer.terms = None
        return answer

    def _handed(self, node: Node, index: Index, check: bool, upto: Handoff | None) -> Why:
        uses = self.received[node]
        count = next((i + 1 for i, use in enumerate(uses) if use is upto), len(uses))
        if len(uses) == 1 or count == 1:
            return self.piece(uses[0], index, check)
        name = self.name(node)
        cell = self.cell(node, index, ".grad")
        if not uses:
            seeds = self.run.passes[-1].seeds
            value = array_of(seeds.get(node, self.run.grads[node]))[index].item()
            how = f": raise {name} by 1, and it rises by 1."
            if value != 1 or node.spec.numel != 1:
                how = ", with the gradient that it was given."
            return Why(cell, value, f"Backward starts here{how}", place=Place(node, index, True))
        value = array_of(uses[count - 1].total)[index].item()
        listed = uses[:count] if count <= _MOST_PARTS else uses[count - 1 : count]

        def share(x: Tensor, origin: str, use: Handoff | None) -> Expression:
            amount = Number(array_of(x)[index], use and Place(node, index, True, use))
            return worded("", within(amount, ATOM), f" from {origin}")

        shares = [share(use.piece, self.giver(use), use) for use in listed]
        if (earlier := listed[0].earlier) is not None:
            shares.insert(0, share(earlier, f"{count - 1} earlier uses", None))
        answer = Why(
            cell, value, "", place=Place(node, index, True) if count == len(uses) else None
        )
        answer.write(*equation(sum_of(shares), value))
        answer.parts = [self.piece(use, index, check=False) for use in listed]
        answer.nudged = self.cell(node, index)
        if count < len(uses):  # only the whole sum is the slope of anything
            answer.cell += ", so far,"
            return answer
        self._mark_if_doubtful(answer, node, index)
        if check:
            answer.check = self.nudger.check(node, index)
        return answer

    def _mark_if_doubtful(self, answer: Why, node: Node | None, index: Index) -> None:
        """A replay that differs from the real tensors may show a gradient that never was."""
        answer.cell += " in this replay" if self.run.is_doubtful else ""
        if node and (real := self.run.untrue.get(node)) is not None:
            answer.add(f". The real one is {signed(array_of(real)[index], 4)}.")


def _label(axis: Axis, place: int) -> int | str:
    label = str(place if axis.labels is None else axis.labels[place])
    if label == str(place):
        return place
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in label[:_LONGEST_LABEL])
    return f"“{shown}{'…' * (len(label) > _LONGEST_LABEL)}”"


def change_text(cause: str, before: Any, after: Any) -> str:
    if cause == "hook":
        return f"A hook then turned {signed(before, 4)} into {signed(after, 4)}."
    added = text_of(equation(sum_of([Number(before), Number(after - before)]), after))
    if cause == "earlier passes":
        return f"That was added to what .grad still held from earlier passes: {added}."
    return f"Ops from before the recording handed it more: {added}."


def _index(at: Any, name: str, shape: Sequence[int]) -> Index:
    try:
        index = tuple(map(operator.index, at if isinstance(at, tuple | list) else [at]))
    except TypeError:
        raise ArgumentError(
            f"at= names one cell with integers, as in (0, 2), not {at!r}."
        ) from None
    if not index and all(size == 1 for size in shape):
        index = (0,) * len(shape)
    if len(index) != len(shape) or not all(-n <= i < n for i, n in zip(index, shape, strict=True)):
        raise BoundsError(f"{name} is {shape}, so at={at!r} is not one of its cells.")
    return tuple(i % n for i, n in zip(index, shape, strict=True))
