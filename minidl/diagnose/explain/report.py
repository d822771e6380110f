"""explain: look over one loss for the usual reasons that a model does not learn."""

from dataclasses import dataclass

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.core.features.convert import refuse_pytorch
from minidl.diagnose.explain.connections import Connections
from minidl.diagnose.explain.health import flat_steps, gradient_trend, stuck_layers
from minidl.diagnose.explain.inlining import opened
from minidl.diagnose.explain.nonfinite import non_finite
from minidl.diagnose.finding import Finding, Prose
from minidl.engine import Tensor, array_of
from minidl.graph.recording import record
from minidl.nn.module import Module
from minidl.optim import Optimizer


@dataclass
class Explanation(Prose):
    """True if a mistake was found. Its text says what, where, and what to change."""

    findings: list[Finding]
    notes: list[str]

    def __bool__(self) -> bool:
        return bool(self.findings)

    def __repr__(self) -> str:
        found = map(str, self.findings) if self else ["✓ No mistake found."]
        return "\n".join([*found, *(f"Note: {note}" for note in self.notes)])


def explain(
    loss: Tensor, model: Module | None = None, optimizer: Optimizer | None = None
) -> Explanation:
    """Look for NaN and inf, parameters that cannot learn, stuck layers and fading gradients.

    Call it before or after backward(). It works on a replay, and changes nothing.
    """
    for value, kind in ((loss, Tensor), (model, Module), (optimizer, Optimizer)):
        refuse_pytorch(value)
        if not isinstance(value, kind) and (value is not None or kind is Tensor):
            raise ArgumentError(f"Expected a {kind.__name__}, not a {type(value).__name__}.")
    if loss.is_symbolic or loss.spec.numel != 1:
        raise ArgumentError(f"explain takes a loss that is one number, not {loss.spec}.")
    whole = opened(loss)
    connections = Connections(loss, whole.node, model, optimizer)
    findings = [*connections.unreached(), *connections.not_updated()]
    if not loss.requires_grad and not loss.node.inputs and np.isfinite(array_of(loss)).all():
        return Explanation(findings, [])  # there is no history to replay
    recording = record(whole)
    # Only the loss's own nodes know which tensors were edited after they ran.
    notes = recording.notes if whole is loss else record(loss, backward=False).notes
    notes = [*connections.notes(), *notes]
    if recording.is_symbolic:
        return Explanation(findings, [*notes, "So no values or gradients were examined."])
    with np.errstate(all="ignore"):
        numbers = list(non_finite(recording))
        if not numbers:
            numbers = [*stuck_layers(recording), *flat_steps(recording), *gradient_trend(recording)]
    return Explanation([*numbers, *findings], notes)
