"""Layers that change no number, so that a change of shape can stand in a Sequential."""

from collections.abc import Sequence
from typing import Any

from minidl.core.features.convert import refuse_pytorch
from minidl.engine import Tensor
from minidl.nn.module import Module
from minidl.ops.creation import as_tensor

__all__ = ["Flatten", "Identity", "Unflatten"]


class Identity(Module):
    """Returns its input. It stands in for a layer that is left out, and takes any settings."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__()

    def forward(self, x: Any) -> Any:
        refuse_pytorch(x)
        return x


class Flatten(Module):
    """Merge a run of axes into one. By default, all but the batch.

    >>> nn.Flatten()(md.ones(5, 2, 3)).shape
    (5, 6)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Tensor) -> Tensor:
        return as_tensor(x).flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Unflatten(Module):
    """Split one axis into several. One size may be -1.

    >>> nn.Unflatten(1, (2, 3))(md.ones(5, 6)).shape
    (5, 2, 3)
    """

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, x: Tensor) -> Tensor:
        return as_tensor(x).unflatten(self.dim, tuple(self.unflattened_size))

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"
