"""Following a number: from the target of a link to the step and the figure that made it."""

import numpy as np

from minidl.diagnose.indexing import unravel
from minidl.diagnose.why import probe
from minidl.diagnose.why.expression import Place
from minidl.engine import Leaf
from minidl.graph.run import Step
from minidl.viz.panel import Panel


class Follower:
    """A number is followed on through the steps that only rearrange it."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.is_minor = panel, panel.wording.is_minor
        self.run, self.received = panel.run, panel.stage.explainer.received
        self._computes = {s.node: s for s in self.run.steps if s.phase == "forward"}
        # Seeds, and changes by hooks. The last of a node's has its finished gradient.
        self._finishes = {
            s.node: s for s in self.run.steps if s.phase == "backward" and not s.handoff
        }
        self._hands_on = {id(s.handoff): s for s in self.run.steps if s.handoff}

    def origin(self, target: Place) -> Place:
        """The same number, where it was worked out."""
        while not isinstance((step := self.step(target)).node, Leaf) and self.is_minor(step):
            node, is_sum = step.node, self._is_sum(target)
            if not node.op.view or is_sum or (target.grad and not step.handoff):
                break
            places = probe.cells_shown(node, node.inputs_in(self.run.values))
            shape = node.inputs[0].shape
            if not target.grad:
                target = Place(node.inputs[0], unravel(places[target.cell], shape))
                continue
            copies = np.argwhere(places == np.ravel_multi_index(target.cell, shape))
            if len(copies) != 1:
                break
            target = Place(node, tuple(copies[0].tolist()), grad=True)
        return target

    def step(self, target: Place) -> Step:
        """No step makes a leaf, so it gets one of its own, which is not among the run's."""
        if not target.grad:
            return self._computes.get(target.node) or Step("forward", target.node)
        last, uses = self._finishes.get(target.node), self.received[target.node]
        if target.use or (uses and not (last and last.change)):
            return self._hands_on[id(target.use or uses[-1])]
        return self._finishes[target.node]

    def pick(self, target: Place) -> str:
        """The token of the target's cell in its step."""
        scene = self.panel.scene(self.step(target))
        figure = scene.running_sum[-1] if self._is_sum(target) else scene.result
        return scene.token(figure, target.cell)

    def _is_sum(self, target: Place) -> bool:
        is_handed = self.step(target).handoff is not None
        return is_handed and target.use is None and len(self.received[target.node]) > 1
