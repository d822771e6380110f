"""Packed sequences: a batch of unequal lengths with no padding, for the recurrent layers.

A ragged tensor keeps each sequence's rows together. Packing keeps each time step's rows together
instead, with the longest sequence first, so those that are still running are always the first few:

    sequences      a b c     d     e f            packed data    a e d   b f   c
                                                  batch_sizes    3       2     1

Packing and unpacking only pick rows, so their gradients are those of indexing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.engine import Array, Tensor, dt
from minidl.ops.casts import with_lod
from minidl.ops.creation import as_tensor, tensor
from minidl.ops.join import concat
from minidl.ops.sequence import lengths_of

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "unpack_sequence",
]  # fmt: skip


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor  # how many sequences are still running at each time step
    sorted_indices: Tensor | None  # the sequences' places in the batch, longest first
    unsorted_indices: Tensor | None  # the way back


class PackedSequence(_Fields):
    """Sequences of unequal length, one time step after another. A recurrent layer stops at the end
    of each. Make one with `pack_sequence` or `pack_padded_sequence`."""

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if sorted_indices is not None and unsorted_indices is None:
            unsorted_indices = tensor(np.argsort(sorted_indices.numpy()))
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **keywords: Any) -> PackedSequence:
        """The same sequences, with their data converted as by `Tensor.to`."""
        return self._replace(data=self.data.to(*args, **keywords))

    def cpu(self) -> PackedSequence:
        return self

    def float(self) -> PackedSequence:
        return self.to(dt.float32)

    def double(self) -> PackedSequence:
        return self.to(dt.float64)

    def long(self) -> PackedSequence:
        return self.to(dt.int64)


def checked_sizes(packed: PackedSequence) -> Array:
    """The batch sizes, if they describe the data."""
    sizes, rows = as_tensor(packed.batch_sizes).numpy(), packed.data.shape[:1]
    is_counts = sizes.ndim == 1 and sizes.size and sizes.dtype in dt.INTEGERS and sizes.min() > 0
    if not is_counts or (np.diff(sizes) > 0).any() or rows != (sizes.sum(),):
        raise ShapeError(
            f"batch_sizes must be positive whole numbers that never rise, and add up to the rows "
            f"of the data, {packed.data.shape}. They are {sizes}."
        )
    return sizes


def _counting_up(counts: Array) -> Any:
    """[0, 1, 2, 0, 1] for [3, 2]."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _places(lengths: Array) -> tuple[Array, Array, Array]:
    """The sequences, longest first. Then each packed row's time step, and each one's sequence."""
    order = np.argsort(-lengths, kind="stable")
    sequences, times = order.repeat(lengths[order]), _counting_up(lengths[order])
    by_time = np.argsort(times, kind="stable")
    return order, times[by_time], sequences[by_time]


def _packed(data: Tensor, times: Array, order: Array, is_sorted: bool) -> PackedSequence:
    return PackedSequence(data, tensor(np.bincount(times)), None if is_sorted else tensor(order))


def _checked_lengths(given: Any, enforce_sorted: bool) -> Array:
    lengths = given.numpy() if isinstance(given, Tensor) else np.array(given)
    if lengths.ndim != 1 or not lengths.size:
        raise ShapeError(f"It takes one length for each sequence, not {lengths.shape} of them.")
    if lengths.dtype.kind not in "iuf" or (lengths % 1).any():
        raise DTypeError(f"The lengths must be whole numbers, not {lengths}.")
    lengths = lengths.astype(np.int64)
    if lengths.min() < 1:
        raise ArgumentError(
            f"Every sequence needs at least one step, but number {lengths.argmin()} has a length "
            f"of {lengths.min()}."
        )
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise ArgumentError("The sequences must come longest first. Or pass enforce_sorted=False.")
    return lengths


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Leave out the padding of a batch of (time, batch, ...), or the batch first if so set.

    >>> nn.utils.rnn.pack_padded_sequence(md.tensor([[1, 2], [3, 0]]), [2, 1], True).data
    tensor([1, 3, 2])
    """
    x, counts = as_tensor(input), _checked_lengths(lengths, enforce_sorted)
    layout = "(batch, time, ...)" if batch_first else "(time, batch, ...)"
    time, batch = (x.shape[batch_first], x.shape[not batch_first]) if x.ndim > 1 else (0, 0)
    if (isinstance(batch, int) and batch != len(counts)) or (
        isinstance(time, int) and time < counts.max()
    ):
        raise ShapeError(
            f"There are {len(counts)} lengths, of up to {counts.max()}, but the data is "
            f"{layout} = {x.shape}. Is batch_first={batch_first} right?"
        )
    order, times, sequences = _places(counts)
    data = x[sequences, times] if batch_first else x[times, sequences]
    return _packed(data, times, order, enforce_sorted)


def pack_rows(rows: Tensor, lengths: Array, is_sorted: bool = False) -> PackedSequence:
    """Pack sequences that lie end to end."""
    order, times, sequences = _places(lengths)
    starts = lengths.cumsum() - lengths
    return _packed(rows[starts[sequences] + times], times, order, is_sorted)


def innermost_lengths(x: Tensor) -> Array:
    if x.is_symbolic or engine.is_tracing():
        x.numpy()  # raises, unless x was made in the trace: a graph cannot follow other offsets
    return lengths_of(engine.lod_of(x)[-1])


def pack_sequence(
    sequences: Iterable[Tensor] | Tensor, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a list of sequences, each (time, ...), or those of a ragged tensor.

    >>> nn.utils.rnn.pack_sequence([md.tensor([1, 2]), md.tensor([3])]).batch_sizes
    tensor([2, 1])
    """
    if isinstance(sequences, Tensor) and sequences.spec.lod_level:
        lengths = _checked_lengths(innermost_lengths(sequences), enforce_sorted)
        return pack_rows(with_lod(sequences, ()), lengths, enforce_sorted)
    listed = [as_tensor(x) for x in sequences]
    lengths = _checked_lengths([len(x) for x in listed], enforce_sorted)
    return pack_rows(concat(listed), lengths, enforce_sorted)


def _unpacked(packed: PackedSequence) -> tuple[Array, Array, Array]:
    """The lengths, in the batch's own order. Then each packed row's time step and sequence."""
    if not isinstance(packed, PackedSequence):
        raise ArgumentError(f"It takes a PackedSequence, not a {type(packed).__name__}.")
    sizes = checked_sizes(packed)
    times, sequences = np.arange(len(sizes)).repeat(sizes), _counting_up(sizes)
    if packed.sorted_indices is not None:
        sequences = packed.sorted_indices.numpy()[sequences]
    return np.bincount(sequences), times, sequences


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch, in its first order and filled up to `total_length`, and the lengths."""
    lengths, times, sequences = _unpacked(sequence)
    data, longest = sequence.data, int(lengths.max())
    if total_length is not None and total_length < longest:
        raise ArgumentError(
            f"total_length is {total_length}, but one sequence has {longest} steps."
        )
    sources = np.full((total_length or longest, len(lengths)), len(times))  # a row of padding
    sources[times, sequences] = np.arange(len(times))
    rows = concat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    return rows[np.ascontiguousarray(sources.T) if batch_first else sources], tensor(lengths)


def unpack_rows(packed: PackedSequence) -> Tensor:
    """The sequences end to end again."""
    _, _, sequences = _unpacked(packed)
    return packed.data[np.argsort(sequences, kind="stable")]


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The list of sequences that `pack_sequence` was given."""
    lengths, _, _ = _unpacked(packed_sequences)
    return list(unpack_rows(packed_sequences).split(lengths.tolist()))
