"""Three lists of the learner's tensors: those that a model has, that a gradient reaches, and that
an optimizer holds. gradient_paths.py and held_weights.py look for what is missing from them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.features.names import name_of
from minidl.core.features.source import Site
from minidl.diagnose.explain.case import Case, listed
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Node, Tensor
from minidl.graph.naming import outermost_modules
from minidl.nn.module import Module


class Connections:
    def __init__(self, case: Case) -> None:
        self.case, run = case, case.run
        self.leaves = {id(x): leaf for leaf, x in run.originals.items()}
        losses = [seed for backward in run.passes for seed in backward.seeds] or [case.loss]
        self.path = {x for x in losses if run.values[x].requires_grad}  # what backward visits
        for node in reversed(run.nodes):
            if node in self.path:
                self.path.update(node.inputs[position] for position in node.wanted)
        self.reached = once(x for leaf, x in run.originals.items() if leaf in self.path)
        self.steps = [event for event in run.events if event.kind == "step"]
        groups = case.optimizer.param_groups if case.optimizer else []
        stepped = [x for holder in self.steps for x in holder.weights]
        self.held = once([*stepped, *(x for group in groups for x in group["params"])])
        self.models = [case.model] if case.model is not None else outermost_modules(run.nodes)
        self.members = {id(x): (name, x) for m in self.models for name, x in parameters_of(m)}

    def listed(self, tensors: Iterable[Tensor]) -> str:
        def name(x: Tensor) -> str:
            if id(x) in self.members and (len(self.models) == 1 or id(x) not in self.leaves):
                return self.members[id(x)][0]
            leaf = self.leaves.get(id(x))
            return self.case.name(leaf) if leaf else name_of(x) or f"a {x.shape} tensor"

        return listed(map(name, tensors))

    def finding(
        self,
        kind: str,
        what: str,
        advice: str,
        lost: list[Tensor],
        node: Node | None = None,
        site: Site | None = None,
    ) -> Finding:
        """Its evidence is the size of the gradient that each weight gets."""
        grads, shown = self.case.run.grads, [*lost[:4], *without(self.reached, lost)[:4]]
        leaves = (self.leaves.get(id(x)) for x in shown)
        sizes = [np.linalg.norm(engine.array_of(grads[x])) if x in grads else 0 for x in leaves]
        wrong, names = np.arange(len(shown)) < len(lost[:4]), [self.listed([x]) for x in shown]
        evidence = Evidence("the size of each gradient", np.array(sizes), names, wrong)
        node = node or self.case.loss
        return self.case.finding(kind, what, advice, node, evidence if shown else None, site)


def parameters_of(module: Any) -> Iterator[tuple[str, Tensor]]:
    return Module.named_parameters(module)  # an attribute of the learner's may hide the method


def once(tensors: Iterable[Tensor]) -> list[Tensor]:
    return list({id(x): x for x in tensors}.values())


def without(tensors: list[Tensor], others: Iterable[Tensor]) -> list[Tensor]:
    known = set(map(id, others))
    return [x for x in tensors if id(x) not in known]


def shares(tensors: list[Tensor], others: Iterable[Tensor]) -> bool:
    return len(without(tensors, others)) < len(tensors)
