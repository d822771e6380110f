"""Are the hidden units alive? One that is always 0, or always at its limit, passes no gradient."""

from collections.abc import Iterator

import numpy as np

from minidl.diagnose.explain.case import Case, before
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Array, Leaf, Node
from minidl.ops.shape import permutation

# A healthy ReLU layer can start with half of its units off for a whole batch.
DEAD_SHARE, SMALLEST_BATCH = 0.8, 8
SATURATED_SHARE = 0.6


def _by_unit(activations: Array, has_channels: bool) -> Array:
    """A row for each unit. Images have a unit for each channel."""
    axis = 1 if has_channels or activations.ndim == 4 else -1
    units = np.moveaxis(np.atleast_2d(activations), axis, 0)
    return units.reshape(len(units), -1)


def dead_share(activations: Array, has_channels: bool) -> float:
    """The share of units that are 0 for every example."""
    return float(np.mean(~_by_unit(activations, has_channels).any(axis=1)))


def saturated_share(activations: Array, ends: tuple[float, float]) -> float:
    """The share of a tanh's or a sigmoid's outputs that lie where its slope is almost 0."""
    centred = (2 * activations - sum(ends)) / (ends[1] - ends[0])
    return float(np.mean(np.abs(centred) > 0.99))


def with_channels(nodes: list[Node]) -> set[Node]:
    """The results of convolutions, and what is made from them with their axes left in place."""
    found: set[Node] = set()
    for node in nodes:
        if isinstance(node, Leaf) or len(node.shape) < 3 or node.op is permutation:
            continue
        if node.op.channels_first or any(
            x in found and x.shape[:2] == node.shape[:2] for x in node.parents
        ):
            found.add(node)
    return found


def stuck_layers(case: Case) -> Iterator[Finding]:
    inside = case.inside
    hidden = before(inside.learning) - inside.weights  # a confident output is no mistake
    dead, saturated, channelled = [], [], with_channels(inside.nodes)
    for node in (x for x in inside.nodes if x in hidden and x.inputs):
        values = inside.array(node)
        if node.op.dead_at_zero and values.size:
            is_batch = values.ndim > 1 and values.size >= SMALLEST_BATCH * values.shape[-1]
            share = dead_share(values, node in channelled)
            if share >= (DEAD_SHARE if is_batch else 1):
                most = _by_unit(values, node in channelled).max(1)
                evidence = Evidence("each unit's largest result", most, wrong=most == 0)
                dead.append((node, share, evidence))
        elif node.op.saturates and values.size:
            share = saturated_share(values, node.op.saturates)
            if share >= SATURATED_SHARE:
                ranked = np.quantile(values, np.linspace(0, 1, 32))
                is_flat = np.array([saturated_share(x, node.op.saturates) > 0 for x in ranked])
                evidence = Evidence("its results, from least to greatest", ranked, wrong=is_flat)
                saturated.append((node, share, evidence))
    yield from _first_of(
        case,
        dead,
        "dead units",
        "units are 0 for every example in this batch, so no gradient passes through them",
        "Lower the learning rate, check the biases, or use LeakyReLU.",
    )
    yield from _first_of(
        case,
        saturated,
        "saturated units",
        "outputs are at the flat ends of the curve, where almost no gradient passes",
        "Standardise the inputs, start with smaller weights, or normalise before this layer.",
    )


def _first_of(
    case: Case, found: list[tuple[Node, float, Evidence]], kind: str, what: str, advice: str
) -> Iterator[Finding]:
    if found:
        node, share, evidence = found[0]
        others = f" The same holds at {len(found) - 1} later steps." if len(found) > 1 else ""
        text = f"{share:.0%} of {case.inside.name(node)}'s {what}.{others}"
        yield case.finding(kind, text, advice, node, evidence)
