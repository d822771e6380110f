"""Photos as people keep them: a folder for each class, with whatever else has gathered there."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from minidl.core.features.warnings import warn
from minidl.vision.datasets.base import DatasetError, Folder, ImageDataset, MissingError, Transform

_PHOTOS = (
    ".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff", ".ppm",
    ".pgm",
)  # fmt: skip
_UNREADABLE_PHOTOS = (".heic", ".heif", ".dng")
_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")


def default_loader(path: str) -> Image.Image:
    """A photo as a viewer shows it, in RGB with 8 bits a channel."""
    try:
        # By file, not by name: Pillow maps a named TIFF into memory, and garbles a turned one.
        with open(path, "rb") as file, Image.open(file) as stored:
            stored.load()
            # A phone stores its pixels sideways, with a note to turn them.
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16") or (image.mode == "I" and stored.format != "TIFF"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))  # or it clips
            if image.mode in ("I", "F"):
                raise ValueError("its pixels have 32 bits and no fixed range, so give a loader=")
            return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
    except Exception as error:  # Pillow's decoders raise many kinds
        is_unknown = isinstance(error, UnidentifiedImageError)
        cause = "it is empty, or in no format that Pillow knows" if is_unknown else error
        raise DatasetError(f"{path} cannot be read as an image: {cause}.") from error


class ImageFolder(ImageDataset):
    """The photos in `root/cat/`, `root/dog/` and so on, labelled by their folders in sorted order.

    `.samples` lists each (path, label). A photo is read when it is asked for, as an RGB image.
    """

    def __init__(
        self,
        root: Folder,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.loader, self.samples = loader, list[tuple[str, int]]()
        self.classes, self.class_to_idx = self.find_classes(self.root)
        left_out = []
        for name, label in sorted(self.class_to_idx.items()):
            folder, before = os.path.join(self.root, name), len(self.samples)
            for path in sorted(_files_in(folder), key=os.path.split):  # torchvision's order
                if is_valid_file(path) if is_valid_file else path.lower().endswith(_PHOTOS):
                    self.samples.append((path, label))
                elif not is_valid_file and path.lower().endswith(_UNREADABLE_PHOTOS):
                    left_out.append(path)
            if len(self.samples) == before and not allow_empty:
                wanted = "that is_valid_file accepts" if is_valid_file else " ".join(_PHOTOS)
                raise MissingError(
                    f"{folder} counts as a class, but has no photos ({wanted}). Move it away, or "
                    "pass allow_empty=True."
                )
        if left_out:
            warn(
                f"Photos that Pillow cannot read are left out: {len(left_out)}, such as "
                f"{left_out[0]}. Export them as JPEG."
            )
        self.imgs, self.targets = self.samples, [label for _, label in self.samples]

    def find_classes(self, directory: Folder) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the label of each. Override it to choose others."""
        if not os.path.isdir(directory):
            raise MissingError(f"There is no folder {os.path.abspath(directory)}.")
        names = sorted(p.name for p in Path(directory).iterdir() if p.is_dir() and _shows(p.name))
        if not names:
            raise MissingError(
                f"{directory} has no folders in it. Photos go in one for each class, as in "
                f"{os.path.join(directory, 'cat', '1.jpg')}."
            )
        return names, {name: label for label, name in enumerate(names)}

    def _example(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self.loader(path), label

    def __len__(self) -> int:
        return len(self.samples)


def _shows(name: str) -> bool:
    """False for what tools leave behind, such as .ipynb_checkpoints and macOS's ._photo.jpg."""
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def _files_in(folder: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Every file at any depth."""
    here = Path(folder).resolve()
    if any(visited.is_relative_to(here) for visited in above):
        return  # a link has led back up, and would go round in a circle
    for name in filter(_shows, os.listdir(folder)):
        path = os.path.join(folder, name)
        yield from _files_in(path, (*above, here)) if os.path.isdir(path) else [path]
