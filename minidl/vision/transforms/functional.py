"""The transforms as functions. On a tensor each is a few plain ops, so gradients pass through.

A tensor is (..., channels, height, width): a batch works as one image does.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.engine import Tensor, array_of, wrap
from minidl.ops.creation import tensor
from minidl.ops.join import cat
from minidl.ops.pad import pad as pad_tensor
from minidl.vision.transforms.conversions import (
    Picture,
    require_tensor,
    size_of,
    to_dtype,
    to_image,
    to_pil_image,
    to_tensor,
)
from minidl.vision.transforms.resizing import (
    InterpolationMode,
    as_mode,
    resize_pillow,
    resize_tensor,
)

__all__ = [
    "InterpolationMode", "center_crop", "crop", "hflip", "normalize", "pad", "resize",
    "rgb_to_grayscale", "to_dtype", "to_image", "to_pil_image", "to_tensor",
]  # fmt: skip

Pixels: TypeAlias = int | Sequence[int]
Colour: TypeAlias = float | Sequence[float]
Interpolation: TypeAlias = InterpolationMode | str | int


def pixel_counts(size: Pixels) -> list[int]:
    """A size as one number, or as height and width."""
    counts = np.ravel(size)
    are_whole = counts.dtype.kind in "iuf" and not any(counts % 1)
    if not are_whole or len(counts) not in (1, 2) or min(counts) < 1:
        raise ArgumentError(f"size is a number of pixels, or (height, width), not {size!r}.")
    return [int(count) for count in counts]


def height_and_width(size: Pixels) -> tuple[int, int]:
    counts = pixel_counts(size)
    return counts[0], counts[-1]


def normalize(tensor: Tensor, mean: Colour, std: Colour, inplace: bool = False) -> Tensor:
    """(x - mean) / std, with a mean and a std for each channel, or one for all."""
    x = require_tensor(tensor, "Normalize")
    if not x.is_floating_point():
        raise DTypeError(
            f"Normalize takes floats, not {x.dtype}. Put ToDtype(md.float32, scale=True) before it."
        )
    centre, spread = _by_channel(mean, x), _by_channel(std, x)
    if x.ndim < 3 or any(len(given) not in (1, x.shape[-3]) for given in (centre, spread)):
        raise ShapeError(
            f"Normalize has {len(centre)} means and {len(spread)} stds, which do not fit "
            f"(..., channels, height, width) = {x.shape}."
        )
    if not isinstance(std, Tensor) and not array_of(spread).all():
        raise ArgumentError(f"Normalize divides by std, so {std} cannot have a 0.")
    return x.sub_(centre).div_(spread) if inplace else (x - centre) / spread


def _by_channel(values: Colour | Tensor, x: Tensor) -> Tensor:
    if isinstance(values, Tensor):
        return values.to(x.dtype).reshape(-1, 1, 1)
    return wrap(np.array(values, x.dtype).reshape(-1, 1, 1))


def resize(
    img: Picture,
    size: Pixels,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resize to (height, width). One number is for the shorter side, and keeps the proportions."""
    old, new, mode = size_of(img), pixel_counts(size), as_mode(interpolation)
    if max_size is not None and (len(new) == 2 or max_size <= new[0]):
        raise ArgumentError(f"max_size={max_size} goes with one smaller number, not size={size}.")
    if len(new) == 1:
        short, long = new[0], new[0] * max(old) // min(old)
        if max_size is not None and long > max_size:
            short, long = max(max_size * short // long, 1), max_size
        new = [short, long] if old[0] < old[1] else [long, short]
    if tuple(new) == old:
        return img
    if isinstance(img, Tensor):
        return resize_tensor(img, new[0], new[1], mode, bool(antialias))
    return resize_pillow(img, new[0], new[1], mode)


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """Cut out a rectangle. Whatever it has outside the image is black."""
    (rows, columns), bottom, right = size_of(img), top + height, left + width
    if not isinstance(img, Tensor):
        return img.crop((left, top, right, bottom))
    outside = [max(n, 0) for n in (-left, right - columns, -top, bottom - rows)]
    whole = pad_tensor(img, outside) if any(outside) else img
    return whole.narrow(-2, max(top, 0), height).narrow(-1, max(left, 0), width)


def center_crop(img: Picture, output_size: Pixels) -> Picture:
    """Cut out the middle. A smaller image gets a black border."""
    height, width = height_and_width(output_size)
    spare = np.subtract(size_of(img), (height, width)).tolist()
    # An odd pixel is placed as torchvision places it: one way in a crop, another in a border.
    top, left = (round(n / 2) if n > 0 else -(-n // 2) for n in spare)
    return crop(img, top, left, height, width)


def hflip(img: Picture) -> Picture:
    """Swap left and right."""
    size_of(img)  # refuses what is not an image
    return img.flip(-1) if isinstance(img, Tensor) else ImageOps.mirror(img)


def pad(img: Picture, padding: Pixels, fill: Colour = 0, padding_mode: str = "constant") -> Picture:
    """Add a border: one width, (left and right, top and bottom), or (left, top, right, bottom)."""
    (height, width), widths = size_of(img), np.ravel(padding)
    if widths.dtype.kind not in "iu" or len(widths) not in (1, 2, 4):
        raise ArgumentError(f"padding is 1, 2 or 4 whole numbers, not {padding!r}.")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ArgumentError(
            f"padding_mode is constant, edge, reflect or symmetric, not {padding_mode!r}."
        )
    left, top, right, bottom = (widths.tolist() * 4)[:4]
    if min(height + top + bottom, width + left + right) < 1:
        raise ShapeError(f"padding={padding} leaves nothing of {height} by {width} pixels.")
    if padding_mode == "constant":
        return _filled(img, (left, top, right, bottom), np.ravel(fill).tolist())
    rows = _copied(height, top, bottom, padding_mode)
    columns = _copied(width, left, right, padding_mode)
    if isinstance(img, Tensor):
        return img.index_select(-2, tensor(rows)).index_select(-1, tensor(columns))
    padded = img.crop((0, 0, len(columns), len(rows)))  # for its mode and its palette
    padded.frombytes(Image.fromarray(np.asarray(img)[rows][:, columns]).tobytes())
    return padded


def _copied(size: int, before: int, after: int, mode: Any) -> list[int]:
    """For each place along a padded axis, the place that it copies. A negative width trims."""
    kept = np.arange(max(-before, 0), size - max(-after, 0))
    places: list[int] = np.pad(kept, (max(before, 0), max(after, 0)), mode).tolist()
    return places


def _filled(img: Picture, widths: tuple[int, int, int, int], fill: list[float]) -> Picture:
    left, top, right, bottom = widths
    channels = _channels(img)
    if len(fill) not in (1, channels):
        raise ArgumentError(f"fill has {len(fill)} values, for an image of {channels} channels.")
    if not isinstance(img, Tensor):
        colour: Any = tuple(map(int, fill * channels))[:channels]
        colour = fill[0] if img.mode == "F" else colour
        return ImageOps.expand(img, widths, colour)
    if len(fill) == 1:
        return pad_tensor(img, (left, right, top, bottom), value=fill[0])
    planes = zip(img.split(1, -3), fill, strict=True)
    return cat([_filled(plane, widths, [value]) for plane, value in planes], -3)


def rgb_to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The brightness, in one channel or repeated in three. To the eye, green is the brightest."""
    if num_output_channels not in (1, 3):
        raise ArgumentError(f"num_output_channels is 1 or 3, not {num_output_channels!r}.")
    size_of(img)  # refuses what is not an image
    if not isinstance(img, Tensor):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if img.ndim < 3 or _channels(img) not in (1, 3):
        raise ShapeError(f"Grayscale takes (..., 1 or 3, height, width), not {img.shape}.")
    gray = img
    if _channels(img) == 3:
        red, green, blue = img.split(1, -3)
        gray = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return cat([gray] * num_output_channels, -3)


def _channels(img: Image.Image | Tensor) -> int:
    if isinstance(img, Tensor):
        return int(img.shape[-3]) if img.ndim > 2 else 1
    return len(img.getbands())
