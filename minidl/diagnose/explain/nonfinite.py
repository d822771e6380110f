"""Where a NaN or an infinity came from, and how to write that step safely."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minidl.core.autodiff import Handoff
from minidl.core.features.dtypes import Array
from minidl.core.node import Leaf, Node
from minidl.core.op import Op
from minidl.core.tensor import Tensor
from minidl.diagnose.finding import Finding
from minidl.graph.recording import Recording

_LOG = (
    "The logarithm of 0 is -inf, and of a negative number NaN. For probabilities, use log_softmax "
    "or a loss that takes logits. Otherwise keep its input above 0, as in (x + 1e-8).log() or "
    "x.clamp(min=1e-8).log()."
)
_ROOT = (
    "A root is NaN below 0, and infinitely steep at 0. Keep its input above 0, as in "
    "(x + 1e-8).sqrt() or x.clamp(min=1e-8).sqrt()."
)
_ARC = (
    "It is NaN outside -1 to 1, and infinitely steep at both ends. Keep its input inside, as in "
    "x.clamp(-1 + 1e-6, 1 - 1e-6)."
)
_BY_ZERO = "This divides by zero. Add a little to the divisor, as in a / (b + 1e-8)."
_SPREAD = "The spread of a single number is 0 / 0. Give it two or more, or pass correction=0."
_OWN_OP = "Its formula has no finite answer there. Keep its input in range, as with x.clamp(...)."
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
    "div": _BY_ZERO,
    "reciprocal": _BY_ZERO,
    "remainder": _BY_ZERO,
    "floor_divide": _BY_ZERO,
    "asin": _ARC,
    "acos": _ARC,
    "atanh": _ARC,
    "var": _SPREAD,
    "std": _SPREAD,
    "full": "It is written in the code. Fill with a finite number.",
    "compiled": "It arose inside. To find the op, explain the uncompiled function's result.",
    "softmax": _MASKED,
    "log_softmax": _MASKED,
    "mean": "The mean of no elements is 0 / 0. Check that the selection is not empty.",
    "cross_entropy": "With every label ignored, the mean loss is 0 / 0. Skip such a batch.",
}
_UNUSED_BRANCH = (
    "In the unused branch of `where` the gradient is 0, but 0 times an infinite slope is NaN. "
    "Make that branch's input safe too, as in md.where(ok, {0}, other)."
)
_GUARDED = {"div": "a / md.where(ok, b, 1.0)", "pow": "md.where(ok, x, 1.0) ** p"}


def first_bad_cell(array: Array) -> tuple[int, ...]:
    """The first NaN, or else the first infinity."""
    bad = np.isnan(array) if np.isnan(array).any() else np.isinf(array)
    return tuple(map(int, np.unravel_index(np.argmax(bad), array.shape)))


def cell_text(array: Array, cell: tuple[int, ...]) -> str:
    value = "NaN" if np.isnan(array[cell]) else f"{array[cell]}"
    return f"{value} at {list(cell)}" if cell else value


def operands_text(inputs: Sequence[Any], out: Array, cell: tuple[int, ...]) -> str:
    """For an elementwise op, the numbers that went into one cell."""
    arrays = (x._array if isinstance(x, Tensor) else x for x in inputs if x is not None)
    return " and ".join(f"{np.broadcast_to(array, out.shape)[cell]:.4g}" for array in arrays)


def safe_form(op: Op) -> str:
    return SAFE_FORMS.get(op.name, _OVERFLOW) if op.builtin else _OWN_OP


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

    tainted.reverse()  # into running order
    data = [n for n in tainted if isinstance(n, Leaf) and np.isposinf(values[n]._array.real).any()]
    sources = [node for node in tainted if not is_written_out(node)]
    suspects = data or sources or tainted
    return suspects[0] if suspects else None


def _forward_finding(recording: Recording, node: Node) -> Finding:
    array, name = recording.values[node]._array, recording.names[node].text
    cell = first_bad_cell(array)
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
    return Finding("not finite", f"{text}.", safe_form(node.op), cell, node.location)


def _source_in_backward(recording: Recording) -> Handoff | None:
    """The first bad handoff that goes on to spoil a leaf's gradient."""
    grads = recording.grads
    spoiled: set[Node] = {x for x in grads if isinstance(x, Leaf) and _is_bad(grads[x])}
    first = None
    for handoff in (step.handoff for step in reversed(recording.steps) if step.handoff):
        if handoff.node.inputs[handoff.position] not in spoiled or not _is_bad(handoff.total):
            continue
        if _is_bad(handoff.piece):
            first = handoff
            spoiled.add(handoff.node)
        elif first is None:  # finite pieces can add up to an infinity
            first = handoff
    return first


def _guarded(op: Op) -> str:
    """The op, written with a harmless number wherever its result will not be used."""
    x = f"md.where(ok, x, {0.0 if SAFE_FORMS.get(op.name) is _ARC else 1.0})"
    return _GUARDED.get(op.name, f"{x}.{op.name}()") if op.builtin else f"{op.name}({x})"


def _backward_finding(recording: Recording, handoff: Handoff) -> Finding:
    node, array = handoff.node, handoff.total._array
    cell, source = first_bad_cell(array), recording.names[node.inputs[handoff.position]].text
    text = f"The loss is finite, but {node.op.name} hands {source} a gradient of "
    advice = safe_form(node.op)
    if array.shape == node.shape and node.op.family.is_elementwise:
        after = {node}
        for later in recording.nodes:
            if after.intersection(later.parents):
                after.add(later)
        if handoff.incoming._array[cell] == 0 and any(n.op.name == "where" for n in after):
            advice = _UNUSED_BRANCH.format(_guarded(node.op))
    return Finding("not finite", f"{text}{cell_text(array, cell)}.", advice, cell, node.location)
