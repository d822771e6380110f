"""Whether a network can learn: are its units alive, and do gradients reach its first layers?"""

from collections.abc import Iterator

import numpy as np

from minidl.core.dtypes import Array
from minidl.core.node import Leaf, Node
from minidl.diagnose.finding import Finding
from minidl.graph.recording import Recording

# A healthy ReLU layer can start with half of its units off for a whole batch.
DEAD_SHARE, SMALLEST_BATCH = 0.8, 8
SATURATED_SHARE = 0.6
VANISHING, EXPLODING = 1e-4, 1e3  # the first layer's gradient over the last layer's
HUGE = 1e6  # a weight's typical gradient


def dead_share(activations: Array) -> float:
    """The share of units that are 0 for every example. Images have a unit for each channel."""
    axis = 1 if activations.ndim == 4 else -1
    units = np.moveaxis(np.atleast_2d(activations), axis, 0)
    return float(np.mean(~units.reshape(len(units), -1).any(axis=1)))


def saturated_share(activations: Array, op_name: str) -> float:
    """The share of a tanh's or a sigmoid's outputs that lie where its slope is almost 0."""
    centred = 2 * activations - 1 if op_name == "sigmoid" else activations
    return float(np.mean(np.abs(centred) > 0.99))


def _hidden(recording: Recording) -> list[Node]:
    """The nodes that lie before some layer with weights. A confident output is no mistake."""
    before: set[Node] = set()
    for node in reversed(recording.nodes):
        if node in before or any(_is_weight(recording, x) for x in node.parents):
            before.update(node.parents)
    return [node for node in recording.nodes if node in before and not isinstance(node, Leaf)]


def _is_weight(recording: Recording, node: Node) -> bool:
    while not isinstance(node, Leaf) and node.op.view:  # W.T is as good as W
        node = node.inputs[0]
    is_matrix = isinstance(node, Leaf) and len(node.shape) > 1
    is_learned = node in recording.parameters or not recording.parameters
    return is_matrix and is_learned and recording.values[node].requires_grad


def stuck_layers(recording: Recording) -> Iterator[Finding]:
    dead, saturated = [], []
    for node in _hidden(recording):
        values = recording.values[node]._array
        if node.op.name == "relu" and values.size:
            is_batch = values.ndim > 1 and values.size >= SMALLEST_BATCH * values.shape[-1]
            share = dead_share(values)
            dead += [(node, share)] * (share >= (DEAD_SHARE if is_batch else 1))
        elif node.op.name in ("tanh", "sigmoid") and values.size:
            share = saturated_share(values, node.op.name)
            saturated += [(node, share)] * (share >= SATURATED_SHARE)
    yield from _first_of(
        recording,
        dead,
        "dead units",
        "units are 0 for every example in this batch, so no gradient passes through them",
        "Lower the learning rate, check the biases, or use LeakyReLU.",
    )
    yield from _first_of(
        recording,
        saturated,
        "saturated units",
        "outputs are at the flat ends of the curve, where almost no gradient passes",
        "Standardise the inputs, start with smaller weights, or normalise before this layer.",
    )


def _first_of(
    recording: Recording, found: list[tuple[Node, float]], kind: str, what: str, advice: str
) -> Iterator[Finding]:
    for node, share in found[:1]:
        others = f" The same holds at {len(found) - 1} later steps." if found[1:] else ""
        text = f"{share:.0%} of {recording.names[node].text}'s {what}.{others}"
        yield Finding(kind, text, advice, location=node.location)


def gradient_trend(recording: Recording) -> Iterator[Finding]:
    # For each weight, the gradient that arrives at its layer. A recurrent layer's best step counts.
    arriving: dict[Node, float] = {}
    for node in (node for node in recording.nodes if node in recording.grads):
        for weight in (x for x in node.parents if _is_weight(recording, x) and not node.op.view):
            while not isinstance(weight, Leaf):
                weight = weight.inputs[0]
            arriving[weight] = max(arriving.get(weight, 0.0), _norm(recording.grads[node]._array))
    if not arriving:
        return
    (first, early), *_ = arriving.items()
    *_, (last, late) = arriving.items()
    names = recording.names
    text = (
        f"the gradient is {late:.2g} at {names[last].text}'s layer, "
        f"but {early:.2g} by the time it reaches {names[first].text}'s."
    )
    grads = [recording.grads[w]._array for w in arriving if w in recording.grads]
    largest = max((_norm(g) / np.sqrt(max(g.size, 1)) for g in grads), default=0.0)
    if 0 < early < VANISHING * late:
        advice = "Use ReLU with nn.init.kaiming_normal_, normalisation or residual connections."
        yield Finding("vanishing gradient", text, advice)
    elif early > EXPLODING * late > 0 or largest > HUGE:
        text = text if early > EXPLODING * late else f"a weight's gradient is about {largest:.2g}."
        advice = "Start with smaller weights, normalise, or call nn.utils.clip_grad_norm_."
        yield Finding("exploding gradient", text, advice)


def _norm(array: Array) -> float:
    return float(np.linalg.norm(np.abs(array).astype(np.float64)))
