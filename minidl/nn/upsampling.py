"""Resizing. Each new pixel looks up where it lies in the old picture, one axis at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Tensor
from minidl.nn.module import Module
from minidl.ops.creation import as_tensor

__all__ = ["Upsample"]

_BLENDING = {3: "linear", 4: "bilinear", 5: "trilinear"}  # by the number of axes


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize every axis after (batch, channels), by copying pixels or by blending neighbours.

    >>> F.interpolate(md.tensor([[[0.0, 4.0]]]), size=4, mode="linear")
    tensor([[[0., 1., 3., 4.]]])
    """
    x = as_tensor(input)
    if x.ndim not in _BLENDING:
        raise ShapeError(f"interpolate takes (batch, channels, 1 to 3 more axes), not {x.shape}.")
    if mode not in ("nearest", _BLENDING[x.ndim]):
        raise ArgumentError(
            f"For {x.shape}, mode must be 'nearest' or {_BLENDING[x.ndim]!r}, not {mode!r}."
        )
    if (size is None) == (scale_factor is None):
        raise ArgumentError("interpolate takes a size or a scale_factor, and only one of them.")
    if mode == "nearest" and align_corners is not None:
        raise ArgumentError("align_corners has no meaning for mode='nearest'.")
    given: Any = scale_factor if size is None else size
    amounts = list(given) if isinstance(given, Sequence) else [given] * (x.ndim - 2)
    if len(amounts) != x.ndim - 2:
        raise ShapeError(f"{x.shape} has {x.ndim - 2} axes to resize, so {given} does not fit.")
    if size is not None and any(amount % 1 for amount in amounts):
        raise ArgumentError(f"size counts pixels, so it cannot be {size}. Is it a scale_factor?")
    for axis, amount in enumerate(amounts, start=2):
        old = int(x.shape[axis])
        new = int(old * amount if size is None else amount)
        if min(old, new) < 1:
            raise ShapeError(f"interpolate cannot resize an axis of {old} to {new}.")
        step = 1 / amount if size is None else old / new
        if mode == "nearest":
            # In float32, as PyTorch does it: rounding decides which pixel is copied.
            places = np.arange(new, dtype=np.float32) * np.float32(step)
            x = _pixels(x, axis, places)
        elif align_corners or new == old:  # an axis that keeps its size keeps its pixels
            x = _blended(x, axis, np.linspace(0, old - 1, new))
        else:  # a pixel's value is that of its centre
            x = _blended(x, axis, np.maximum((np.arange(new) + 0.5) * step - 0.5, 0))
    return x


def _pixels(x: Tensor, axis: int, places: Any) -> Tensor:
    """The pixel at or before each place."""
    last = int(x.shape[axis]) - 1
    return x.index_select(axis, as_tensor(np.minimum(places.astype(np.int64), last)))


def _blended(x: Tensor, axis: int, places: Any) -> Tensor:
    if x.dtype.kind != "f":
        raise ArgumentError(f"Blending pixels needs floats, not {x.dtype}. Call .float().")
    share = as_tensor((places % 1).reshape(-1, *[1] * (x.ndim - 1 - axis)), x.dtype)
    return _pixels(x, axis, places) * (1 - share) + _pixels(x, axis, places + 1) * share


class Upsample(Module):
    """`F.interpolate` as a layer.

    >>> nn.Upsample(scale_factor=2)(md.ones(5, 3, 4, 4)).shape
    (5, 3, 8, 8)
    """

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor = size, scale_factor
        self.mode, self.align_corners = mode, align_corners

    def forward(self, x: Tensor) -> Tensor:
        return interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners)

    def extra_repr(self) -> str:
        amount = f"scale_factor={self.scale_factor}" if self.size is None else f"size={self.size}"
        return f"{amount}, mode={self.mode!r}"
