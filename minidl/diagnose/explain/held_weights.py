"""Does an optimizer hold each weight that gets a gradient? If not, that weight never moves."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from minidl.core.features.source import Site
from minidl.diagnose.explain.case import CannotCheck, Case
from minidl.diagnose.explain.connections import Connections, parameters_of, shares, without
from minidl.diagnose.explain.loss_terms import loss_terms
from minidl.diagnose.finding import Finding
from minidl.engine import Node, Tensor
from minidl.nn.parameter import Parameter


def held_by_optimizer(case: Case) -> Iterator[Finding | str]:
    return _Holding(case).not_updated()


class _Holding(Connections):
    def not_updated(self) -> Iterator[Finding | str]:
        case = self.case
        weights = [x for x in self.reached if self._is_weight(x)]
        missing = without(weights, self.held)
        site = self.steps[0].site if self.steps else None
        if self.held and weights and not shares(self.held, case.run.originals.values()):
            what = (
                f"the optimizer holds {len(self.held)} tensors, and the loss uses none of them. "
                f"So {self.listed(weights)} will never be updated."
            )
            advice = (
                "Was the model made again, or copied, after the optimizer? Make the optimizer "
                "last, from this model's parameters()."
            )
            yield self.finding("wrong optimizer", what, advice, weights, site=site)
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
        missing = without(missing, strays)
        others = [x for x in missing if self._is_of_another_model(x)]
        if own := without(missing, others):
            advice = (
                "Make the optimizer after the model is complete, from all of its parameters. If "
                "these should stay as they are, freeze them with requires_grad_(False)."
            )
            yield self._missing(own, advice, site)
        if others:
            yield f"{self.listed(others)} will get a gradient too, but are not this model's."

    def _missing(self, weights: list[Tensor], advice: str, site: Site | None) -> Finding:
        what = f"{self.listed(weights)} will get a gradient, but never be updated."
        reader = self._reader(weights[0])
        return self.finding("missing from the optimizer", what, advice, weights, reader, site)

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
        if reader is None or not reader.scopes:
            return False
        if any(x is weight for _, x in parameters_of(reader.scopes[0].module)):
            return False
        return isinstance(weight, Parameter) or self.leaves[id(weight)] not in self.case.entrances

    def _is_of_another_model(self, weight: Tensor) -> bool:
        """A critic, say, has an optimizer of its own."""
        case, reader = self.case, self._reader(weight)
        if reader is None or not reader.scopes:
            return False
        if case.model is not None:
            return not case.is_in_model(reader) and id(weight) not in self.members
        if shares([x for _, x in parameters_of(reader.scopes[0].module)], self.held):
            return False
        # Two networks that fit one target from the data are one model. A critic's is a constant.
        targets = [c.target for c in loss_terms(case) if c.target not in case.learned]
        is_fitted = any(len(np.unique(case.array(x))) > 2 for x in targets if x.spec.is_known)
        return not (is_fitted and any(isinstance(x, Parameter) for x in self.held))
