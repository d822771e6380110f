"""A tour: the steps of one recording, each rendered when it is first asked for."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from minidl.engine import Tensor
from minidl.graph.run import Run, Step
from minidl.viz.drawing.diagram import Diagram, opened_to_fit
from minidl.viz.drawing.labels import group_label, printable
from minidl.viz.drawing.outline import Group, Item, Outline
from minidl.viz.drawing.scene import Painter
from minidl.viz.drawing.svg import to_svg
from minidl.viz.drawing.timing import Timing
from minidl.viz.panel import Panel
from minidl.viz.stepper.kernel import can_step_into, record_definition

# What the stage has room for: its height, and about two widths. It scrolls to the active node.
ROOM_FOR_ROWS, ROOM_FOR_RANKS = 3, 14


class Tour:
    """`shown` is the part of the recording to step through, if not all of it."""

    def __init__(self, recording: Run, shown: Run | None = None) -> None:
        self.recording = shown or recording
        self.steps = self.recording.steps
        self.forward_count = sum(step.phase == "forward" for step in self.steps)
        self.panel = Panel(recording)
        self._outline, self._timing = Outline(self.recording), Timing(self.recording, self.steps)
        self._op_counts = Counter(node.op for node in self._outline.top.ops)
        self._diagrams: dict[Group, Diagram] = {}
        self._kernels: dict[int, Tour] = {}

    def overview(self) -> dict[str, Any]:
        """What stays the same from step to step."""
        diagram = self._diagram(self._outline.top)
        has_inside = bool(diagram.frames) or any(box.fold for box in diagram.boxes)
        return {
            "count": len(self.steps),
            "forward": self.forward_count,
            "notes": self.recording.notes,
            "nested": has_inside or any(map(can_step_into, self.steps)),
            "trouble": self._first_trouble(),
        }

    def frame(self, index: int) -> dict[str, Any]:
        """One step. Its `trail` lists the pictures that Into leads through."""
        if not self.steps:
            return {"title": "Nothing to step through", "source": "", "body": "", "trail": []}
        step = self.steps[index]
        return {
            "title": self.title(index),
            "source": self.panel.source(step),
            "body": self.panel.body(step),
            "trail": self._trail(step),
            "kernel": self._kernel_entry(index),
        }

    def title(self, index: int) -> str:
        phase, node, handoff = self.steps[index]
        names = self.recording.names
        if phase == "forward":
            result = f"{names[node].text} = " if names[node].is_own else ""
            stage = "Shapes" if self.recording.is_symbolic else "Forward"
            return printable(f"{stage} {index + 1} of {self.forward_count}: {result}{node.op.name}")
        what = f"start at {names[node].text}"
        if handoff is not None:
            giver = node.op.name if self._op_counts[node.op] == 1 else names[node].text
            what = f"{giver} → {self._outline.names.of(node.inputs[handoff.position]).words}"
        place, count = index - self.forward_count + 1, len(self.steps) - self.forward_count
        return printable(f"Backward {place} of {count}: {what}")

    def picture(self, group: int) -> dict[str, str]:
        """The inside of a group, for all steps at once. Group 0 is the whole graph."""
        painter = Painter(self._diagram(self._outline.groups[group]), self._timing)
        return {"graph": to_svg(painter.graph()), "legend": to_svg(painter.legend())}

    def kernel(self, index: int) -> Tour:
        """The tour of the plain definition of the op at this step."""
        if index not in self._kernels:
            self._kernels[index] = Tour(*record_definition(self.recording, self.steps[index]))
        return self._kernels[index]

    def _kernel_entry(self, index: int) -> dict[str, Any] | None:
        step = self.steps[index]
        if not can_step_into(step):
            return None
        # All the handoffs of one op share the tour of its backward pass.
        first = index
        if step.handoff:
            first = next(i for i in self._timing.hands_on[step.node] if self.steps[i].handoff)
        return {"step": first, "name": f"definition of {printable(step.node.op.name)}"}

    def _diagram(self, root: Group) -> Diagram:
        if root not in self._diagrams:
            opened = opened_to_fit(self._outline, root, ROOM_FOR_RANKS, ROOM_FOR_ROWS)
            self._diagrams[root] = Diagram(self._outline, root, opened)
        return self._diagrams[root]

    def _trail(self, step: Step) -> list[dict[str, Any]]:
        trail, root = [], self._outline.top
        around: list[Item] = [*self._outline.around(step.node), step.node]
        while fold := self._diagram(root).box_of[step.node].fold:
            root = fold
            # Into a loop means into the turn that is running.
            while root.times > 1 and isinstance(inner := around[around.index(root) + 1], Group):
                root = inner
            name = printable(root.name) or group_label(root).title
            trail.append({"fold": fold.number, "picture": root.number, "name": name})
        return trail

    def _first_trouble(self) -> dict[str, Any] | None:
        """The first step that makes a NaN. Or else an infinity, if one reaches a result."""
        recording = self.recording
        made = [s.handoff.total if s.handoff else recording.values[s.node] for s in self.steps]
        results = [recording.values[node] for node in recording.outputs]
        results += recording.grads.values()

        def first(test: np.ufunc, tensors: list[Tensor]) -> int | None:
            for index, x in enumerate(tensors):
                if not x.is_symbolic and test(x.numpy()).any():
                    return index
            return None

        if (index := first(np.isnan, made)) is not None:
            return {"step": index, "name": "First NaN"}
        if first(np.isinf, results) is not None and (index := first(np.isinf, made)) is not None:
            return {"step": index, "name": "First inf"}
        return None


def answer(top: Tour, key: str) -> Any:
    """What stepper.js asks for. A key is `kind|tour|number|text`.

    A tour is named by the steps whose kernels lead to it: "" is the whole, and "/4/2" is inside
    step 2 of what is inside step 4.
    """
    kind, path, number, text = key.split("|", 3)
    tour, index = top, int(number)
    for entered in path.split("/")[1:]:
        tour = tour.kernel(int(entered))
    match kind:
        case "overview":
            return tour.overview()
        case "frame":
            return tour.frame(index)
        case "picture":
            return tour.picture(index)
        case "pick":
            return tour.panel.body(tour.steps[index], text)
        case "question":
            question = tour.panel.question(tour.steps[index])
            return {"html": question.html, "accepted": question.accepted, "hint": question.hint}
        case "check":
            return tour.panel.question(tour.steps[index]).check(text)
    raise KeyError(key)
