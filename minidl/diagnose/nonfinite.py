"""Where a NaN or an infinity came from, and how to write that step safely."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minidl.core.autodiff import Handoff
from minidl.core.dtypes import Array
from minidl.core.node import Leaf, Node
from minidl.core.tensor import Tensor
from minidl.diagnose.finding import Finding
from minidl.graph.recording import Recording

_NEAR_ZERO = "Keep its input above 0, as in (x + 1e-8).{0}() or x.clamp(min=1e-8).{0}()."
_LOG = (
    "The logarithm of 0 is -inf, and of a negative number NaN. For probabilities, use log_softmax "
    "or a loss that takes logits. " + _NEAR_ZERO.format("log").replace("Keep", "Otherwise keep")
)
_ROOT = "A root is NaN below 0, and infinitely steep at 0. " + _NEAR_ZERO.format("sqrt")
_OVERFLOW = "The numbers outgrew their dtype. Lower the learning rate, or scale the inputs down."
_MASKED = "A row of only -inf has nothing to share out. Leave one entry of each row unmasked."
SAFE_FORMS = {
    "log": _LOG,
    "log1p": _LOG,
    "log2": _LOG,
    "log10": _LOG,
    "sqrt": _ROOT,
    "rsqrt": _ROOT,
    "pow": f"A fractional or negative power is a root or a division. {_ROOT}",
    "exp": "exp overflows above 88 in float32. Subtract the largest value first, as in "
    "(x - x.max()).exp(), or use softmax, logsumexp, sigmoid or softplus, which do.",
    "div": "This divides by zero. Add a little to the divisor, as in a / (b + 1e-8).",
    "softmax": _MASKED,
    "log_softmax": _MASKED,
    "mean": "The mean of no elements is 0 / 0. Check that the selection is not empty.",
    "cross_entropy": "With every label ignored, the mean loss is 0 / 0. Skip such a batch.",
}
_UNUSED_BRANCH = (
    "In the unused branch of `where` the gradient is 0, but 0 times an infinite slope is NaN. "
    "Make that branch's input safe too, as in md.where(ok, md.where(ok, x, 1.0).{0}(), other)."
)


def first_bad_cell(array: Array) -> tuple[int, ...] | None:
    """The first NaN, or else the first infinity."""
    for bad in (np.isnan(array), np.isinf(array)):
        if bad.any():
            return tuple(map(int, np.unravel_index(np.argmax(bad), array.shape)))
    return None


def cell_text(array: Array, cell: tuple[int, ...]) -> str:
    value = "NaN" if np.isnan(array[cell]) else f"{array[cell]}"
    return f"{value} at {list(cell)}" if cell else value


def operands_text(inputs: Sequence[Any], out: Array, cell: tuple[int, ...]) -> str:
    """For an elementwise op, the numbers that went into one cell."""
    arrays = (x._array if isinstance(x, Tensor) else x for x in inputs if x is not None)
    return " and ".join(f"{np.broadcast_to(array, out.shape)[cell]:.4g}" for array in arrays)


def safe_form(op_name: str) -> str:
    return SAFE_FORMS.get(op_name, _OVERFLOW)


def non_finite(recording: Recording) -> Iterator[Finding]:
    """The source of a NaN or inf in the loss, or else of one in a leaf's gradient."""
    if node := _source_in_forward(recording):
        yield _forward_finding(recording, node)
    elif handoff := _source_in_backward(recording):
        yield _backward_finding(recording, handoff)


def _is_bad(x: Tensor) -> bool:
    return not np.isfinite(x._array).all()


def _source_in_forward(recording: Recording) -> Node | None:
    # Only what reaches the loss counts: a mask's -inf that softmax turns into 0 is no mistake.
    values, reaching = recording.values, set(recording.outputs)
    tainted = []
    for node in reversed(recording.nodes):
        if node in reaching and _is_bad(values[node]):
            tainted.append(node)
            reaching.update(node.parents)

    def is_written_out(node: Node) -> bool:
        """Whether its infinities were there already: in the code, the data or an input."""
        if np.isnan(values[node]._array).any():
            return False
        given = (*node.inputs, *node.attrs.values())
        is_typed = any(isinstance(x, float) and np.isinf(x) for x in given)
        is_data = isinstance(node, Leaf) and not values[node].requires_grad
        return is_typed or is_data or any(_is_bad(values[x]) for x in node.parents)

    sources = [node for node in reversed(tainted) if not is_written_out(node)]
    data = [n for n in tainted if isinstance(n, Leaf) and np.isposinf(values[n]._array.real).any()]
    return next(iter(data[::-1] or sources or tainted[::-1]), None)


def _forward_finding(recording: Recording, node: Node) -> Finding:
    array, name = recording.values[node]._array, recording.names[node].text
    cell = first_bad_cell(array) or ()
    if isinstance(node, Leaf):
        advice = (
            "An earlier update put it there. Start again with a lower learning rate, inside "
            "`with md.detect_anomaly():`."
            if node in recording.parameters
            else "It came in with the data. Drop or fill such values before training."
        )
        return Finding(
            "not finite", f"{name} already holds {cell_text(array, cell)}.", advice, cell
        )
    text = f"{node.op.name} first made {cell_text(array, cell)}"
    if node.op.family.is_elementwise:
        inputs = [recording.values[x] if isinstance(x, Node) else x for x in node.inputs]
        text += f", from {operands_text(inputs, array, cell)}"
    return Finding("not finite", f"{text}.", safe_form(node.op.name), cell, node.location)


def _source_in_backward(recording: Recording) -> Handoff | None:
    """The first bad handoff that goes on to spoil a leaf's gradient."""
    spoiled = {node for node, grad in recording.grads.items() if _is_bad(grad)}
    spoiled -= {node for node in spoiled if not isinstance(node, Leaf)}
    first = None
    for handoff in (step.handoff for step in reversed(recording.steps) if step.handoff):
        if handoff.node.inputs[handoff.position] in spoiled and _is_bad(handoff.total):
            first = handoff if _is_bad(handoff.piece) else first or handoff
            spoiled |= {handoff.node} if _is_bad(handoff.piece) else set()
    return first


def _backward_finding(recording: Recording, handoff: Handoff) -> Finding:
    node, array = handoff.node, handoff.total._array
    cell, source = first_bad_cell(array) or (), recording.names[node.inputs[handoff.position]].text
    text = f"The loss is finite, but {node.op.name} hands {source} a gradient of "
    advice = safe_form(node.op.name)
    if array.shape == node.shape and node.op.family.is_elementwise:
        after = {node}
        for later in recording.nodes:
            after |= {later} if after.intersection(later.parents) else set()
        if handoff.incoming._array[cell] == 0 and any(n.op.name == "where" for n in after):
            advice = _UNUSED_BRANCH.format(node.op.name if len(node.inputs) == 1 else "log")
    return Finding("not finite", f"{text}{cell_text(array, cell)}.", advice, cell, node.location)
