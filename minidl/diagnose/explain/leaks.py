"""Do examples leak into each other? One example's result should depend on its own input alone.

Nudge half of the examples, and then the other half. If some cell of the prediction moves both
times, examples have met, and the first op with such a cell is where. Nobody says which axis counts
the examples, so it is enough that there is one along which they stay apart.
"""

from collections.abc import Iterator

import numpy as np

from minidl.diagnose.explain.answers import sees_later_keys, time_axis
from minidl.diagnose.explain.case import CannotCheck, Case, is_product
from minidl.diagnose.explain.influence import Nudged, goes_back, nudge
from minidl.diagnose.explain.loss_terms import pairings, predictions
from minidl.diagnose.explain.reshapes import TRANSPOSE, regroups
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Family, Node, ancestors
from minidl.graph.axes import labelling_for
from minidl.graph.text import number

_BATCH_FIRST = (
    "It takes the batch for time. Attention and recurrent layers expect (time, batch, features) "
    "unless they are made with batch_first=True. If time does come first, say so with "
    'md.label(x, "time", "batch", "feature").'
)


def leaks(case: Case) -> Iterator[Finding | str]:
    ends = predictions(case)
    starts = [x for x in case.entrances if len(x.shape) > 1 and not _is_positions(case, x)]
    if not ends or not starts:
        raise CannotCheck("no batch of examples goes into a layer")
    ends = [end for end in ends if end.spec.numel]
    if paired := pairings(case):
        yield (
            f"{paired[0].op.name} at {paired[0].location} holds results against each other. "
            "A contrastive loss means to."
        )
    largest = max(starts, key=lambda x: x.spec.numel)
    batches = [(x, _batch_axes(case, x, ends)) for x in starts if x.shape[0] == largest.shape[0]]
    if not any(axes for _, axes in batches):
        raise CannotCheck("that takes two examples or more, with a result for each")
    for start, axes in batches[:3]:
        if found := list(_leaks_from(case, start, axes, ends)):
            yield from found
            return


def _is_positions(case: Case, entrance: Node) -> bool:
    ids = case.tokens_of(entrance)
    return bool(
        ids and ids.shape and (np.diff(case.array(ids)) == 1).all() and not case.array(ids).min()
    )


def _batch_axes(case: Case, x: Node, ends: list[Node]) -> list[int]:
    """The axes that may count examples: the predictions have as many rows, or a multiple."""
    given = case.run.originals.get(case.tokens_of(x) or x)
    labels = labelling_for(given) if given is not None else None
    names = [axis.name for axis in labels.axes] if labels else []
    if "batch" in names:
        axes = [names.index("batch")]
    elif x.shape[0] == 1 or (len(x.shape) == 3 and x.shape[1] == 1 and not _is_filtered(case)):
        axes = []
    elif len(x.shape) == 3 and (time := _axis_of_time(case, x)) is not None:
        axes = [1 - time]
    elif len(x.shape) == 3 and sees_later_keys(case) and _keeps_both_axes(x, ends):
        axes = [0]  # time-first attention would have positions, or a mask, to give it an order
    else:
        axes = [0, 1] if len(x.shape) < 4 or not _is_filtered(case) else [0]
    shapes = [end.shape for end in ends if end.shape]
    sizes = {axis: x.shape[axis] for axis in axes if x.shape[axis] > 1}
    return [
        a for a, n in sizes.items() if any(s[0] % n == 0 or n in (*s[:2], *s[:-1]) for s in shapes)
    ]


def _is_filtered(case: Case) -> bool:
    return any(layer.op.channels_first for layer in case.first_layers)


def _keeps_both_axes(x: Node, ends: list[Node]) -> bool:
    return all(x.shape[:2] == end.shape[:2] and len(end.shape) == 3 for end in ends)


def _axis_of_time(case: Case, x: Node) -> int | None:
    """The one along which the targets are shifted, or along which a table of positions is added."""
    if (shifted := time_axis(case, x)) is not None:
        return shifted
    for node in sorted(case.after([x]) & case.hidden, key=lambda node: node.order):
        if node.shape[:2] != x.shape[:2] or len(node.shape) != 3:
            break
        if node is not x and node.op.symbol == "+":
            first, second, width = node.shape
            tables = {(second, width): 1, (1, second, width): 1, (first, 1, width): 0}
            return next((tables[y.shape] for y in node.parents if y.shape in tables), None)
    return None


def _halves(case: Case, start: Node, axis: int, ends: list[Node]) -> Nudged:
    half = np.random.default_rng(0).integers(0, 2, start.shape[axis]).astype(bool)
    half[0], half[1], half[-1] = True, False, False
    return nudge(case, start, axis, [half, ~half], ends)


def _leaks_from(
    case: Case, start: Node, axes: list[int], ends: list[Node]
) -> Iterator[Finding | str]:
    mixed: tuple[int, Node, Node] | None = None
    for axis in axes:
        nudged = _halves(case, start, axis, ends)
        end = next((end for end in ends if nudged.meet_in(end)), None)
        if end and nudged.meeting:
            mixed = mixed or (axis, nudged.meeting, end)
            reshape = _reshape_before(case, start, nudged.meeting)
            if reshape and sorted(reshape.shape) == sorted(reshape.parents[0].shape):
                break  # another axis can then stay apart by chance
        elif all(any(nudged.distance(end, k).any() for end in ends) for k in (0, 1)):
            if mixed and len(start.shape) == 3 and mixed[2].spec.numel % start.shape[0] == 0:
                yield (
                    f"{case.op_text(mixed[1])} mixes axis 0 of {case.name(start)} {start.shape}, "
                    "and keeps axis 1 apart. That is right for (time, batch, features). If the "
                    "batch comes first, pass batch_first=True."
                )
            if nudged.statistics:
                first = nudged.statistics[0]
                yield f"{first.op.name} at {first.location} is over the batch, as in a batch norm."
            return
    if mixed:
        yield from _verdict(case, start, *mixed)


def _reshape_before(case: Case, start: Node, op: Node) -> Node | None:
    """One that has regrouped the first axis."""
    reached = case.after([start])
    between = (x for x in ancestors([op], since=start.order) if x in reached)
    return next((x for x in between if regroups(x) and x.shape[0] != x.parents[0].shape[0]), None)


def _verdict(case: Case, start: Node, axis: int, op: Node, end: Node) -> Iterator[Finding | str]:
    if set(pairings(case)).intersection(ancestors([op])):
        return
    reshape = _reshape_before(case, start, op)
    competes = len(op.parents) == 1 and (
        goes_back(case, op) if op.op.family is Family.REDUCTION else op.shape == op.parents[0].shape
    )
    # Rows without a batch axis may be one example's: the words of a text, or the nodes of a graph.
    is_batch = len(start.shape) > 2 and max(len(x.shape) for x in op.parents) > 2
    if not (reshape or competes or (is_batch and (op in case.hidden or op in case.layers))):
        yield (
            f"{case.op_text(op)} at {op.location} mixes the rows of {case.name(start)}. That is "
            "right if they are parts of one example, and a leak if each is an example."
        )
        return
    count = start.shape[axis]
    moved = nudge(case, start, axis, [np.arange(count) == 0], [end]).distance(end)
    rows = (
        moved
        if not moved.ndim or moved.shape[0] % count == 0
        else moved.swapaxes(0, 1 % moved.ndim)
    )
    by_example = rows.reshape(count if rows.size % count == 0 else 1, -1).max(1)
    others = np.arange(len(by_example)) > 0
    what = (
        f"changing only example 0 of {case.name(start)} moves the results of "
        f"{np.count_nonzero(by_example[1:])} of the other {count - 1}, by up to "
        f"{number(by_example[1:].max(initial=0), 2)}. "
    )
    if not by_example[1:].any():
        what = f"one result depends on several of the {count} examples in {case.name(start)}. "
    if reshape:
        what += f"reshape deals them out anew, from {reshape.parents[0].shape} to {reshape.shape}."
        advice = TRANSPOSE
    else:
        what += f"They first meet in {case.op_text(op)}."
        advice = _advice(op)
    evidence = Evidence("how far each example's result moved", by_example, wrong=others)
    yield case.finding("examples leak", what, advice, reshape or op, evidence)


def _advice(op: Node) -> str:
    if op.op.loops or (is_product(op) and not op.op.channels_first):
        return _BATCH_FIRST
    if "axis" in op.attrs:
        return (
            f"It works along axis {op.attrs['axis']}, which counts the examples. Give it the axis "
            "of the classes or features, such as dim=-1."
        )
    return "Check which axis of its input holds the examples, and keep that axis out of it."
