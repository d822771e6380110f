import struct
import sys

import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.graph_pb2 import GraphDef

import minidl as md
from minidl.utils.tensorboard import SummaryWriter


def events(folder):
    """Each record is its length, a checksum, an Event and another checksum."""
    for path in sorted(folder.rglob("events.*")):
        content = path.read_bytes()
        while content:
            (length,) = struct.unpack_from("<Q", content)
            yield Event.FromString(content[12 : 12 + length])
            content = content[16 + length :]


def test_tensors_are_logged(tmp_path):
    weight = md.tensor([1.0, 2.0, 4.5], requires_grad=True)
    with SummaryWriter(log_dir=tmp_path) as writer:
        writer.add_scalar("loss", weight.sum(), global_step=md.tensor(3))
        writer.add_scalars("both", {"train": weight[0], "test": 0.5}, 1)
        writer.add_histogram("weight", weight, 2)
        writer.add_image("picture", md.rand(3, 4, 5))
        writer.add_images("pictures", md.rand(2, 1, 4, 5))
        writer.add_pr_curve("curve", md.tensor([True, False]), md.tensor([0.9, 0.2]))
        writer.add_embedding(md.eye(2), metadata=md.arange(2), label_img=md.rand(2, 1, 3, 3))
        writer.add_hparams({"lr": 0.1}, {"best": weight[2]}, run_name="first")
    logged = {v.tag: (event.step, v) for event in events(tmp_path) for v in event.summary.value}
    assert (logged["loss"][0], logged["loss"][1].simple_value) == (3, 7.5)
    assert logged["weight"][1].histo.max == logged["best"][1].simple_value == 4.5
    assert logged["picture"][1].image.width == 5
    assert {"both", "pictures", "curve"} <= logged.keys()
    assert next(tmp_path.rglob("metadata.tsv")).read_text().split() == ["0", "1"]


def test_a_models_graph_is_logged_by_layer_and_changes_nothing(tmp_path):
    model = md.nn.Sequential(md.nn.Linear(2, 3), md.nn.ReLU(), md.nn.BatchNorm1d(3))
    with SummaryWriter(tmp_path) as writer:
        writer.add_graph(model, md.randn(4, 2))
    (logged,) = [event.graph_def for event in events(tmp_path) if event.graph_def]
    linear, relu = [n for n in GraphDef.FromString(logged).node if n.op != "tensor"][:2]
    assert list(linear.input) == ["input_0", "Sequential/0/weight", "Sequential/0/bias"]
    assert (relu.name, list(relu.input)) == ("Sequential/1/relu_1", [linear.name])
    assert not model[2].running_mean.any()


def test_without_the_library_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ImportError, match="pip install tensorboardX"):
        SummaryWriter()
