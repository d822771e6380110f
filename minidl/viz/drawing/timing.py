"""When things happen: for each node, the steps of a run that touch it.

The stepper's picture is drawn once, with these numbers written on its marks. Stepping then only
shows and hides what is already there, so nothing can move.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from minidl.engine import Node, Tensor
from minidl.graph.run import Run, Step


class Timing:
    def __init__(self, run: Run, steps: Sequence[Step]) -> None:
        self.computed: dict[Node, int] = {}
        self.first_read: dict[Node, int] = {}
        self.hands_on: dict[Node, list[int]] = defaultdict(list)
        self.handoff: dict[tuple[Node, int], int] = {}  # by op and position of the input
        self.receives: dict[Node, list[tuple[int, Tensor]]] = defaultdict(list)  # running sums
        self.updated: dict[Node, list[int]] = defaultdict(list)
        for index, step in enumerate(steps):
            node, handoff = step.node, step.handoff
            if step.phase == "update":
                self.updated[node].append(index)
                continue
            if step.phase == "forward":
                self.computed[node] = index
                for source in node.parents:
                    self.first_read.setdefault(source, index)
                continue
            self.hands_on[node].append(index)
            if step.change:
                self.receives[node].append((index, step.change.after))
            elif handoff is None:
                seeds = step.within.seeds if step.within else run.grads
                self.receives[node].append((index, seeds[node]))
            else:
                self.handoff[node, handoff.position] = index
                self.receives[handoff.source].append((index, handoff.total))
        for node, grad in run.grads.items():
            if node not in self.receives:  # it came from outside, before the first of these steps
                self.receives[node].append((-1, grad))

    def _steps(self, ops: Sequence[Node]) -> dict[str, list[int]]:
        """The steps of each phase in these ops. An update is in the ops that read its parameter."""
        read = {x for op in ops for x in op.parents} if self.updated else set()
        phases = {
            "forward": [self.computed[op] for op in ops if op in self.computed],
            "backward": [index for op in ops for index in self.hands_on.get(op, ())],
            "update": [index for x in read for index in self.updated.get(x, ())],
        }
        return {phase: sorted(steps) for phase, steps in phases.items() if steps}

    def firsts(self, ops: Sequence[Node]) -> dict[str, int]:
        return {phase: steps[0] for phase, steps in self._steps(ops).items()}

    def spans(self, ops: Sequence[Node]) -> dict[str, object]:
        """For each phase, the first and last step of every stretch of it in these ops."""
        return {phase: _stretches(steps) for phase, steps in self._steps(ops).items()}

    def steps_about(self, node: Node) -> dict[str, int]:
        """The step of each phase that shows a node best: its value, its gradient, its update."""
        received = [index for index, _ in self.receives.get(node, ()) if index >= 0]
        steps = {
            "forward": self.computed.get(node, self.first_read.get(node)),
            "backward": max(received, default=None),
            "update": min(self.updated.get(node, ()), default=None),
        }
        return {phase: index for phase, index in steps.items() if index is not None}

    def visits(self, sources: Sequence[Node]) -> dict[str, object]:
        """Where clicks on leaves go: to the first use, the last gradient and the first update."""
        stops: dict[str, int] = {}
        for node in sources:
            steps = self.steps_about(node)
            if node in self.first_read:  # a result from outside the picture is a source too
                steps["forward"] = self.first_read[node]
            for phase, index in steps.items():
                stops[phase] = (max if phase == "backward" else min)(stops.get(phase, index), index)
        updates = sorted(index for node in sources for index in self.updated.get(node, ()))
        visits = {f"visit-{phase}": index for phase, index in stops.items()}
        return visits | ({"update": _stretches(updates)} if updates else {})


def _stretches(steps: Iterable[int]) -> str:
    """Sorted steps as the two ends of each unbroken run: 1, 2, 3, 7 is "1 3 7 7"."""
    ends: list[int] = []
    for index in steps:
        if ends and ends[-1] + 1 >= index:
            ends[-1] = index
        else:
            ends += [index, index]
    return " ".join(map(str, ends))
