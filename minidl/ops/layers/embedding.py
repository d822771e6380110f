"""An embedding is a table with one learned row for each token. Using it is looking rows up."""

import numpy as np

from minidl.core.errors import BoundsError, DTypeError, ShapeError
from minidl.engine import Array, Shape, Spec, Tensor, dt, op
from minidl.ops.compare import keep_where
from minidl.ops.index import add_to_picked
from minidl.ops.losses.labels import all_below, one_hot

__all__: list[str] = []


def _embedding_spec(ids: Spec, weight: Spec, padding_idx: int | None) -> Spec:
    if ids.dtype not in (dt.int32, dt.int64):
        raise DTypeError(
            f"Tokens are row numbers, so they must be int64, not {ids.dtype}. Call .long() on them."
        )
    if weight.ndim != 2:
        raise ShapeError("The weight must be a matrix, with one row for each token.")
    rows, width = weight.shape
    if padding_idx is not None and isinstance(rows, int) and not -rows <= padding_idx < rows:
        raise BoundsError(f"padding_idx={padding_idx} is not one of the table's {rows} rows.")
    return Spec((*ids.shape, width), weight.dtype, ids.lod_level)


def _add_to_rows(table: Array, rows: Array, ids: Array, padding_idx: int | None) -> None:
    """As `table += embedding_grad(rows, ...)`, at the cost of the rows alone."""
    if padding_idx is not None:
        counted = ids != padding_idx % len(table)
        rows, ids = rows[counted], ids[counted]
    add_to_picked(table, rows, ids, axes=(0,))


@op(
    infer=_embedding_spec,
    add_back=_add_to_rows,
    selectors=["ids"],
    lod=lambda ids_lod: ids_lod,
    axes={"ids": "... =_row", "weight": "_row feature"},
)
def embedding(ids: Array, weight: Array, /, padding_idx: int | None = None) -> Array:
    """Replace each token by its row of the table.

    The row `padding_idx` gets no gradient.

    >>> F.embedding(md.tensor([1, 1]), md.tensor([[0.0, 0.0], [3.0, 4.0]]))
    tensor([[3., 4.],
            [3., 4.]])
    """
    if not all_below(ids, len(weight)):
        raise BoundsError(
            f"The token {ids.min() if ids.min() < 0 else ids.max()} is out of range: a table of "
            f"{len(weight)} rows has the tokens 0 to {len(weight) - 1}.",
            [(1, 0)],
        )
    return np.take(weight, ids, axis=0)


@embedding.textbook
def _(ids: Tensor, weight: Tensor, padding_idx: int | None) -> Tensor:
    return weight[ids]


@embedding.gradient("weight")
def _(grad: Tensor, ids: Tensor, weight_shape: Shape, padding_idx: int | None) -> Tensor:
    """Only the rows that were looked up get a gradient. A token used twice gets the sum."""
    return embedding_grad(grad, ids, shape=weight_shape, padding_idx=padding_idx)


@op(
    infer=lambda incoming, ids, shape, padding_idx: Spec(shape, incoming.dtype),
    selectors=["ids"],
    flops=lambda out, incoming, ids, **attributes: incoming.numel,
)
def embedding_grad(
    incoming: Array, ids: Array, /, shape: tuple[int, int], padding_idx: int | None
) -> Array:
    """The gradient of embedding: a table of zeros, with each token's gradient added to its row.

    >>> md.registry["embedding_grad"](md.ones(2, 1), md.tensor([1, 1]), (2, 1), None).tolist()
    [[0.0], [2.0]]
    """
    table, width = np.zeros(shape, incoming.dtype), shape[1]
    places = ids.reshape(-1, 1).astype(np.int64, copy=False) * width + np.arange(width)
    np.add.at(table.reshape(-1), places.reshape(-1), incoming.reshape(-1))  # fast only when flat
    if padding_idx is not None:
        table[padding_idx] = 0
    return table


@embedding_grad.textbook
def _(incoming: Tensor, ids: Tensor, shape: Shape, padding_idx: int | None) -> Tensor:
    chosen = one_hot(ids, shape[0]).to(incoming.dtype)
    if padding_idx is not None:
        chosen = keep_where(chosen, (ids != padding_idx % shape[0]).unsqueeze(-1))
    return chosen.reshape(-1, shape[0]).T @ incoming.reshape(-1, shape[1])


@embedding_grad.gradient("incoming")
def _(grad: Tensor, ids: Tensor, padding_idx: int | None) -> Tensor:
    """Each token takes the gradient of the row that it was added to."""
    rows = embedding(ids, grad)
    if padding_idx is None:
        return rows
    padding = padding_idx if padding_idx >= 0 else grad.shape[0] + padding_idx
    return keep_where(rows, (ids != padding).unsqueeze(-1))
