"""The checks of lesson 11, on ragged sequences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.course.exercises import exercise, expect
from minidl.nn.recurrent import RNN
from minidl.ops.creation import tensor
from minidl.ops.sequence import ragged, sequence_pad, sequence_pool


@exercise("lod-offsets")
def _(offsets: Callable[..., Any]) -> None:
    """That is one level of an LoD. There is always one more offset than there are sequences."""
    for lengths, wanted, hint in [
        ([3, 1, 4], [0, 3, 4, 8], "Start with 0, and add the end of each sequence."),
        ([5], [0, 5], "One sequence has a start and an end."),
        ([2, 0, 0, 6, 1], [0, 2, 2, 2, 8, 9], "An empty sequence ends where it starts."),
    ]:
        expect(offsets(list(lengths)), np.array(wanted), f"For lengths {lengths}: {hint}")


@exercise("masked-mean")
def _(masked_mean: Callable[..., Any]) -> None:
    """Now a sequence's mean is the same whatever shares its batch."""
    for rows, padding, hint in [
        ([[3, 1, 2], [1], [6, 1, 3, 5]], 0, "Divide each row's sum by that row's own length."),
        ([[2, 4], [1, 2, 6]], 9, "The padding is not always 0. Keep it out of the sum."),
        ([[0, 6, 0], [4], [9, 0]], 0, "A real value may be 0. Make the mask from the lengths."),
        ([[-1, 5, 2]], -1, "A batch may have one sequence, and no padding."),
    ]:
        sequences = ragged(rows).float()
        padded, lengths = sequence_pad(sequences, padding)
        given = f"For {padded.tolist()} with lengths {lengths.tolist()}"
        expect(masked_mean(padded, lengths), sequence_pool(sequences, "mean"), f"{given}: {hint}")


@exercise("rnn-read")
def _(read: Callable[..., Any]) -> None:
    """It agrees with nn.RNN. That loop is all that "recurrent" means."""
    rng = np.random.default_rng(0)
    for letters, features, hidden, hint in [
        (1, 3, 3, "The state starts at zero, so one letter gives tanh(W_ih @ x), as a vector."),
        (2, 3, 3, "Read in order, add W_hh @ h inside the tanh, and return only the last state."),
        (6, 2, 5, "The state is as long as W_hh, and each step must use the newest one."),
    ]:
        shapes = (letters, features), (hidden, features), (hidden, hidden)
        vectors, W_ih, W_hh = (tensor(rng.standard_normal(s, np.float32) / 2) for s in shapes)
        rnn = RNN(features, hidden, bias=False)
        rnn.load_state_dict({"weight_ih_l0": W_ih, "weight_hh_l0": W_hh})
        wanted = rnn(vectors)[0][-1].detach()
        expect(read(vectors, W_ih, W_hh), wanted, f"For vectors of {vectors.shape}: {hint}")
