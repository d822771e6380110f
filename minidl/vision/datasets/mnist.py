"""MNIST and Fashion-MNIST. Each is four IDX files: a header with the shape, then a byte a value."""
# ruff: noqa: RUF012  (the lists are class attributes, as in torchvision)

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from minidl.datasets import CLOTHES
from minidl.engine import Array, dt
from minidl.ops.creation import tensor
from minidl.serialization.writing import write_whole
from minidl.vision.datasets.base import DatasetError, StandardDataset, damaged
from minidl.vision.datasets.download import fetch

_DIGITS = "zero one two three four five six seven eight nine"


class MNIST(StandardDataset):
    """70,000 handwritten digits of 28 by 28 pixels, from `root/MNIST/raw`.

    By Y. LeCun, C. Cortes and C. Burges. `.data` has the images as uint8, `.targets` the labels.
    """

    mirrors = ["https://ossci-datasets.s3.amazonaws.com/mnist/"]
    resources = [
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes = [f"{digit} - {word}" for digit, word in enumerate(_DIGITS.split())]

    @property
    def raw_folder(self) -> str:
        return str(Path(self.root, type(self).__name__, "raw"))

    def _load(self) -> None:
        part = "train" if self.train else "t10k"
        images = self._read(f"{part}-images-idx3-ubyte.gz")
        labels = self._read(f"{part}-labels-idx1-ubyte.gz")
        if len(images) != len(labels):
            raise DatasetError(
                f"{self.raw_folder} has {len(images)} {part} images, but {len(labels)} labels."
            )
        self.data, self.targets = tensor(images), tensor(labels, dt.int64)

    def download(self) -> None:
        """Fetch and unpack each file that is missing or damaged."""
        for name, md5 in self.resources:
            try:
                self._read(name)
            except DatasetError:
                packed = Path(self.raw_folder, name)
                fetch([mirror + name for mirror in self.mirrors], packed, md5)
                write_whole(packed.with_suffix(""), gzip.decompress(packed.read_bytes()))

    def _read(self, name: str) -> Array:
        packed = Path(self.raw_folder, name)
        for path in (packed.with_suffix(""), packed):
            if path.is_file():
                return _read_idx(path, axes=3 if "images" in name else 1)
        raise self._missing(packed)

    # The names that older courses use.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)


class FashionMNIST(MNIST):
    """70,000 pictures of clothes, in the format of MNIST, from `root/FashionMNIST/raw`.

    By H. Xiao, K. Rasul and R. Vollgraf, Zalando SE, under the MIT licence.
    """

    mirrors = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes = list(CLOTHES)


def _read_idx(path: Path, axes: int) -> Array:
    content, header = path.read_bytes(), struct.Struct(f">{1 + axes}I")
    try:
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        kind, *shape = header.unpack_from(content)
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error) as error:
        raise damaged(path, error) from None
    if kind != 0x800 + axes:  # 8 stands for unsigned bytes
        raise damaged(path, f"it does not start as an IDX file with {axes} axes does")
    values = np.frombuffer(content, np.uint8, offset=header.size)
    if values.size != math.prod(shape):
        raise damaged(path, f"it has {values.size} values for the shape {tuple(shape)}")
    return values.reshape(shape)
