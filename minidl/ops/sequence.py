"""Ragged sequences: pooling and softmax within each, and making, repeating and padding them.

The rows of all sequences lie end to end, and the LoD's offsets do the work of a loop over them:
`reduceat` folds each sequence into one row, and `repeat` hands that row back to each of its own.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, BoundsError, DTypeError, ShapeError
from minidl.core.features import lod as lods
from minidl.core.features.attributes import at_least
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.sizes import Unknown
from minidl.engine import Array, LoD, Shape, Spec, Tensor, dt, function, op, rules
from minidl.ops.casts import cast, with_lod
from minidl.ops.compare import keep_where
from minidl.ops.creation import finished, tensor
from minidl.ops.index import unindex
from minidl.ops.join import concat, stack
from minidl.ops.reduce.sums import as_tensor_of, total_dtype

__all__ = [
    "ragged", "sequence_expand", "sequence_pad", "sequence_pool", "sequence_softmax",
    "sequence_unpad",
]  # fmt: skip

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


def _offsets(lengths: Any) -> tuple[int, ...]:
    return (0, *np.cumsum(lengths, dtype=np.int64).tolist())


def ragged(
    sequences: Iterable[Any], dtype: Any = None, *, lod_level: int | None = None, **options: Any
) -> Tensor:
    """One tensor of all the rows of some sequences, which may be lists, arrays or tensors.

    It has the fewest levels that leave the rows all of one shape, or else `lod_level` levels.

    >>> md.ragged([[1, 2, 3], [4]])
    tensor([1, 2, 3, 4], lod=[[0, 3, 4]])
    """
    if lod_level is not None and (type(lod_level) is not int or lod_level < 1):
        raise ArgumentError(f"lod_level must be a whole number of at least 1, not {lod_level!r}.")
    items, levels = list(sequences), []
    while True:
        levels.append(_offsets([_length(item) for item in items]))
        may_stop = lod_level in (None, len(levels))
        if may_stop and items and all(isinstance(item, Tensor) for item in items):
            return finished(_joined(items, levels, dtype), **options)
        arrays = [item for item in items if isinstance(item, np.ndarray)]
        if may_stop and arrays and len(arrays) == len(items):
            return finished(_joined([tensor(a, dtype) for a in arrays], levels, dtype), **options)
        items = [row for item in items for row in item]
        if len(levels) == lod_level or (lod_level is None and _is_rectangular(items)):
            break
    if any(isinstance(row, Tensor) for row in items):  # stacking keeps their gradients
        rows = as_tensor_of(stack(items), dtype)
        return finished(with_lod(rows, levels), **options)
    return tensor(items, dtype, lod=levels, **options)


def _length(item: Any) -> int:
    refuse_pytorch(item)
    if isinstance(item, Tensor) and item.lod:
        return len(item.lod[0]) - 1
    is_array = isinstance(item, Tensor | np.ndarray) and item.ndim > 0
    if isinstance(item, str | bytes) or not (is_array or isinstance(item, Sequence)):
        raise ShapeError(
            f"ragged takes sequences of numbers, all nested equally deep, but found {item!r:.40} "
            "in the place of a sequence."
        )
    return len(item)


def _is_rectangular(rows: list[Any]) -> bool:
    try:
        np.shape(rows)
    except ValueError:
        return False
    return True


def _joined(pieces: list[Tensor], levels: list[tuple[int, ...]], dtype: Any) -> Tensor:
    # A bare `md.tensor([])` says nothing of the shape or the dtype of the rows.
    rows = concat([piece for piece in pieces if piece.shape != (0,) or piece.lod] or pieces)
    return with_lod(as_tensor_of(rows, dtype), (*levels, *engine.lod_of(rows)))


def _expand_spec(x: Spec, y: Spec, ref_level: int, rows: bool) -> Spec:
    depth = require_sequences(y).lod_level
    if not x.ndim:
        raise ShapeError("It repeats rows, and a 0-d tensor has none.")
    if not -depth <= ref_level < depth:
        raise BoundsError(f"There is no ref_level {ref_level} in an LoD of depth {depth}.")
    if x.lod_level and not rows:
        return x._replace(shape=(Unknown.fresh(), *x.shape[1:]))
    kept = ref_level % depth + 1
    return Spec((y.shape[0] if kept == depth else Unknown.fresh(), *x.shape[1:]), x.dtype, kept)


def _expansion(x: Array, x_lod: LoD, y_lod: LoD, ref_level: int, rows: bool) -> tuple[Array, LoD]:
    """The row of x that each row of the result is a copy of, and the result's LoD."""
    repeats, by_rows = lengths_of(y_lod[ref_level]), rows or not x_lod
    count = len(x) if by_rows else len(x_lod[0]) - 1
    if count != len(repeats):
        hint = " To repeat its rows instead, pass rows=True." if len(x) == len(repeats) else ""
        what = "rows" if by_rows else "sequences"
        raise ShapeError(f"x has {count} {what}, but y has {len(repeats)} lengths.{hint}")
    chosen = np.arange(count, dtype=np.int64).repeat(repeats)
    if by_rows:
        return chosen, y_lod[: ref_level % len(y_lod) + 1]
    levels = []
    for level in x_lod:  # from the chosen sequences to their members, one level down
        starts, lengths = np.array(level, np.int64)[chosen], lengths_of(level)[chosen]
        levels.append(_offsets(lengths))
        shifts = starts - (lengths.cumsum() - lengths)
        chosen = np.arange(lengths.sum()) + shifts.repeat(lengths)
    return chosen, tuple(levels)


def _expanded_lod(x: Array, x_lod: LoD, y_lod: LoD, ref_level: int, rows: bool) -> LoD:
    return _expansion(x, x_lod, y_lod, ref_level, rows)[1]


@op(infer=_expand_spec, lod=_expanded_lod, selectors=["y"])
def sequence_expand(
    x: Array, y: Array, /, ref_level: int = -1, rows: bool = False, *, x_lod: LoD, y_lod: LoD
) -> Any:
    """Repeat x's i-th row by y's i-th length, at level `ref_level`. The result has y's LoD.

    If x has an LoD, and `rows` is not set, its i-th outermost sequence is repeated whole instead,
    and each copy is a sequence of its own.

    >>> md.sequence_expand(md.tensor([7, 8]), md.ragged([[0, 0], [0]]))
    tensor([7, 7, 8], lod=[[0, 2, 3]])
    """
    return x[_expansion(x, x_lod, y_lod, ref_level, rows)[0]]


@sequence_expand.gradient("x")
def _(grad: Tensor, x: Tensor, y: Tensor, ref_level: int, rows: bool) -> Tensor:
    """A row that was copied gets the sum of its copies' gradients."""
    return unindex(grad, [sequence_sources(x, y, ref_level, rows)], shape=x.shape, axes=(0,))


@op(infer=lambda x, y, **attrs: Spec(_expand_spec(x, y, **attrs).shape[:1], dt.int64))
def sequence_sources(
    x: Array, y: Array, /, ref_level: int = -1, rows: bool = False, *, x_lod: LoD, y_lod: LoD
) -> Array:
    """For each row that `sequence_expand` makes, the row of x that it is a copy of.

    >>> md.registry["sequence_sources"](md.tensor([7, 8]), md.ragged([[0, 0], [0]]))
    tensor([0, 0, 1])
    """
    return _expansion(x, x_lod, y_lod, ref_level, rows)[0]


def _pad_spec(x: Spec, pad_value: float, maxlen: int | None) -> Spec:
    depth = require_sequences(x).lod_level - 1
    with np.errstate(all="ignore"):
        if x.dtype not in dt.INEXACT and np.array(pad_value).astype(x.dtype) != pad_value:
            raise DTypeError(f"The rows are {x.dtype}, which cannot hold the padding {pad_value}.")
    width = Unknown.fresh() if maxlen is None else maxlen
    return Spec((Unknown.fresh(), width, *x.shape[1:]), x.dtype, depth)


def _is_real_row(lengths: Array, width: int) -> Any:
    """(sequences, width): True where the padded batch holds a row rather than padding."""
    return np.arange(width) < lengths[:, None]


@op(name="sequence_pad", infer=_pad_spec, lod=lambda x_lod: x_lod[:-1])
def _pad(
    x: Array,
    /,
    pad_value: float = 0,
    maxlen: Annotated[int | None, at_least(0)] = None,
    *,
    x_lod: LoD,
) -> Array:
    """Lay the sequences side by side, each filled up to the longest, or to `maxlen`.

    >>> md.sequence_pad(md.ragged([[1, 2], [3]]))[0].tolist()
    [[1, 2], [3, 0]]
    """
    lengths = lengths_of(x_lod[-1])
    longest = lengths.max(initial=0)
    width = longest if maxlen is None else maxlen
    if width < longest:
        raise ShapeError(f"maxlen is {maxlen}, but the longest sequence has {longest} rows.")
    padded = np.full((len(lengths), width, *x.shape[1:]), pad_value, x.dtype)
    padded[_is_real_row(lengths, width)] = x
    return padded


@_pad.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """Each row takes back its own gradient. The padding's is dropped."""
    return sequence_unpad(grad, sequence_lengths(x))


@function
def sequence_pad(
    x: Tensor, pad_value: float = 0, maxlen: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch, (sequences, longest, ...), and the lengths. Both keep any outer levels."""
    return _pad(x, pad_value, maxlen), sequence_lengths(x)


def _unpad_spec(x: Spec, lengths: Spec) -> Spec:
    if x.ndim < 2 or lengths.ndim != 1:
        raise ShapeError("It takes a batch, (sequences, longest, ...), and a vector of lengths.")
    if lengths.dtype not in dt.INTEGERS:
        raise DTypeError(f"The lengths must be integers, not {lengths.dtype}.")
    problem = f"There are {x.shape[0]} sequences, but {lengths.shape[0]} lengths."
    rules.same_size(x.shape[0], lengths.shape[0], problem, [(0, 0), (1, 0)])
    return Spec((Unknown.fresh(), *x.shape[2:]), x.dtype, max(x.lod_level, lengths.lod_level) + 1)


def _unpadded_lod(lengths: Array, x_lod: LoD, lengths_lod: LoD) -> LoD:
    return (*lods.shared([x_lod, lengths_lod]), _offsets(lengths))


@op(infer=_unpad_spec, lod=_unpadded_lod, selectors=["lengths"])
def sequence_unpad(x: Array, lengths: Array, /) -> Any:
    """Keep the first `lengths[i]` rows of each `x[i]`, as ragged sequences.

    >>> md.sequence_unpad(md.tensor([[1, 2], [3, 0]]), [2, 1])
    tensor([1, 2, 3], lod=[[0, 2, 3]])
    """
    if (wrong := lengths[(lengths < 0) | (lengths > x.shape[1])]).size:
        raise ShapeError(f"Each length must be between 0 and {x.shape[1]}, not {wrong[0]}.")
    return x[_is_real_row(lengths, x.shape[1])]


@sequence_unpad.gradient("x")
def _(grad: Tensor, x_shape: Shape) -> Tensor:
    """Each row's gradient goes back to its place in the batch. The padding gets 0."""
    return _pad(grad, maxlen=x_shape[1])
