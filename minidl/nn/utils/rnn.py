"""Sequences of different lengths, made into one batch: padded, or packed. See also `md.ragged`."""

from collections.abc import Iterable, Sequence
from typing import Literal

from minidl.core.errors import ArgumentError
from minidl.engine import Tensor
from minidl.nn.utils.packed import (
    PackedSequence,
    pack_padded_sequence,
    pack_sequence,
    pad_packed_sequence,
    unpack_sequence,
)
from minidl.ops.creation import as_tensor
from minidl.ops.join import concat, stack

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: Literal["right", "left"] = "right",
) -> Tensor:
    """Fill each sequence up to the longest, and stack them as (time, batch, ...)."""
    listed = [as_tensor(x) for x in sequences]
    if not listed:
        raise ArgumentError("pad_sequence needs at least one sequence.")
    if padding_side not in ("right", "left"):
        raise ArgumentError(f"padding_side must be 'right' or 'left', not {padding_side!r}.")
    longest, order = max(map(len, listed)), 1 if padding_side == "right" else -1
    filled = [
        concat([x, x.new_full((longest - len(x), *x.shape[1:]), padding_value)][::order])
        for x in listed
    ]
    return stack(filled, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """The list of sequences that `pad_sequence` was given."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    if len(rows) != len(lengths):
        raise ArgumentError(f"There are {len(rows)} sequences, but {len(lengths)} lengths.")
    return [x[:length] for x, length in zip(rows, as_tensor(lengths).tolist(), strict=True)]
