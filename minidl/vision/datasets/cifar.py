"""CIFAR-10. Its files are pickles, and a pickle can name any function for its reader to call.

So the reader here imports nothing that a file names. What NumPy would be called with is only noted
down, and the pixels are taken from those notes.
"""

import pickle
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from minidl.engine import Array
from minidl.serialization.writing import write_whole
from minidl.vision.datasets.base import DatasetError, StandardDataset, damaged
from minidl.vision.datasets.download import fetch

_TRAIN, _TEST, _NAMES = [f"data_batch_{n}" for n in range(1, 6)], ["test_batch"], "batches.meta"


class CIFAR10(StandardDataset):
    """60,000 colour photos of 32 by 32 pixels, from `root/cifar-10-batches-py`.

    By A. Krizhevsky, V. Nair and G. Hinton. `.data` is a uint8 array, (images, 32, 32, 3).
    """

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"

    def _load(self) -> None:
        images, labels = zip(*map(self._read, _TRAIN if self.train else _TEST), strict=True)
        self.data = np.concatenate(images).transpose(0, 2, 3, 1)
        self.targets = [label for batch in labels for label in batch]
        self.classes = self._read(_NAMES)

    def download(self) -> None:
        """If any file is missing or damaged, fetch the archive and unpack it."""
        names = [*_TRAIN, *_TEST, _NAMES]
        try:
            for name in names:
                self._read(name)
        except DatasetError:
            packed = Path(self.root, self.filename)
            fetch([self.url], packed, self.tgz_md5)
            Path(self.root, self.base_folder).mkdir(exist_ok=True)
            wanted = {f"{self.base_folder}/{name}" for name in names}
            with tarfile.open(packed, "r|gz") as archive:
                for member in archive:
                    if member.name in wanted and (content := archive.extractfile(member)):
                        write_whole(Path(self.root, member.name), content.read())

    def _read(self, name: str) -> Any:
        """The names of the classes, or one batch's images and labels."""
        path = Path(self.root, self.base_folder, name)
        if not path.is_file():
            raise self._missing(path)
        with path.open("rb") as file:
            try:
                content = {_text(key): value for key, value in _Reader(file).load().items()}
                if name == _NAMES:
                    return [_text(label) for label in content["label_names"]]
                return _pixels(content["data"], content["labels"]), content["labels"]
            except Exception as error:  # a damaged pickle can raise nearly anything
                raise damaged(path, f"it is not a file of CIFAR-10 ({error!r})") from None


class _Noted:
    """Stands in for an array or a dtype, and keeps what it would have been made from."""

    state: Any = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def __init__(self, file: Any) -> None:
        super().__init__(file, encoding="bytes")  # Python 2 wrote them, with pixels as strings

    def find_class(self, module: str, name: str) -> Any:
        is_numpys = module.partition(".")[0] == "numpy"
        if is_numpys and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer"):
            return _Noted
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was not done")


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _pixels(array: _Noted, labels: list[int]) -> Array:
    if array.state:
        _, shape, dtype, by_columns, content = array.state
        order = "F" if by_columns else "C"
    else:  # as pickle's protocol 5 has it
        content, dtype, shape, order = array.arguments
    if _text(dtype.arguments[0]) != "u1" or shape != (len(labels), 3 * 32 * 32):
        raise ValueError("it does not have 3,072 bytes for each label")
    if not all(label in range(10) for label in labels):
        raise ValueError("a label has no class")
    rows = np.frombuffer(content, np.uint8).reshape(shape, order="F" if order == "F" else "C")
    return rows.reshape(-1, 3, 32, 32)
