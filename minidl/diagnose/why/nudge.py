"""Check one gradient with no calculus: nudge the cell up and down, and watch the loss.

The replay is in float64, because float32 would round the loss's tiny move away. The slopes on the
two sides are kept apart, so that a kink is called a kink and not a wrong gradient.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from minidl.autograd.differences import STEP, measure_slopes
from minidl.core.errors import DTypeError
from minidl.core.features.display import printable
from minidl.diagnose.indexing import Index
from minidl.diagnose.why.probe import aside, holding, run_rule
from minidl.engine import Array, Handoff, Node, Tensor, apply, array_of, sum_to
from minidl.graph.downstream import descendants
from minidl.graph.run import Run
from minidl.graph.text import number

Verdict = Literal[
    "agrees", "kink", "too small", "not finite", "no float64", "cut", "hook", "replayed", "differs"
]


class Check(NamedTuple):
    """What the loss did when one cell was nudged, and what that says about its gradient."""

    verdict: Verdict
    gradient: Any
    slope: Any  # by central differences
    below: Any  # the slope on each side
    above: Any

    def __str__(self) -> str:
        return printable(self.text)

    @property
    def text(self) -> str:
        slope = f"moves with a slope of {number(self.slope, 4)}"
        if self.verdict == "agrees" and abs(self.slope - self.gradient) > 2e-3 * abs(self.slope):
            return f"{slope} ✓, and the gradient is {number(self.slope, 4)}, up to rounding."
        return {
            "agrees": f"{slope} ✓",
            "replayed": f"{slope}, but only in this replay.",
            "hook": f"{slope}, not {number(self.gradient, 4)}, since a hook on the way changed the "
            "gradient.",
            "kink": f"has a kink or a jump here: its slope is {number(self.below)} below and "
            f"{number(self.above)} above. No one slope is right, so a nudge cannot check this.",
            "too small": "moves too little for even float64 to measure, so this is not checked.",
            "not finite": "the loss or its gradient is not a finite number here.",
            "no float64": "an op here does not run in float64, and float32 is too coarse.",
            "cut": f"{slope}, not {number(self.gradient, 4)}. The nudge also passes through a "
            "detach or no_grad, which the gradient leaves out.",
            "differs": f"{slope}, not {number(self.gradient, 4)} ✗. A gradient rule on the way "
            "is wrong.",
        }[self.verdict]


class Nudger:
    """Checks the gradients of one backward pass. The float64 run that they share is made once."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._changes = [(step.node, step.change) for step in run.steps if step.change]

    @functools.cached_property
    def _base(self) -> dict[Node, Tensor]:
        try:
            return self.run.replay(double=True)
        except DTypeError:
            return {}

    def check(self, node: Node, index: Index, use: Handoff | None = None) -> Check:
        """Check the gradient of `node[index]`: all of it, or only what came from one `use`."""
        unchanged = [change.before for changed, change in self._changes if changed is node]
        grads = array_of(use.piece if use else [*unchanged, self.run.grads[node]][0])
        gradient = grads[index].item()
        with aside(grad_enabled=False):
            if not self._base:
                return Check("no float64", gradient, np.nan, np.nan, np.nan)
            moved = descendants([use.node if use else node], self.run.nodes)
            rise, values = self._rise(node, use, moved), array_of(self._base[node])
            step = STEP * max(1.0, abs(values[index]))
            below, above = measure_slopes(rise, values, index, step)
            noise = self._rounding_of_loss(moved) / step
            slack = 1e-3 * abs(gradient) + noise
            is_kink = (gap := abs(above - below)) > 2 * slack
            if is_kink:  # a mere curve straightens out when seen from closer, and a kink does not
                below, above = measure_slopes(rise, values, index, step / 10)
                is_kink = abs(above - below) > max(gap / 2, 20 * noise)
                noise = 10 * noise + gap / 1e3
            slope = (below + above) / 2

            def is_near(candidate: Any) -> bool:
                return bool(abs(slope - candidate) <= 1e-3 * abs(candidate) + noise)

            verdict: Verdict
            if not np.isfinite([slope, gradient]).all():
                verdict = "not finite"
            elif is_kink:
                verdict = "kink"
            elif is_near(gradient):
                # One too faint to measure is either real, or what rounding has left of a 0.
                is_faint = 0 < abs(gradient) < 10 * noise
                exact = self._in_float64(node, use, moved)[index] if is_faint else np.nan
                verdict = "too small" if abs(exact - gradient) < abs(gradient) / 2 else "agrees"
            elif any(n in moved and n is not node for n, c in self._changes if c.cause == "hook"):
                verdict = "hook"
            elif is_near(self._in_float64(node, use, moved)[index]):
                verdict = "agrees"  # the rules are right, and the rest is float32's rounding
            else:
                verdict = "cut" if any(_cuts(n, moved) for n in moved) else "differs"
        if verdict == "agrees" and abs(slope) <= noise:
            slope = 0.0
        if verdict == "agrees" and self.run.is_doubtful:
            verdict = "replayed"
        return Check(verdict, gradient, slope, below, above)

    def loss_against(
        self, node: Node, index: Index, use: Handoff | None = None
    ) -> Callable[[float], float] | None:
        """The loss as a function of one cell, or None if it cannot be computed again."""
        with aside(grad_enabled=False):
            if not self._base:
                return None
        rise = self._rise(node, use, descendants([use.node if use else node], self.run.nodes))

        def loss(value: float) -> float:
            values = array_of(self._base[node]).copy()
            values[index] = value
            with aside(grad_enabled=False):
                return self._loss(self._base) + rise(values)

        return loss

    def _loss(self, values: dict[Node, Tensor]) -> float:
        """What the pass took the gradient of: each start, weighted by its own gradient."""
        seeds = self.run.passes[-1].seeds.items()
        return float(sum(np.vdot(array_of(grad), array_of(values[n])).real for n, grad in seeds))

    def _rounding_of_loss(self, moved: set[Node]) -> float:
        """Each value on the way is rounded, and its gradient says how far that moves the loss."""
        grads = self.run.grads
        terms = (np.abs(array_of(grads[n]) * array_of(self._base[n])) for n in moved if n in grads)
        total = abs(self._loss(self._base)) + sum(x.sum(where=np.isfinite(x)) for x in terms)
        return float(4e-16 * total)

    def _rise(self, node: Node, use: Handoff | None, moved: set[Node]) -> Callable[[Array], float]:
        base = self._base
        kept = {n: x for n, x in base.items() if n not in moved}

        def rise(values: Array) -> float:
            changed = {node: holding(values, base[node])}
            if use:
                inputs = use.node.inputs_in(base)
                inputs[use.position] = changed[node]
                changed = {use.node: apply(use.node.op, inputs, use.node.attrs)}
            return self._loss(self.run.replay(kept | changed, double=True)) - self._loss(base)

        return rise

    def _in_float64(self, node: Node, use: Handoff | None, moved: set[Node]) -> Array:
        """The same gradient by the same rules, with hardly any rounding."""
        base, seeds = self._base, self.run.passes[-1].seeds
        grads = {n: grad.to(base[n].dtype) for n, grad in seeds.items()}
        with suppress(Exception):  # a learner's rule may take nothing but float32
            for step in self.run.steps:
                if (h := step.handoff) and h.node in moved:
                    source = h.source
                    if h is use or source in moved:
                        operands = [*h.node.inputs_in(base), base[h.node], grads[h.node]]
                        own = [x.detach() if isinstance(x, Tensor) else x for x in operands]
                        raw = run_rule(h.node, h.position, own)
                        piece = sum_to(raw, source.shape).to(base[source].dtype)
                        if h is use:
                            return array_of(piece)
                        grads[source] = grads[source] + piece if source in grads else piece
            return array_of(grads[node])
        return np.full(node.shape, np.nan)


def _cuts(node: Node, moved: set[Node]) -> bool:
    """Do values pass through this node while gradients, on purpose, do not?"""
    if node.inputs and node.op.hides_edit:
        return True
    unwanted = (x for position, x in enumerate(node.inputs) if position not in node.wanted)
    return node.dtype.kind in "fc" and any(x in moved and x.dtype.kind in "fc" for x in unwanted)
