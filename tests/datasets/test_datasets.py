from pathlib import Path

import numpy as np

import minidl as md
from minidl.utils.data import DataLoader, random_split


def test_digits():
    digits = md.datasets.digits()
    assert (digits.images.shape, digits.images.dtype) == ((1797, 8, 8), md.float32)
    assert (digits.images[0, 0] * 16).tolist() == [0, 0, 5, 13, 9, 1, 0, 0]
    assert digits.labels[:10].tolist() == list(range(10))
    assert "Alpaydin" in digits.credit
    train, _ = random_split(digits, [0.8, 0.2])
    images, labels = next(iter(DataLoader(train, 32)))
    assert (images.shape, labels.dtype) == ((32, 8, 8), md.int64)


def test_fashion_is_balanced():
    for train, each in ((True, 400), (False, 100)):
        data = md.datasets.fashion(train)
        assert data.images.shape == (10 * each, 1, 28, 28)
        assert (data.images.min().item(), data.images.max().item()) == (0, 1)
        assert np.bincount(data.labels.numpy()).tolist() == [each] * 10
    assert data.classes[data.labels[0]] == "Ankle boot"


def test_text():
    words = md.datasets.words()
    assert len(set(words)) == 12_000
    assert set("".join(words)) == set("abcdefghijklmnopqrstuvwxyz")
    assert "We the People of the United States" in md.datasets.constitution()


def test_every_file_is_credited_and_all_are_under_3_mb():
    folder = Path(md.datasets.__file__).parent / "files"
    credits = (folder / "README.md").read_text(encoding="utf-8")
    files = [file for file in folder.iterdir() if file.name != "README.md"]
    assert [file.name for file in files if file.name not in credits] == []
    assert sum(file.stat().st_size for file in files) < 3_000_000
