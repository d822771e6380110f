"""Whether a network can learn: are its units alive, and do gradients reach its first layers?"""

from collections.abc import Collection, Iterator

import numpy as np

from minidl.diagnose.explain.case import CannotCheck, Case
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Array, Family, Leaf, Node, array_of
from minidl.graph.run import Run
from minidl.ops.shape import permutation

# A healthy ReLU layer can start with half of its units off for a whole batch.
DEAD_SHARE, SMALLEST_BATCH = 0.8, 8
SATURATED_SHARE = 0.6
VANISHING, EXPLODING = 1e-4, 1e3  # the first layer's gradient over the last layer's
HUGE = 1e6  # a weight's typical gradient


def _by_unit(activations: Array, has_channels: bool) -> Array:
    """A row for each unit. Images have a unit for each channel."""
    axis = 1 if has_channels or activations.ndim == 4 else -1
    units = np.moveaxis(np.atleast_2d(activations), axis, 0)
    return units.reshape(len(units), -1)


def dead_share(activations: Array, has_channels: bool = False) -> float:
    """The share of units that are 0 for every example."""
    return float(np.mean(~_by_unit(activations, has_channels).any(axis=1)))


def saturated_share(activations: Array, ends: tuple[float, float]) -> float:
    """The share of a tanh's or a sigmoid's outputs that lie where its slope is almost 0."""
    centred = (2 * activations - sum(ends)) / (ends[1] - ends[0])
    return float(np.mean(np.abs(centred) > 0.99))


def _hidden(run: Run) -> list[Node]:
    """The nodes that lie before some layer with weights. A confident output is no mistake."""
    before: set[Node] = set()
    for node in reversed(run.nodes):
        if node in before or _weights_of(run, node):
            before.update(node.parents)
    return [node for node in run.nodes if node in before and not isinstance(node, Leaf)]


def _behind_views(node: Node) -> Node:
    while not isinstance(node, Leaf) and node.op.view:  # W.T is as good as W
        node = node.inputs[0]
    return node


def _weights_of(run: Run, node: Node) -> list[Node]:
    """The learned matrices that a node reads, if it is a layer. A penalty such as W * W is none."""
    if isinstance(node, Leaf) or node.op.view:
        return []
    sources = list(dict.fromkeys(map(_behind_views, node.parents)))
    if len(sources) == 1 and node.op.family is not Family.SPECIAL:
        return []
    matrices = [x for x in sources if isinstance(x, Leaf) and len(x.shape) > 1]
    learned = [x for x in matrices if x in run.parameters or not run.parameters]
    return [x for x in learned if run.values[x].requires_grad]


def _with_channels(run: Run) -> set[Node]:
    """The results of convolutions, and what is made from them with their axes left in place."""
    found: set[Node] = set()
    for node in run.nodes:
        if isinstance(node, Leaf) or len(node.shape) < 3 or node.op is permutation:
            continue
        if node.op.channels_first or any(
            x in found and x.shape[:2] == node.shape[:2] for x in node.parents
        ):
            found.add(node)
    return found


def stuck_layers(case: Case) -> Iterator[Finding]:
    run = case.alone
    dead, saturated, with_channels = [], [], _with_channels(run)
    for node in _hidden(run):
        values = array_of(run.values[node])
        if node.op.dead_at_zero and values.size:
            is_batch = values.ndim > 1 and values.size >= SMALLEST_BATCH * values.shape[-1]
            share = dead_share(values, node in with_channels)
            if share >= (DEAD_SHARE if is_batch else 1):
                most = _by_unit(values, node in with_channels).max(1)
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
        text = f"{share:.0%} of {case.alone.names[node].text}'s {what}.{others}"
        yield case.finding(kind, text, advice, node, evidence)


def _with_gradients(case: Case) -> Run:
    if case.backward is None:
        raise CannotCheck("there is no backward pass")
    return case.alone


def flat_steps(case: Case) -> Iterator[Finding]:
    """A leaf whose gradient is exactly 0, because its way to the loss leads through a staircase."""
    run = _with_gradients(case)
    behind: dict[Node, Node] = {}  # for each node with no gradient, the staircase that took it
    for node in reversed(run.nodes):
        stairs = behind.get(node)
        if not isinstance(node, Leaf) and node.op.staircase:
            stairs = node
        if stairs is None or not run.values[node].requires_grad:
            continue
        if isinstance(node, Leaf):
            name = stairs.op.name
            what = f"{run.names[node].text}'s gradient is 0. The path was cut by {name}."
            advice = f"{name} is flat between its steps. Give the loss the values from before it."
            yield case.finding(
                "no gradient", what, advice, stairs, case.corner(stairs, "its results")
            )
            return
        for x in node.parents:
            if x not in run.grads or not array_of(run.grads[x]).any():
                behind[x] = stairs


def _ends(run: Run, layers: Collection[Node]) -> tuple[list[Node], list[Node]]:
    """The layers with no layer before them, and those with none after them."""
    after_one: set[Node] = set()
    for node in run.nodes:
        if any(x in layers or x in after_one for x in node.parents):
            after_one.add(node)
    hidden = set(_hidden(run))
    return [x for x in layers if x not in after_one], [x for x in layers if x not in hidden]


def gradient_trend(case: Case) -> Iterator[Finding | str]:
    """Compare the gradient that arrives at the first layer with the one at the last."""
    run = _with_gradients(case)
    weights = {node: _weights_of(run, node) for node in run.nodes}
    arriving = {
        node: _norm(array_of(run.grads[node]))
        for node in run.nodes
        if weights[node] and node in run.grads
    }
    firsts, lasts = _ends(run, arriving)
    if not lasts:
        return
    # Of several inputs, heads or steps of a recurrent layer, the one with most gradient counts.
    first_weights = {weight for node in firsts for weight in weights[node]}
    firsts = [node for node in arriving if first_weights.intersection(weights[node])]
    start, end = max(firsts, key=arriving.__getitem__), max(lasts, key=arriving.__getitem__)
    first, early = weights[start][-1], arriving[start]
    last, late = weights[end][-1], arriving[end]
    names = run.names
    text = (
        f"the gradient is {late:.2g} at {names[last].text}'s layer, "
        f"but {early:.2g} by the time it reaches {names[first].text}'s."
    )
    if set(weights[start]) == set(weights[end]):
        text = f"the gradient is {late:.2g} at the last step, but {early:.2g} at an earlier one."
    learned = {weight for node in arriving for weight in weights[node]}
    grads = [array_of(run.grads[weight]) for weight in learned if weight in run.grads]
    largest = max((_norm(g) / np.sqrt(max(g.size, 1)) for g in grads), default=0.0)
    sizes = np.log10([size for size in arriving.values() if size])
    evidence = Evidence("the gradient at each layer, first to last, as a power of 10", sizes)
    if 0 < early < VANISHING * late and (gain := _tiny_gain(case)):
        yield f"Little gradient gets past {case.name(gain)}, which is tiny, as a LayerScale starts."
    elif 0 < early < VANISHING * late:
        advice = "Use ReLU with nn.init.kaiming_normal_, normalisation or residual connections."
        yield case.finding("vanishing gradient", text, advice, start, evidence)
    elif early > EXPLODING * late > 0 or largest > HUGE:
        text = text if early > EXPLODING * late else f"a weight's gradient is about {largest:.2g}."
        advice = "Start with smaller weights, normalise, or call nn.utils.clip_grad_norm_."
        yield case.finding("exploding gradient", text, advice, start, evidence)


def _tiny_gain(case: Case) -> Node | None:
    """A weight near 0 that scales a branch, before that is added to a skip connection."""
    products = (x for x in case.nodes if x.inputs and x.op.symbol == "*" and x not in case.weights)
    added = (x for x in products if any(r.op.symbol == "+" for r in case.readers[x]))
    gains = (w for x in added for w in x.parents if w in case.weights)
    return next((w for w in gains if np.abs(case.array(w)).max(initial=0) < 1e-3), None)


def _norm(array: Array) -> float:
    return float(np.linalg.norm(np.abs(array).astype(np.float64)))
