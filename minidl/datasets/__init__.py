"""Small real data sets that need no network. Sources and licences are in files/README.md."""

from pathlib import Path

import numpy as np

from minidl.engine import Array, wrap
from minidl.ops.labelling import label
from minidl.utils.data import TensorDataset

__all__ = ["LabelledImages", "constitution", "digits", "fashion", "words"]

_FILES = Path(__file__).parent / "files"
_IMAGE_AXES = {3: ("batch", "height", "width"), 4: ("batch", "channel", "height", "width")}
CLOTHES = [
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
    "Ankle boot",
]  # fmt: skip


class LabelledImages(TensorDataset):
    """A data set of (image, label) examples, with all `.images` and `.labels` at hand too.

    Images are float32, from 0 for the background to 1. `.classes[label]` is a label's name, and
    the pictures of any batch show those names.
    """

    def __init__(self, images: Array, labels: Array, classes: list[str], credit: str) -> None:
        names = _IMAGE_AXES.get(images.ndim, (None,) * images.ndim)
        self.images = label(wrap(images.astype(np.float32)), *names)
        self.labels = label(wrap(labels.astype(np.int64)), "batch", values=classes)
        self.classes, self.credit = classes, credit
        super().__init__(self.images, self.labels)

    def __repr__(self) -> str:
        return f".images {self.images.shape} and .labels {self.labels.shape}\n{self.credit}"


def digits() -> LabelledImages:
    """1,797 handwritten digits. The images are (1797, 8, 8)."""
    table = np.loadtxt(_FILES / "digits.csv.gz", delimiter=",")
    credit = (
        "Optical Recognition of Handwritten Digits, E. Alpaydin and C. Kaynak (1998), "
        "UCI Machine Learning Repository, CC BY 4.0"
    )
    images = table[:, :-1].reshape(-1, 8, 8) / 16
    return LabelledImages(images, table[:, -1], list("0123456789"), credit)


def fashion(train: bool = True) -> LabelledImages:
    """4,000 Fashion-MNIST images to train on, or 1,000 to test on. Each is (1, 28, 28)."""
    part = "train" if train else "test"
    credit = "Fashion-MNIST, H. Xiao, K. Rasul and R. Vollgraf (2017), Zalando SE, MIT licence"
    with np.load(_FILES / "fashion.npz") as arrays:
        images = arrays[f"{part}_images"][:, None] / np.float32(255)
        return LabelledImages(images, arrays[f"{part}_labels"], list(CLOTHES), credit)


def words() -> list[str]:
    """12,000 English words of 3 to 10 lower-case letters, in alphabetical order (from SCOWL)."""
    return (_FILES / "words.txt").read_text(encoding="utf-8").split()


def constitution() -> str:
    """The Constitution of the United States, one paragraph a line (public domain)."""
    return (_FILES / "constitution.txt").read_text(encoding="utf-8")
