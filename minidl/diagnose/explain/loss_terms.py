"""Where a loss holds a prediction against its target, and what it takes the prediction to be.

A loss op says so itself, with `loss_of`. A loss that is written out is known by its form.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minidl.diagnose.explain.case import Case, is_product, only_moves, sums_to_one
from minidl.engine import Family, Node


class LossTerm(NamedTuple):
    node: Node
    prediction: Node
    target: Node
    takes: str  # "scores", "log-probabilities", "probabilities" or "numbers"
    class_axis: int | None = None  # if the target holds class numbers


def loss_terms(case: Case) -> list[LossTerm]:
    ends = (n for n in case.nodes if n.inputs and n in case.learned and n not in case.hidden)
    found = [c for node in ends for c in _loss_terms_at(case, node)]
    return [c for c in found if c.prediction.spec.numel and c.prediction not in case.weights]


def _loss_terms_at(case: Case, node: Node) -> Iterator[LossTerm]:
    op, parents = node.op, node.parents
    made = [x for x in parents if x in case.learned]
    given = [x for x in parents if x not in case.learned]
    if op.loss_of and len(parents) == 2:
        prediction, target = parents if parents[0] in made else parents[::-1]
        axis = min(1, len(prediction.shape) - 1) if op.selectors else None
        yield LossTerm(node, prediction, target, op.loss_of, axis)
    elif op.loss_of and node.inputs[1] == 1:  # the loss if it were a yes, weighed by the target
        for weighed in (r for x in case.readers[node] for r in (x, *case.readers[x])):
            if weighed.op.symbol == "*" and weighed.parents[0] not in case.learned:
                yield LossTerm(node, made[0], weighed.parents[0], op.loss_of)
    elif len(made) != 1 or not given:
        return
    elif op.symbol == "-" and given[0].shape == made[0].shape:
        for reader in case.readers[node]:
            factors = [x for x in reader.parents if x is not node]
            if not factors and reader.op.symbol in (None, "**", "*") and _is_even(case, reader):
                yield LossTerm(node, made[0], given[0], "numbers")
            elif reader.op.symbol == "*" and factors and sums_to_one(case.array(factors[0])):
                yield LossTerm(node, made[0], factors[0], "log-probabilities")  # a divergence
    elif op.symbol == "*" and given[0].shape == made[0].shape:  # as in -(one_hot * scores).sum()
        is_whole = case.onward(node, _is_plain) is case.loss and len(node.shape) > 1
        if is_whole and made[0] in case.layers and sums_to_one(case.array(given[0])):
            yield LossTerm(node, made[0], given[0], "log-probabilities")
    elif (
        op.selectors and made[0].shape and node.spec.numel * made[0].shape[-1] == made[0].spec.numel
    ):
        yield from _picked_classes(case, node, made[0], given[-1])


def _is_even(case: Case, reader: Node) -> bool:
    """It makes errors of either sign count against the model, as a square does."""
    is_size = reader.op.family.is_elementwise and bool((case.array(reader) >= 0).all())
    return is_size and not reader.op.activation and not reader.op.constant


def _is_plain(reader: Node) -> bool:
    """It only adds up, averages or changes the sign."""
    is_sum = reader.op.family is Family.REDUCTION or reader.op.symbol in ("-", "/")
    return len(reader.parents) == 1 and (is_sum or only_moves(reader))


def _picked_classes(case: Case, node: Node, scores: Node, labels: Node) -> Iterator[LossTerm]:
    """As in `-logp[rows, labels].mean()`, or the same with a `.log()` on the way."""
    if labels.dtype.kind not in "iu" or not 1 < labels.spec.numel == node.spec.numel:
        return

    def is_logarithm(reader: Node) -> bool:
        before = case.array(reader.parents[0])
        return reader.shape == before.shape and np.allclose(case.array(reader), np.log(before))

    picked = case.onward(node, only_moves)
    logged = case.onward(picked, is_logarithm)
    if case.onward(logged, _is_plain) is case.loss:
        takes = "log-probabilities" if logged is picked else "probabilities"
        yield LossTerm(node, scores, labels, takes, len(scores.shape) - 1)


def softmax_range(case: Case, node: Node) -> tuple[float, float] | None:
    """The range of a softmax or of its logarithm, if the node is one."""
    axis = node.attrs.get("axis")
    if not isinstance(axis, int) or [x.shape for x in node.parents] != [node.shape]:
        return None
    if sums_to_one(values := case.array(node), axis):
        return 0, 1
    return (-1e8, 0) if sums_to_one(np.exp(values), axis) else None


def predictions(case: Case) -> list[Node]:
    """What the model puts out: what the loss compares, and what the last layers' results become."""
    found = [c.prediction for c in loss_terms(case)]
    for layer in case.layers:
        if layer not in case.hidden:
            made = {layer}
            for node in case.nodes:
                if node.parents and made.issuperset(node.parents) and node.dtype.kind == "f":
                    made.add(node)
            whole = (node for node in made if node.spec.numel == layer.spec.numel)
            found.append(max(whole, key=lambda node: node.order))
    return list(dict.fromkeys(found))


def pairings(case: Case) -> list[Node]:
    """The ops after the last layer that hold each result against every other, as a contrastive
    loss does."""
    return [
        node
        for node in case.nodes
        if len(node.parents) == 2
        and node not in case.hidden
        and all(x in case.learned and x not in case.weights for x in node.parents)
        and (is_product(node) or all(x.spec.numel < node.spec.numel for x in node.parents))
    ]
