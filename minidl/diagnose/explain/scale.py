"""Are the numbers of about size 1? Starting weights and learning rates are chosen for that."""

import math
from collections.abc import Iterator

import numpy as np

from minidl.diagnose.explain.case import CannotCheck, Case, as_note, is_product, only_moves
from minidl.diagnose.explain.loss_terms import LossTerm, loss_terms, pairings
from minidl.diagnose.finding import Evidence, Finding
from minidl.diagnose.magnitude import root_mean_square
from minidl.engine import Node
from minidl.graph.text import number

LARGE, TINY = 25, 0.005  # a column's root mean square. Digits of 0 to 16 still train well.
LARGE_TARGET = 1000
_SMALLEST_BATCH = 4
_STANDARDISE = "(x - x.mean(0)) / x.std(0), with the training set's mean and spread"


def _fed(case: Case) -> Iterator[tuple[Node, Node, int]]:
    """Each op that multiplies data by weights, with that data and the axis of its columns."""
    for layer in case.first_layers:
        x = case.input_of(layer)
        if x.dtype.kind == "f" and x not in case.learned and x.shape:
            is_right = is_product(layer) and layer.inputs[0] is not x
            yield layer, x, 1 if layer.op.channels_first else max(len(x.shape) - 1 - is_right, 0)
    for node in case.nodes if not case.layers and loss_terms(case) else ():  # as in w * x + b
        data = [x for x in node.parents if x not in case.learned and x.shape]
        if data and node.op.symbol == "*" and case.weights.intersection(node.parents):
            yield node, data[0], -1


def input_scale(case: Case) -> Iterator[Finding | str]:
    if not (fed := [each for each in _fed(case) if each[1].spec.numel]):
        raise CannotCheck("no real-valued data goes straight into a layer")
    for layer, x, axis in fed:
        values = case.array(x) if axis >= 0 else case.array(x)[..., None]
        columns = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
        sizes = np.sqrt(np.square(columns, dtype=np.float64).mean(1))
        # A column that is mostly 0, such as the rim of an image, is small for a good reason.
        is_filled = np.mean(columns != 0, axis=1) > 0.9
        tiny = is_filled & (sizes < TINY / 5) & (columns.shape[1] >= 2 * _SMALLEST_BATCH)
        if 0 < sizes.max() < TINY or (tiny.mean() <= 0.5 and len(sizes) > 64):
            tiny = np.full(len(sizes), 0 < sizes.max() < TINY)
        wrong = sizes > LARGE if sizes.max() > LARGE else tiny
        if not wrong.any():
            continue
        worst = int(sizes.argmax() if sizes.max() > LARGE else np.where(wrong, sizes, -1).argmax())
        word = "channel" if layer.op.channels_first else "column"
        what = f"{word} {worst} of {case.name(x)} is of size {number(sizes[worst])}, far from 1."
        if len(sizes) > 1:
            what += f" So are {wrong.sum()} of its {len(sizes)} {word}s." * bool(wrong.sum() > 1)
            what += f" The {word}s run from {number(sizes.min(), 2)} to {number(sizes.max())}."
        if wrong.all() and _is_normalised(case, layer):
            yield f"{as_note(what)} The normalisation after the layer makes up for it."
            continue
        is_pixels = (
            values.min() >= 0 and 200 < values.max() <= 255 and columns.size > 8 * len(values)
        )
        advice = (
            "Divide pixels by 255." if is_pixels else f"Standardise each {word}: {_STANDARDISE}."
        )
        evidence = Evidence(f"the size of each {word}", sizes, wrong=wrong)
        yield case.finding("input scale", what, advice, layer, evidence)
        return


def _is_normalised(case: Case, layer: Node) -> bool:
    readers = case.readers[case.onward(layer, only_moves)]
    return any("eps" in reader.attrs for reader in readers)


def _mean_loss(case: Case, loss: LossTerm) -> float:
    node = loss.node
    if not node.op.loss_of:
        picked = case.array(node)
        return -float(np.mean(np.log(picked) if loss.takes == "probabilities" else picked))
    labels = case.array(loss.target)
    count = np.count_nonzero(labels != node.attrs.get("ignore_index", np.nan))
    is_mean = node.attrs.get("reduction") == "mean"
    return float(case.array(node).sum() / (1 if is_mean else max(count, 1)))


def first_loss(case: Case) -> Iterator[Finding | str]:
    """A model that knows nothing can still get log(classes), by giving every class its share."""
    if not (found := loss_terms(case)):
        raise CannotCheck("no prediction is compared with a target")
    for loss in found:
        if loss.takes == "numbers":
            yield from _target_scale(case, loss)
        if not (classes := _classes(loss)):
            continue
        value, guessing = _mean_loss(case, loss), math.log(classes)
        if value > 2 * guessing + 2:
            what = (
                f"the loss is {number(value, 4)}, where guessing among {classes} classes gives "
                f"{number(guessing)}. The model is sure, and wrong."
            )
            advice = (
                "Scores should start near 0. Start the last layer with smaller weights, or "
                "normalise its input. If the loss was lower before, lower the learning rate."
            )
            bars = np.array([value, guessing])
            evidence = Evidence("the loss", bars, ["here", "by guessing"], bars > guessing)
            is_far = value > 5 * guessing + 2  # below that, a few steps usually mend it
            if not is_far or pairings(case) or loss.target.spec.numel < _SMALLEST_BATCH:
                yield as_note(what)
            else:
                yield case.finding("loss too high", what, advice, loss.node, evidence)


def _classes(loss: LossTerm) -> int:
    """How many answers there are to choose from. 0 if it is no such choice."""
    if loss.class_axis is not None:
        return int(loss.prediction.shape[loss.class_axis])
    return 2 if loss.node.op.loss_of and loss.takes != "numbers" else 0


def beats_guessing(case: Case) -> bool:
    """Whether it is a classifier that has plainly learnt something."""
    choices = [loss for loss in loss_terms(case) if _classes(loss)]
    return any(_mean_loss(case, loss) < 0.9 * math.log(_classes(loss)) for loss in choices)


def _target_scale(case: Case, loss: LossTerm) -> Iterator[Finding]:
    sizes = np.array([root_mean_square(case.array(x)) for x in (loss.target, loss.prediction)])
    if sizes[0] > LARGE_TARGET and sizes[0] > 30 * sizes[1]:
        wanted, made = number(sizes[0]), number(sizes[1], 2)
        what = f"the targets are of size {wanted}, and the predictions of {made}."
        advice = "Standardise the targets, and scale the predictions back afterwards."
        evidence = Evidence("their sizes", sizes, ["targets", "predictions"], sizes > sizes[1])
        yield case.finding("target scale", what, advice, loss.node, evidence)
