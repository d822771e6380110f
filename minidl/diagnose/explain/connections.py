"""Whether each weight is connected: to the loss by a gradient's path, and to an optimizer."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.core.features.gradient_cuts import PLAIN_CUTS, cuts_before, likeliest_cut
from minidl.core.features.names import name_of
from minidl.core.features.source import Site, locate
from minidl.diagnose.explain.case import CannotCheck, Case, calls_of, listed
from minidl.diagnose.explain.loss_terms import loss_terms
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Leaf, Node, Tensor, ancestors
from minidl.graph.naming import outermost_modules
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter

_NEW_TENSOR = (
    "A tensor that is made from another's numbers has no history, and requires_grad=True only "
    "hides the error. Keep the original, and join several with md.stack."
)


class _Cut(NamedTuple):
    how: str
    site: Site | None
    node: Node | None = None


class Connections:
    def __init__(self, case: Case) -> None:
        self.case, run = case, case.run
        self.leaves = {id(x): leaf for leaf, x in run.originals.items()}
        losses = [seed for backward in run.passes for seed in backward.seeds] or [case.loss]
        self.path = {x for x in losses if run.values[x].requires_grad}  # what backward visits
        for node in reversed(run.nodes):
            if node in self.path:
                self.path.update(node.inputs[position] for position in node.wanted)
        self.reached = _once(x for leaf, x in run.originals.items() if leaf in self.path)
        self.steps = [event for event in run.events if event.kind == "step"]
        groups = case.optimizer.param_groups if case.optimizer else []
        stepped = [x for holder in self.steps for x in holder.weights]
        self.held = _once([*stepped, *(x for group in groups for x in group["params"])])
        self.models = [case.model] if case.model is not None else outermost_modules(run.nodes)
        self.members = {id(x): (name, x) for m in self.models for name, x in _parameters(m)}

    def listed(self, tensors: Iterable[Tensor]) -> str:
        def name(x: Tensor) -> str:
            if id(x) in self.members and (len(self.models) == 1 or id(x) not in self.leaves):
                return self.members[id(x)][0]
            leaf = self.leaves.get(id(x))
            return self.case.name(leaf) if leaf else name_of(x) or f"a {x.shape} tensor"

        return listed(map(name, tensors))

    def finding(self, kind: str, what: str, advice: str, lost: list[Tensor], cut: _Cut) -> Finding:
        """Its evidence is the size of the gradient that each weight gets."""
        grads, shown = self.case.run.grads, [*lost[:4], *_without(self.reached, lost)[:4]]
        leaves = (self.leaves.get(id(x)) for x in shown)
        sizes = [np.linalg.norm(engine.array_of(grads[x])) if x in grads else 0 for x in leaves]
        wrong, names = np.arange(len(shown)) < len(lost[:4]), [self.listed([x]) for x in shown]
        evidence = Evidence("the size of each gradient", np.array(sizes), names, wrong)
        node = cut.node or self.case.loss
        found = self.case.finding(kind, what, advice, node, evidence if shown else None, cut.site)
        return found

    # From the loss to the weights.

    def unreached(self) -> Iterator[Finding | str]:
        case = self.case
        if wrapped := self._wrapped():
            yield wrapped
            return
        is_constant = not case.run.values[case.loss].requires_grad
        meant = [x for _, x in self.members.values()] + (self.held if case.model is None else [])
        by_cut: dict[_Cut | None, list[Tensor]] = {}
        for x in _without([x for x in _once(meant) if x.requires_grad], self.reached):
            by_cut.setdefault(self._cut_of(x), []).append(x)
        for cut, lost in by_cut.items():
            if is_constant and not cut and len(by_cut) > 1:
                continue
            if is_constant or self._is_mistake(cut, lost):
                yield self._no_gradient(lost, cut)
            elif cut:
                yield f"{cut.how} keeps any gradient from {self.listed(lost)}. That may be meant."
            else:
                yield f"The loss does not use {self.listed(lost)}. A dynamic net may mean that."
        if is_constant and not by_cut:
            logged = [_Cut(cut.how, cut.site) for cut in self._logged]
            yield self._no_gradient([], [None, *logged, *self._cuts_in_graph.values()][-1])

    def _is_mistake(self, cut: _Cut | None, lost: list[Tensor]) -> bool:
        model = self.case.model
        if cut is None:  # only a model's own forward can be said to skip a layer
            called = {call.module._mode for x in self.case.run.nodes for call in calls_of(x)}
            return model is not None and model._mode not in called
        if self.held:
            return len(_without(lost, self.held)) < len(lost)
        # A whole model that is cut off is a generator, a teacher or a target network.
        parts = ([x for _, x in _parameters(m)] for m in self.models)
        is_part = any(_shares(own, lost) and _shares(own, self.reached) for own in parts)
        return model is not None or (is_part and cut.how != "no_grad")

    def _no_gradient(self, lost: list[Tensor], cut: _Cut | None) -> Finding:
        what = f"no gradient reaches {self.listed(lost) or 'anything'}."
        if cut is None:
            advice = "The loss does not use them. Is the layer called, and is its result used?"
            if not lost:
                advice = "No weight wants one. Are they all frozen, with requires_grad=False?"
            return self.finding("no gradient", what, advice, lost, _Cut("", None))
        slopeless = f"{cut.how} has no slope. Give the loss the scores from before it."
        what += f" The path was cut by {cut.how}."
        return self.finding("no gradient", what, PLAIN_CUTS.get(cut.how, slopeless), lost, cut)

    @cached_property
    def _logged(self) -> list[Any]:
        loss = self.case.replayed
        return [] if loss is None else cuts_before(loss)

    def _cut_of(self, weight: Tensor) -> _Cut | None:
        if cut := self._cuts_in_graph.get(id(weight)):
            return cut
        if (loss := self.case.replayed) is None:
            return self._dead_ends.get(id(weight))
        guess = likeliest_cut(weight, self._logged, {x.order for x in ancestors([loss.node])})
        return guess and _Cut(guess.how, guess.site)

    @cached_property
    def _cuts_in_graph(self) -> dict[int, _Cut]:
        """By the id of a leaf's tensor: the first op after it that hands back nothing."""
        run, after = self.case.run, dict[Node, _Cut]()
        for node in reversed(self.case.nodes):
            if isinstance(node, Leaf) or (node in self.path and node.wanted):
                continue
            own = _Cut(node.op.name if node.differentiable else "no_grad", node.site, node)
            is_cut = not node.wanted and any(run.values[x].requires_grad for x in node.parents)
            if cut := own if is_cut else after.get(node):
                after.update(dict.fromkeys(node.parents, cut))
        return {id(run.originals[x]): cut for x, cut in after.items() if x in run.originals}

    @cached_property
    def _dead_ends(self) -> dict[int, _Cut]:
        """For the weights of a result whose numbers turn up again in a new tensor."""
        run, found = self.case.run, dict[int, _Cut]()
        fresh = [x for x in self.case.nodes if isinstance(x, Leaf) and x not in run.parameters]
        results = [x for x in run.nodes if x.wanted and x not in self.path]
        for leaf in fresh:
            for result in (x for x in results if x.order < leaf.order and x.shape == leaf.shape):
                if np.array_equal(self.case.array(result), self.case.array(leaf)):
                    reader = next(iter(self.case.readers[leaf]), result)
                    cut = _Cut("a conversion to plain numbers", reader.site, result)
                    found |= {id(run.originals.get(x)): cut for x in ancestors([result])}
        return found

    def _wrapped(self) -> Finding | None:
        """The backward pass ends at a new tensor, before it comes to any weight."""
        case, run = self.case, self.case.run
        if not self.reached or any(isinstance(x, Parameter) for x in self.reached):
            return None
        if _shares(self.reached, self.held):
            return None
        used = [x for x in run.originals.values() if isinstance(x, Parameter)]
        if self.held and used and not any(x.requires_grad for x in used):
            return self._no_gradient([], None)
        first = min(map(engine.made_at, self.reached))
        if case.replayed is not None:
            cuts = [cut for cut in self._logged if cut.node and 0 < first - cut.when < 6]
            texts = (locate(cut.site).text for cut in cuts)
            is_copy = any(re.search(r"requires_grad|[tT]ensor\(|Variable\(", t) for t in texts)
            if not is_copy and not (cuts and isinstance(case.loss, Leaf)):
                return None
            cut = _Cut("", cuts[-1].site)
        else:
            start = min(self.leaves[id(x)].order for x in self.reached)
            made = [x for x in run.nodes if x.wanted and x.order < start]
            if not made or not any(x.kind == "backward" for x in run.events):
                return None
            cut = _Cut("", made[-1].site, made[-1])
        what = (
            f"backward() ends at {self.listed(self.reached)}, a new tensor that holds only the "
            "numbers of what the model computed. No weight gets a gradient."
        )
        lost = [x for _, x in self.members.values()]
        return self.finding("no gradient", what, _NEW_TENSOR, lost, cut)

    # From the weights to the optimizer.

    def not_updated(self) -> Iterator[Finding | str]:
        case = self.case
        weights = [x for x in self.reached if self._is_weight(x)]
        missing = _without(weights, self.held)
        site = self.steps[0].site if self.steps else None
        if self.held and weights and not _shares(self.held, case.run.originals.values()):
            what = (
                f"the optimizer holds {len(self.held)} tensors, and the loss uses none of them. "
                f"So {self.listed(weights)} will never be updated."
            )
            advice = (
                "Was the model made again, or copied, after the optimizer? Make the optimizer "
                "last, from this model's parameters()."
            )
            yield self.finding("wrong optimizer", what, advice, weights, _Cut("", site))
            return
        if strays := [x for x in missing if self._is_stray(x)]:
            advice = (
                "model.parameters() finds only attributes that are Modules or nn.Parameters. For "
                "layers in a plain list or dict, use nn.ModuleList or nn.ModuleDict."
            )
            yield self._missing(strays, advice, None)
        if not self.held:
            if not strays:
                raise CannotCheck("no step was seen, and no optimizer= was passed")
            return
        missing = _without(missing, strays)
        others = [x for x in missing if self._is_of_another_model(x)]
        if own := _without(missing, others):
            advice = (
                "Make the optimizer after the model is complete, from all of its parameters. If "
                "these should stay as they are, freeze them with requires_grad_(False)."
            )
            yield self._missing(own, advice, site)
        if others:
            yield f"{self.listed(others)} will get a gradient too, but are not this model's."

    def _missing(self, weights: list[Tensor], advice: str, site: Site | None) -> Finding:
        what = f"{self.listed(weights)} will get a gradient, but never be updated."
        cut = _Cut("", site, self._reader(weights[0]))
        return self.finding("missing from the optimizer", what, advice, weights, cut)

    @cached_property
    def _readers(self) -> dict[Node, Node]:
        return {x: node for node in reversed(self.case.run.nodes) for x in node.parents}

    def _reader(self, weight: Tensor) -> Node | None:
        return self._readers.get(self.leaves[id(weight)])

    def _is_weight(self, x: Tensor) -> bool:
        """Other tensors want gradients too, such as the input of a gradient penalty."""
        if self.leaves[id(x)] in self.case.weights or isinstance(x, Parameter):
            return True
        reader = self._reader(x)
        is_first = reader is None or reader.parents[0] is self.leaves[id(x)]
        return bool(reader and reader.layer and not is_first and x.shape != reader.shape)

    def _is_stray(self, weight: Tensor) -> bool:
        """A model uses it, but does not list it among its parameters."""
        reader = self._reader(weight)
        calls = calls_of(reader)
        if not calls or any(x is weight for _, x in _parameters(calls[0].module)):
            return False
        return isinstance(weight, Parameter) or self.leaves[id(weight)] not in self.case.entrances

    def _is_of_another_model(self, weight: Tensor) -> bool:
        """A critic, say, has an optimizer of its own."""
        case, reader = self.case, self._reader(weight)
        calls = calls_of(reader)
        if not calls or reader is None:
            return False
        if case.model is not None:
            return not case.is_in_model(reader) and id(weight) not in self.members
        if _shares([x for _, x in _parameters(calls[0].module)], self.held):
            return False
        # Two networks that fit one target from the data are one model. A critic's is a constant.
        targets = [c.target for c in loss_terms(case) if c.target not in case.learned]
        is_fitted = any(len(np.unique(case.array(x))) > 2 for x in targets if x.spec.is_known)
        return not (is_fitted and any(isinstance(x, Parameter) for x in self.held))


def reached_by_gradients(case: Case) -> Iterator[Finding | str]:
    run = case.run
    is_training = run.is_replay or run.events or case.optimizer
    if not is_training and not run.values[case.loss].requires_grad:
        raise CannotCheck("there is no backward pass")
    return Connections(case).unreached()


def held_by_optimizer(case: Case) -> Iterator[Finding | str]:
    return Connections(case).not_updated()


def _parameters(module: Any) -> Iterator[tuple[str, Tensor]]:
    return Module.named_parameters(module)  # an attribute of the learner's may hide the method


def _once(tensors: Iterable[Tensor]) -> list[Tensor]:
    return list({id(x): x for x in tensors}.values())


def _without(tensors: list[Tensor], others: Iterable[Tensor]) -> list[Tensor]:
    known = set(map(id, others))
    return [x for x in tensors if id(x) not in known]


def _shares(tensors: list[Tensor], others: Iterable[Tensor]) -> bool:
    return len(_without(tensors, others)) < len(tensors)
