"""explain: look over one loss for the usual reasons that a model does not learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl.core import cuts
from minidl.core.blame import name_of
from minidl.core.convert import refuse_pytorch
from minidl.core.errors import ArgumentError
from minidl.core.node import Leaf, Node, ancestors
from minidl.core.source import locate
from minidl.core.tensor import Tensor
from minidl.diagnose.finding import Finding
from minidl.diagnose.health import gradient_trend, stuck_layers
from minidl.diagnose.nonfinite import non_finite
from minidl.graph.recording import record
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.optim import Optimizer


@dataclass
class Explanation:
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
    findings, recording = list(_connections(loss, model, optimizer)), record(loss)
    if recording.is_symbolic:
        return Explanation(findings, [*recording.notes, "So no values or gradients were examined."])
    with np.errstate(all="ignore"):
        numbers = list(non_finite(recording))
        numbers = numbers or [*stuck_layers(recording), *gradient_trend(recording)]
    return Explanation([*numbers, *findings], recording.notes)


def _connections(loss: Tensor, model: Any, optimizer: Any) -> Iterator[Finding]:
    path = _gradient_path(loss)
    reached = [x for n in path if isinstance(n, Leaf) and (x := n.tensor) is not None]
    groups = optimizer.param_groups if optimizer else []
    updated = [p for group in groups for p in group["params"]]
    names = {id(p): name for name, p in model.named_parameters()} if model is not None else {}

    def listed(tensors: list[Tensor]) -> str:
        texts = [names.get(id(x)) or name_of(x) or f"a {x.shape} tensor" for x in tensors[:4]]
        return ", ".join(texts) + (f" and {len(tensors) - 4} more" if tensors[4:] else "")

    learning = [p for p in (updated if model is None else model.parameters()) if p.requires_grad]
    by_cut: dict[Any, list[Tensor]] = {}
    for p in _without(learning, reached):
        by_cut.setdefault(_cut_after(p, loss, path), []).append(p)
    for cut, parameters in by_cut.items():
        yield _unreached(listed(parameters), cut)
    if not loss.requires_grad and not by_cut:
        last = [cut for cut in cuts.recent if cut.when < loss._born + 2][-1:]
        yield _unreached("anything", (last[0].how, last[0].site) if last else None)

    weights = [x for x in reached if isinstance(x, Parameter) or id(x) in names]
    if optimizer is not None and (missing := _without(weights or reached, updated)):
        yield Finding(
            "missing from the optimizer",
            f"{listed(missing)} will get a gradient, but never be updated.",
            "Make the optimizer after the model is complete, from model.parameters(). Layers in a "
            "plain list are not found there: use nn.ModuleList.",
        )


def _without(tensors: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    known = set(map(id, others))
    return [x for x in tensors if id(x) not in known]


def _gradient_path(loss: Tensor) -> list[Node]:
    """The nodes that backward would visit."""
    nodes, visited = ancestors([loss.node]), {loss.node} if loss.requires_grad else set()
    for node in reversed(nodes):
        if node in visited:
            visited.update(node.inputs[position] for position in node.wanted)
    return [node for node in nodes if node in visited]


def _cut_after(parameter: Tensor, loss: Tensor, path: list[Node]) -> tuple[str, Any] | None:
    """The likeliest cut: of the parameter itself, or else the first after its last use."""
    on_path = {node.order for node in path}
    updated = parameter._version.edited if parameter._version else 0
    before_loss = [cut for cut in cuts.recent if updated < cut.when < loss._born + 2]
    own = [c for c in before_loss if c.made == parameter._born and c.when > parameter._used]
    later = [c for c in before_loss if c.node > parameter._used > 0 and c.node not in on_path]
    # A comparison or an argmax is usually meant, so a plainer cut goes first.
    later.sort(key=lambda cut: cut.how not in cuts.PLAIN)
    return next(((cut.how, cut.site) for cut in own[::-1] or later), None)


def _unreached(names: str, cut: tuple[str, Any] | None) -> Finding:
    if cut is None:
        advice = "The loss does not use them. Is the layer called, and is its result used?"
        return Finding("no gradient", f"no gradient reaches {names}.", advice)
    how, site = cut
    advice = cuts.PLAIN.get(how, f"{how} has no slope. Give the loss the scores from before it.")
    what = f"no gradient reaches {names}. The path was cut by {how}."
    return Finding("no gradient", what, advice, location=locate(site))
