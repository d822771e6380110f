"""MNIST's and CIFAR's files: reading them, and fetching them from a server of our own."""

import gzip
import hashlib
import io
import os
import pickle
import socket
import struct
import tarfile

import numpy as np
import pytest
from tqdm import tqdm

import minidl as md
from minidl.vision import datasets, transforms
from minidl.vision.datasets import DatasetError

RANDOM = np.random.default_rng(0)
IMAGES, LABELS = RANDOM.integers(0, 256, (5, 28, 28), np.uint8), np.uint8([3, 1, 4, 1, 5])
ROWS = RANDOM.integers(0, 256, (2, 3072), np.uint8)
TRAIN_IMAGES = "train-images-idx3-ubyte"


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def md5(content):
    return hashlib.md5(content).hexdigest()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def MNIST(server, monkeypatch):
    for name, _ in datasets.MNIST.resources:
        array = IMAGES if "images" in name else LABELS
        server.files[name] = gzip.compress(idx(array if "train" in name else array[:2]))
    monkeypatch.setattr(datasets.MNIST, "mirrors", [server.url])
    monkeypatch.setattr(datasets.MNIST, "resources", [(n, md5(c)) for n, c in server.files.items()])
    return datasets.MNIST


def test_the_real_fashion_mnist(fashion_root):
    data = datasets.FashionMNIST(fashion_root, train=False)
    assert (data.data.shape, data.data.dtype) == ((10000, 28, 28), md.uint8)
    assert data.targets.bincount().tolist() == [1000] * 10
    image, label = data[0]
    assert (image.mode, image.size, data.classes[label]) == ("L", (28, 28), "Ankle boot")
    assert type(label) is int
    data.data, data.targets = data.data[data.targets == 1], data.targets[data.targets == 1]
    assert (len(data), data[-1][1]) == (1000, 1)


def test_a_download_shows_progress_and_happens_once(MNIST, server, tmp_path, capsys):
    data = MNIST(tmp_path, download=True, transform=transforms.ToTensor(), target_transform=str)
    assert f"{TRAIN_IMAGES}.gz: 100%" in capsys.readouterr().err
    assert np.array_equal(data[2][0], IMAGES[2:3] / np.float32(255))
    assert data[2][1] == "4"
    assert (tmp_path / "MNIST" / "raw" / TRAIN_IMAGES).read_bytes() == idx(IMAGES)
    assert len(MNIST(tmp_path, train=False, download=True)) == 2
    assert (len(server.asked), len(files_in(tmp_path))) == (4, 8)


def test_the_next_mirror_is_tried(MNIST, server, tmp_path):
    MNIST.mirrors.insert(0, server.url + "gone/")
    assert len(MNIST(tmp_path, download=True)) == 5


@pytest.mark.parametrize("fault", ["404", "checksum", "broke off", "refused"])
def test_a_failed_download_says_why_and_leaves_nothing(MNIST, server, tmp_path, fault):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if fault == "404":
            server.files.clear()
        elif fault == "checksum":
            server.files[f"{TRAIN_IMAGES}.gz"] = b"<html>Log in</html>"
        elif fault == "broke off":
            server.cut_at = 100
        else:
            MNIST.mirrors[:] = [f"http://127.0.0.1:{deaf.getsockname()[1]}/"]
        with pytest.raises(DatasetError, match=f"(?s){fault}.*offline.*md.datasets"):
            MNIST(tmp_path, download=True)
    assert files_in(tmp_path) == []


def test_an_interrupted_download_leaves_nothing(MNIST, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tqdm, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        MNIST(tmp_path, download=True)
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("content", [b"", idx(IMAGES)[:-1], idx(IMAGES) + b"\n", idx(LABELS) * 9])
@pytest.mark.parametrize("packed", [False, True])
def test_a_damaged_file_is_named_and_fetched_again(MNIST, tmp_path, content, packed):
    MNIST(tmp_path, download=True)
    path = tmp_path / "MNIST" / "raw" / TRAIN_IMAGES
    path.unlink()
    if packed:
        path.with_suffix(".gz").write_bytes(gzip.compress(content)[:-3])
    else:
        path.write_bytes(content)
    with pytest.raises(DatasetError, match=f"{TRAIN_IMAGES}.* is damaged"):
        MNIST(tmp_path)
    assert np.array_equal(MNIST(tmp_path, download=True).data, IMAGES)


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.FashionMNIST, datasets.CIFAR10])
def test_a_missing_data_set_names_both_cures(kind, tmp_path):
    with pytest.raises(RuntimeError, match="download=True.*md.datasets"):
        kind(tmp_path)


def python_2_pickle(labels):
    """A batch in the opcodes of Python 2 and an old NumPy, which wrote the real files."""
    return b"".join([
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b",
        b"\x87R(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN",
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T", struct.pack("<I", ROWS.size),
        ROWS.tobytes(), b"tbU\x06labels](", *(b"K" + bytes([n]) for n in labels), b"eu.",
    ])  # fmt: skip


def cifar_files():
    files = {f"data_batch_{n}": python_2_pickle([n, 0]) for n in range(1, 6)}
    names = pickle.dumps({"label_names": list("abcdefghij")})
    return files | {"test_batch": python_2_pickle([9, 8]), "batches.meta": names}


def cifar_with(root, test_batch):
    folder = root / "cifar-10-batches-py"
    folder.mkdir()
    for name, content in (cifar_files() | {"test_batch": test_batch}).items():
        (folder / name).write_bytes(content)
    return datasets.CIFAR10(root, train=False)


def test_cifar_is_fetched_and_only_its_own_files_are_unpacked(server, tmp_path, monkeypatch):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in (cifar_files() | {"../../stray": b"x"}).items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    server.files["cifar"] = packed.getvalue()
    monkeypatch.setattr(datasets.CIFAR10, "url", server.url + "cifar")
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", md5(packed.getvalue()))
    data = datasets.CIFAR10(tmp_path / "data", download=True, transform=transforms.ToImage())
    assert (data.data.shape, data.targets[:4]) == ((10, 32, 32, 3), [1, 0, 2, 0])
    assert np.array_equal(data[1][0], ROWS[1].reshape(3, 32, 32))
    assert data.class_to_idx["c"] == 2
    assert files_in(tmp_path) == sorted([*cifar_files(), "cifar-10-python.tar.gz"])
    (tmp_path / "data" / "cifar-10-batches-py" / "test_batch").write_bytes(b"cut short")
    datasets.CIFAR10(tmp_path / "data", train=True, download=True)  # mends the other part too
    assert datasets.CIFAR10(tmp_path / "data", train=False).targets == [9, 8]
    assert server.asked == ["cifar"]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("order", "CF")
def test_cifar_saved_again_by_python_3(tmp_path, protocol, order):
    batch = pickle.dumps({"data": ROWS.copy(order), "labels": [7, 2]}, protocol)
    image, label = cifar_with(tmp_path, batch)[1]
    assert np.array_equal(image, ROWS[1].reshape(3, 32, 32).transpose(1, 2, 0))
    assert label == 2


def test_a_pickles_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(DatasetError, match="test_batch.*asks to run .*mkdir"):
        cifar_with(tmp_path, pickle.dumps({"data": MakesAFolder()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "batch",
    [
        python_2_pickle([1, 2])[:-40],
        python_2_pickle([1]),
        python_2_pickle([1, 10]),
        pickle.dumps({"data": ROWS.astype("int8"), "labels": [1, 2]}),
        pickle.dumps([1, 2]),
    ],
    ids=["cut short", "too few labels", "no such class", "not bytes", "not a batch"],
)
def test_a_damaged_batch_is_named(tmp_path, batch):
    with pytest.raises(DatasetError, match="test_batch is damaged"):
        cifar_with(tmp_path, batch)
