"""Looking at a batch of images: side by side in one picture, on screen or in a file."""

import io
import math
import os
from collections.abc import Sequence
from typing import IO, Any

from PIL import Image

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Tensor, dt
from minidl.ops.join import stack
from minidl.ops.pad import pad
from minidl.serialization.writing import write_whole
from minidl.vision.transforms.conversions import require_tensor, to_pil_image

__all__ = ["make_grid", "save_image"]


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One image of (channels, height, width) from a batch, with `nrow` images in each row.

    `normalize` stretches `value_range`, or else the values' own range, to run from 0 to 1.
    """
    batch = stack(list(tensor)) if isinstance(tensor, list | tuple) else tensor
    x = require_tensor(batch, "make_grid").detach()
    if x.ndim not in (2, 3, 4) or 0 in x.shape:
        raise ShapeError(f"make_grid takes (batch, channels, height, width), not {x.shape}.")
    if nrow < 1 or padding < 0:
        raise ArgumentError(f"nrow is at least 1 and padding at least 0, not {nrow} and {padding}.")
    x = x[(None,) * (4 - x.ndim)]
    if x.shape[1] == 1:
        x = x.repeat(1, 3, 1, 1)
    if normalize:
        axes = (1, 2, 3) if scale_each else (0, 1, 2, 3)
        low, high = x.amin(axes, keepdim=True), x.amax(axes, keepdim=True)
        if value_range is not None:
            low, high = (x.new_tensor(bound) for bound in value_range)
        x = ((x - low) / (high - low).clamp(min=1e-5)).clamp(0, 1)
    count, channels, height, width = map(int, x.shape)
    if count == 1:
        return x[0]
    columns, rows = min(nrow, count), math.ceil(count / nrow)
    # Each image gets a border above and to its left, and blank images complete the last row.
    cells = pad(x, (padding, 0, padding, 0, 0, 0, 0, rows * columns - count), value=pad_value)
    cells = cells.unflatten(0, (rows, columns)).permute(2, 0, 3, 1, 4)
    grid = cells.reshape(channels, rows * (height + padding), columns * (width + padding))
    return pad(grid, (0, padding, 0, padding), value=pad_value)


def save_image(
    tensor: Tensor | Sequence[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Save an image, or a batch as `make_grid(tensor, **kwargs)`. Floats run from 0 to 1."""
    grid = make_grid(tensor, **kwargs)
    if grid.dtype != dt.uint8:
        grid = (grid * 255 + 0.5).clamp(0, 255).to(dt.uint8)
    image = to_pil_image(grid)
    if not isinstance(fp, str | os.PathLike):
        return image.save(fp, format)
    format = format or Image.registered_extensions().get(os.path.splitext(fp)[1].lower())
    if format is None:
        raise ArgumentError(f"{fp} names no image format. End it in .png or .jpg, or give format=.")
    image.save(encoded := io.BytesIO(), format)
    write_whole(fp, encoded.getvalue())
