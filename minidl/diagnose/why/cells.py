"""The arithmetic behind one cell of one op's result."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from minidl.core.features.display import Displayable
from minidl.diagnose.why import arithmetic, probe
from minidl.diagnose.why.arithmetic import cell_name, factor, terms_of
from minidl.diagnose.why.nudge import Check
from minidl.diagnose.why.probe import ByOperand, Function, Index, holding
from minidl.diagnose.why.worked import run_definition
from minidl.engine import Array, Family, Node, Tensor, apply, array_of, rules
from minidl.graph.run import Run
from minidl.graph.text import call_text, number

_MOST_NAMED = 6  # operands, or cells of one


class Source(NamedTuple):
    """The cells of one tensor that took part."""

    name: str
    mask: Array

    @property
    def cells(self) -> list[Index]:
        return [tuple(index) for index in np.argwhere(self.mask).tolist()]

    def __str__(self) -> str:
        count = np.count_nonzero(self.mask)
        if count > _MOST_NAMED:
            return f"{count:,} cells of {self.name}"
        return ", ".join(cell_name(self.name, index) for index in self.cells)


@dataclass(repr=False)
class Why(Displayable):
    """The answer for one cell. Print it, or read its fields."""

    cell: str  # such as "W.grad[2, 2]"
    value: Any
    arithmetic: str
    # By the position of the op's input. For a gradient, the op's output and then the incoming
    # gradient follow the inputs.
    sources: dict[int, Source] = field(default_factory=dict)
    terms: Array | None = None  # (count, 2): a value or an incoming gradient, and its slope
    parts: list[Why] = field(default_factory=list)  # one for each use of a tensor used many times
    check: Check | None = None
    nudged: str = ""
    notes: list[str] = field(default_factory=list)  # those of its Run
    # For its picture: the run, the node, the cell, and whether the gradient was asked for.
    asked: tuple[Run, Node, Index, bool] | None = None

    @property
    def question(self) -> str:
        return f"Why is {self.cell} = {number(self.value, 4)}?"

    @property
    def check_text(self) -> str:
        if self.check is None:
            return ""
        if self.check.verdict in ("not finite", "no float64"):
            return f"No check: {self.check.text}"
        return f"Check: nudge {self.nudged} up and down a little, and the loss {self.check.text}"

    def __repr__(self) -> str:
        parts = [f"{part.cell}: {part.arithmetic}" for part in self.parts]
        check = [self.check_text] if self.check else []
        used = "; ".join(map(str, self.sources.values()))
        cells = [f"Cells used: {used}"] if 0 < len(self.sources) <= _MOST_NAMED else []
        return "\n  ".join([self.question, self.arithmetic, *cells, *parts, *check, *self.notes])


def value_cell(
    node: Node, operands: Sequence[Any], names: Sequence[str], out: Tensor, name: str, index: Index
) -> Why:
    """Explain `out[index]`, where `out` is what the op of `node` made of these operands."""
    op, value = node.op, array_of(out)[index].item()
    answer = Why(cell_name(name, index), value, "")
    with probe.aside():
        if op.family.is_elementwise and operands:
            masks, text = _elementwise(node, operands, index)
        else:
            masks, text = _traced(node, operands, names, index, answer)
    answer.sources = {k: Source(names[k], mask) for k, mask in masks.items() if mask.any()}
    answer.arithmetic = f"{text} = {number(value, 4)}"
    return answer


def _elementwise(node: Node, operands: Sequence[Any], index: Index) -> tuple[ByOperand, str]:
    cell = probe.one_cell(node.shape, index)
    arrays = {k: np.asarray(x) for k, x in enumerate(operands) if x is not None}
    values = [np.broadcast_to(array, node.shape)[index] for array in arrays.values()]
    masks = {
        k: probe.copied_into(cell, a.shape)
        for k, a in arrays.items()
        if isinstance(operands[k], Tensor)
    }
    if node.op.symbol and len(values) == 1:
        return masks, f"{node.op.symbol}{factor(values[0])}"
    if sign := arithmetic.sign_of(node.op):
        text = f" {sign} ".join(map(factor, values))
        return masks, f"({text})" if node.dtype.kind == "b" else text
    written = dict(zip(arrays, map(number, values), strict=True))
    return masks, call_text(node, [written.get(k) for k in range(len(operands))], attributes=False)


def _traced(
    node: Node, given: Sequence[Any], names: Sequence[str], index: Index, answer: Why
) -> tuple[ByOperand, str]:
    op = node.op

    def f(operands: Sequence[Any]) -> Tensor:
        return apply(op, operands, node.attrs)

    data = [
        k
        for k, x in enumerate(given)
        if isinstance(x, Tensor) and op.inputs[op.slot_of(k)].name not in op.constant
    ]
    # Integers have no slopes, but the same op on floats moves them about in the same way.
    as_floats = data if node.dtype.kind not in "fc" else []
    operands = [
        holding(np.asarray(x, float), x) if k in as_floats else x for k, x in enumerate(given)
    ]
    wrt = [k for k in data if operands[k].dtype.kind in "fc"]
    masks: ByOperand = {}
    if op.family in (Family.REDUCTION, Family.INDEX_REDUCTION) and "axis" in node.attrs and data:
        masks = {data[0]: _reduced_cells(node, given[data[0]].shape, index)}
    with suppress(Exception):  # an op may have no gradient rule. What was found until then stands.
        is_known = bool(masks)
        masks = masks or _taking_part(f, operands, wrt, index)
        operands = probe.without_strays(operands, masks)
        slopes = probe.slopes(f, operands, wrt, index)
        slopes = {
            k: np.where(np.isnan(s) & ~masks.get(k, np.False_), 0, s) for k, s in slopes.items()
        }
        live = [k for k in slopes if k in masks and masks[k].any()]
        if linear := _linear_in(f, operands, {k: slopes[k] for k in live}, index):
            groups = [terms_of(np.asarray(given[k]), slopes[k], masks[k]) for k in linear]
            if arithmetic.adds_up(np.concatenate(groups), answer.value):
                answer.terms = np.concatenate(groups)
                if len(live) == 1 and answer.terms[:, 1].tolist() == [1]:
                    return masks, f"A copy of {_first(names[live[0]], masks[live[0]])}"
                return masks, " + ".join(map(_group_text, groups, range(len(groups))))
        if len(live) == 1 and _is_choice(slopes[k := live[0]], given[k], answer.value):
            winner = np.asarray(slopes[k] != 0)
            masks[k] = masks[k] if is_known else probe.rivals(f, operands, k, index) | winner
            among = arithmetic.listed(np.asarray(given[k])[masks[k]])
            return masks, f"Among {among}, {op.name} picks {_first(names[k], winner)}"
    with suppress(Exception):
        if text := _by_definition(node, given, index):
            return masks, text
    used = [(k, arithmetic.listed(np.asarray(given[k])[m])) for k, m in masks.items() if m.any()]
    if not used:
        present = [name for name, x in zip(names, given, strict=True) if x is not None]
        return {}, cell_name(f"{op.name}({', '.join(present[:_MOST_NAMED])})", index)
    if not any("[" in text for _, text in used):
        return masks, f"{op.name}({', '.join(text for _, text in used[:_MOST_NAMED])})"
    if len(used) == 1:
        return masks, f"{op.name} of {used[0][1]}"
    listed = [f"{text} from {names[k]}" for k, text in used[:_MOST_NAMED]]
    return masks, f"{op.name} of {', '.join(listed)}"


def _taking_part(f: Function, operands: Sequence[Any], wrt: list[int], index: Index) -> ByOperand:
    try:
        return probe.taking_part(f, operands, wrt, index)
    except Exception:  # it refuses random operands, so the real ones must do
        return {k: np.asarray(s != 0) for k, s in probe.slopes(f, operands, wrt, index).items()}


def _by_definition(node: Node, operands: Sequence[Any], index: Index) -> str | None:
    """The arithmetic of a tuned kernel, from the last steps of its plain definition."""
    run = run_definition(node, operands)
    if run is None:
        return None
    last, cell = run.source(run.root, index)
    if not last.inputs:
        return None
    if last.op.family.is_elementwise:
        return run.written(last, cell)
    names = [x.op.name if isinstance(x, Node) and x.inputs else "its input" for x in last.inputs]
    _, text = _traced(
        last, run.operands(last), names, cell, Why("", array_of(run.values[last])[cell], "")
    )
    earlier = [x.op.name for x in last.parents if x.inputs and x.op.plain]
    return f"After {earlier[0]}: {text}" if earlier else text


def _reduced_cells(node: Node, shape: tuple[int, ...], index: Index) -> Array:
    gone = rules.axes(node.attrs["axis"], len(shape))
    kept = [1 if axis in gone else size for axis, size in enumerate(shape)]
    return np.broadcast_to(probe.one_cell(node.shape, index).reshape(kept), shape)


def _linear_in(f: Function, operands: Sequence[Any], slopes: ByOperand, index: Index) -> list[int]:
    """Operands whose cells, times their slopes, add up to the cell whatever their values are.

    In x @ W + b those are x and b: the cells of W are the slopes of x.
    """

    def holds(chosen: Sequence[int], trial: Sequence[Any]) -> bool:
        terms = [terms_of(array_of(trial[k]), slopes[k], slopes[k] != 0) for k in chosen]
        return arithmetic.adds_up(np.concatenate(terms), array_of(f(trial))[index])

    live = list(slopes)
    for chosen in dict.fromkeys(map(tuple, [live[:1] + live[2:], live, live[:1]])):
        trials = [probe.randomized(operands, chosen)]
        if len(chosen) == 1 and np.count_nonzero(slopes[k := chosen[0]]) == 1:
            # A lone cell may be a copy, or may only have won by chance. Make it lose.
            rest = trials[0][k]
            lone = (
                holding(np.where(slopes[k] != 0, v, array_of(rest)), rest) for v in (0.01, 0.99)
            )
            trials = [[*operands[:k], x, *operands[k + 1 :]] for x in lone]
        if chosen and all(holds(chosen, trial) for trial in trials):
            return list(chosen)
    return []


def _is_choice(slope: Array, x: Tensor, value: Any) -> bool:
    return bool(slope[slope != 0].tolist() == [1] and np.asarray(x)[slope != 0] == value)


def _group_text(terms: Array, place: int) -> str:
    is_bias = place > 0 and terms[:, 1].tolist() == [1]
    return factor(terms[0, 0]) if is_bias else arithmetic.weighted_sum(terms)


def _first(name: str, mask: Array) -> str:
    return cell_name(name, [int(i) for i in np.unravel_index(mask.argmax(), mask.shape)])
