"""The checks of lesson 13, on the transformer."""

import itertools
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from minidl.course.differences import labelled
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like
from minidl.engine import Array, Tensor
from minidl.ops.creation import arange, tensor
from minidl.ops.logic import allclose, where


def _attend(weigh: Answer, scale: Answer, queries: Tensor, keys: Tensor, values: Tensor) -> Any:
    places = arange(len(queries))
    ahead = places - places[:, None]  # by how much the column is later than the row
    return weigh(queries @ keys.T / scale(*queries.shape), ahead) @ values


def _hiding(is_hidden: Answer, score: float = -math.inf, axis: int = 1) -> Answer:
    return lambda scores, ahead: where(is_hidden(ahead), score, scores).softmax(axis)


@exercise("causal-attention")
def _(causal_attention: Answer) -> None:
    """It agrees with the engine. You have written the heart of a transformer."""
    backwards = "The mask is the wrong way round. Row i may see columns 0 to i."
    # For each of the two parts: the right way, and then wrong ones.
    masks: list[tuple[Answer, str]] = [
        (_hiding(lambda ahead: ahead > 0), ""),
        (lambda scores, ahead: scores.softmax(1), "Places can still see later ones."),
        (_hiding(lambda ahead: ahead > 0, 0.0), "A score of 0 hides nothing, as exp(0) is 1."),
        (_hiding(lambda ahead: ahead > 0, axis=0), "Softmax should make each row add up to 1."),
        (
            lambda scores, ahead: scores.softmax(1) * (ahead <= 0),
            "Hide the scores before the softmax, so that what is left adds up to 1.",
        ),
        *(
            (_hiding(is_hidden, score), hint)
            for score in (-math.inf, -1e9)
            for is_hidden, hint in [
                (lambda ahead: ahead >= 0, "A place may see itself."),
                (lambda ahead: ahead < 0, backwards),
                (lambda ahead: ahead <= 0, backwards),
            ]
        ),
    ]
    scales: list[tuple[Answer, str]] = [
        (lambda time, width: width**0.5, ""),
        (lambda time, width: 1, "Divide the scores by the square root of the width."),
        (lambda time, width: width, "Divide by the square root of the width, not by the width."),
        (lambda time, width: time**0.5, "The width is the size of a query: axis 1, not axis 0."),
    ]
    (right, _), *mistakes = (
        (partial(_attend, weigh, scale), f"{of_mask} {of_scale}".strip())
        for (weigh, of_mask), (scale, of_scale) in itertools.product(masks, scales)
    )
    rng = np.random.default_rng(0)
    inputs = [
        tuple(tensor(rng.normal(size=(time, n)).round(1)).float() for n in (width, width, out))
        for time, width, out in [(2, 2, 1), (3, 4, 4), (5, 2, 3), (1, 5, 2), (6, 9, 9)]
    ]
    expect_like(causal_attention, right, inputs, mistakes)


def _top_k(scores: Tensor, k: int, hidden: float = -math.inf) -> Any:
    return where(scores >= scores.topk(k).values[-1], scores, hidden).softmax(0)


@exercise("top-k")
def _(top_k_chances: Answer) -> None:
    """With k = 1 this always picks the best, and with a large k it is plain softmax."""
    cases = [([1.0, 2, 0.5], 2), ([0.0, 1, 1.5], 3), ([-2, -1.5, -0.5, -1], 2), ([1.5, 3, 0, 2], 1)]
    expect_like(
        top_k_chances,
        _top_k,
        inputs=[(tensor(scores), k) for scores, k in cases],
        mistakes=[
            (partial(_top_k, hidden=0.0), "A score of 0 hides nothing, as exp(0) is 1."),
            (
                lambda s, k: s.topk(k).values.softmax(0),
                "Those are the k chances. Each belongs in its score's own place, among zeros.",
            ),
            (
                lambda s, k: s.softmax(0) * (_top_k(s, k) > 0),
                "The chances that are left must add up to 1. Hide the rest before the softmax.",
            ),
            (
                lambda s, k: where(s > s.topk(k).values[-1], s, -math.inf).softmax(0),
                "That allows only k − 1. The lowest of the k is allowed too.",
            ),
        ],
    )


def _model_that(sees: Array, text: str) -> Answer:
    """A model whose scores at place i depend on token j if sees[i, j] is not 0."""
    table = tensor(np.random.default_rng(0).standard_normal((6, 6), np.float32))
    mixing = tensor(sees.astype(np.float32))
    return labelled(text, lambda ids: mixing[: ids.shape[1], : ids.shape[1]] @ table[ids])


def _looks_ahead(
    model: Answer, ids: Tensor, *, places: Iterable[int] = range(1, 6), token: int | None = None
) -> bool:
    for place in places:
        changed = ids.clone()
        changed[0, place] = int(ids[0, place] == 0) if token is None else token
        if not allclose(model(changed)[:, :place], model(ids)[:, :place], atol=1e-4):
            return True
    return False


@exercise("looks-ahead")
def _(looks_ahead: Answer) -> None:
    """It caught every cheat, and blamed no honest model. Keep this test for models of your own."""
    own, past = np.eye(6), np.tri(6)
    models = [
        _model_that(np.ones((6, 6)), "one in which every place sees every token"),
        _model_that(own, "one in which a place sees only its own token"),
        _model_that(past, "one in which a place sees its own token and the earlier ones"),
        _model_that(past + np.eye(6, k=1), "one in which a place sees one token ahead"),
        *(
            _model_that(past + np.outer(own[i], own[j]), f"honest, but place {i} sees token {j}")
            for i, j in [(1, 3), (4, 5)]
        ),
    ]
    tokens = [[2, 4, 3, 2, 5, 3], [0] * 6, [1] * 6]
    already = "If the token is already the one that you put there, nothing changes."
    expect_like(
        looks_ahead,
        _looks_ahead,
        inputs=[(model, tensor([ids])) for model in models for ids in tokens],
        mistakes=[
            (
                partial(_looks_ahead, places=[5]),
                "That catches only a look at the last token. Try a change at every place.",
            ),
            (partial(_looks_ahead, token=0), already),
            (partial(_looks_ahead, token=1), already),
            (
                lambda model, ids: True,
                "You call every model a cheat. A change may reach its own place and later ones, so "
                "compare only the earlier places, and change one token of a fresh `.clone()`.",
            ),
            (
                lambda model, ids: not _looks_ahead(model, ids),
                "Your answers are the wrong way round: True means that the model cheats.",
            ),
        ],
    )
