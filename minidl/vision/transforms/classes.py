"""A transform is a layer without parameters: it keeps its settings, and calls a function.

The random ones make new training examples out of old ones, which is called *augmentation*. Each
call draws once, so all the images in a batch get the same crop or flip.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image

from minidl.core.errors import ArgumentError, NoValueError, ShapeError
from minidl.core.features.random import draw_seed
from minidl.engine import Array, Tensor, is_tracing
from minidl.nn.module import Module
from minidl.vision.transforms import functional as F
from minidl.vision.transforms.conversions import Picture, size_of
from minidl.vision.transforms.functional import Colour, Interpolation, Pixels
from minidl.vision.transforms.resizing import InterpolationMode, as_mode


def check_transform(given: object) -> None:
    if isinstance(given, type) and issubclass(given, Module):
        raise ArgumentError(f"{given.__name__} is a class. Make one, with {given.__name__}().")
    if not callable(given):
        raise ArgumentError(
            f"A transform is a function, not a {type(given).__name__}. Join several with Compose."
        )


class Transform(Module):
    """Prints as its settings."""

    def extra_repr(self) -> str:
        settings = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return ", ".join(f"{name}={value}" for name, value in settings.items())


class Compose(Module):
    """Apply several transforms in turn."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        super().__init__()
        if callable(transforms):
            raise ArgumentError("Compose takes a list of transforms. Is a [ ] missing?")
        self.transforms = list(transforms)
        for transform in self.transforms:
            check_transform(transform)

    def forward(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def extra_repr(self) -> str:
        return "\n".join(map(repr, self.transforms))


class Lambda(Transform):
    """Apply your own function. If `types` are given, anything of another type passes unchanged."""

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__()
        check_transform(lambd)
        self.lambd, self.types = lambd, types

    def forward(self, img: Any) -> Any:
        return self.lambd(img) if isinstance(img, self.types or object) else img


class ToTensor(Transform):
    """From a Pillow image or an array to (channels, height, width). Bytes become 0 to 1."""

    def forward(self, pic: Image.Image | Array) -> Tensor:
        return F.to_tensor(pic)


class ToImage(Transform):
    """From a Pillow image or an array to (channels, height, width), with the values as they are."""

    def forward(self, pic: Image.Image | Array | Tensor) -> Tensor:
        return F.to_image(pic)


class ToDtype(Transform):
    """Convert a tensor. With `scale`, bytes from 0 to 255 become floats from 0 to 1, and back."""

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        super().__init__()
        self.dtype, self.scale = dtype, scale

    def forward(self, img: Tensor) -> Tensor:
        return F.to_dtype(img, self.dtype, self.scale)


class ToPILImage(Transform):
    """From a tensor or an array to a Pillow image."""

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def forward(self, pic: Tensor | Array) -> Image.Image:
        return F.to_pil_image(pic, self.mode)


class Normalize(Transform):
    """(x - mean) / std, for each channel."""

    def __init__(self, mean: Colour, std: Colour, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


class Grayscale(Transform):
    """Keep only the brightness, in one channel or repeated in three."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Picture) -> Picture:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class Resize(Transform):
    """Resize to (height, width). One number is for the shorter side, and keeps the proportions."""

    def __init__(
        self,
        size: Pixels,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        if isinstance(interpolation, int) and interpolation > max(Image.Resampling):
            raise ArgumentError(f"Give the size as a pair: Resize(({size}, {interpolation})).")
        self.size, self.interpolation = size, as_mode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Picture) -> Picture:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Transform):
    """Cut out the middle. A smaller image gets a black border."""

    def __init__(self, size: Pixels) -> None:
        super().__init__()
        self.size = F.height_and_width(size)

    def forward(self, img: Picture) -> Picture:
        return F.center_crop(img, self.size)


class Pad(Transform):
    """Add a border: one width, (left and right, top and bottom), or (left, top, right, bottom)."""

    def __init__(self, padding: Pixels, fill: Colour = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Picture) -> Picture:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


def _uniform(low: float = 0, high: float = 1) -> float:
    if is_tracing():
        raise NoValueError(
            "A graph would repeat one draw of this random transform for ever. Apply it in the data "
            "set, or before the traced or compiled code."
        )
    return random.Random(draw_seed(None)).uniform(low, high)


def _anywhere(img: Picture, height: int, width: int) -> Picture:
    """A crop of this size, with every place equally likely."""
    rows, columns = size_of(img)
    top, left = int(_uniform(0, rows - height + 1)), int(_uniform(0, columns - width + 1))
    return F.crop(img, top, left, height, width)


class RandomHorizontalFlip(Transform):
    """Swap left and right, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ArgumentError(f"p is a probability, from 0 to 1, not {p}.")
        self.p = p

    def forward(self, img: Picture) -> Picture:
        size_of(img)  # so that bad input fails every time, and not only when it is flipped
        return F.hflip(img) if _uniform() < self.p else img


class RandomCrop(Transform):
    """Cut out a part at a random place, after adding any `padding`."""

    def __init__(
        self,
        size: Pixels,
        padding: Pixels | None = None,
        pad_if_needed: bool = False,
        fill: Colour = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self.size, self.padding = F.height_and_width(size), padding
        self.pad_if_needed, self.fill, self.padding_mode = pad_if_needed, fill, padding_mode

    def forward(self, img: Picture) -> Picture:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        (height, width), (rows, columns) = self.size, size_of(img)
        lacking = max(width - columns, 0), max(height - rows, 0)
        if any(lacking):
            if not self.pad_if_needed:
                raise ShapeError(
                    f"A crop of {self.size} does not fit in an image of {(rows, columns)}. Resize "
                    "it first, or pass pad_if_needed=True."
                )
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return _anywhere(img, height, width)


class RandomResizedCrop(Transform):
    """Cut out a random part, and resize it.

    `scale` bounds the part's share of the area, and `ratio` its width over its height.
    """

    def __init__(
        self,
        size: Pixels,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        for name, bounds in (("scale", scale), ("ratio", ratio)):
            if not isinstance(bounds, Sequence) or len(bounds) != 2 or min(bounds) < 0:
                raise ArgumentError(f"{name} is a pair, (least, most), not {bounds!r}.")
        self.size, self.scale, self.ratio = F.height_and_width(size), scale, ratio
        self.interpolation, self.antialias = as_mode(interpolation), antialias

    def forward(self, img: Picture) -> Picture:
        return F.resize(self._part(img), self.size, self.interpolation, antialias=self.antialias)

    def _part(self, img: Picture) -> Picture:
        rows, columns = size_of(img)
        for _ in range(10):
            area = rows * columns * _uniform(*self.scale)
            ratio = math.exp(_uniform(*map(math.log, self.ratio)))  # 2:1 is as likely as 1:2
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                return _anywhere(img, height, width)
        # No draw fitted, as in a panorama: take the largest middle part of an allowed ratio.
        height = min(rows, round(columns / min(self.ratio)))
        width = min(columns, round(rows * max(self.ratio)))
        return F.crop(img, (rows - height) // 2, (columns - width) // 2, height, width)
