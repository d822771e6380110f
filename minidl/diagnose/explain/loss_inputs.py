"""Does the loss get what it takes? Log-probabilities must add up, and targets must be in reach.

To learn what a prediction can be, numbers of every size are sent through the ops after the last
layer. So a range is known for any activation, a learner's own included.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minidl.diagnose.explain.case import CannotCheck, Case, is_random, only_moves, sums_to_one
from minidl.diagnose.explain.loss_terms import LossTerm, loss_terms, softmax_range
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Array, Node, array_of, using, wrap
from minidl.graph.text import number

_KIND = "wrong input to the loss"
_LOWEST_SCORE = -1.5  # scores that cannot go below this cannot rule an answer out
_OUT_OF_REACH = 0.02  # the share of targets that may be


class Reach(NamedTuple):
    low: float
    high: float
    op: Node | None = None  # the first that narrowed it


def loss_inputs(case: Case) -> Iterator[Finding]:
    found = loss_terms(case)
    for node in case.nodes:  # a last softmax takes raw scores too, whatever loss comes after it
        if node in case.learned and node not in case.hidden and softmax_range(case, node):
            found.append(LossTerm(node, node.parents[0], node, "scores", node.attrs["axis"]))
    if not found:
        raise CannotCheck("no prediction is compared with a target")
    for loss in found:
        if loss.takes == "log-probabilities":
            yield from _log_probabilities(case, loss)
        elif loss.takes == "scores":
            yield from _yes_or_no(case, loss)
            yield from _scores(case, loss)
        elif loss.class_axis is None:
            yield from _in_reach(case, loss)
        else:
            yield from _probabilities(case, loss)


def _sum_evidence(totals: Array) -> Evidence:
    shown = totals.ravel()[:32]
    return Evidence("each example's total, which should be 1", shown, wrong=abs(shown - 1) > 0.02)


def _log_probabilities(case: Case, loss: LossTerm) -> Iterator[Finding]:
    x, maker = case.array(loss.prediction).astype(np.float64), loss.prediction
    axes = range(x.ndim) if loss.class_axis is None else [loss.class_axis]
    is_weighted = len(maker.parents) == 2 and maker.op.symbol == "*" and x.max() <= 0  # focal loss
    if is_weighted or any(sums_to_one(np.exp(x), axis) for axis in axes):
        return
    totals = np.exp(x).sum(axes[-1])
    what = (
        f"the loss takes log-probabilities, whose exps add up to 1. Those of "
        f"{case.name(loss.prediction)} add up to {number(totals.min())} to {number(totals.max())}."
    )
    advice = f"Apply log_softmax along axis {axes[-1]} first, or give raw scores to cross_entropy."
    if x.max() > 0 and not sums_to_one(x, axes[-1]):
        what += " Raw scores can grow for ever, so the loss falls below 0 and keeps falling."
    yield case.finding(_KIND, what, advice, loss.node, _sum_evidence(totals))


def _probabilities(case: Case, loss: LossTerm) -> Iterator[Finding]:
    if not sums_to_one(x := case.array(loss.prediction)):
        totals = x.sum(-1)
        what = (
            f"the loss takes probabilities, but the rows of {case.name(loss.prediction)} add up "
            f"to {number(totals.min())} to {number(totals.max())}. So all classes can rise at once."
        )
        advice = "Apply softmax along the classes first, or give raw scores to cross_entropy."
        yield case.finding(_KIND, what, advice, loss.node, _sum_evidence(totals))


def _yes_or_no(case: Case, loss: LossTerm) -> Iterator[Finding]:
    targets = case.array(loss.target)
    if loss.class_axis is None and (targets.min() < -1e-3 or targets.max() > 1.001):
        low, high = float(targets.min()), float(targets.max())
        what = (
            f"{loss.node.op.name} takes targets from 0 to 1, but {case.name(loss.target)} runs "
            f"from {number(low, 4)} to {number(high, 4)}. With those, the loss can fall for ever."
        )
        cure = f"divide them by {high:g}" if low == 0 else f"use (target > {low:g}).float()"
        evidence = _ranges(("targets", low, high), ("allowed", 0, 1))
        yield case.finding(_KIND, what, f"Make a no 0 and a yes 1: {cure}.", loss.node, evidence)


def _scores(case: Case, loss: LossTerm) -> Iterator[Finding]:
    low, high, op = reach(case, loss.prediction)
    never_yes = loss.class_axis is None and high <= 0  # to a softmax, only differences count
    if op and (low >= _LOWEST_SCORE or never_yes):
        what = (
            f"{loss.node.op.name} takes raw scores of any size and sign, but after {op.op.name} "
            f"they can only run from {number(low)} to {number(high)}."
        )
        advice = f"Leave out the last {op.op.name}: the probabilities are made afterwards."
        evidence = case.corner(loss.prediction, "the first scores")
        yield case.finding(_KIND, what, advice, op, evidence)


def _in_reach(case: Case, loss: LossTerm) -> Iterator[Finding]:
    low, high, op = reach(case, loss.prediction)
    targets = case.array(loss.target).astype(np.float64)
    margin = 0.05 * (np.ptp(targets) or 1)
    share = np.mean((targets < low - margin) | (targets > high + margin))
    if op and share > _OUT_OF_REACH:
        what = (
            f"after {op.op.name} a prediction can only run from {number(low)} to {number(high)}, "
            f"but {share:.0%} of the targets lie outside: from {number(targets.min())} to "
            f"{number(targets.max())}."
        )
        advice = f"Leave out that {op.op.name}, or scale the targets into its range."
        evidence = _ranges(("targets", targets.min(), targets.max()), ("in reach", low, high))
        yield case.finding(_KIND, what, advice, op, evidence)


def _ranges(given: tuple[str, float, float], allowed: tuple[str, float, float]) -> Evidence:
    labels = [f"{name}, {end}" for name, *_ in (given, allowed) for end in ("lowest", "highest")]
    wrong = np.array([given[1] < allowed[1], given[2] > allowed[2], False, False])
    return Evidence("the two ranges", np.array([*given[1:], *allowed[1:]]), labels, wrong)


def reach(case: Case, prediction: Node) -> Reach:
    """The least and the most that a prediction could be, whatever the weights were."""
    tail, start = [], prediction
    while start.inputs and (only_moves(start) or start.op.family.is_elementwise):
        drops = [x for x in start.parents if is_random(x) and "training" in x.attrs]
        if len(set(start.parents)) != 1 + len(drops):
            break
        tail += [] if only_moves(start) or drops else [start]
        start = start.parents[0]
    sizes = np.geomspace(1e-4, 1e8, 97)
    sweep, first = np.concatenate([-sizes, [0], sizes]), None
    if ends := softmax_range(case, start):
        sweep, first = np.clip(sweep, *ends), start
    if start not in case.layers and not first and not any(x.op.activation for x in tail):
        return Reach(-np.inf, np.inf)  # a distance, say, which is meant to have one sign
    with using(grad_enabled=False, tape=None, observers=(), recorder=None, repeating=prediction):
        for node in reversed(tail):
            given = wrap(sweep.astype(node.parents[0].dtype))
            sweep = array_of(node.op.apply(node.inputs_in({node.parents[0]: given}), node.attrs))
            first = first or (node if np.isfinite(_ends(sweep)).any() else None)
    return Reach(*_ends(sweep), first)


def _ends(values: Array) -> tuple[float, float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return round(low, 3) + 0.0 if low > -1e4 else -np.inf, round(high, 3) if high < 1e4 else np.inf
