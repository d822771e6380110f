"""Images as images: in grey or colour, and not on the scale from pink to green."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from minidl.engine import Array, Shape
from minidl.ops.labelling import Axis
from minidl.viz import theme
from minidl.viz.grids import heatmap


def has_pixels(axes: Sequence[Axis]) -> bool:
    return [axis.kind for axis in axes[-2:]] == ["height", "width"]


def channels_of(axes: Sequence[Axis], shape: Shape) -> int | None:
    """1 for grey and 3 for colour. None if these are not the axes of photos."""
    if not has_pixels(axes):
        return None
    count = shape[-3] if len(axes) > 2 and axes[-3].kind == "channel" else 1
    return count if count in (1, 3) else None


def black_and_white(summary: heatmap.Summary, dtype: np.dtype) -> tuple[float, float]:
    """0 to 1, or 0 to 255, if the numbers fit. Normalised ones are stretched over their range."""
    low, high = float(summary.low), float(summary.high)
    if low >= 0 and (dtype == np.uint8 or high <= 1):
        return 0, 255 if high > 1 else 1
    return low, high if high > low else low + 1


def pixels(channels: Array, span: tuple[float, float], rows: int, columns: int) -> Array:
    """(channel, height, width) as uint8 (at most rows, at most columns, 3). A NaN stays red."""
    # Skipping pixels first keeps a huge image quick. What is left is averaged.
    skip = [
        max(n // (4 * most), 1) for n, most in zip(channels.shape[1:], (rows, columns), strict=True)
    ]
    shares = (channels[:, :: skip[0], :: skip[1]].astype(float) - span[0]) / (span[1] - span[0])
    bytes_ = np.rint(255 * np.clip(np.nan_to_num(shares), 0, 1)).astype(np.uint8)
    image = Image.fromarray(np.broadcast_to(bytes_, (3, *bytes_.shape[1:])).transpose(1, 2, 0))
    size = min(columns, channels.shape[2]), min(rows, channels.shape[1])
    colours = np.array(image.resize(size, Image.Resampling.BOX))
    for channel in channels:
        colours[~np.isfinite(heatmap.shrunk(channel, rows, columns))] = theme.NAN
    return colours
