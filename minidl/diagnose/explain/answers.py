"""Can the model see the answer? If the targets are the input's own tokens, nudge the token that
one place is asked for. If the prediction at that place moves, the model can copy it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minidl.diagnose.explain.case import CannotCheck, Case, is_one_hot, sums_to_one
from minidl.diagnose.explain.influence import Nudged, nudge
from minidl.diagnose.explain.loss_terms import LossTerm, loss_terms
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Array, Node, ancestors
from minidl.graph.text import number

_KIND = "sees the answer"
_BY_CHANCE = 1e-3  # tokens that agree less surprisingly than this prove nothing
_SHIFT = "Shift them by one: the input is tokens[:, :-1], and the target is tokens[:, 1:]."
_MASK = (
    "Hide later keys before the softmax over keys: pass is_causal=True or a causal mask, or fill "
    "the scores above the diagonal with -inf."
)


class Match(NamedTuple):
    """The target at each place is the input token `shift` places later."""

    start: Node
    axis: int  # of time, in the input
    shift: int
    loss: LossTerm
    rows: Array  # (sequence, place): where each target is among all of them
    counts: Array  # the same shape: false where a target is ignored


def _tokens(case: Case, start: Node) -> Array | None:
    if ids := case.tokens_of(start):
        return case.array(ids)
    x = case.array(start)
    return x.argmax(-1) if is_one_hot(x) else None


def _matches(case: Case, start: Node) -> Iterator[Match]:
    tokens = _tokens(case, start)
    if tokens is None or tokens.ndim not in (1, 2):
        return
    for loss in loss_terms(case):
        if loss.class_axis is None:
            continue
        targets = case.array(loss.target).ravel()
        counts = targets != loss.node.attrs.get("ignore_index", -100)
        for axis in range(tokens.ndim):
            given = np.atleast_2d(np.moveaxis(tokens, axis, -1))
            if targets.size not in (given.size, given.size - len(given)):
                continue
            order = np.arange(targets.size)
            layouts = order.reshape(len(given), -1), order.reshape(-1, len(given)).T
            for shift, rows in ((s, r) for s in (1, 0, -1) for r in layouts):
                places = np.arange(max(-shift, 0), min(rows.shape[1], given.shape[1] - shift))
                kept = counts[rows[:, places]]
                asked, read = targets[rows[:, places]][kept], given[:, places + shift][kept]
                if np.array_equal(asked, read) and _is_telling(asked):
                    usable = counts[rows] & np.isin(np.arange(rows.shape[1]), places)
                    yield Match(start, axis, shift, loss, rows, usable)
                    break


def time_axis(case: Case, start: Node) -> int | None:
    """The axis along which the targets are the next tokens, if there is just one."""
    axes = {match.axis for match in _matches(case, start) if match.shift == 1}
    return axes.pop() if len(axes) == 1 else None


def answers(case: Case) -> Iterator[Finding | str]:
    matches = [match for start in case.entrances for match in _matches(case, start)]
    if not matches:
        losses = [c for c in loss_terms(case) if c.class_axis is not None]
        yield from _copied_columns(case, losses)
        if any((case.array(c.target) < 0).any() for c in losses) and sees_later_keys(case):
            yield "Attention sees later tokens too. A masked language model or a tagger means to."
        raise CannotCheck("that is for a model that is asked for tokens of its own input")
    # An encoder may read the whole text, if a decoder is asked for its next tokens.
    shifted = [match for match in matches if match.shift == 1]
    for match in shifted or matches[-1:]:
        if found := _copying(case, match):
            yield found
            return


def _copied_columns(case: Case, losses: list[LossTerm]) -> Iterator[str]:
    """With one target for each sequence, it may be the task to remember a token."""
    for tokens in (_tokens(case, start) for start in case.entrances):
        for targets in (case.array(loss.target) for loss in losses):
            if tokens is not None and tokens.shape[:-1] == targets.shape and _is_telling(targets):
                agree = (tokens == targets[..., None]).reshape(targets.size, -1)
                for place in np.flatnonzero(agree.all(0)):
                    yield f"Each target is its input's token {place}. A memory task means that."


def _is_telling(targets: Array) -> bool:
    """Whether so many, and so varied, are unlikely to agree with the input by chance."""
    return targets.size * math.log(len(np.unique(targets)) or 1) > -math.log(_BY_CHANCE)


def sees_later_keys(case: Case) -> bool:
    maps = (case.array(x) for x in case.nodes if x.inputs and x.op.picture == "attention")
    return any(np.triu(weights, 1).any() for weights in maps)


def _nudged_at(case: Case, match: Match, place: int) -> Nudged:
    places = np.arange(match.start.shape[match.axis])
    groups = [places == place, places < place]
    return nudge(case, match.start, match.axis, groups, [match.loss.prediction])


def _by_place(match: Match, nudged: Nudged) -> Array:
    """How far the prediction at each place moved."""
    moved = nudged.distance(match.loss.prediction).max(match.loss.class_axis).ravel()
    return np.asarray(np.where(match.counts, moved[match.rows], 0).max(0))


def _copying(case: Case, match: Match) -> Finding | str | None:
    counted, length = match.counts.sum(0), match.start.shape[match.axis]
    place = max(range(len(counted)), key=lambda t: (counted[t], -abs(t + 1 - len(counted) / 2)))
    source = place + match.shift
    nudged = _nudged_at(case, match, source)
    moved = _by_place(match, nudged)
    if not moved[place]:
        return None
    caption = f"how far the prediction at each place moved, when token {source} changed"
    evidence = Evidence(caption, moved, wrong=(np.arange(len(moved)) <= place) & (moved > 0))
    what = (
        f"the target at place {place} is the input's token {source}, and changing that token "
        f"moves the prediction at place {place} by {number(moved[place], 2)}."
    )
    weights = _open_attention(case, nudged, length, place)
    is_cut_short = match.rows.shape[1] < length  # then it may be the predictions that are shifted
    if match.shift == 1 and (weights or not is_cut_short or moved[:place].any()):
        op = weights or nudged.meeting or match.loss.node
        advice = _MASK if weights else (
            "Let each place read only itself and earlier ones: pad a convolution on the left "
            "alone, and run a recurrent layer in one direction."
        )  # fmt: skip
        what += f" Later tokens get in through {case.op_text(op)}."
        return case.finding(_KIND, what, advice, op, evidence)
    if match.shift == 0 and moved[:place].any() and _is_summed_up(case, match):
        return "The targets are the input's own tokens. An autoencoder means that."
    what += f" All {counted.sum():,} targets are tokens that their place has already read."
    is_masked = match.shift == 0 and match.counts.mean() < 0.5 and moved.any()
    advice = "Replace the tokens that are asked for by a mask token in the input. Or else: "
    return case.finding(
        _KIND, what, (advice if is_masked else "") + _SHIFT, match.loss.node, evidence
    )


def _open_attention(case: Case, nudged: Nudged, length: int, place: int) -> Node | None:
    """The first (query, key) table of weights whose row for this place has moved."""
    for node in nudged.worlds[0]:
        if node.shape[-2:] == (length, length) and node.parents:
            weights = case.array(node)
            is_shared_out = sums_to_one(weights) or sums_to_one(weights, -2)
            if is_shared_out and nudged.distance(node)[..., place, :].any():
                return node
    return None


def _is_summed_up(case: Case, match: Match) -> bool:
    """Whether all that the prediction knows of the tokens went through one vector a sequence."""
    sequences, length = len(match.rows), match.start.shape[match.axis]
    whole = {match.start}
    for node in ancestors([match.loss.prediction], since=match.start.order):
        is_long = math.prod(node.shape[:-1]) >= sequences * (length - 1)
        if is_long and whole.intersection(node.parents):
            whole.add(node)
    return match.loss.prediction not in whole
