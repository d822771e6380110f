"""The checks of lesson 13, on the transformer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minidl.course.exercises import exercise, expect, require
from minidl.course.hints import Blank
from minidl.engine import Tensor
from minidl.ops.creation import tensor
from minidl.ops.layers.attention import scaled_dot_product_attention


@exercise("causal-attention")
def _(causal_attention: Callable[..., Any]) -> None:
    """It agrees with the engine. You have written the heart of a transformer."""
    rng = np.random.default_rng(0)
    for time, width, value_width in [(3, 4, 4), (5, 2, 3), (1, 3, 2), (6, 9, 9)]:
        q, k, v = (
            tensor(rng.standard_normal((time, n), np.float32)) for n in (width, width, value_width)
        )
        got = causal_attention(q, k, v)
        attention = partial(scaled_dot_product_attention, q, k, v)
        wanted = attention(is_causal=True)
        if _is_like(got, wanted):
            continue
        if _is_like(got, attention()):
            hint = "Places can still see later ones. Hide those scores before the softmax."
        elif _is_like(got, attention(is_causal=True, scale=1.0)):
            hint = "Divide the scores by the square root of the queries' width."
        elif _is_like(got, attention(tensor(np.tri(time, dtype=bool).T))):
            hint = "You hide the past. Row i may see columns 0 to i."
        else:
            hint = (
                "Scale the scores by the queries' width, set the later ones to -inf (not 0), take "
                "softmax along each row, and multiply by the values. A place may see itself."
            )
        expect(got, wanted, hint)


def _is_like(got: Any, other: Tensor) -> bool:
    return np.shape(got) == other.shape and np.allclose(got, other, atol=1e-5)


@exercise("top-k")
def _(top_k_chances: Callable[..., Any]) -> None:
    """With k = 1 this always picks the best, and with a large k it is plain softmax."""
    for odds, k, wanted, hint in [
        ([1, 3, 4], 3, [1 / 8, 3 / 8, 4 / 8], "If all are allowed, it is softmax, in this order."),
        ([2, 6, 1.5], 2, [1 / 4, 3 / 4, 0], "The k highest must share a total of 1."),
        ([0.1, 0.2, 0.5, 0.3], 2, [0, 0, 5 / 8, 3 / 8], "Hide with -inf. Scores can be negative."),
        ([5, 9, 2, 7], 1, [0, 1, 0, 0], "With k = 1, the best gets everything."),
    ]:
        scores = tensor(np.log(np.array(odds, np.float32)))
        given = f"For scores {[round(score, 2) for score in scores.tolist()]} and k = {k}"
        expect(top_k_chances(scores, k), np.array(wanted), f"{given}: {hint}")


@exercise("looks-ahead")
def _(looks_ahead: Callable[..., Any]) -> None:
    """It caught every cheat, and blamed no honest model. Keep this test for models of your own."""
    time = 6
    own, past = np.eye(time), np.tri(time)
    one_leak = past.copy()
    one_leak[1, 3] = 1
    for sees, is_cheat, hint in [
        (np.ones((time, time)), True, "sees everything. Change a token, and compare the scores."),
        (own, False, "sees only its own token. Compare only the places before the change."),
        (past, False, "sees only the past. Later scores may change."),
        (past + np.eye(time, k=1), True, "sees just one token ahead. Compare every earlier place."),
        (one_leak, True, "leaks at one place in the middle. Try a change at every place."),
    ]:
        for ids in ([2, 4, 3, 2, 5, 3], [0] * time, [1] * time):
            got = looks_ahead(_model_that(sees), tensor([ids]))
            if got is ...:
                raise Blank
            require(got is not None, "Your code gave None. Return True or False.")
            if is_cheat and len(set(ids)) == 1:
                hint = f"cheats, and the ids were {ids}. Is your new token always a different one?"
            require(bool(got) == is_cheat, f"You said {bool(got)} of a model that {hint}")


def _model_that(sees: Any) -> Callable[[Tensor], Any]:
    """A model whose scores at place i depend on token j if sees[i, j] is not 0."""
    table = tensor(np.random.default_rng(0).standard_normal((6, 6), np.float32))
    mixing = tensor(sees.astype(np.float32))
    return lambda ids: mixing[: ids.shape[1], : ids.shape[1]] @ table[ids]
