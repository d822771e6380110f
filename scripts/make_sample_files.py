"""Write the sample files of the current format version. Those that exist are never replaced."""

import math
from pathlib import Path

import minidl as md
from minidl import nn, optim
from minidl.serialization.container import FORMAT_VERSION

SAMPLES = Path(__file__).parents[1] / "tests" / "serialization" / "samples"


def checkpoint() -> object:
    model = nn.Linear(2, 1)
    model.load_state_dict({"weight": md.tensor([[1.0, 2.0]]), "bias": md.tensor([3.0])})
    optimizer = optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    model(md.ones(2)).backward()
    optimizer.step()
    return {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "tied": [model.weight, model.weight, model.weight.detach()],
        "ragged": md.tensor([1, 2, 3], lod=[[0, 2, 3]]),
        "complex": md.tensor([1 + 2j], dtype=md.complex128),
        "generator": md.Generator().manual_seed(7),
        "plain": {1: (None, True), "big": 2**70, "best": -math.inf, "text": "é", "bytes": b"\0"},
    }


def graphs() -> object:
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2, eps=1.0), nn.Dropout(0.5))
    model[0].load_state_dict({"weight": md.tensor([[1.0, 2.0], [3.0, 4.0]]), "bias": md.ones(2)})
    x = md.Input(("batch", 2), name="x")
    h = md.fuse(lambda x: x + 10, md.abs)(model(x)).named("h")
    graph = md.Graph(x, (h[:, 1:].sum() / x.shape[0]).named("loss")).eval()
    graph.freeze("model.1.bias").stop_gradient("model.0")
    return {"forward": graph, "backward": graph.gradient(["model.0.weight", "x"])}


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    for make in (checkpoint, graphs):
        path = SAMPLES / f"{make.__name__}_{FORMAT_VERSION}.safetensors"
        if not path.exists():
            md.save(make(), path)
