"""Does a gradient reach each weight? If not, find where its path from the loss was cut."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.core.features.gradient_cuts import PLAIN_CUTS, cuts_before, likeliest_cut
from minidl.core.features.source import Site, locate
from minidl.diagnose.explain.case import CannotCheck, Case
from minidl.diagnose.explain.connections import Connections, once, parameters_of, shares, without
from minidl.diagnose.finding import Finding
from minidl.engine import Leaf, Node, Tensor, ancestors
from minidl.nn.parameter import Parameter

_NEW_TENSOR = (
    "A tensor that is made from another's numbers has no history, and requires_grad=True only "
    "hides the error. Keep the original, and join several with md.stack."
)


class _Cut(NamedTuple):
    how: str
    site: Site | None
    node: Node | None = None


def reached_by_gradients(case: Case) -> Iterator[Finding | str]:
    run = case.run
    is_training = run.is_replay or run.events or case.optimizer
    if not is_training and not run.values[case.loss].requires_grad:
        raise CannotCheck("there is no backward pass")
    return _Paths(case).unreached()


class _Paths(Connections):
    def unreached(self) -> Iterator[Finding | str]:
        case = self.case
        if wrapped := self._wrapped():
            yield wrapped
            return
        is_constant = not case.run.values[case.loss].requires_grad
        meant = [x for _, x in self.members.values()] + (self.held if case.model is None else [])
        by_cut: dict[_Cut | None, list[Tensor]] = {}
        for x in without([x for x in once(meant) if x.requires_grad], self.reached):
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
            called = {call.module._mode for x in self.case.run.nodes for call in x.scopes}
            return model is not None and model._mode not in called
        if self.held:
            return shares(lost, self.held)
        # A whole model that is cut off is a generator, a teacher or a target network.
        parts = ([x for _, x in parameters_of(m)] for m in self.models)
        is_part = any(shares(own, lost) and shares(own, self.reached) for own in parts)
        return model is not None or (is_part and cut.how != "no_grad")

    def _no_gradient(self, lost: list[Tensor], cut: _Cut | None) -> Finding:
        what = f"no gradient reaches {self.listed(lost) or 'anything'}."
        if cut is None:
            advice = "The loss does not use them. Is the layer called, and is its result used?"
            if not lost:
                advice = "No weight wants one. Are they all frozen, with requires_grad=False?"
            return self.finding("no gradient", what, advice, lost)
        slopeless = f"{cut.how} has no slope. Give the loss the scores from before it."
        what += f" The path was cut by {cut.how}."
        advice = PLAIN_CUTS.get(cut.how, slopeless)
        return self.finding("no gradient", what, advice, lost, cut.node, cut.site)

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
        if shares(self.reached, self.held):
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
            node, site = None, cuts[-1].site
        else:
            start = min(self.leaves[id(x)].order for x in self.reached)
            made = [x for x in run.nodes if x.wanted and x.order < start]
            if not made or not any(x.kind == "backward" for x in run.events):
                return None
            node, site = made[-1], made[-1].site
        what = (
            f"backward() ends at {self.listed(self.reached)}, a new tensor that holds only the "
            "numbers of what the model computed. No weight gets a gradient."
        )
        lost = [x for _, x in self.members.values()]
        return self.finding("no gradient", what, _NEW_TENSOR, lost, node, site)
