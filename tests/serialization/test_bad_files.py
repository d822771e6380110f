import gzip
import io
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import minidl as md
from minidl import nn
from minidl.serialization import FileError


def saved(obj):
    file = io.BytesIO()
    md.save(obj, file)
    return file.getvalue()


def refused(data, message):
    with pytest.raises(FileError, match=message):
        md.load(io.BytesIO(data))


def edited(data, change):
    """The same file after `change(metadata, arrays)`."""
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    metadata, arrays = header["__metadata__"], safetensors.numpy.load(data)
    change(metadata, arrays)
    return safetensors.numpy.save(arrays, metadata)


@pytest.fixture
def graph_file():
    model = nn.Sequential(nn.Linear(2, 3), nn.Softmax(1))
    return saved(md.trace(model, md.Input(("batch", 2), name="x")))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (b"<!DOCTYPE html><title>Not found</title>", "web page"),
        (b"weights,bias\n1,2\n", "not a safetensors file"),
        (gzip.compress(b"", mtime=0), "gzip"),
        (pickle.dumps({"a": 1}), "is a pickle"),
        ((2**60).to_bytes(8, "little") + b"{}", "claims a header of 1,152,"),
        ((9 * 10**7).to_bytes(8, "little") + b"{}", "truncated"),
        ((5).to_bytes(8, "little") + b'{"a":', "header cannot be read"),
        ((7).to_bytes(8, "little") + b'{"a":1}', "header cannot be read"),
    ],
)
def test_another_kind_of_file_is_named(data, message):
    refused(data, message)


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_file_from_torch_save(torch, as_zip):
    file = io.BytesIO()
    torch.save({"w": torch.ones(2)}, file, _use_new_zipfile_serialization=as_zip)
    refused(file.getvalue(), "torch.save.*safetensors.torch.save_file")


def test_a_pickle_is_never_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    refused(pickle.dumps(MakesAFile()), "pickle")
    assert not (tmp_path / "ran").exists()


def test_a_header_whose_length_looks_like_a_pickle_loads():
    files = (saved("x" * length) for length in range(256))
    assert set(md.load(io.BytesIO(next(data for data in files if data[0] == 0x80)))) <= {"x"}


def test_a_file_cut_anywhere_is_called_truncated(graph_file):
    for length in range(1, len(graph_file)):
        refused(graph_file[:length], "truncated")


def test_no_changed_byte_goes_unnoticed():
    data = saved({"w": md.tensor([1.0, 2.0]), "epoch": 3})
    # Outside the metadata's braces, a change can make this a valid plain safetensors file.
    for position in set(range(len(data))) - set(range(8, data.index(b":"))):
        changed = bytearray(data)
        changed[position] ^= 1
        refused(changed, "damaged|truncated")
    refused(data + b"\n", "damaged")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, a: m.update({"minidl.version": "2"}), "newer minidl, in format version 2"),
        (lambda m, a: m.update({"minidl.version": "one"}), "'one' is not a format version"),
        (lambda m, a: m.pop("minidl.content"), "lost the entry"),
        (lambda m, a: m.update({"minidl.content": "[" * 10**5}), "damaged"),
        (lambda m, a: a.pop("0.bias"), "'0.bias' is missing"),
        (lambda m, a: a.update({"0.weight": np.ones((3, 5), "f")}), "edited: linear"),
        (lambda m, a: a.update({"0.bias": np.ones(3, "f")}), "checksum"),
    ],
)
def test_an_edited_file(graph_file, change, message):
    refused(edited(graph_file, change), message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g["nodes"].reverse(), "read before anything has made it"),
        (lambda g: g["nodes"][0].update(op="os.system"), "not been defined.*'os.system'"),
        (lambda g: g["nodes"][0].update(name="x"), "name of two nodes"),
        (lambda g: g["nodes"][0].update(shape=[1, 9]), r"was saved as \(1, 9\)"),
        (lambda g: g["nodes"][0].update(inputs=["x"] * 4), "cannot take the 4 inputs"),
        (lambda g: g["nodes"][0].update(own_op=True), "now the name of a built-in"),
        (lambda g: g["nodes"][1].update(attributes={"axis": 7}), "no axis 7"),
        (
            lambda g: g["nodes"][1].update(attributes={"axis": {"eval": "1"}}),
            "'eval' is not a kind",
        ),
        (lambda g: g["layers"][0]["layers"].update(loop=0), "damaged"),
        (lambda g: g.update(updates=[["0.bias", g["outputs"][0]]]), "does not fit the buffer"),
        (lambda g: g.pop("outputs"), "no entry 'outputs'"),
    ],
)
def test_a_graph_that_does_not_add_up(graph_file, change, message):
    def change_graph(metadata, arrays):
        content = json.loads(metadata["minidl.content"])
        change(content["value"]["graph"])
        metadata["minidl.content"] = json.dumps(content)

    refused(edited(graph_file, change_graph), message)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_named(save):
    file = io.BytesIO()
    save(file, a_long_name_for_the_weights=np.ones(2))
    refused(file.getvalue(), "npz archive. Read it with np.load")


def test_a_path_that_names_a_folder_writes_nothing(tmp_path):
    with pytest.raises(IsADirectoryError):
        md.save(1, f"{tmp_path}/new/")
    assert not list(tmp_path.iterdir())


def test_a_range_in_place_of_any_part_is_refused_at_once():
    def f(x):
        return x[::2].reshape(-1, 1).sum((0, 1)) + x.expand(2, -1) * md.randn(x.shape[0])

    data = saved([md.trace(f, md.Input(("n",))), {1: {2j}}, slice(1), md.Generator()])
    content = json.loads(
        json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"][
            "minidl.content"
        ]
    )

    def places(value):
        keys = range(len(value)) if isinstance(value, list) else value
        for key in keys if isinstance(value, list | dict) else ():
            yield value, key
            yield from places(value[key])

    def write(metadata, arrays):
        metadata["minidl.content"] = json.dumps(content)

    for holder, key in list(places(content)):
        part, holder[key] = holder[key], {"range": [0, 10**15, 1]}
        refused(edited(data, write), "damaged")
        holder[key] = part
