"""Where do two Runs part? At the first op whose value differs, or else gradient, or else update.

Runs of the same ops are compared op by op. Others, such as a port and its original, may reach the
same number by different roads. There an op counts only if the roads never meet again after it.
"""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from minidl.core.errors import ArgumentError, NoValueError
from minidl.core.features.display import Displayable
from minidl.core.features.source import Location, locate
from minidl.diagnose.indexing import cell_name, largest_cell
from minidl.engine import Leaf, Node, Tensor, ancestors, array_of
from minidl.graph.recording import record
from minidl.graph.run import Pass, Run
from minidl.graph.text import number


class Side(NamedTuple):
    """What one of the Runs has at the place where they part."""

    name: str
    tensor: Tensor | None
    node: Node | None = None  # the op to look at
    location: Location | None = None
    how: str = ""  # how it came about, such as "made by relu"


@dataclass(repr=False)
class Comparison(Displayable):
    """True if the Runs differ. `kind` is "value", "gradient" or "update"; `sides` has both."""

    kind: str | None
    sides: tuple[Side, ...] = ()
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.kind is not None

    @property
    def cell(self) -> tuple[int, ...] | None:
        """Where the two differ most, if they have one shape."""
        a, b = [side.tensor for side in self.sides] or (None, None)
        if a is None or b is None or a.shape != b.shape or not a.spec.numel:
            return None
        return largest_cell(_gaps(a, b))

    def __repr__(self) -> str:
        if not self:
            return "\n".join(["The two agree in every value, gradient and update.", *self.notes])
        names = " and ".join(dict.fromkeys(side.name for side in self.sides if side.name))
        lines = [f"The first {self.kind} that differs is that of {names}."]
        for which, side in zip(("first", "second"), self.sides, strict=True):
            lines.append(f"  In the {which}, {self._shown(side)}{side.how and ', '}{side.how}")
            lines += [f"    at {side.location}"] if side.location else []
        return "\n".join([*lines, *self.notes])

    def _shown(self, side: Side) -> str:
        name = f"{side.name}.grad" if self.kind == "gradient" else side.name
        if side.tensor is None:
            return f"there is no {name if side.name else 'such op'}"
        if self.cell is None:
            return f"{name} is {side.tensor.shape}"
        return (
            f"{cell_name(name, self.cell)} = {number(array_of(side.tensor)[self.cell].item(), 6)}"
        )


def compare(a: Any, b: Any, *inputs: Any, tolerance: float = 2e-5, **keywords: Any) -> Comparison:
    """Name the first op whose value or gradient differs between two Runs, or two tensors.

    Functions and Modules are first recorded on the `inputs`. One Module may be PyTorch's.
    Numbers agree if they are within `tolerance` of each other, as a share of the largest.

    >>> x = md.tensor([-1.0, 2.0])
    >>> found = md.compare(md.record(md.relu, x), md.record(md.tanh, x))
    >>> bool(found), [side.node.op.name for side in found.sides]
    (True, ['relu', 'tanh'])
    """
    if (callable(a) or callable(b)) != bool(inputs or keywords):
        raise ArgumentError(
            "compare takes two Runs, as in md.compare(md.record(fn, x), other), or two functions "
            "and their inputs."
        )
    if not tolerance >= 0:
        raise ArgumentError(f"tolerance must be 0 or more, not {tolerance}.")
    runs = [record(x, *inputs, **keywords) if callable(x) else record(x) for x in (a, b)]
    notes = [
        f"The {which}: {note}"
        for which, run in zip(("first", "second"), runs, strict=True)
        for note in run.notes
    ]
    if any(run.is_symbolic for run in runs):
        raise NoValueError(" ".join(["compare needs numbers.", *notes]))
    pair = _Pair(runs[0], runs[1], tolerance)
    for kind, search in (
        ("value", pair.values),
        ("gradient", pair.gradients),
        ("update", pair.updates),
    ):
        for sides in search():
            return Comparison(kind, sides, notes)
    for what, counts in (
        ("backward passes", [len(run.passes) for run in runs]),
        ("updates", [len(_updates(run)) for run in runs]),
    ):
        if counts[0] != counts[1]:
            notes.append(
                f"Their {what} number {counts[0]} and {counts[1]}: the rest are not compared."
            )
    return Comparison(None, (), notes)


class _Pair:
    def __init__(self, a: Run, b: Run, tolerance: float) -> None:
        self.a, self.b, self.tolerance = a, b, tolerance
        self.ops = [[n for n in run.nodes if not isinstance(n, Leaf)] for run in (a, b)]
        kinds = [[(n.op.name, n.shape, len(n.parents)) for n in ops] for ops in self.ops]
        self.is_alike = kinds[0] == kinds[1]
        blocks = (
            [(0, 0, len(kinds[0]))]
            if self.is_alike
            else difflib.SequenceMatcher(None, kinds[0], kinds[1], False).get_matching_blocks()
        )
        self.partners: dict[Node, Node] = {}  # by node of a, in running order
        for i, j, count in blocks:
            for x, y in zip(self.ops[0][i : i + count], self.ops[1][j : j + count], strict=True):
                for p, q in zip(x.parents, y.parents, strict=True):
                    if isinstance(p, Leaf) and isinstance(q, Leaf):
                        self.partners.setdefault(p, q)
                self.partners[x] = y
        if not any(self.ops):
            self.partners = dict(zip(a.outputs, b.outputs, strict=False))

    def agree(self, x: Tensor | None, y: Tensor | None, size: float = 0) -> bool:
        if x is None or y is None or x.shape != y.shape:
            return x is y
        return bool(_gaps(x, y).max(initial=0) <= self.tolerance * max(size, _size(x)))

    def values(self) -> Iterator[tuple[Side, Side]]:
        yield from self._op_by_op() if self.is_alike else self._by_numbers()
        for x, y in zip(self.a.outputs, self.b.outputs, strict=False):
            if not self._same(x, y):
                yield _value(self.a, x), _value(self.b, y)

    def _same(self, x: Node, y: Node) -> bool:
        return self.agree(self.a.values[x], self.b.values[y])

    def _op_by_op(self) -> Iterator[tuple[Side, Side]]:
        unlike = [(x, y) for x, y in self.partners.items() if not self._same(x, y)]
        # Two ops that only ran in another order, as keys before queries, each have their equal.
        elsewhere = {node for pair in self._equals() for node in pair} if unlike else set()
        for x, y in unlike:
            if x not in elsewhere or y not in elsewhere:
                yield _value(self.a, x), _value(self.b, y)

    def _by_numbers(self) -> Iterator[tuple[Side, Side]]:
        equals = self._equals()
        met = set(
            ancestors(n for pair in equals if pair[0].inputs and pair[1].inputs for n in pair)
        )
        met.update(n for pair in equals for n in pair)
        # A mask or a constant that one of them makes on the side is not yet a difference.
        apart = [[n for n in ops if n not in met and n.parents] for ops in self.ops]
        apart = [[n for n in ops if not met.isdisjoint(n.parents)] or ops for ops in apart]
        x = next(iter(apart[0]), None)
        read = {q for p, q in equals if x and p in x.inputs and p.inputs}
        y = next(
            (n for n in apart[1] if not read.isdisjoint(n.parents)), next(iter(apart[1]), None)
        )
        if x and y and self.partners.get(x) is y:  # one op, on what may be different weights
            for p, q in zip(x.parents, y.parents, strict=True):
                if isinstance(p, Leaf) and not self._same(p, q):
                    yield _value(self.a, p), _value(self.b, q)
        elif x and y and len(x.parents) < len(y.parents):
            x = _as_far_as(y, x, self.ops[0], self.partners)
        elif x and y and len(y.parents) < len(x.parents):
            y = _as_far_as(x, y, self.ops[1], set(self.partners.values()))
        if x or y:
            yield _value(self.a, x), _value(self.b, y)

    def _equals(self) -> list[tuple[Node, Node]]:
        """The pairs of nodes with the same numbers. All zeros, or all ones, prove nothing."""
        by_shape = defaultdict(list)
        for y, value in self.b.values.items():
            by_shape[y.shape].append((_size(value), y))
        pairs = []
        for x, value in self.a.values.items():
            size, array = _size(value), array_of(value)
            is_flat = (
                array.size > 1 and (array == array.flat[0]).all()
            ) or array.dtype.kind not in "fc"
            near = [
                y for other, y in by_shape[x.shape] if abs(other - size) <= self.tolerance * size
            ]
            if is_flat and x.inputs:
                near = [y for y in near if y is self.partners.get(x)]
            pairs += [(x, y) for y in near if self.agree(value, self.b.values[y])]
        return pairs

    def gradients(self) -> Iterator[tuple[Side, Side]]:
        paired = {x: y for x, y in self.partners.items() if self._same(x, y)}
        taken = set(paired.values())
        spare = [y for y in _weights(self.b) if y not in taken]
        for x in _weights(self.a):  # a weight may be read by another op in each
            if x not in paired:
                for y in [y for y in spare if self._same(x, y)][:1]:
                    paired[x] = spare.pop(spare.index(y))
        for ours, theirs in zip(self.a.passes, self.b.passes, strict=False):
            # A gradient that cancels to nothing is as exact as the one that it was made from.
            sizes: dict[Node, float] = defaultdict(float)
            for step in self.a.steps:
                if (use := step.handoff) and step.within is ours:
                    source = use.source
                    sizes[source] = max(sizes[source], 0.1 * _size(use.incoming))
            for x, y in sorted(paired.items(), key=lambda pair: -pair[0].order):
                if not self.agree(ours.grads.get(x), theirs.grads.get(y), sizes[x]):
                    yield _gradient(self.a, ours, x), _gradient(self.b, theirs, y)

    def updates(self) -> Iterator[tuple[Side, Side]]:
        for first, second in zip(_updates(self.a), _updates(self.b), strict=False):
            moved = first[1] - first[0], second[1] - second[0]
            if not self.agree(*moved, size=_size(first[1]) / 50):  # a weight's own rounding
                yield first[2], second[2]


def _as_far_as(whole: Node, start: Node, ops: list[Node], partnered: Container[Node]) -> Node:
    """One op, such as a Linear, may be several in the other Run: W.T, a product and a sum. Follow
    those from `start`, until they have read as many tensors as `whole` does and have its shape."""
    found, latest, count = start, start, len(start.parents)
    for node in ops:
        if latest in node.parents:
            if node in partnered or (found.shape == whole.shape and count >= len(whole.parents)):
                break
            latest, count = node, count + len(node.parents) - 1
            found = node if node.shape == whole.shape else found
    return found


def _weights(run: Run) -> list[Node]:
    """The leaves that have a gradient, or would have if they were not frozen."""
    leaves = (x for x in run.nodes if isinstance(x, Leaf))
    return [x for x in leaves if x in run.parameters or run.values[x].requires_grad]


def _gaps(x: Tensor, y: Tensor) -> Any:
    a, b = (array.astype(np.result_type(array, 0.0)) for array in map(array_of, (x, y)))
    with np.errstate(all="ignore"):
        is_same = (a == b) | (np.isnan(a) & np.isnan(b))
        return np.where(is_same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf))


def _size(x: Tensor) -> float:
    """Of its largest number. Whole numbers have no rounding, and a mask's -1e9 sets no scale."""
    if x.dtype.kind not in "fc":
        return 0.0
    sizes = np.abs(array_of(x))
    return float(sizes.max(where=sizes < 1e9, initial=0))


def _value(run: Run, node: Node | None) -> Side:
    if node is None:
        return Side("", None)
    name, value = run.names[node].text, run.values[node]
    if not isinstance(node, Leaf):
        return Side(name, value, node, node.location, f"made by {node.op.name}")
    reader = next((n for n in run.nodes if node in n.inputs), None)
    how = f"as it was given to {reader.op.name}" if reader else "as it was given"
    return Side(name, value, reader or node, reader.location if reader else None, how)


def _gradient(run: Run, backward: Pass, node: Node) -> Side:
    name, grad = run.names[node].text, backward.grads.get(node)
    steps = [step for step in run.steps if step.within is backward]
    for step in steps:
        if step.change and step.node is node:
            how = (
                "changed by a hook"
                if step.change.cause == "hook"
                else f"with that of {step.change.cause}"
            )
            return Side(
                name, grad, node, node.location or (backward.site and locate(backward.site)), how
            )
    givers = [s.node for s in steps if s.handoff and s.handoff.source is node]
    if not givers:
        reader = next((n for n in reversed(run.nodes) if node in n.inputs), node)
        how = "" if reader is node else f"as {reader.op.name} hands it none"
        return Side(name, grad, reader, reader.location, how)
    listed = ", ".join(dict.fromkeys(giver.op.name for giver in givers))
    return Side(name, grad, givers[-1], givers[-1].location, f"handed back by {listed}")


def _updates(run: Run) -> list[tuple[Tensor, Tensor, Side]]:
    """Each weight before and after its update."""
    found = []
    for step in run.steps:
        if update := step.update:
            how = (
                f"after {update.optimizer.__name__}'s step"
                if update.optimizer
                else "after its update"
            )
            side = Side(
                run.names[step.node].text, update.after, step.node, locate(update.site), how
            )
            found.append((update.before.detach(), update.after, side))
    return found
