"""Whether each parameter is connected: to the loss by a gradient's path, and to the optimizer."""

from collections.abc import Iterator
from typing import NamedTuple

from minidl.core.features.gradient_cuts import PLAIN_CUTS, cuts_before, likeliest_cut
from minidl.core.features.names import name_of
from minidl.core.features.source import Site, locate
from minidl.diagnose.finding import Finding
from minidl.engine import Leaf, Node, Tensor, ancestors
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.optim import Optimizer

_MOST_NAMES = 4


class _Cut(NamedTuple):
    how: str
    site: Site | None


class Connections:
    """`root` is the node of `loss`, with any compiled calls in its history opened."""

    def __init__(
        self, loss: Tensor, root: Node, model: Module | None, optimizer: Optimizer | None
    ) -> None:
        self._loss, self._model, self._optimizer = loss, model, optimizer
        self._nodes = ancestors([root])
        self._path = {root} if loss.requires_grad else set()  # the nodes that backward visits
        for node in reversed(self._nodes):
            if node in self._path:
                self._path.update(node.inputs[position] for position in node.wanted)
        leaves = [node for node in self._nodes if isinstance(node, Leaf) and node in self._path]
        self._reached = [leaf.tensor for leaf in leaves if leaf.tensor is not None]
        groups = optimizer.param_groups if optimizer else []
        self._updated = [p for group in groups for p in group["params"]]
        named = Module.named_parameters(model) if model is not None else []
        self._names = {id(p): name for name, p in named}

    def unreached(self) -> Iterator[Finding]:
        """The parameters that want a gradient and get none, grouped by where the path was cut."""
        meant = self._updated if self._model is None else Module.parameters(self._model)
        in_graph = self._cuts_in_graph()
        logged = cuts_before(self._loss)
        on_path = {node.order for node in self._path}
        by_cut: dict[_Cut | None, list[Tensor]] = {}
        for p in _without([p for p in meant if p.requires_grad], self._reached):
            guess = likeliest_cut(p, logged, on_path)
            cut = in_graph.get(id(p)) or (guess and _Cut(guess.how, guess.site))
            by_cut.setdefault(cut, []).append(p)
        for cut, parameters in by_cut.items():
            yield _no_gradient(self._listed(parameters), cut)
        if not self._loss.requires_grad and not by_cut:
            last = _Cut(logged[-1].how, logged[-1].site) if logged else None
            yield _no_gradient("anything", last)

    def _cuts_in_graph(self) -> dict[int, _Cut]:
        """By the id of a leaf's tensor. Eager code records no cut, but a trace keeps its ops."""
        after: dict[Node, _Cut] = {}
        for node in reversed(self._nodes):
            if isinstance(node, Leaf) or node in self._path:
                continue
            own = _Cut(node.op.name if node.differentiable else "no_grad", node.site)
            if cut := after.get(node) if node.wanted else own:
                after.update(dict.fromkeys(node.parents, cut))
        return {id(node.tensor): cut for node, cut in after.items() if isinstance(node, Leaf)}

    def not_updated(self) -> Iterator[Finding]:
        """The model's parameters that get a gradient, and that the optimizer does not hold."""
        if missing := _without(self._never_updated(), self._of_other_models()):
            yield Finding(
                "missing from the optimizer",
                f"{self._listed(missing)} will get a gradient, but never be updated.",
                "Make the optimizer after the model is complete, from model.parameters(). Layers "
                "in a plain list are not found there: use nn.ModuleList.",
            )

    def notes(self) -> list[str]:
        if others := self._of_other_models():
            return [f"{self._listed(others)} will get a gradient too, but are not this model's."]
        return []

    def _never_updated(self) -> list[Tensor]:
        if self._optimizer is None:
            return []
        weights = [x for x in self._reached if isinstance(x, Parameter) or id(x) in self._names]
        return _without(weights or self._reached, self._updated)

    def _of_other_models(self) -> list[Tensor]:
        """Those that only other Modules use. A critic, say, has an optimizer of its own."""
        if self._model is None:
            return []
        modes = {
            module._mode for module in Module.modules(self._model)
        }  # a compiled one shares these
        own = set(self._names)
        for node in self._path:
            calls = node.layer.chain() if node.layer else []
            if not calls or any(call.module._mode in modes for call in calls):
                own.update(id(x.tensor) for x in node.parents if isinstance(x, Leaf))
        return [x for x in self._never_updated() if id(x) not in own]

    def _listed(self, tensors: list[Tensor]) -> str:
        shown, rest = tensors[:_MOST_NAMES], len(tensors) - _MOST_NAMES
        texts = [self._names.get(id(x)) or name_of(x) or f"a {x.shape} tensor" for x in shown]
        return ", ".join(texts) + (f" and {rest} more" if rest > 0 else "")


def _without(tensors: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    known = set(map(id, others))
    return [x for x in tensors if id(x) not in known]


def _no_gradient(names: str, cut: _Cut | None) -> Finding:
    if cut is None:
        advice = "The loss does not use them. Is the layer called, and is its result used?"
        return Finding("no gradient", f"no gradient reaches {names}.", advice)
    how, site = cut
    advice = PLAIN_CUTS.get(how, f"{how} has no slope. Give the loss the scores from before it.")
    what = f"no gradient reaches {names}. The path was cut by {how}."
    return Finding("no gradient", what, advice, location=site and locate(site))
