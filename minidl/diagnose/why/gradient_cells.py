"""The arithmetic behind one cell of a gradient that an op hands back."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minidl import engine
from minidl.autograd.differences import STEP, measure_slopes
from minidl.diagnose.indexing import Index, cell_name, copied_into, one_cell
from minidl.diagnose.why import arithmetic, derivation, probe
from minidl.diagnose.why.arithmetic import Marked
from minidl.diagnose.why.cells import Source, Why, write_worked
from minidl.diagnose.why.expression import Piece, Place, equation, signed
from minidl.diagnose.why.probe import ByOperand, holding, widened
from minidl.engine import Array, Handoff, Node, Tensor, apply, array_of


def gradient_cell(use: Handoff, values: Sequence[Any], names: Sequence[str], index: Index) -> Why:
    """Explain one cell of what `use` handed back. `values`: the op's inputs, then its output."""
    node, value = use.node, array_of(use.piece)[index].item()
    read = set(probe.rule_inputs(node, use.position))
    operands = [x if k in read else None for k, x in enumerate(values)] + [use.incoming]
    incoming, last = array_of(use.incoming), len(values)
    with probe.aside():
        masks, slopes = {last: np.zeros(node.shape, bool)}, np.zeros(node.shape)
        with suppress(Exception):  # a learner's rule need not have a gradient of its own
            masks, slopes = _slopes_by_rule(use, operands, index)
        terms = arithmetic.terms_of(incoming, slopes, masks[last])
        is_true = arithmetic.adds_up(terms, value)
        is_real = "c" not in (node.dtype.kind, use.piece.dtype.kind)
        if is_real and not (is_true and len(terms)):
            with suppress(Exception):  # the kernel may take nothing but float32
                slopes = _slopes_by_kernel(use, values[:-1], index)
                masks[last] = masks[last] | (np.nan_to_num(slopes) != 0)
                terms = arithmetic.terms_of(incoming, slopes, masks[last])
                is_true = arithmetic.adds_up(terms, value)
        named = [*names, f"{names[-1]}.grad"]
        sources = {k: Source(named[k], mask) for k, mask in masks.items() if mask.any()}
        cell = cell_name(f"{names[use.position]}.grad", index)
        answer = Why(cell, value, "", sources, terms if is_true else None)
        if is_true and len(terms) and _by_its_formula(use, values, index, answer):
            return answer

    nodes = [*node.inputs, node]
    arrived = Marked(node, incoming, np.asarray(masks[last]), grad=True)
    others = [
        Marked(nodes[k], array_of(values[k]), s.mask) for k, s in sources.items() if k != last
    ]
    slope = arithmetic.finder_of_slopes(terms[:, 1], others)

    def chain_rule(turned: bool = False) -> list[Piece]:
        total = value if is_true else terms.prod(axis=1).sum()
        return equation(arithmetic.weighted_sum(terms, arrived.place, slope, turned), total)

    if not is_true:
        wrong = f"The rule of {node.op.name} returned {signed(value, 4)}"
        if not is_real:
            return answer.write(wrong)
        return answer.write(wrong, ", but the chain rule gives ", *chain_rule())
    if not len(terms):
        return answer.write(f"No cell of {names[-1]} moves with it, so it gets 0")
    answer.turned = chain_rule(turned=True)
    return answer.write(*chain_rule())


def _by_its_formula(use: Handoff, values: Sequence[Any], index: Index, answer: Why) -> bool:
    """Write the cell as the rule has it, where a bare slope would hide how that comes about."""
    node, found = use.node, derivation.of_rule(use, values)
    if found.result is not found.raw or not found.raw.inputs:
        return False
    is_curve = node.op.builtin and node.op.family.is_elementwise and len(found.nodes) > 1
    if not (found.is_textbook or is_curve) or not found.raw.op.family.is_elementwise:
        return False
    places = {k: Place(x, ()) for k, x in enumerate([*node.inputs, node]) if isinstance(x, Node)}
    places[len(values)] = Place(node, (), grad=True)
    return write_worked(found, [*values, use.incoming], places, index, answer)


def _slopes_by_rule(use: Handoff, operands: list[Any], index: Index) -> tuple[ByOperand, Array]:
    """A rule is linear in the incoming gradient, so its slopes for that are the op's own."""
    node, last = use.node, len(operands) - 1
    tensors = [k for k, x in enumerate(operands) if isinstance(x, Tensor)]
    if node.op.family.is_elementwise and use.raw.shape == node.shape:
        copies = np.broadcast_to(one_cell(use.piece.shape, index), node.shape)
        ones = holding(np.ones(node.shape, node.dtype), use.incoming)
        saved = [holding(array_of(x), x) if isinstance(x, Tensor) else x for x in operands[:-1]]
        slopes = array_of(probe.run_rule(node, use.position, [*saved, ones]))
        return {k: copied_into(copies, operands[k].shape) for k in tensors}, slopes

    def f(others: Sequence[Any]) -> Tensor:
        return engine.reduce_to_input(
            probe.run_rule(node, use.position, others), node, use.position
        )

    masks: ByOperand = {}
    with suppress(Exception):  # without a second derivative, only the gradient's cells are known
        masks = probe.taking_part(
            f, operands, [k for k in tensors if operands[k].dtype.kind in "fc"], index
        )
    slopes = probe.slopes(f, probe.without_strays(operands, masks), [last], index)[last]
    masks[last] = masks.get(last, False) | (np.nan_to_num(slopes) != 0)
    return masks, slopes


def _slopes_by_kernel(use: Handoff, inputs: Sequence[Any], index: Index) -> Array:
    """The same slopes without the rule, by nudging the kernel's input in float64."""
    wide = [widened(x) if isinstance(x, Tensor) else x for x in inputs]
    nudged, start = wide[use.position], np.array(apply(use.node.op, wide, use.node.attrs))

    def rise(values: Array) -> Array:
        wide[use.position] = holding(values, nudged)
        return np.asarray(np.array(apply(use.node.op, wide, use.node.attrs)) - start)

    step = STEP * max(1, abs(array_of(nudged)[index]))
    return np.asarray(measure_slopes(rise, array_of(nudged), index, step).central)
