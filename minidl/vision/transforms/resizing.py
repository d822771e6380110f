"""Resizing is a linear map: each new pixel is a weighted mean of the old ones near it.

The weights for one axis make a matrix, so a tensor is resized by two matrix products. To shrink
without jagged edges (to *antialias*), "near" widens until every old pixel counts.
"""

from enum import Enum

import numpy as np
from PIL import Image

from minidl.core.errors import ArgumentError
from minidl.engine import Array, Tensor, dt
from minidl.nn.upsampling import interpolate
from minidl.ops.creation import tensor


class InterpolationMode(Enum):
    """How a resize fills in its pixels. Tensors take the first four."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


def as_mode(given: InterpolationMode | str | int) -> InterpolationMode:
    """Also from its name, or from one of Pillow's constants."""
    try:
        name = Image.Resampling(given).name.lower() if isinstance(given, int) else given
        return InterpolationMode(name)
    except ValueError:
        names = ", ".join(mode.value for mode in InterpolationMode)
        raise ArgumentError(f"interpolation is one of {names}, not {given!r}.") from None


def resize_pillow(
    image: Image.Image, height: int, width: int, mode: InterpolationMode
) -> Image.Image:
    return image.resize((width, height), Image.Resampling[mode.name.removesuffix("_EXACT")])


def resize_tensor(
    x: Tensor, height: int, width: int, mode: InterpolationMode, antialias: bool
) -> Tensor:
    others, old_height, old_width = x.shape[:-2], int(x.shape[-2]), int(x.shape[-1])
    if mode is InterpolationMode.NEAREST:
        planes = x.reshape(-1, 1, old_height, old_width)
        return interpolate(planes, (height, width)).reshape(*others, height, width)
    if mode is InterpolationMode.NEAREST_EXACT:
        x = x.index_select(-2, _nearest(old_height, height))
        return x.index_select(-1, _nearest(old_width, width))
    if mode not in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC):
        raise ArgumentError(f"Only a Pillow image can be resized by {mode.value}, not a tensor.")
    values = x if x.is_floating_point() else x.float()
    rows = tensor(_weights(old_height, height, mode, antialias), values.dtype)
    columns = tensor(_weights(old_width, width, mode, antialias).T, values.dtype)
    resized = rows @ values @ columns
    if x.is_floating_point():
        return resized
    return (resized.clamp(0, 255) if x.dtype == dt.uint8 else resized).round().to(x.dtype)


def _nearest(old: int, new: int) -> Tensor:
    # In float32, as PyTorch does it: rounding decides which pixel is copied.
    centres = (np.arange(new, dtype=np.float32) + 0.5) * np.float32(old / new)
    return tensor(np.minimum(centres.astype(np.int64), old - 1))


def _weights(old: int, new: int, mode: InterpolationMode, antialias: bool) -> Array:
    """(new, old): the share of each old pixel in each new one."""
    step = old / new
    centres, places = (np.arange(new) + 0.5) * step, np.arange(-2, old + 2) + 0.5
    d = np.abs(centres[:, None] - places) / (max(step, 1) if antialias else 1)  # distances
    if mode is InterpolationMode.BILINEAR:
        weights = np.maximum(1 - d, 0)
    else:  # Keys' cubic. PyTorch takes Pillow's `a` when it antialiases, and else OpenCV's.
        a = -0.5 if antialias else -0.75
        near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2
        weights = np.select([d < 1, d < 2], [near, far])
    inside = weights[:, 2:-2]
    if not antialias:  # a place beyond the edge repeats the pixel at the edge
        inside[:, 0] += weights[:, :2].sum(1)
        inside[:, -1] += weights[:, -2:].sum(1)
    shares: Array = inside / inside.sum(1, keepdims=True)
    return shares
