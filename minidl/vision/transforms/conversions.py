"""An image has three forms: Pillow's, an array of (height, width, channels), and a tensor of
(channels, height, width). Its values run from 0 to 255 as bytes, and from 0 to 1 as floats."""

from typing import Any, TypeVar

import numpy as np
from PIL import Image

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.engine import Array, Tensor, dt
from minidl.ops.creation import tensor

Picture = TypeVar("Picture", Image.Image, Tensor)

_MODES = {1: ["L"], 2: ["LA"], 3: ["RGB", "YCbCr", "HSV"], 4: ["RGBA", "CMYK", "RGBX"]}


def _channels_first(image: Any) -> Array:
    refuse_pytorch(image)
    if not isinstance(image, Image.Image | np.ndarray):
        raise DTypeError(f"It takes a Pillow image or an array, not a {type(image).__name__}.")
    array = np.asarray(image)
    if array.ndim not in (2, 3):
        raise ShapeError(f"An image is (height, width, channels) or 2-D, not {array.shape}.")
    return np.atleast_3d(array).transpose(2, 0, 1)


def to_image(inpt: Image.Image | Array | Tensor) -> Tensor:
    """A tensor of (channels, height, width), with the values as they are."""
    if isinstance(inpt, Tensor):
        return inpt[None] if inpt.ndim == 2 else inpt
    return tensor(_channels_first(inpt))


def to_tensor(pic: Image.Image | Array) -> Tensor:
    """A tensor of (channels, height, width). Bytes become floats from 0 to 1."""
    if isinstance(pic, Tensor):
        raise DTypeError("This is a tensor already. To scale it, use ToDtype(md.float32, True).")
    if isinstance(pic, Image.Image) and pic.mode == "1":
        pic = pic.convert("L")
    array = _channels_first(pic)
    return tensor(array / np.float32(255) if array.dtype == np.uint8 else array)


def to_dtype(inpt: Tensor, dtype: Any = dt.float32, scale: bool = False) -> Tensor:
    """Convert a tensor. With `scale`, white stays white: 255 becomes 1.0, and the reverse."""
    x, wanted = require_tensor(inpt, "ToDtype"), dt.as_dtype(dtype)
    kinds = x.dtype.kind + wanted.kind
    if not scale or x.dtype == wanted or kinds == "ff":
        return x.to(wanted)
    if kinds == "uf":
        return x.to(wanted) * (1 / 255)
    if kinds == "fu":
        return (x * 255.999).to(wanted)  # so that each byte gets an equal share of 0 to 1
    raise DTypeError(f"It scales between uint8 and floats, not from {x.dtype} to {wanted}.")


def to_pil_image(pic: Tensor | Array | Image.Image, mode: str | None = None) -> Image.Image:
    """A Pillow image. Floats from 0 to 1 become bytes, unless `mode` is "F"."""
    if isinstance(pic, Image.Image):
        return pic
    if isinstance(pic, Tensor):
        array = pic.numpy()[None] if pic.ndim == 2 else pic.numpy()
    else:
        array = _channels_first(pic)
    if array.ndim != 3 or len(array) not in _MODES:
        raise ShapeError(
            "An image has 1 to 4 channels: first in a tensor, and last in an array. This one is "
            f"{np.shape(pic)}. For a batch, use make_grid."
        )
    if array.dtype.kind == "f" and mode != "F":
        array = (array.clip(0, 1) * 255).astype(np.uint8)
    channels, height, width = array.shape
    wide = {"int32": ["I"], "float32": ["F"]}.get(array.dtype.name) if channels == 1 else None
    modes = _MODES[channels] if array.dtype == np.uint8 else wide
    if modes is None:
        raise DTypeError(f"An image holds uint8 or floats, not {array.dtype}.")
    if mode not in (None, *modes):
        raise ArgumentError(f"With {channels} channels, mode is one of {modes}, not {mode!r}.")
    return Image.frombytes(mode or modes[0], (width, height), array.transpose(1, 2, 0).tobytes())


def require_tensor(image: Any, name: str) -> Tensor:
    refuse_pytorch(image)
    if not isinstance(image, Tensor):
        raise DTypeError(
            f"{name} takes a tensor, not a {type(image).__name__}. Put ToTensor() or ToImage() "
            "before it."
        )
    return image


def size_of(image: Image.Image | Tensor) -> tuple[int, int]:
    """(height, width). Pillow has them the other way round."""
    if isinstance(image, Image.Image):
        return image.height, image.width
    x = require_tensor(image, "Unless it is given a Pillow image, a transform")
    if x.ndim < 2 or 0 in x.shape[-2:]:
        raise ShapeError(f"An image is (..., height, width), with some pixels, not {x.shape}.")
    return int(x.shape[-2]), int(x.shape[-1])
