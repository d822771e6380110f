"""Ops within each ragged sequence: pooling and softmax.

The rows of all sequences lie end to end, and the LoD's offsets do the work of a loop over them:
`reduceat` folds each sequence into one row, and `repeat` hands that row back to each of its own.
"""

from typing import Any, Literal

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.errors import DTypeError, ShapeError
from minidl.core.lod import LoD
from minidl.core.op import op
from minidl.core.sizes import Unknown
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.ops.compare import keep_where
from minidl.ops.identity import cast
from minidl.ops.reduce import total_dtype

__all__ = ["sequence_pool", "sequence_softmax"]

Kind = Literal["sum", "mean", "sqrt", "max", "first", "last"]


def require_sequences(x: Spec) -> Spec:
    if not x.lod_level:
        raise ShapeError(
            "It needs sequences, and this tensor has no LoD. Make one with md.ragged(...) or "
            "md.tensor(rows, lod=...), or give an Input lod_level=1."
        )
    return x


def lengths_of(level: tuple[int, ...]) -> Array:
    return np.diff(np.array(level, np.int64))


def _filled(lod: LoD) -> tuple[Array, Array]:
    """The starts and lengths of the sequences that have rows. `reduceat` misreads empty ones."""
    starts, lengths = np.array(lod[-1][:-1], np.int64), lengths_of(lod[-1])
    return starts[lengths > 0], lengths[lengths > 0]


def _column(values: Any, rank: int) -> Any:
    """One number for each row, shaped to broadcast over the rest of the row."""
    return values.reshape(values.shape[0], *[1] * (rank - 1))


def _pooled_dtype(dtype: dt.DType, kind: Kind) -> dt.DType:
    if kind in ("mean", "sqrt"):
        return dtype if dtype in dt.INEXACT else dt.float32
    return total_dtype(dtype) if kind == "sum" else dtype


def _pool_spec(x: Spec, kind: Kind) -> Spec:
    depth = require_sequences(x).lod_level - 1
    if kind == "max" and x.dtype.kind == "c":
        raise DTypeError("Complex numbers have no order, and so no max.")
    return Spec((Unknown.fresh(), *x.shape[1:]), _pooled_dtype(x.dtype, kind), depth)


@op(infer=_pool_spec, lod=lambda x_lod: x_lod[:-1], flops=lambda out, x, kind: x.numel)
def sequence_pool(x: Array, /, kind: Kind, *, x_lod: LoD) -> Array:
    """One row for each sequence, so the innermost level of the LoD goes. An empty one gives 0.

    "sqrt" is the sum over the square root of the length.

    >>> md.sequence_pool(md.ragged([[1, 2, 3], [], [4]]), "sum")
    tensor([6, 0, 4])
    """
    (starts, lengths), dtype = _filled(x_lod), _pooled_dtype(x.dtype, kind)
    if kind in ("first", "last"):
        rows = x[starts if kind == "first" else starts + lengths - 1]
    elif kind == "max":
        rows = np.maximum.reduceat(x, starts)
    else:
        rows = np.add.reduceat(x, starts, dtype=dtype)
        if kind != "sum":
            rows /= _column(lengths if kind == "mean" else np.sqrt(lengths), x.ndim)
    pooled = np.zeros((len(x_lod[-1]) - 1, *x.shape[1:]), dtype)
    pooled[lengths_of(x_lod[-1]) > 0] = rows
    return pooled


@sequence_pool.gradient("x")
def _(grad: Tensor, x: Tensor, kind: Kind) -> Tensor:
    """Each sequence's gradient goes back to the rows that made its result, by their share in it."""
    ids = sequence_ids(x)
    if kind in ("max", "first", "last"):
        return keep_where(grad[ids], sequence_picked(x, kind))
    if kind == "sum":
        return grad[ids]
    lengths: Tensor = _column(cast(sequence_lengths(x)[ids], dt.real_of(x.dtype)), x.ndim)
    return grad[ids] / (lengths if kind == "mean" else lengths.sqrt())


@op(infer=require_sequences, promote="float", dtypes=dt.FLOATS, flops=lambda out, x: 5 * x.numel)
def sequence_softmax(x: Array, /, *, x_lod: LoD) -> Any:
    """Softmax down the rows of each sequence: every column of a sequence adds up to 1.

    >>> md.sequence_softmax(md.ragged([[0.0, 0.0], [7.0]])).tolist()
    [0.5, 0.5, 1.0]
    """
    starts, lengths = _filled(x_lod)
    weights = np.exp(x - np.maximum.reduceat(x, starts).repeat(lengths, 0))  # cannot overflow
    return weights / np.add.reduceat(weights, starts).repeat(lengths, 0)


@sequence_softmax.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """A row gains only at the cost of its sequence, so their average gradient is taken off."""
    return out * (grad - sequence_pool(grad * out, "sum")[sequence_ids(out)])


# A rule cannot read the offsets, since a backward program is built before there are any. These
# ops read them for it when the data arrives.


@op(infer=lambda x: Spec(x.shape[:1], dt.int64, require_sequences(x).lod_level))
def sequence_ids(x: Array, /, *, x_lod: LoD) -> Array:
    """For each row, the number of the sequence that it is in.

    >>> md.registry["sequence_ids"](md.ragged([[5, 5], [], [5]])).tolist()
    [0, 0, 2]
    """
    lengths = lengths_of(x_lod[-1])
    return np.arange(len(lengths), dtype=np.int64).repeat(lengths)


@op(
    infer=lambda x: Spec((Unknown.fresh(),), dt.int64, require_sequences(x).lod_level - 1),
    lod=lambda x_lod: x_lod[:-1],
)
def sequence_lengths(x: Array, /, *, x_lod: LoD) -> Array:
    """How many rows each sequence has.

    >>> md.registry["sequence_lengths"](md.ragged([[5, 5], [], [5]]))
    tensor([2, 0, 1])
    """
    return lengths_of(x_lod[-1])


@op(infer=lambda x, kind: require_sequences(x)._replace(dtype=dt.bool_))
def sequence_picked(x: Array, /, kind: Literal["max", "first", "last"], *, x_lod: LoD) -> Any:
    """True for the elements that pooling picks. Of equal maxima, it picks the first.

    >>> md.registry["sequence_picked"](md.ragged([[1, 7, 7], [2]]), "max").tolist()
    [False, True, False, True]
    """
    starts, lengths = _filled(x_lod)
    rows = np.broadcast_to(_column(np.arange(len(x)), x.ndim), x.shape)
    if kind == "max":
        is_peak = (x == np.maximum.reduceat(x, starts).repeat(lengths, 0)) | np.isnan(x)
        chosen = np.minimum.reduceat(np.where(is_peak, rows, len(x)), starts)
    else:
        chosen = _column(starts if kind == "first" else starts + lengths - 1, x.ndim)
    return rows == chosen.repeat(lengths, 0)
