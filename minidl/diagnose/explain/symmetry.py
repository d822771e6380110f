"""Do a layer's units start equal? Equal units get equal gradients, so they stay one unit."""

from collections.abc import Iterator

import numpy as np

from minidl.diagnose.explain.case import (
    CannotCheck,
    Case,
    behind_views,
    is_product,
    is_random,
)
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Array, Node
from minidl.graph.text import number


def by_unit(case: Case, layer: Node) -> Array:
    """A layer's weights, with a row for each of its units."""
    weight = case.layers[layer]
    values = np.atleast_2d(case.array(weight))
    is_right = layer.op.picture == "product" and layer.inputs[1] is weight
    if is_right and len(weight.shape) > 1 and not layer.attrs.get("transpose_b"):
        values = values.swapaxes(-1, 0)
    return values.reshape(len(values), -1)


def _next_layers(case: Case, layer: Node) -> list[Node]:
    """Those that read its units with nothing else mixed in, such as a skip connection."""
    own, found = {layer}, []
    for node in case.nodes:
        sources = [x for x in node.parents if x not in case.weights and not is_random(x)]
        if sources and own.issuperset(sources):
            if node in case.layers:
                found.append(node)
            else:
                own.add(node)
    return found


def equal_units(case: Case) -> Iterator[Finding | str]:
    layers = [x for x in case.layers if is_product(x) and case.layers[x].spec.numel]
    if not layers:
        raise CannotCheck("there is no layer with weights")
    notes = []
    for layer in layers:
        rows, weight = by_unit(case, layer), behind_views(case.layers[layer])
        if len(rows) < 2 or (rows != rows[0]).any() or layer not in case.learning:
            continue
        later = _next_layers(case, layer)
        # Units of 0 are told apart by their gradients, if the next layer weighs them differently.
        if later and (rows.any() or all(np.ptp(case.array(case.layers[x])) == 0 for x in later)):
            value = f", all {number(rows[0, 0])}" if np.ptp(rows) == 0 else ""
            what = (
                f"the {len(rows)} units of {case.name(weight)} have the same weights{value}. "
                "Units that compute the same learn the same, so they are worth one."
            )
            advice = (
                "Start the weights at random, as a layer does if left alone. Only biases may be 0."
            )
            evidence = Evidence("its weights, a row for each unit", rows[:6, :8])
            yield case.finding("equal units", what, advice, layer, evidence)
            return
        if not rows.any():
            notes.append(f"{case.name(weight)} is all 0, as LoRA and some last layers start.")
    yield from notes[:1]
