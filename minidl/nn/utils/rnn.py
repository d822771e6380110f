"""Sequences of different lengths, made into one batch. For no padding at all, see `md.ragged`."""

from collections.abc import Iterable

from minidl.core.errors import ArgumentError
from minidl.engine import Tensor
from minidl.ops.creation import as_tensor
from minidl.ops.join import concat, stack

__all__ = ["pad_sequence"]


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0
) -> Tensor:
    """Fill each sequence up to the longest, and stack them as (time, batch, ...)."""
    listed = [as_tensor(x) for x in sequences]
    if not listed:
        raise ArgumentError("pad_sequence needs at least one sequence.")
    longest = max(map(len, listed))
    filled = [
        concat([x, x.new_full((longest - len(x), *x.shape[1:]), padding_value)]) for x in listed
    ]
    return stack(filled, 0 if batch_first else 1)
