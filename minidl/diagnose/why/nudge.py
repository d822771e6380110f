"""Check one gradient with no calculus: nudge the cell up and down, and watch the loss.

The replay is in float64, because float32 would round the loss's tiny move away. The slopes on the
two sides are kept apart, so that a kink is called a kink and not a wrong gradient.
"""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np

from minidl.autograd.differences import STEP, Slopes, measure_slopes
from minidl.core.errors import DTypeError
from minidl.diagnose.why.probe import Index, aside, holding
from minidl.engine import Array, Handoff, Node, Tensor, apply, array_of
from minidl.graph.run import Run
from minidl.graph.text import number

Verdict = Literal["agrees", "kink", "too small", "not finite", "no float64", "cut", "differs"]


class Check(NamedTuple):
    """What the loss did when one cell was nudged, and what that says about its gradient."""

    verdict: Verdict
    gradient: Any
    slope: Any  # by central differences
    below: Any  # the slope on each side
    above: Any

    def __str__(self) -> str:
        slope = f"moves with a slope of {number(self.slope, 4)}"
        return {
            "agrees": f"{slope} ✓",
            "kink": f"has a kink or a jump here: its slope is {number(self.below)} below and "
            f"{number(self.above)} above. No one slope is right, so a nudge cannot check this.",
            "too small": "moves too little for even float64 to measure, so this is not checked.",
            "not finite": "the loss or its gradient is not a finite number here.",
            "no float64": "an op here does not run in float64, and float32 is too coarse.",
            "cut": f"{slope}, not {number(self.gradient, 4)}. The nudge also passes through a "
            "detach or no_grad, which the gradient leaves out.",
            "differs": f"{slope}, not {number(self.gradient, 4)} ✗. A gradient rule on the way "
            "is wrong, or float32 has lost too many digits.",
        }[self.verdict]


class Nudger:
    """Checks gradients of one recording. The float64 run that they share is made once."""

    def __init__(self, recording: Run) -> None:
        self.recording = recording

    @functools.cached_property
    def _base(self) -> dict[Node, Tensor]:
        try:
            return self.recording.replay(double=True)
        except DTypeError:
            return {}

    def check(self, node: Node, index: Index, use: Handoff | None = None) -> Check:
        """Check the gradient of `node[index]`: all of it, or only what came from one `use`."""
        grads = array_of(use.piece if use else self.recording.grads[node])
        with aside(grad_enabled=False):
            if not self._base:
                return Check("no float64", grads[index].item(), np.nan, np.nan, np.nan)
            moved = self._downstream(use.node if use else node)
            step = STEP * max(1.0, abs(array_of(self._base[node])[index]))
            below, above = self._slopes(node, index, use, moved, step)
            loss = self._base[self.recording.outputs[0]].item()
            noise = 1e-15 * abs(loss) / step
            # The gradient's own rounding error goes with the size of its neighbours.
            largest = np.abs(grads).max(where=np.isfinite(grads), initial=0)
            rounding = 50 * np.finfo(grads.dtype).eps * largest
            slack = 1e-3 * abs(grads[index]) + rounding + noise
            is_kink = abs(above - below) > 2 * slack
            if is_kink:  # a mere curve straightens out when seen from closer, and a kink does not
                gap = abs(above - below)
                below, above = self._slopes(node, index, use, moved, step / 10)
                is_kink, slack = abs(above - below) > gap / 2, slack + 10 * noise
            slope = (below + above) / 2
        gradient = grads[index].item()
        verdict: Verdict
        if not np.isfinite([slope, gradient]).all():
            verdict = "not finite"
        elif is_kink:
            verdict = "kink"
        elif abs(slope - gradient) > slack:
            is_cut = any(_cuts(n, moved) for n in moved)
            verdict = "cut" if is_cut else "differs"
        else:
            verdict = "too small" if 0 < abs(gradient) < 10 * noise else "agrees"
        if verdict == "agrees" and abs(slope) <= noise:
            slope = 0.0
        return Check(verdict, gradient, slope, below, above)

    def _downstream(self, start: Node) -> set[Node]:
        moved = {start}
        for node in self.recording.nodes:
            if not moved.isdisjoint(node.parents):
                moved.add(node)
        return moved

    def _slopes(
        self, node: Node, index: Index, use: Handoff | None, moved: set[Node], step: float
    ) -> Slopes:
        base, root = self._base, self.recording.outputs[0]
        kept = {n: x for n, x in base.items() if n not in moved}

        def rise(values: Array) -> Any:
            changed = {node: holding(values, base[node])}
            if use:
                inputs = use.node.inputs_in(base)
                inputs[use.position] = changed[node]
                changed = {use.node: apply(use.node.op, inputs, use.node.attrs)}
            loss = self.recording.replay(kept | changed, double=True)[root]
            return loss.item() - base[root].item()

        return measure_slopes(rise, array_of(base[node]), index, step)


def _cuts(node: Node, moved: set[Node]) -> bool:
    """Do values pass through this node while gradients, on purpose, do not?"""
    if node.inputs and node.op.hides_edit:
        return True
    unwanted = (x for position, x in enumerate(node.inputs) if position not in node.wanted)
    return node.dtype.kind in "fc" and any(x in moved and x.dtype.kind in "fc" for x in unwanted)
