"""The checks of lesson 11, on ragged sequences."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like
from minidl.engine import Tensor
from minidl.ops.creation import arange, tensor, zeros
from minidl.ops.sequence import ragged, sequence_pad


@exercise("lod-offsets")
def _(offsets: Answer) -> None:
    """That is one level of an LoD. There is always one more offset than there are sequences."""
    expect_like(
        offsets,
        lambda lengths: [0, *accumulate(lengths)],
        inputs=[[3, 1, 4], [5], [2, 0, 0, 6, 1]],
        mistakes=[
            (lambda n: [*accumulate(n)], "Those are the ends. The first sequence starts at 0."),
            (lambda n: [0, *accumulate(n[:-1])], "Those are the starts. Add where the last ends."),
            (lambda n: [0, *n], "An offset is the sum of all the lengths before it."),
            (
                lambda n: [0, *accumulate(filter(None, n))],
                "An empty sequence has an offset too: it ends where it starts.",
            ),
        ],
    )


def _sum(padded: Tensor, lengths: Tensor) -> Any:
    return (padded * (arange(padded.shape[1]) < lengths[:, None])).sum(1)


@exercise("masked-mean")
def _(masked_mean: Answer) -> None:
    """Now a sequence's mean is the same whatever shares its batch."""
    batches = [
        ([[2], [1, 5]], 0),
        ([[3, 1, 2], [1], [6, 1, 3, 5]], 0),
        ([[2], [1, 2, 6]], 9),
        ([[0, 6, 0], [4], [9, 0]], 0),
        ([[-1, 5, 2]], -1),
    ]
    by_value = "A real value may be 0, and padding need not be. Make the mask from the lengths."
    count = "The count must leave the padding out too. Divide each sum by its own length."
    expect_like(
        masked_mean,
        lambda padded, lengths: _sum(padded, lengths) / lengths,
        inputs=[tuple(sequence_pad(ragged(rows).float(), padding)) for rows, padding in batches],
        mistakes=[
            (lambda x, n: x.sum(1) / n, "The padding is not always 0. Keep it out of the sum."),
            (lambda x, n: x.mean(1), "The padding is in both the sum and the count."),
            (lambda x, n: _sum(x, n) / x.shape[1], count),
            (lambda x, n: x.sum(1) / (x != 0).sum(1), by_value),
            (
                lambda x, n: _sum(x, n + 1) / n,
                "The mask lets in one place too many. Places count from 0, so use `<`.",
            ),
            (
                lambda x, n: (x * (arange(x.shape[1]) < n)).sum(1) / n,
                "Each row has a length of its own, so the lengths must stand in a column.",
            ),
            (
                lambda x, n: _sum(x, n) / n[:, None],
                "The sums are a vector, and the lengths you divide by a column, so both stretch.",
            ),
        ],
    )


def _read(vectors: Tensor, W_ih: Tensor, W_hh: Tensor, *, bend: Answer = Tensor.tanh) -> Any:
    h = zeros(len(W_hh))
    for x in vectors:
        h = bend(W_ih @ x + W_hh @ h)
    return h


@exercise("rnn-read")
def _(read: Answer) -> None:
    """It agrees with `nn.RNN`. That loop is all that "recurrent" means."""
    rng = np.random.default_rng(0)
    expect_like(
        read,
        _read,
        inputs=[
            tuple(tensor(rng.normal(0, 0.6, s).round(1)).float() for s in [(n, k), (h, k), (h, h)])
            for n, k, h in [(1, 2, 2), (2, 2, 2), (6, 2, 5)]
        ],
        mistakes=[
            (lambda v, *W: _read(v[:1], *W), "That is the state after the first letter. Read on."),
            (
                lambda v, *W: _read(v[-1:], *W),
                "Only the last letter counts. Each step must use the state of the one before.",
            ),
            (lambda v, *W: _read(v.flip(0), *W), "You read the word backwards."),
            (
                lambda v, W_ih, W_hh: _read(v, W_ih, W_hh.T),
                "`h @ W_hh` uses the transpose. The step has `W_hh @ h`.",
            ),
            (partial(_read, bend=lambda h: h), "The `tanh` is missing."),
        ],
    )
