"""Preparing images for a model. Each transform takes a Pillow image or a tensor."""

import sys

from minidl.compat.moved import serve_as
from minidl.vision.transforms import functional
from minidl.vision.transforms.classes import (
    CenterCrop,
    Compose,
    Grayscale,
    Lambda,
    Normalize,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    ToDtype,
    ToImage,
    ToPILImage,
    ToTensor,
)
from minidl.vision.transforms.resizing import InterpolationMode

__all__ = [
    "CenterCrop", "Compose", "Grayscale", "InterpolationMode", "Lambda", "Normalize", "Pad",
    "RandomCrop", "RandomHorizontalFlip", "RandomResizedCrop", "Resize", "ToDtype", "ToImage",
    "ToPILImage", "ToTensor", "functional", "v2",
]  # fmt: skip

# torchvision has two generations of transforms. These serve as both.
v2 = sys.modules[__name__]
serve_as(f"{__name__}.v2", v2)
serve_as(f"{__name__}.v2.functional", functional)
