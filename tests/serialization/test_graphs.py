import io
import subprocess
import sys

import numpy as np
import pytest

import minidl as md
from minidl import nn
from tests.cases import all_cases
from tests.ops.test_registry_cases import assert_runs_like_eager


def reloaded(obj):
    file = io.BytesIO()
    md.save(obj, file)
    return md.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_every_case_and_its_backward_program_survive(case):
    graph = md.trace(case.fn, *case.placeholders())
    loaded = reloaded(graph)
    assert [(n.name, n.op) for n in loaded.nodes] == [(n.name, n.op) for n in graph.nodes]
    assert_runs_like_eager(case, loaded)

    wrt = [node.name for node in graph.inputs if node.dtype.kind in "fc"]
    if wrt:
        loss = md.trace(lambda *xs: (graph(*xs) * 1.0).abs().sum(), *case.placeholders())
        backward = loss.gradient([x for x in loss.inputs if x.dtype.kind in "fc"])
        results = []
        for program in (backward, reloaded(backward)):
            md.manual_seed(0)
            results.append([x.numpy() for x in program(*case.tensors())])
        np.testing.assert_equal(*results)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.5)) for _ in range(2)
        )
        self.blocks[1][0].weight = self.blocks[0][0].weight
        self.unused = nn.Linear(1, 1, bias=False)
        self.register_buffer("scale", md.full((3,), 2.0), persistent=False)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return {"y": (x * self.scale).named("y"), "loss": None}


@pytest.mark.parametrize("nested", [False, True])
def test_a_model_keeps_its_names_layers_state_and_modes(nested):
    net, x = Net(), md.Input(("batch", 3))
    graph = md.trace(net, x).freeze("blocks.0.1").stop_gradient("blocks.1.1")
    graph = md.Graph(x, graph(x)) if nested else graph
    net.blocks[0][2].eval()
    loaded = reloaded(graph)
    assert repr(loaded) == repr(graph) == repr(reloaded(loaded))
    assert repr(loaded.summary()) == repr(graph.summary())
    assert list(loaded.state_dict()) == list(graph.state_dict())
    for ours, theirs in zip(loaded.named_modules(), graph.named_modules(), strict=True):
        assert len({(p, type(m).__name__, m.training) for p, m in (ours, theirs)}) == 1
    for training in (None, False, True):
        data, results = md.randn(5, 3), []
        for each in (loaded, graph):
            md.manual_seed(1)
            y = (each if training is None else each.train(training))(data)["y"]
            results.append([x.tolist() for x in (y, *each.state_dict().values())])
        assert results[0] == results[1]
    path = "graph.blocks.1" if nested else "blocks.1"
    assert repr(loaded.stop_gradient(path).freeze(path)) == repr(
        graph.stop_gradient(path).freeze(path)
    )
    with pytest.raises(md.ArgumentError, match="weights but not its code"):
        loaded.get_submodule(path)(data)


def test_a_pinned_mode_stays_pinned():
    model = nn.Identity()
    model.forward = lambda x: x * 2 if model.training else x
    with pytest.raises(md.ArgumentError, match="built in train mode"):
        reloaded(md.trace(model, md.ones(1))).eval()(md.ones(1))


def test_graphs_saved_together_share_their_weights():
    graph = md.trace(nn.Linear(1, 1), md.ones(1))
    saved = reloaded({"forward": graph, "backward": graph.gradient(), "epoch": 3})
    assert saved["forward"].weight is saved["backward"].weight is not graph.weight


def test_unnamed_sizes_get_new_names():
    graph = md.trace(lambda x: x[x > 0].mean(), md.Input((None,)))
    loaded = reloaded(graph)
    assert loaded.inputs[0].shape != graph.inputs[0].shape
    assert loaded.gradient(["x"])([1, -1, 2])[0].tolist() == [0.5, 0, 0.5]


def test_a_learners_op_is_stored_by_name(tmp_path):
    @md.op(infer=md.rules.same_as_input)
    def saved_by_name(x, /, by: float = 1.0):
        return x * by * 12345

    path = tmp_path / "own"
    md.save(md.trace(lambda x: saved_by_name(x, by=2), md.ones(1)), path)
    assert md.load(path)([1]).item() == 24690 and b"12345" not in path.read_bytes()
    error = in_a_new_process(path).stderr
    assert "has not been defined. There is no op 'saved_by_name'" in error


def in_a_new_process(path):
    code = "import sys, minidl; print(minidl.load(sys.argv[1])([-11]).item())"
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)


def test_a_meta_op_loads_in_a_new_process(tmp_path):
    graph = md.trace(md.fuse(lambda x: x + 10, md.abs), md.Input((None,)))
    md.save(graph, tmp_path / "fused")
    assert len(md.load(tmp_path / "fused").nodes) == 1
    assert in_a_new_process(tmp_path / "fused").stdout == "1.0\n"


def test_an_op_without_a_shape_rule_is_refused_when_saving():
    @md.op
    def without_a_shape_rule(x):
        return x

    x = md.Input((1,))
    graph = md.Graph(x, x * without_a_shape_rule(nn.Parameter(md.ones(1))))
    with pytest.raises(md.ArgumentError, match="has no shape rule"):
        md.save(graph, io.BytesIO())
