"""The arithmetic behind one cell of one op's result."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from minidl.core.features.display import Displayable
from minidl.diagnose.indexing import (
    Index,
    broadcast_from,
    cell_name,
    copied_into,
    one_cell,
    reduced_cells,
)
from minidl.diagnose.why import arithmetic, derivation, probe
from minidl.diagnose.why.arithmetic import Marked, terms_of
from minidl.diagnose.why.expression import (
    SUM,
    Expression,
    Number,
    Piece,
    Place,
    equation,
    signed,
    sum_of,
    text_of,
    within,
)
from minidl.diagnose.why.nudge import Check
from minidl.diagnose.why.probe import ByOperand, Function, holding
from minidl.diagnose.why.worked import Worked, call_cell
from minidl.engine import Array, Family, Node, Tensor, apply, array_of
from minidl.graph.run import Run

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
    # The arithmetic again, with the cell that each number came from. If it is a sum of incoming
    # gradients times slopes, `turned` has it too, with the slopes first.
    pieces: list[Piece] = field(default_factory=list)
    turned: list[Piece] = field(default_factory=list)
    place: Place | None = None  # the cell that it explains
    seed: Place | None = None  # the incoming gradient, if it is 1 and the arithmetic leaves it out
    legend: str = ""  # which of its numbers are the formula's named parts

    def write(self, *pieces: Piece | str) -> Why:
        self.pieces = [Piece(piece) if isinstance(piece, str) else piece for piece in pieces]
        self.arithmetic = text_of(self.pieces)
        return self

    def add(self, words: str) -> None:
        self.turned = self.turned and [*self.turned, Piece(words)]
        self.write(*(self.pieces or [Piece(self.arithmetic)]), words)

    @property
    def question(self) -> str:
        return f"Why is {self.cell} = {signed(self.value, 4)}?"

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
    answer = Why(cell_name(name, index), array_of(out)[index].item(), "", place=Place(node, index))
    with probe.aside():
        if node.op.family.is_elementwise and operands:
            masks = _elementwise(node, operands, index, answer)
        else:
            masks = _traced(node, operands, names, index, answer)
    answer.sources = {k: Source(names[k], mask) for k, mask in masks.items() if mask.any()}
    if answer.sources and not any(piece.place for piece in answer.pieces):  # leave a way onward
        k, source = next(iter(answer.sources.items()))
        place = Marked(node.inputs[k], array_of(operands[k]), source.mask).place(-1)
        answer.write(
            *answer.pieces, ". It depends on ", Piece(cell_name(names[k], place.cell), place)
        )
    return answer


def _elementwise(node: Node, operands: Sequence[Any], index: Index, answer: Why) -> ByOperand:
    def cell_of(x: Any, source: Any) -> Number:
        if not isinstance(x, Tensor):
            return Number(x)
        own = broadcast_from(index, x.shape)
        return Number(array_of(x)[own], Place(source, own))

    has_definition = node.op.as_written or node.op.plain
    if not (has_definition and _by_definition(node, operands, index, answer)):
        pairs = zip(operands, node.inputs, strict=True)
        numbers = [None if x is None else cell_of(x, source) for x, source in pairs]
        written = call_cell(node, numbers)
        answer.write(*equation(within(written, SUM), answer.value))
    cell = one_cell(node.shape, index)
    return {k: copied_into(cell, x.shape) for k, x in enumerate(operands) if isinstance(x, Tensor)}


def _traced(
    node: Node, given: Sequence[Any], names: Sequence[str], index: Index, answer: Why
) -> ByOperand:
    op = node.op

    def f(operands: Sequence[Any]) -> Tensor:
        return apply(op, operands, node.attrs)

    def marked(k: int) -> Marked:
        return Marked(node.inputs[k], np.asarray(given[k]), masks[k])

    def chosen(k: int, mask: Array) -> Piece:
        place = marked(k)._replace(mask=mask).place(0)
        return Piece(cell_name(names[k], place.cell), place)

    result = f" = {signed(answer.value, 4)}"
    data = [
        k for k, x in enumerate(given) if isinstance(x, Tensor) and op.name_of(k) not in op.constant
    ]
    # Integers have no slopes, but the same op on floats moves them about in the same way.
    as_floats = data if node.dtype.kind not in "fc" else []
    operands = [
        holding(np.asarray(x, float), x) if k in as_floats else x for k, x in enumerate(given)
    ]
    wrt = [k for k in data if operands[k].dtype.kind in "fc"]
    masks: ByOperand = {}
    if op.family in (Family.REDUCTION, Family.INDEX_REDUCTION) and "axis" in node.attrs and data:
        masks = {data[0]: reduced_cells(node, given[data[0]].shape, index)}
    with suppress(Exception):  # an op may have no gradient rule. What was found until then stands.
        is_known = bool(masks)
        masks = masks or _taking_part(f, operands, wrt, index)
        operands = probe.without_strays(operands, masks)
        slopes = probe.slopes(f, operands, wrt, index)
        slopes = {
            k: np.where(np.isnan(s) & ~masks.get(k, np.False_), 0, s) for k, s in slopes.items()
        }
        live = [k for k in slopes if k in masks and masks[k].any()]
        if (op.as_written or op.loops) and _by_definition(node, given, index, answer):
            return masks
        if linear := _linear_in(f, operands, {k: slopes[k] for k in live}, index):
            groups = {k: terms_of(np.asarray(given[k]), slopes[k], masks[k]) for k in linear}
            if arithmetic.adds_up(terms := np.concatenate([*groups.values()]), answer.value):
                answer.terms = terms
                if len(live) == 1 and terms[:, 1].tolist() == [1]:
                    answer.write("A copy of ", chosen(live[0], masks[live[0]]), result)
                    return masks
                others = [marked(k) for k in live if k not in linear]
                parts = [_group(groups[k], marked(k), others, k > linear[0]) for k in linear]
                answer.write(*equation(sum_of(parts), answer.value))
                return masks
        if len(live) == 1 and _is_choice(slopes[k := live[0]], given[k], answer.value):
            winner = np.asarray(slopes[k] != 0)
            masks[k] = masks[k] if is_known else probe.rivals(f, operands, k, index) | winner
            among = marked(k).listed()
            answer.write("Among ", *among, f", {op.name} picks ", chosen(k, winner), result)
            return masks
    if not _by_definition(node, given, index, answer):
        used = {k: marked(k).listed() for k, mask in masks.items() if mask.any()}
        present = [name for name, x in zip(names, given, strict=True) if x is not None]
        whole = cell_name(f"{op.name}({', '.join(present[:_MOST_NAMED])})", index)
        whole = whole if present else f"It comes from no tensor: {op.name} makes it"
        answer.write(*(_made_of(op.name, used, names) if used else [whole]), result)
    return masks


def _made_of(op: str, used: dict[int, list[Piece]], names: Sequence[str]) -> list[Piece | str]:
    """For an op that cannot be written out: the numbers that went into it."""
    are_single = all(len(numbers) == 1 for numbers in used.values())
    listed: list[Piece | str] = []
    for k, numbers in list(used.items())[:_MOST_NAMED]:
        listed += [", ", *numbers, "" if are_single or len(used) == 1 else f" from {names[k]}"]
    return [f"{op}(", *listed[1:], ")"] if are_single else [f"{op} of ", *listed[1:]]


def _taking_part(f: Function, operands: Sequence[Any], wrt: list[int], index: Index) -> ByOperand:
    try:
        return probe.taking_part(f, operands, wrt, index)
    except Exception:  # it refuses random operands, so the real ones must do
        return {k: np.asarray(s != 0) for k, s in probe.slopes(f, operands, wrt, index).items()}


def _by_definition(node: Node, operands: Sequence[Any], index: Index, answer: Why) -> bool:
    """Write the cell as its op's definition has it. Where a textbook's overflows, as it ran."""
    places = {k: Place(x, ()) for k, x in enumerate(node.inputs) if isinstance(x, Node)}
    places = {} if node.op.loops else places  # what a turn reads is the last turn's, and no input
    for textbook in (True, False) if node.op.as_written else (False,):
        found = derivation.of_definition(node, operands, textbook)
        if found and write_worked(found, operands, places, index, answer):
            return True
    return False


def write_worked(
    found: derivation.Derivation,
    operands: Sequence[Any],
    places: dict[int, Place],
    index: Index,
    answer: Why,
) -> bool:
    with suppress(Exception):  # a learner's op may not take float64
        worked = Worked(found, operands, places)
        if written := worked.cell(index, answer.value):
            answer.write(*equation(written, answer.value))
            answer.legend, answer.seed = worked.legend, worked.seed
            return True
    return False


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


def _group(terms: Array, cells: Marked, others: list[Marked], is_later: bool) -> Expression:
    if is_later and terms[:, 1].tolist() == [1]:  # a bias
        return Number(terms[0, 0], cells.place(0))
    return arithmetic.weighted_sum(
        terms, cells.place, arithmetic.finder_of_slopes(terms[:, 1], others)
    )
