"""Following a number: from the target of a link to the step and the figure that made it."""

import numpy as np

from minidl.diagnose.why import probe
from minidl.engine import Array, Leaf, Node, apply, array_of
from minidl.graph.run import Step
from minidl.viz.panel import Panel
from minidl.viz.panel.targets import Target


class Follower:
    """A number is followed on through the steps that only rearrange it."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.is_minor = panel, panel.wording.is_minor
        self.run, self.received = panel.recording, panel.stage.explainer.received
        self._computes = {s.node: s for s in self.run.steps if s.phase == "forward"}
        # Seeds, and changes by hooks. The last of a node's has its finished gradient.
        self._finishes = {
            s.node: s for s in self.run.steps if s.phase == "backward" and not s.handoff
        }
        self._hands_on = {id(s.handoff): s for s in self.run.steps if s.handoff}

    def origin(self, target: Target) -> Target:
        """The same number, where it was worked out."""
        while not isinstance((step := self.step(target)).node, Leaf) and self.is_minor(step):
            node, is_sum = step.node, self._is_sum(target)
            if not node.op.view or is_sum or (target.grad and not step.handoff):
                break
            places, shape = self._places(node), node.inputs[0].shape
            if not target.grad:
                cell = np.unravel_index(places[target.cell], shape)
                target = Target(node.inputs[0], tuple(map(int, cell)))
                continue
            copies = np.argwhere(places == np.ravel_multi_index(target.cell, shape))
            if len(copies) != 1:
                break
            target = Target(node, tuple(copies[0].tolist()), grad=True)
        return target

    def step(self, target: Target) -> Step:
        """No step makes a leaf, so it gets one of its own, which is not among the run's."""
        if not target.grad:
            return self._computes.get(target.node) or Step("forward", target.node)
        last, uses = self._finishes.get(target.node), self.received[target.node]
        if target.use or (uses and not (last and last.change)):
            return self._hands_on[id(target.use or uses[-1])]
        return self._finishes[target.node]

    def pick(self, target: Target) -> str:
        """The token of the target's cell in its step."""
        scene = self.panel.scene(self.step(target))
        figure = scene.running_sum[-1] if self._is_sum(target) else scene.result
        return f"{scene.figures.index(figure)}:{','.join(map(str, target.cell))}"

    def _is_sum(self, target: Target) -> bool:
        is_handed = self.step(target).handoff is not None
        return is_handed and target.use is None and len(self.received[target.node]) > 1

    def _places(self, view: Node) -> Array:
        """For each cell of a view, the flat index of the cell that it shows."""
        x = self.run.values[view.inputs[0]]
        counted = probe.holding(np.arange(x.numel()).reshape(x.shape), x)
        with probe.aside(grad_enabled=False):
            return array_of(apply(view.op, [counted], view.attrs))
