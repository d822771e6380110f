"""What depends on what? Nudge some cells of an input, run the ops again, and see which cells move.

That is a slope taken forwards, so it also passes through frozen layers and ops that need no
gradient. Two nudges run side by side, and a cell that both move is one where their inputs meet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from minidl import engine
from minidl.core.errors import MinidlError
from minidl.diagnose.explain.case import CannotCheck, Case
from minidl.engine import Array, Family, Node, Tensor, ancestors, array_of, using, wrap

_ROUNDING = 2e-5  # of a tensor's largest number


@dataclass
class Nudged:
    """For each nudge, the new value of every node that it changed."""

    case: Case
    worlds: list[dict[Node, Tensor]]
    # The same with no nudge. PyTorch's own values are rounded otherwise, and a norm blows that up.
    calm: dict[Node, Tensor]
    meeting: Node | None = None  # the first op with a cell that two nudges moved
    statistics: list[Node] = field(default_factory=list)  # those that were held still

    def distance(self, node: Node, which: int = 0) -> Array:
        """How far each cell moved."""
        old = array_of(self.calm[node]) if node in self.calm else self.case.array(node)
        if node not in self.worlds[which] or not old.size:
            return np.zeros(old.shape)
        new = array_of(self.worlds[which][node])
        sizes = np.abs(old)
        least = max(_ROUNDING, 4 * float(np.finfo(old.dtype).eps))
        least *= sizes.max(where=sizes < 1e4 * (1 + sizes.min()), initial=0)  # not a mask's -1e9
        far = np.where(new == old, 0, np.nan_to_num(np.abs(new - old), nan=1, posinf=1))
        return np.where(far > least, far, 0)

    def meet_in(self, node: Node) -> bool:
        if len(self.worlds) < 2 or any(node not in world for world in self.worlds):
            return False
        return bool(np.logical_and(self.distance(node, 0), self.distance(node, 1)).any())


def nudge(case: Case, start: Node, axis: int, groups: Sequence[Array], ends: list[Node]) -> Nudged:
    """Each group is a mask along `axis`, of the slices of `start` that one nudge changes."""
    if case.run.has_halves:
        raise CannotCheck("in half precision, rounding moves every number")
    x = case.array(start)
    noise = np.random.default_rng(0).standard_normal(x.shape, np.float32) * (x.std() or 1) / 2
    along = [-1 if k == axis else 1 for k in range(x.ndim)]
    lod = engine.lod_of(case.run.values[start])
    inputs = [(x + noise * group.reshape(along)).astype(x.dtype) for group in groups]
    calm = {start: case.run.values[start]}
    nudged = Nudged(case, [{start: wrap(array, lod=lod)} for array in inputs], calm)
    with using(grad_enabled=False, tape=None, observers=(), recorder=None, repeating=start):
        for node in ancestors(ends, since=start.order):
            if node is not start and node.dtype.kind in "fc":  # choices stay as they were made
                _run_again(nudged, node)
    return nudged


def _run_again(nudged: Nudged, node: Node) -> None:
    case, worlds = nudged.case, [*nudged.worlds, nudged.calm]
    for world in worlds:
        if any(x in world for x in node.parents) and not _is_batch_norm(node):
            known = {x: world[x] if x in world else case.run.values[x] for x in node.parents}
            try:
                world[node] = node.op.apply(node.inputs_in(known), node.attrs)
            except MinidlError:
                raise CannotCheck(f"{node.op.name} could not be run on other numbers") from None
    if nudged.meeting is None and nudged.meet_in(node):
        if _is_written_out_norm(case, node):
            nudged.statistics.append(node)
            for world in worlds:
                world.pop(node, None)
        else:
            nudged.meeting = node


def _is_batch_norm(node: Node) -> bool:
    return node.attrs.get("training") is True and not node.op.random


def _is_written_out_norm(case: Case, node: Node) -> bool:
    """A mean or a spread over the first axis, that goes back to the numbers it was taken over.

    Twice the examples would leave those as they are, which a softmax's sum would not.
    """
    if node.op.family is not Family.REDUCTION or not goes_back(case, node):
        return False
    x, axis = case.array(node.parents[0]), node.attrs.get("axis")
    if axis is not None and 0 not in np.ravel(axis) % x.ndim:
        return False
    twice = node.op.apply([wrap(np.concatenate([x, x]))], node.attrs)
    grown = np.abs(array_of(twice)).sum() / np.abs(case.array(node)).sum()
    is_averaged = all(len(r.parents) == 1 and r.op.symbol in ("*", "/") for r in case.readers[node])
    return is_averaged or bool(0.7 < grown < 1.05 and not _is_above_all(case, node))


def _is_above_all(case: Case, node: Node) -> bool:
    """As a logsumexp or a length is. Those make examples compete."""
    return bool(case.array(node).max() > np.abs(case.array(node.parents[0])).max())


def goes_back(case: Case, reduced: Node) -> bool:
    """Whether a reduction's result is spread over the shape of its input again."""
    waiting, seen = [reduced], set()
    while waiting:
        for reader in case.readers[waiting.pop()]:
            if reader not in seen and (reader.op.family.is_elementwise or reader.op.view):
                if reader.shape == reduced.parents[0].shape:
                    return True
                seen.add(reader)
                waiting.append(reader)
    return False
