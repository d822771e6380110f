"""When things happen: for each node, the steps of a recording that touch it.

The stepper's picture is drawn once, with these numbers written on its marks. Stepping then only
shows and hides what is already there, so nothing can move.
"""

from collections import defaultdict
from collections.abc import Sequence

from minidl.engine import Node, Tensor
from minidl.graph.run import Run, Step


class Timing:
    def __init__(self, recording: Run, steps: Sequence[Step]) -> None:
        self.computed: dict[Node, int] = {}
        self.first_read: dict[Node, int] = {}
        self.hands_on: dict[Node, list[int]] = defaultdict(list)
        self.handoff: dict[tuple[Node, int], int] = {}  # by op and position of the input
        self.receives: dict[Node, list[tuple[int, Tensor]]] = defaultdict(list)  # running sums
        for index, (phase, node, handoff) in enumerate(steps):
            if phase == "forward":
                self.computed[node] = index
                for source in node.parents:
                    self.first_read.setdefault(source, index)
                continue
            self.hands_on[node].append(index)
            if handoff is None:
                self.receives[node].append((index, recording.grads[node]))
            else:
                self.handoff[node, handoff.position] = index
                self.receives[node.inputs[handoff.position]].append((index, handoff.total))
        for node, grad in recording.grads.items():
            if node not in self.receives:  # it came from outside, before the first of these steps
                self.receives[node].append((-1, grad))

    def spans(self, ops: Sequence[Node]) -> dict[str, object]:
        """The first and last step of each pass through these ops."""
        forward = [self.computed[op] for op in ops if op in self.computed]
        backward = [index for op in ops for index in self.hands_on.get(op, ())]
        passes = {"forward": forward, "backward": backward}
        return {name: f"{min(steps)} {max(steps)}" for name, steps in passes.items() if steps}

    def visits(self, sources: Sequence[Node]) -> dict[str, object]:
        """Where a click on a leaf goes: to its first use, and to the last gradient it gets."""
        used = [self.first_read[node] for node in sources if node in self.first_read]
        received = [index for node in sources for index, _ in self.receives.get(node, ())]
        return {"visits": " ".join(map(str, sorted(used)[:1] + sorted(received)[-1:]))}
