"""Dropout: in training, silence units at random, so that none can lean on any other.

The rest are scaled up to keep the average as it was. So in eval mode there is nothing to do.
"""

from typing import Any

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.runtime_attributes import Mode
from minidl.engine import Shape, Tensor, dt
from minidl.nn.module import Module
from minidl.ops.creation import as_tensor
from minidl.ops.random import dropout_mask

__all__ = ["Dropout", "Dropout2d"]


def checked_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ArgumentError(f"Dropout takes a probability between 0 and 1, not {p}.")
    return p


def _masked(x: Tensor, shape: Shape, p: float, training: Any, inplace: bool) -> Tensor:
    # A Mode is not read here: the graph that is being built will read it each time it runs.
    training = training if isinstance(training, Mode) else bool(training)
    if checked_probability(p) == 0 or training is False:
        return x
    if x.dtype not in dt.INEXACT:
        raise DTypeError(f"Dropout scales what it keeps, so it needs floats, not {x.dtype}.")
    mask = dropout_mask(shape=shape, dtype=dt.real_of(x.dtype), p=p, training=training)
    return x.mul_(mask) if inplace else x * mask


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, set each element to 0 with probability p, and divide the rest by 1 - p."""
    x = as_tensor(input)
    return _masked(x, x.shape, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drop whole channels of (batch, channels, ...), since neighbouring pixels say the same."""
    x = as_tensor(input)
    if x.ndim < 2:
        raise ShapeError(f"dropout2d takes (batch, channels, height, width), not {x.shape}.")
    return _masked(x, (*x.shape[:2], *[1] * (x.ndim - 2)), p, training, inplace)


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = checked_probability(p), inplace

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_Dropout):
    """In training, set each element to 0 with probability p."""

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self._mode_for(x), self.inplace)


class Dropout2d(_Dropout):
    """In training, set each channel of each image to 0 with probability p."""

    def forward(self, x: Tensor) -> Tensor:
        return dropout2d(x, self.p, self._mode_for(x), self.inplace)
