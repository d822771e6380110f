"""What a step says: its title, and its formula as text and as LaTeX."""

from functools import cached_property

from minidl.engine import Leaf
from minidl.graph.run import Run, Step
from minidl.viz.panel.figures import Stage


class Wording:
    """Puts the steps of one run into words."""

    def __init__(self, run: Run) -> None:
        self.run, self.stage = run, Stage(run)

    def of(self, step: Step) -> "WordedStep":
        return WordedStep(self, step)


class WordedStep:
    """One step of a stepper. Its words are worked out when they are first read."""

    def __init__(self, wording: Wording, step: Step) -> None:
        self._wording, self._step = wording, step
        self.phase, self.node = step.phase, step.node
        # Next passes over a step that only rearranges.
        self.is_minor = not isinstance(step.node, Leaf) and step.node.op.view

    @cached_property
    def title(self) -> str:
        return f"{self.phase.capitalize()}: {self._wording.stage.names.of(self.node).words}"

    @cached_property
    def formula(self) -> str:
        return self._wording.stage.scene(self._step).heading

    @cached_property
    def latex(self) -> str:
        return self.formula
