"""Does the gradient keep its size on the way back? Compare the first layer's with the last's."""

from collections.abc import Iterator

import numpy as np

from minidl.diagnose.explain.case import Case, before, behind_views
from minidl.diagnose.finding import Evidence, Finding
from minidl.diagnose.magnitude import root_mean_square
from minidl.engine import Node, array_of
from minidl.graph.text import number

VANISHING, EXPLODING = 1e-4, 1e3  # the first layer's gradient over the last layer's
HUGE = 1e6  # a weight's typical gradient


def gradient_trend(case: Case) -> Iterator[Finding | str]:
    inside = case.inside
    typical = {
        x: root_mean_square(array_of(grad))
        for x, grad in inside.grads.items()
        if x in inside.learning or x in inside.weights
    }
    weights = {x: behind_views(w) for x, w in inside.learning.items() if x in typical}
    if not weights:
        return
    arriving = {x: typical[x] * x.spec.numel**0.5 for x in weights}  # the length of each
    later, earlier = inside.after(r for x in weights for r in inside.readers[x]), before(weights)
    # Of several inputs, heads or steps of a recurrent layer, the one with most gradient counts.
    first_weights = {w for x, w in weights.items() if x not in later}
    start = max((x for x in weights if weights[x] in first_weights), key=arriving.__getitem__)
    end = max((x for x in weights if x not in earlier), key=arriving.__getitem__)
    early, late = arriving[start], arriving[end]
    places = (
        f"{inside.name(weights[end])}'s layer",
        f"by the time it reaches {inside.name(weights[start])}'s",
    )
    if weights[start] is weights[end]:
        places = "the last step", "at an earlier one"
    text = f"the gradient is {number(late, 2)} at {places[0]}, but {number(early, 2)} {places[1]}."
    largest = max(typical.get(w, 0) for w in weights.values())
    sizes = np.log10([size for size in arriving.values() if size])
    evidence = Evidence("the gradient at each layer, first to last, as a power of 10", sizes)
    if 0 < early < VANISHING * late and (gain := _tiny_gain(case)):
        yield f"Little gradient gets past {case.name(gain)}, which is tiny, as a LayerScale starts."
    elif 0 < early < VANISHING * late:
        advice = "Use ReLU with nn.init.kaiming_normal_, normalisation or residual connections."
        yield case.finding("vanishing gradient", text, advice, start, evidence)
    elif early > EXPLODING * late > 0 or largest > HUGE:
        if early <= EXPLODING * late:
            text = f"a weight's gradient is about {number(largest, 2)}."
        advice = "Start with smaller weights, normalise, or call nn.utils.clip_grad_norm_."
        yield case.finding("exploding gradient", text, advice, start, evidence)


def _tiny_gain(case: Case) -> Node | None:
    """A weight near 0 that scales a branch, before that is added to a skip connection."""
    products = (x for x in case.nodes if x.inputs and x.op.symbol == "*" and x not in case.weights)
    added = (x for x in products if any(r.op.symbol == "+" for r in case.readers[x]))
    gains = (w for x in added for w in x.parents if w in case.weights)
    return next((w for w in gains if np.abs(case.array(w)).max(initial=0) < 1e-3), None)
