"""A file that was once saved must open forever. So must the ops that it names."""

import json
import math
from pathlib import Path

import pytest

import minidl as md
from minidl import nn, optim
from minidl.core.features.describe import describe
from minidl.serialization.container import FORMAT_VERSION
from scripts.op_reference import PROMISED, built_in_ops, interface

SAMPLES = Path(__file__).parent / "samples"
every_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@every_version
def test_a_checkpoint(version):
    saved, model = md.load(SAMPLES / f"checkpoint_{version}.safetensors"), nn.Linear(2, 1)
    optimizer = optim.SGD(model.parameters(), lr=1)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    model(md.ones(2)).backward()
    optimizer.step()
    assert model.weight.tolist() == [[1 - 0.5 - 0.75, 2 - 0.5 - 0.75]]
    assert saved["tied"][0] is saved["tied"][1] and saved["tied"][2].tolist() == [[0.5, 1.5]]
    assert saved["ragged"].lod == [[0, 2, 3]]
    assert (saved["complex"].item(), saved["complex"].dtype) == (1 + 2j, md.complex128)
    assert saved["generator"].initial_seed() == 7
    plain = {1: (None, True), "big": 2**70, "best": -math.inf, "text": "é", "bytes": b"\0"}
    assert saved["plain"] == plain


@every_version
def test_graphs(version):
    saved, x = md.load(SAMPLES / f"graphs_{version}.safetensors"), [[1, 1], [3, 1]]
    graph, root_two = saved["forward"], math.sqrt(2)
    assert graph(x).item() == pytest.approx((8 + 14) / 2 / root_two + 10)
    for_weight, for_x = saved["backward"](x)
    assert (for_weight * root_two).flatten().tolist() == pytest.approx([0, 0, 2, 1])
    assert not for_x.any() and not graph.get_submodule("model.1").bias.requires_grad
    graph.train()(x)
    assert graph.state_dict()["model.1.running_mean"].tolist() == pytest.approx([0.5, 1.1])


def test_no_built_in_op_has_gone_or_changed():
    """An op may only gain attributes that have defaults, and optional inputs at the end."""
    for name, promised in json.loads(PROMISED.read_text(encoding="utf-8")).items():
        assert md.registry[name].builtin
        now = interface(describe(md.registry[name]))
        inputs, count = list(now["inputs"].items()), len(promised["inputs"])
        assert inputs[:count] == list(promised["inputs"].items()), name
        assert all(kind == "optional" for _, kind in inputs[count:]), name
        assert now["attributes"].items() >= promised["attributes"].items(), name
        assert None not in dict(now["attributes"].items() - promised["attributes"].items()).values()


def test_every_built_in_op_is_promised():
    new = {op.name for op in built_in_ops()} - json.loads(PROMISED.read_text("utf-8")).keys()
    assert not new, f"Run scripts/op_reference.py to add {sorted(new)}."
