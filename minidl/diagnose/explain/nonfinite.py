"""Where a NaN or an infinity came from, and how to write that step safely."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minidl.diagnose.explain.case import Case
from minidl.diagnose.finding import Evidence, Finding
from minidl.diagnose.indexing import largest_cell
from minidl.engine import Array, Handoff, Leaf, Node, Op, Tensor, array_of
from minidl.graph.downstream import descendants
from minidl.graph.run import Run
from minidl.graph.text import number

_OWN_OP = "Its formula has no finite answer there. Keep its input in range, as with x.clamp(...)."
_OVERFLOW = "The numbers outgrew their dtype. Lower the learning rate, or scale the inputs down."
_UNUSED_BRANCH = (
    "In the unused branch of `where` the gradient is 0, but 0 times an infinite slope is NaN. "
    "Make that branch's input safe too, as in md.where(ok, {0}, other)."
)
_IN_WEIGHT = (
    "An earlier update put it there. Start again with a lower learning rate, inside "
    "`with md.detect_anomaly():`."
)
_BEFORE = {
    True: "It came from before what a replay can see: ops that need no gradient leave no history. "
    "To find the line, run the code inside `with md.record() as run:`, and explain that.",
    False: "It was there before the recording began. Record the lines that prepare it too, or, if "
    "the data has gaps, drop or fill them.",
}
_GUARDED = {"/": "a / md.where(ok, b, 1.0)", "**": "md.where(ok, x, 1.0) ** p"}


def first_bad_cell(array: Array) -> tuple[int, ...]:
    """The first NaN, or else the first infinity."""
    bad = np.isnan(array) if np.isnan(array).any() else np.isinf(array)
    return largest_cell(bad)


def cell_text(array: Array, cell: tuple[int, ...]) -> str:
    value = "NaN" if np.isnan(array[cell]) else f"{array[cell]}"
    return f"{value} at {list(cell)}" if cell else value


def operands_text(inputs: Sequence[Any], out: Array, cell: tuple[int, ...]) -> str:
    """For an elementwise op, the numbers that went into one cell."""
    arrays = (array_of(x) if isinstance(x, Tensor) else x for x in inputs if x is not None)
    return " and ".join(number(np.broadcast_to(array, out.shape)[cell], 4) for array in arrays)


def safe_form(op: Op) -> str:
    return op.advice or (_OVERFLOW if op.builtin else _OWN_OP)


def non_finite(case: Case) -> Iterator[Finding]:
    """The source of a NaN or inf in the loss, or else of one in a leaf's gradient."""
    run = case.alone
    if node := _source_in_forward(run):
        evidence = _around(array_of(run.values[node]), run.names[node].text)
        yield _forward_finding(run, node).about(case.shown_in(node), node, evidence)
    elif handoff := _source_in_backward(run):
        node, evidence = handoff.node, _around(array_of(handoff.total), "the gradient")
        yield _backward_finding(run, handoff).about(case.shown_in(node), node, evidence)


def _around(array: Array, name: str) -> Evidence:
    """A few rows and columns that hold the first bad cell."""
    table = np.atleast_2d(array)
    *outer, row, column = first_bad_cell(table)
    part = table[tuple(outer)][max(row - 5, 0) :, max(column - 7, 0) :][:6, :8]
    return Evidence(f"{name}, around that cell", part, wrong=~np.isfinite(part))


def _is_bad(x: Tensor) -> bool:
    return not np.isfinite(array_of(x)).all()


def _source_in_forward(run: Run) -> Node | None:
    # Only what reaches the loss counts: a mask's -inf that softmax turns into 0 is no mistake.
    values, reaching = run.values, set(run.outputs)
    tainted = []
    for node in reversed(run.nodes):
        if node in reaching and _is_bad(values[node]):
            tainted.append(node)
            reaching.update(node.parents)

    def is_written_out(node: Node) -> bool:
        """Whether its infinities were there already: in the code, the data or an input."""
        if np.isnan(array_of(values[node])).any():
            return False
        given = (*node.inputs, *node.attrs.values())
        is_typed = any(isinstance(x, float) and np.isinf(x) for x in given)
        is_data = isinstance(node, Leaf) and not values[node].requires_grad
        return is_typed or is_data or any(_is_bad(values[x]) for x in node.parents)

    tainted.reverse()  # into running order
    data = [
        n for n in tainted if isinstance(n, Leaf) and np.isposinf(array_of(values[n]).real).any()
    ]
    sources = [node for node in tainted if not is_written_out(node)]
    suspects = data or sources or tainted
    return suspects[0] if suspects else None


def _forward_finding(run: Run, node: Node) -> Finding:
    array, name = array_of(run.values[node]), run.names[node].text
    cell = first_bad_cell(array)
    if isinstance(node, Leaf):
        advice = _IN_WEIGHT if node in run.parameters else _BEFORE[run.is_replay]
        return Finding(
            "not finite", f"{name} already holds {cell_text(array, cell)}.", advice, cell
        )
    text = f"{node.op.name} first made {cell_text(array, cell)}"
    if node.op.family.is_elementwise:
        inputs = [run.values[x] if isinstance(x, Node) else x for x in node.inputs]
        text += f", from {operands_text(inputs, array, cell)}"
    return Finding("not finite", f"{text}.", safe_form(node.op), cell, node.location)


def _source_in_backward(run: Run) -> Handoff | None:
    """The first bad handoff that goes on to spoil a leaf's gradient."""
    grads = run.grads
    spoiled: set[Node] = {x for x in grads if isinstance(x, Leaf) and _is_bad(grads[x])}
    first = None
    for handoff in (step.handoff for step in reversed(run.steps) if step.handoff):
        if handoff.source not in spoiled or not _is_bad(handoff.total):
            continue
        if _is_bad(handoff.piece):
            first = handoff
            spoiled.add(handoff.node)
        elif first is None:  # finite pieces can add up to an infinity
            first = handoff
    return first


def _guarded(op: Op) -> str:
    """The op, written with a harmless number wherever its result will not be used."""
    x = f"md.where(ok, x, {op.safe_input})"
    return _GUARDED.get(op.symbol or "", f"{x}.{op.name}()") if op.builtin else f"{op.name}({x})"


def _backward_finding(run: Run, handoff: Handoff) -> Finding:
    node, array = handoff.node, array_of(handoff.total)
    cell, source = first_bad_cell(array), run.names[handoff.source].text
    text = f"The loss is finite, but {node.op.name} hands {source} a gradient of "
    advice = safe_form(node.op)
    if array.shape == node.shape and node.op.family.is_elementwise:
        after = descendants([node], run.nodes)
        if array_of(handoff.incoming)[cell] == 0 and any(n.op.chooses for n in after):
            advice = _UNUSED_BRANCH.format(_guarded(node.op))
    return Finding("not finite", f"{text}{cell_text(array, cell)}.", advice, cell, node.location)
