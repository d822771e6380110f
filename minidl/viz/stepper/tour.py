"""A tour: the steps of one run, each rendered when it is first asked for."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections import Counter
from contextlib import suppress
from typing import Any

from minidl.core.errors import ArgumentError, MinidlError
from minidl.engine import Leaf, Node
from minidl.graph.run import Pass, Run, Step
from minidl.viz.drawing.diagram import Diagram, opened_to_fit
from minidl.viz.drawing.labels import group_label
from minidl.viz.drawing.outline import Group, Item, Outline
from minidl.viz.drawing.painter import Painter
from minidl.viz.drawing.svg import to_svg
from minidl.viz.drawing.timing import Timing
from minidl.viz.lettering import name_text
from minidl.viz.panel import Panel, Question
from minidl.viz.stepper.contents import Contents
from minidl.viz.stepper.following import Follower
from minidl.viz.stepper.kernel import can_step_into, record_definition
from minidl.viz.stepper.loss_curve import loss_curve

# What the stage has room for: its height, and about two widths. It scrolls to the active node.
ROOM_FOR_ROWS, ROOM_FOR_RANKS = 3, 14
# A loss curve replays the run for each point. A replay costs its cells, and this many for each op.
# A cheap curve is drawn unasked, a bearable one after a click, and any other by a link.
_CELLS_AN_OP, _CHEAP, _BEARABLE = 2_000, 600_000, 10_000_000


class Tour:
    """`shown` is the part of the run to step through, if not all of it."""

    def __init__(self, run: Run, shown: Run | None = None) -> None:
        self.run = shown or run
        self.steps = self.run.steps
        self.panel = Panel(run)
        # Where there are several backward passes, each has its own loss and gradients.
        passes = run.passes if len(run.passes) > 1 else []
        self._passes: dict[Pass | None, int] = {p: number for number, p in enumerate(passes, 1)}
        self._panels = [self.panel, *(Panel(run.during(p)) for p in passes)]
        self.worded = [self._panel_of(step).wording.of(step) for step in self.steps]
        phases = [step.phase for step in self.steps]
        self.counts = {"forward": 0, "backward": 0} | Counter(phases)
        # A stretch is a run of steps of one phase. A GAN's training step has six.
        self.stretches = [(phase, len(list(same))) for phase, same in itertools.groupby(phases)]
        self._starts = [0, *itertools.accumulate(count for _, count in self.stretches)]
        self._outline = Outline(self.run, whole_calls=shown is None)
        self._timing = Timing(self.run, self.steps)
        self.contents = Contents(self.run, self._timing, self._outline.names)
        cost = sum(x.spec.numel + _CELLS_AN_OP for x in run.nodes if x.spec.is_known)
        self.curves = {"unasked": cost <= _CHEAP, "clicked": cost <= _BEARABLE}
        self._followers: dict[int, Follower] = {}
        self._diagrams: dict[Group, Diagram] = {}
        self._kernels: dict[int, Tour] = {}
        outcome = next((s for s in self.steps if s.phase == "update" and not s.update), None)
        if outcome and cost > _BEARABLE:  # a wait belongs to the opening, and not to a step
            with suppress(MinidlError):  # its own step will say so
                self._panel_of(outcome).run.loss_after(outcome)

    def overview(self) -> dict[str, Any]:
        """What stays the same from step to step."""
        diagram = self._diagram(self._outline.top)
        has_inside = bool(diagram.frames) or any(box.fold for box in diagram.boxes)
        minor = [index for index, step in enumerate(self.worded) if step.is_minor]
        return {
            "count": len(self.steps),
            "stretches": self.stretches,
            "minor": minor if len(minor) < len(self.steps) else [],
            "notes": self.run.notes,
            "nested": has_inside or any(map(can_step_into, self.steps)),
            "layers": self.contents.layers(),
            "curves": self.curves,
        }

    def survey(self) -> dict[str, Any]:
        """What takes a look at every number. It is asked for once the first step is on screen."""
        return {"trouble": self.contents.first_trouble(), "sizes": self.contents.gradient_sizes()}

    def frame(self, index: int) -> dict[str, Any]:
        """One step. Its `trail` lists the pictures that Into leads through."""
        if not self.steps:
            nothing = dict.fromkeys(["source", "body", "latex"], "")
            return nothing | {"title": "Nothing to step through", "phase": "forward", "trail": []}
        step = self.steps[index]
        op, panel = self._op_of(step), self._panel_of(step)
        return {
            "title": self.title(index),
            "phase": step.phase,
            "source": panel.source(step),
            "body": panel.body(step),
            "pass": self._passes.get(step.within, 0),
            "latex": self.worded[index].latex,
            "layer": op and self.contents.row_of(op),
            "trail": self._trail(op) if op else [],
            "kernel": self._kernel_entry(index),
        }

    def title(self, index: int) -> str:
        """The step's own title, with its place in its stretch."""
        stretch = bisect.bisect(self._starts, index) - 1
        phase, count = self.stretches[stretch]
        stage = "Shapes" if self.run.is_symbolic else phase.capitalize()
        what = self.worded[index].title.partition(": ")[2]
        return name_text(f"{stage} {index - self._starts[stretch] + 1} of {count}: {what}")

    def find(self, at: Any) -> int:
        """The number of a step, or of the first step about a node, a tensor or a name."""
        if isinstance(at, Step):
            found = self._numbers.get(id(at))
        else:
            node = self.run.find(at)
            found = min(self._timing.steps_about(node).values(), default=None)
        if found is None:
            raise ArgumentError(f"No step of this run is about {at!r:.60}.")
        return found

    def follow(self, during: int, token: str) -> dict[str, Any]:
        """Where a link leads. A cell that no step here makes is shown beside its first reader."""
        follower, targets = self._follower(during), self._panels[during].targets
        target = follower.origin(targets.read(token))
        pick, index = follower.pick(target), self._numbers.get(id(follower.step(target)))
        if index is None:
            pick += f";{targets.token(target)}"
            index = min(self._timing.steps_about(target.node).values(), default=0)
        return {"step": index, "pick": pick}

    def pick(self, index: int, text: str) -> str:
        """A step's body with one cell explained. After a ";" is a target to show in its place."""
        token, _, aside = text.partition(";")
        step = (
            self._follower(0).step(self.panel.targets.read(aside)) if aside else self.steps[index]
        )
        return self._panel_of(step).body(step, token)

    def why(self, index: int, token: str) -> tuple[str, list[str]] | None:
        return self._panel_of(self.steps[index]).why(self.steps[index], token)

    def question(self, index: int) -> Question:
        return self._panel_of(self.steps[index]).question(self.steps[index])

    def curve(self, during: int, token: str) -> dict[str, Any] | None:
        panel = self._panels[during]
        target, explainer = panel.targets.read(token), panel.stage.explainer
        panel.stage.names.look_from(self._follower(during).step(target).node)
        name = name_text(explainer.cell(target.node, target.cell))
        return loss_curve(explainer.nudger, target, name, 12 if self.curves["unasked"] else 4)

    def _panel_of(self, step: Step) -> Panel:
        return self._panels[self._passes.get(step.within, 0)]

    def _follower(self, during: int) -> Follower:
        if during not in self._followers:
            self._followers[during] = Follower(self._panels[during])
        return self._followers[during]

    @functools.cached_property
    def _numbers(self) -> dict[int, int]:
        return {id(step): index for index, step in enumerate(self.steps)}

    def _op_of(self, step: Step) -> Node | None:
        """Where a step is in the picture. A parameter is at the op that first read it."""
        if not isinstance(step.node, Leaf):
            return step.node
        index = self._timing.first_read.get(step.node)
        return None if index is None else self.steps[index].node

    def picture(self, group: int) -> dict[str, str]:
        """The inside of a group, for all steps at once. Group 0 is the whole graph."""
        painter = Painter(self._diagram(self._outline.groups[group]), self._timing)
        return {"graph": to_svg(painter.graph()), "legend": to_svg(painter.legend())}

    def kernel(self, index: int) -> Tour:
        """The tour of the plain definition of the op at this step."""
        if index not in self._kernels:
            self._kernels[index] = Tour(*record_definition(self.run, self.steps[index]))
        return self._kernels[index]

    def _kernel_entry(self, index: int) -> dict[str, Any] | None:
        step = self.steps[index]
        if not can_step_into(step):
            return None
        # All the handoffs of one op share the tour of its backward pass.
        first = index
        if step.handoff:
            first = next(i for i in self._timing.hands_on[step.node] if self.steps[i].handoff)
        return {"step": first, "name": f"definition of {name_text(step.node.op.name)}"}

    def _diagram(self, root: Group) -> Diagram:
        if root not in self._diagrams:
            opened = opened_to_fit(self._outline, root, ROOM_FOR_RANKS, ROOM_FOR_ROWS)
            if root is not self._outline.top:  # where weights beside each op would crowd the stage
                opened = {g for g in opened if g is root or g.kind != "layer" or len(g.ops) > 1}
            self._diagrams[root] = Diagram(self._outline, root, opened)
        return self._diagrams[root]

    def _trail(self, op: Node) -> list[dict[str, Any]]:
        trail, root = [], self._outline.top
        around: list[Item] = [*self._outline.around(op), op]
        # A reshape has the box of its reader, which may be a fold that does not hold it.
        while (fold := self._diagram(root).box_of[op].fold) and fold in around:
            outer, root = root.name, fold
            # Into a loop means into the turn that is running.
            while root.times > 1 and isinstance(inner := around[around.index(root) + 1], Group):
                root = inner
            name = name_text(root.name.removeprefix(f"{outer}.")) or group_label(root).title
            # A jump enters the groups that have more to show than one op and its weights.
            is_roomy = len(root.ops) > 1 and root.result is None
            trail.append(
                {"fold": fold.number, "picture": root.number, "name": name, "roomy": is_roomy}
            )
        return trail


def opening_keys(path: str, index: int) -> list[str]:
    """What stepper.js needs before it can show anything."""
    return [f"overview|{path}|0|", f"picture|{path}|0|", f"frame|{path}|{index}|"]


def answer(top: Tour, key: str) -> Any:
    """What stepper.js asks for. A key is `kind|tour|number|text`.

    A tour is named by the steps whose kernels lead to it: "" is the whole, and "/4/2" is inside
    step 2 of what is inside step 4. The number is a step's, a group's, or for a link or a curve,
    the "pass" of the frame that it is in.
    """
    kind, path, number, text = key.split("|", 3)
    tour, index = top, int(number)
    for entered in path.split("/")[1:]:
        tour = tour.kernel(int(entered))
    match kind:
        case "overview":
            return tour.overview()
        case "survey":
            return tour.survey()
        case "names":
            return tour.contents.names()
        case "frame":
            return tour.frame(index)
        case "picture":
            return tour.picture(index)
        case "pick":
            return tour.pick(index, text)
        case "why":
            return tour.why(index, text)
        case "follow":
            return tour.follow(index, text)
        case "curve":
            return tour.curve(index, text)
        case "question":
            question = tour.question(index)
            return {"html": question.html, "accepted": question.accepted, "hint": question.hint}
        case "check":
            return tour.question(index).check(text)
    raise KeyError(key)
