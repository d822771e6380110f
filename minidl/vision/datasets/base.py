"""What the data sets share: an example is an image and a label, each through its transform."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from minidl.engine import Tensor
from minidl.serialization import FileError
from minidl.utils.data import Dataset
from minidl.vision.transforms.classes import check_transform

Folder: TypeAlias = str | os.PathLike[str]
Transform: TypeAlias = Callable[[Any], Any] | None


class DatasetError(FileError, OSError):
    """A file of a data set that is missing or damaged, or could not be downloaded."""


class MissingError(DatasetError, FileNotFoundError):
    """A file or a folder that is not there."""


class ImageDataset(Dataset[tuple[Any, Any]]):
    """A subclass fills in `classes` and `targets`, and defines `_example` and `__len__`."""

    classes: list[str]
    targets: Any

    def __init__(self, root: Folder, transform: Transform, target_transform: Transform) -> None:
        for given in (transform, target_transform):
            if given is not None:
                check_transform(given)
        self.root = os.path.expanduser(root)
        self.transform, self.target_transform = transform, target_transform

    def _example(self, index: int) -> tuple[Any, int]:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        image, label = self._example(index)
        return (
            image if self.transform is None else self.transform(image),
            label if self.target_transform is None else self.target_transform(label),
        )

    def __repr__(self) -> str:
        classes, transform = len(self.classes), self.transform
        head = f"{type(self).__name__}: {len(self)} images of {classes} classes, in {self.root}"
        return head if transform is None else f"{head}\ntransform: {transform}"

    def __len__(self) -> int:
        raise NotImplementedError


class StandardDataset(ImageDataset):
    """A well-known data set, which fits in memory. A subclass defines `download` and `_load`."""

    data: Any  # all the images, as bytes

    def __init__(
        self,
        root: Folder,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.train = train
        if download:
            self.download()
        self._load()
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def download(self) -> None:
        raise NotImplementedError

    def _load(self) -> None:
        raise NotImplementedError

    def _missing(self, path: Path) -> MissingError:
        return MissingError(
            f"{type(self).__name__} was not found: there is no {path}. Pass download=True to fetch "
            "it, or use the small data sets in md.datasets, which need no network."
        )

    def _example(self, index: int) -> tuple[Any, int]:
        # Through NumPy: as an op, each new index would need a plan of its own.
        images, labels, row = np.asarray(self.data), self.targets, int(index)
        label = labels.numpy()[row] if isinstance(labels, Tensor) else labels[row]
        return Image.fromarray(images[row]), int(label)

    def __len__(self) -> int:
        return len(self.data)


def damaged(path: Path, cause: object) -> DatasetError:
    return DatasetError(f"{path} is damaged: {cause}. With download=True, it is fetched again.")
