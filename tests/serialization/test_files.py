import io
import math
import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from minidl import nn, optim
from minidl.core.features import dtypes as dt


def reloaded(obj):
    file = io.BytesIO()
    md.save(obj, file)
    file.seek(0)
    return md.load(file)


keys = st.none() | st.booleans() | st.integers() | st.text() | st.tuples(st.integers())
plain_data = st.recursive(
    keys | st.floats() | st.complex_numbers() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
)


@given(plain_data)
def test_plain_data_comes_back_exactly(value):
    assert repr(reloaded(value)) == repr(value)


def test_awkward_values():
    value = OrderedDict(
        numbers=[math.inf, -math.inf, math.nan, -0.0, 1.0, 1, True, -(2**200)],
        others=({1}, frozenset(), range(3), slice(1, None), ..., md.float64, "\udcff"),
        looks_like_a_tag={"tensor": "x"},
    )
    assert repr(reloaded(value)) == repr(value)
    assert reloaded(10**5000) == 10**5000
    assert reloaded([np.float32(0.5), np.int64(3), np.True_]) == [0.5, 3, True]


@pytest.mark.parametrize("dtype", dt.ALL, ids=str)
def test_tensors_of_every_dtype_and_layout(dtype):
    x = md.tensor(np.arange(6).reshape(2, 3) * (1 + 2j if dtype.kind == "c" else 1), dtype=dtype)
    saved = [x, x.T, x[:, ::2], x[1, 2], x[:0], x[:, :0], x[0].expand(4, 3), x.flip(0)]
    for got, expected in zip(reloaded(saved), saved, strict=True):
        assert (got.shape, got.dtype, got.tolist()) == (expected.shape, dtype, expected.tolist())
        got.zero_()  # it can be written to


def test_a_tensor_keeps_its_kind_and_lod():
    array = np.arange(4, dtype=">i2").reshape(2, 2).T
    saved = nn.Parameter(md.ones(1)), md.tensor([1.0, 2.0], lod=[[0, 2], [0, 0, 2]]), array
    parameter, ragged, got = reloaded(saved)
    assert isinstance(parameter, nn.Parameter) and parameter.requires_grad
    assert ragged.lod == [[0, 2], [0, 0, 2]] and not ragged.requires_grad
    assert type(got) is np.ndarray and got.dtype == np.int16 and got.tolist() == array.tolist()


def test_tied_tensors_stay_tied():
    x = md.zeros(2)
    alias, a, b, copy = reloaded([x.detach(), x, x, x.clone()])
    a += 1
    assert a is b and alias.tolist() == [1, 1] and copy.tolist() == [0, 0]


def test_keys_that_would_clash_in_the_file():
    one, two, three, four, five = (md.tensor(n) for n in range(1, 6))
    saved = {"a.b": one, "a": {"b": two}, 1: three, "1": four, "__metadata__": five}
    assert reloaded(saved) == saved


def small_model(nn):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.2), nn.Linear(3, 3))
    model[3].weight = model[0].weight
    return model


@pytest.mark.parametrize("make", [optim.AdamW, lambda p: optim.SGD(p, 0.1, momentum=0.9)])
def test_a_resumed_run_continues_exactly(make, tmp_path):
    def start(seed):
        generator, model = md.manual_seed(seed), small_model(nn)
        optimizer = make(model.parameters())
        schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
        return generator, {"model": model, "optimizer": optimizer, "schedule": schedule}

    def train(model, optimizer, schedule):
        for _ in range(4):
            optimizer.zero_grad()
            (model(md.randn(5, 3)) ** 2).mean().backward()
            optimizer.step()
            schedule.step()
        return {key: x.tolist() for key, x in model.state_dict().items()}

    generator, parts = start(1)
    train(**parts)
    states = {name: part.state_dict() for name, part in parts.items()}
    md.save(states | {"random": generator.get_state()}, tmp_path / "run.pt")
    uninterrupted = train(**parts)

    generator, parts = start(2)
    saved = md.load(tmp_path / "run.pt", map_location="cpu", weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    generator.set_state(saved["random"])
    assert train(**parts) == uninterrupted


def test_a_generator_continues_its_stream():
    generator = md.Generator().manual_seed(5)
    md.rand(2, generator=generator)
    twin = reloaded(generator)
    assert md.rand(3, generator=twin).tolist() == md.rand(3, generator=generator).tolist()


def test_weights_go_to_pytorch_and_come_back(torch, tmp_path):
    from safetensors.torch import load_file, save_file

    ours, theirs, x = small_model(nn), small_model(torch.nn), md.randn(4, 3)
    ours(x)
    md.save(md.trace(ours, x), tmp_path / "graph")
    assert load_file(tmp_path / "graph").keys() >= theirs.state_dict().keys()
    md.save(ours.state_dict(), tmp_path / "ours")
    theirs.load_state_dict(load_file(tmp_path / "ours"))
    expected = theirs.eval()(torch.tensor(x.tolist())).tolist()
    save_file({key: t.clone() for key, t in theirs.state_dict().items()}, tmp_path / "theirs")
    back = small_model(nn)
    back.load_state_dict(md.load(tmp_path / "theirs"))
    for model in (ours, back):
        np.testing.assert_allclose(model.eval()(x).tolist(), expected, atol=1e-6)


def test_narrow_dtypes_from_pytorch_are_widened_exactly(torch, tmp_path):
    from safetensors.torch import save_file

    x, path = torch.tensor([[1.7, -3.1]]), tmp_path / "narrow"
    saved = {"half": x.half(), "brain": x.bfloat16(), "byte": x.char(), "0-d": x.sum().bfloat16()}
    save_file(saved, path)
    got = md.load(path)
    assert {k: t.tolist() for k, t in got.items()} == {k: t.tolist() for k, t in saved.items()}
    assert [got[key].dtype for key in saved] == [md.float32, md.float32, md.int32, md.float32]
    save_file({"w": x.to(torch.float8_e4m3fn)}, path)
    with pytest.raises(md.MinidlError, match="'w' as F8_E4M3"):
        md.load(path)


def holds_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"a": [print]}, "builtin_function_or_method at 'a.0'"),
        (lambda: nn.Linear(1, 1), r"Save its \.state_dict\(\), or the Graph"),
        (lambda: {"o": optim.SGD(nn.Linear(1, 1).parameters(), 1)}, r"SGD at 'o'.*state_dict"),
        (lambda: md.Input((1,)), "symbolic"),
        (lambda: np.array(["a"]), "ndarray of <U1"),
        (holds_itself, "holds itself"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(make, message, tmp_path):
    md.save("old", tmp_path / "file")
    with pytest.raises(md.ArgumentError, match=message):
        md.save(make(), tmp_path / "file")
    assert md.load(tmp_path / "file") == "old"


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_write_that_fails_leaves_the_old_file_and_no_other(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    md.save("old", tmp_path / "file")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        md.save("new", tmp_path / "file")
    assert md.load(tmp_path / "file") == "old" and os.listdir(tmp_path) == ["file"]


def test_saving_again_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    md.save(1, str(real))
    real.chmod(0o640)
    link.symlink_to(real)
    md.save(2, link)
    assert link.is_symlink() and md.load(real) == 2 and real.stat().st_mode & 0o777 == 0o640


def test_wrong_arguments(tmp_path):
    with pytest.raises(md.ArgumentError, match=r"md.save\(obj, path\)"):
        md.save("file", {})
    with pytest.raises(md.ArgumentError, match='mode "wb"'):
        md.save(1, io.StringIO())
    with pytest.raises(md.ArgumentError, match="not cuda"):
        md.load(Path("file"), map_location="cuda")
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        md.save(1, tmp_path / "missing" / "file")
    with pytest.raises(FileNotFoundError):
        md.load(tmp_path / "missing")
    for use in (md.load, lambda path: md.save(1, path)):
        with pytest.raises(IsADirectoryError, match="is a folder"):
            use(tmp_path)
