import numpy as np
import pytest

import minidl as md
from minidl import nn, optim
from minidl.core.features.random import default_generator
from minidl.graph.recording import record


def names(recording):
    return [recording.names[node].text for node in recording.nodes]


def by_name(recording, table):
    return {recording.names[node].text: value for node, value in table.items()}


def test_the_steps_names_and_gradients_of_a_small_example():
    x1, x2 = md.randn(4, 2, requires_grad=True), md.randn(4, 3, requires_grad=True)
    W, b = nn.Parameter(md.randn(5, 3)), nn.Parameter(md.randn(3))
    c = md.concat([x1, x2], axis=1)
    a = c @ W + b
    h = a.relu()
    loss = (h * x2).sum()
    loss.backward()
    recording = record(loss)
    assert [step.phase for step in recording.steps] == ["forward"] * 6 + ["backward"] * 11
    assert names(recording) == ["x1", "x2", "c", "W", "mmul", "b", "a", "h", "mul", "loss"]
    grads = by_name(recording, recording.grads)
    for name, x in {"x1": x1, "x2": x2, "W": W, "b": b}.items():
        assert grads[name].tolist() == x.grad.tolist()
    assert recording.notes == []


def test_layers_give_their_paths_as_names():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([nn.Linear(2, 2)])

        def forward(self, x):
            x = self.blocks[0](x)
            return x

    assert names(record(Net(), md.ones(1, 2))) == [
        "x",
        "blocks.0.weight",
        "blocks.0.bias",
        "blocks.0",
    ]


def test_a_replay_repeats_dropout_and_changes_nothing():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    x, fired = md.randn(6, 3), []
    hidden = model(x)
    hidden.register_hook(fired.append)
    loss = (hidden * hidden).sum()

    def everything():
        grads = [p.grad for p in model.parameters()]
        return (
            {k: v.tolist() for k, v in model.state_dict().items()},
            grads,
            default_generator.get_state(),
        )

    before = everything()
    recording = record(loss)
    record(lambda x: model(x).sum(), x)
    record(model, x)
    assert recording.values[recording.outputs[0]].item() == loss.item()
    assert (everything(), fired) == (before, [])
    loss.backward()  # and what the first forward pass saved is still good
    assert len(fired) == 1


def test_an_updated_leaf_gets_a_banner():
    w = md.ones(2, requires_grad=True)
    loss = (w * w).sum()
    loss.backward()
    optim.SGD([w], lr=0.25).step()
    recording = record(loss)
    assert recording.notes[0].startswith("w changed after this was computed")
    assert recording.values[recording.outputs[0]].item() == 0.5


def test_only_the_latest_batch_is_kept():
    w, losses = nn.Parameter(md.ones(100)), []
    for _ in range(2):
        losses.append((md.randn(50, 100) @ w).sum())
        losses[-1].backward()
    old, latest = map(record, losses)
    assert old.is_symbolic
    assert old.notes[0].startswith("Shapes only")
    assert latest.values[latest.outputs[0]].item() == losses[-1].item()


def test_a_tensor_without_history_says_how_to_get_one():
    assert "md.step(fn, x)" in record(md.ones(2) * 2).notes[0]
    assert len(record(lambda x: x * 2 + 1, md.ones(2)).steps) == 2


def test_a_replay_in_double_precision_with_one_value_changed():
    recording = record(lambda x: (x * x).sum(), md.ones(2))
    values = recording.replay({recording.nodes[0]: md.tensor(np.array([1, 1e-6]))}, double=True)
    assert values[recording.outputs[0]].item() == 1 + 1e-12


def test_too_many_ops_are_refused_before_any_replay():
    with pytest.raises(md.ArgumentError, match="2 ops, and views take up to 1"):
        record(lambda x: x * 2 + 1, md.ones(2), most_ops=1)


def test_batch_norms_own_update_of_its_statistics_gets_no_banner():
    norm = nn.BatchNorm1d(2)
    assert record(norm(md.randn(4, 2)).sum()).notes == []
    loss = norm.eval()(md.randn(4, 2, requires_grad=True)).sum()
    norm.running_mean += 1
    assert "running_mean changed" in record(loss).notes[0]


def test_the_line_that_asks_for_a_recording_names_no_node():
    recording = record(nn.Sequential(nn.ReLU()), md.ones(2))
    assert names(recording)[-1] == "relu0"


def test_a_layers_argument_is_named_as_it_is_written():
    def embed(table):
        tokens = md.tensor([0, 1])
        return table(tokens)

    assert names(record(embed(nn.Embedding(2, 2))))[0] == "tokens"
