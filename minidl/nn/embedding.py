"""The layer that turns tokens into vectors."""

from typing import Any, Self

from minidl.core.errors import BoundsError, ShapeError
from minidl.engine import Tensor
from minidl.nn import init
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.ops.creation import as_tensor, zeros
from minidl.ops.layers.embedding import embedding

__all__ = ["Embedding"]


class Embedding(Module):
    """A learned vector for each token. The one for `padding_idx` starts as zeros, and stays so.

    >>> nn.Embedding(10, 4)(md.tensor([[1, 7, 7]])).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Any = None,
        dtype: Any = None,
        _weight: Parameter | None = None,
    ) -> None:
        super().__init__()
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise BoundsError(f"padding_idx={padding_idx} is not one of the {num_embeddings} rows.")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        if _weight is None:
            self.weight = Parameter(
                zeros(num_embeddings, embedding_dim, dtype=dtype, device=device)
            )
            self.reset_parameters()
        else:
            self.weight = _weight

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer around an existing table, which is not trained further if `freeze`."""
        table = as_tensor(embeddings)
        if table.ndim != 2:
            raise ShapeError(f"The table must have one row for each token, not be {table.shape}.")
        rows, width = table.shape
        return cls(rows, width, padding_idx, _weight=Parameter(table, requires_grad=not freeze))

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, ids: Tensor) -> Tensor:
        return embedding(ids, self.weight, padding_idx=self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"
