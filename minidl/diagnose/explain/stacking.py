"""Is there a bend between the layers? Two products in a row are one, however many weights."""

from collections.abc import Iterator

import numpy as np

from minidl.diagnose.explain.case import (
    CannotCheck,
    Case,
    is_one_hot,
    is_product,
    is_random,
    only_moves,
)
from minidl.diagnose.explain.loss_terms import loss_terms
from minidl.diagnose.explain.symmetry import by_unit
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Node


def _is_straight(case: Case, node: Node) -> bool:
    """It moves its input, adds a bias, scales it or drops some of it out."""
    sources = [x for x in node.inputs if x in case.learned and x not in case.weights]
    if only_moves(node):
        return not node.op.constant or bool(node.wanted)  # a detach parts two models
    is_scaled = node.op.symbol == "*" and all(
        x in sources or x in case.weights or is_random(x) or x not in case.learned
        for x in node.parents
    )
    return len(sources) == 1 and (node.op.symbol == "+" or is_scaled)


def _owner(node: Node) -> object:
    """The call of the model that a layer is directly in."""
    return node.layer and node.layer.parent


def stacked_layers(case: Case) -> Iterator[Finding | str]:
    if not case.layers:
        raise CannotCheck("there is no layer with weights")

    def onward(node: Node) -> Node:
        return case.onward(node, lambda reader: _is_straight(case, reader))

    inner = case.after(case.layers) & case.hidden
    has_no_bend = all(is_product(x) or _is_straight(case, x) for x in inner)
    has_frozen = case.learning != case.layers
    notes = []
    for first in filter(is_product, case.layers):
        second, *others = case.readers[onward(first)] or [first]
        if others or second is first or second not in case.layers or not is_product(second):
            continue
        if case.model is not None and case.is_in_model(first) != case.is_in_model(second):
            continue
        weights = [case.layers[first], case.layers[second]]
        if not all(case.run.values[w].requires_grad and w.spec.numel for w in weights):
            continue
        if is_one_hot(case.array(case.input_of(first))):
            continue  # a product with one-hot rows is an embedding
        (middle, wide), outputs = by_unit(case, first).shape, len(by_unit(case, second))
        pair = f"{case.name(first)} goes into {case.name(second)} with no activation between"
        is_branch = any(r.op.symbol == "+" for r in case.readers[onward(second)])
        is_narrow = middle < min(wide, outputs) or (is_branch and has_frozen)
        is_autoencoder = any(c.target in case.hidden for c in loss_terms(case))
        if is_narrow and (is_branch or is_autoencoder or not has_no_bend):
            notes.append(f"{pair}, through {middle} units. LoRA and other bottlenecks mean to.")
        elif has_no_bend or _are_neighbours(case, first, second):
            what = (
                f"{pair}. So their {sum(w.spec.numel for w in weights):,} weights can do no more "
                "than one layer's."
            )
            advice = (
                "Put an activation such as ReLU between them, and use its result: h = h.relu()."
            )
            yield case.finding("no activation", what, advice, second, _line(case, first, second))
            return
    yield from notes[:1]


def _are_neighbours(case: Case, first: Node, second: Node) -> bool:
    """Two plain layers of one model. A generator's last and a critic's first are not."""
    if first.op.channels_first or second.op.channels_first:  # as in a separable convolution
        return False
    for node in (first, second):  # a projection inside a larger layer, such as attention
        inside = [x for x in case.nodes if node.layer and x.layer is node.layer and is_product(x)]
        if len(inside) > 1 and first.layer is not second.layer:
            return False
    return _owner(first) is _owner(second)


def _line(case: Case, first: Node, second: Node) -> Evidence:
    values = np.sort(case.array(case.input_of(second)).ravel())
    spread = values[np.linspace(0, len(values) - 1, 32).astype(int)]
    return Evidence(
        f"{case.name(first)} as the next layer gets it, in order: nothing is bent", spread
    )
