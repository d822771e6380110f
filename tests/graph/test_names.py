"""The learner's names, as the views find them."""

import pytest

import minidl as framework
import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.core.node import Leaf
from minidl.graph.naming import by_name
from minidl.graph.recording import record
from tests.viz import models


def named(run):
    """The values of the ops that have a name of the learner's, by that name."""
    pairs = ((name, node) for node, name in run.names.items() if not isinstance(node, Leaf))
    return {name.text: run.values[node].tolist() for name, node in pairs if name.is_own}


def leaf(values):
    return md.tensor(values, md.float32, requires_grad=True)


def test_unpacked_results_keep_their_names():
    def f(x):
        first, second, third = x.chunk(3)
        return md.stack([*(third, first), second][::-1])

    assert named(record(f, leaf([1, 2, 3]))) == {"first": [1], "second": [2], "third": [3]}


def test_a_piece_that_is_not_used_lends_its_name_to_no_other():
    def f(x):
        _, second, third = x.chunk(3)
        return third - second

    assert named(record(f(leaf([1, 2, 3])))) == {"second": [2], "third": [3]}


def test_returned_values_are_named_by_who_reads_them():
    def swapped(x):
        return x * 3, x * 2

    def f(x):
        triple, double = swapped(x)
        return double - triple

    assert named(record(f, leaf([1]))) == {"triple": [3], "double": [2]}


def test_an_argument_is_named_by_its_parameter():
    def squash(energy):
        return energy.tanh()

    assert named(record(lambda x: squash(x * 0), leaf([1]))) == {"energy": [0]}


def test_attentions_arguments_are_not_mixed_up():
    def pieces(x):
        return x.chunk(3)

    def attend(x, mask=None):
        one, two, three = pieces(x)
        return F.scaled_dot_product_attention(three, one, two, mask)

    x, truth = leaf([[1], [2], [3]]), {"one": [[1]], "two": [[2]], "three": [[3]]}
    for run in (record(attend, x), record(lambda x: attend(x, x[:1] * 0), x)):
        assert all(value == truth[name] for name, value in named(run).items() if name in truth)


def test_what_is_no_tensor_names_nothing():
    def f(x):
        limit, parts = 0.5, [x * 2, x * 3]
        big = limit < x * 4
        return framework.relu(x + 1) * big + F.dropout(x - 1, limit) + md.cat(parts, 0).sum()

    for run in (record(f, leaf([1])), record(f(leaf([1])))):
        assert not {"limit", "parts", "framework"} & {name.text for name in run.names.values()}


def test_a_reused_name_is_told_apart_by_its_line_and_its_turn():
    def f(x):
        h = x + 1
        for _ in range(2):
            h = h * 2
        return h

    line = f.__code__.co_firstlineno
    assert named(record(f, leaf([0]))) == {
        f"h (line {line + 1})": [1],
        f"h (line {line + 3}, turn 1)": [2],
        f"h (line {line + 3}, turn 2)": [4],
    }


def test_a_reused_name_is_told_apart_by_its_layer():
    names = named(record(*models.gpt()))
    for block in ("blocks.0", "blocks.1"):
        wanted = ["queries", "keys", "values", "scores", "weights", "gathered", "qkv"]
        assert {f"{block}.attention.{name}" for name in wanted} <= names.keys()
    assert {"x", "blocks.0.x", "blocks.1.x", "scores"} <= names.keys()


def test_a_layer_without_weights_keeps_its_name():
    line = models.SmallCNN.forward.__code__.co_firstlineno
    names = named(record(*models.small_cnn()))
    assert {f"pool (line {line + 1})", f"pool (line {line + 2})", "drop"} <= names.keys()


def test_the_variable_of_a_sequential_is_its_last_result():
    model = nn.Sequential(nn.Conv2d(2, 2, 1), models.Residual(2), nn.BatchNorm2d(2))

    def f(x):
        features = model(x)
        return features.sum()

    x = md.randn(2, 2, 3, 3)
    with md.record() as real:
        f(x)
    for run in (record(f, x), real):
        assert by_name(run.names)["features"].op.name == "batch_norm"
        assert "conv2d0" in named(run)


def test_layers_outside_any_model_are_not_numbered():
    layers = [nn.Linear(2, 2), nn.Linear(2, 2)]
    run = record(nn.ReLU()(layers[1](nn.ReLU()(layers[0](md.ones(2))))).sum())
    found = by_name(run.names)
    assert {"layers[1].weight", "relu (turn 1)", "relu (turn 2)"} <= found.keys()
    assert found["linear_2.weight"] is found["layers[1].weight"]


def test_a_numbered_name_still_finds_its_node():
    def f(x):
        h = x + 1
        h = h * 2
        return (h * 3) * 4

    found = by_name((run := record(f, leaf([0]))).names)
    values = [run.values[found[name]].item() for name in ("h", "h_2", "mul", "mul_2")]
    assert values == [1, 2, 6, 24]
    assert md.why(f, leaf([0]), of="h_2").value == 2
    assert [node.name for node in md.trace(f, leaf([0])).nodes] == ["h", "h_2", "mul", "mul_2"]


@pytest.mark.parametrize("model", [models.gpt, models.resnet, models.rnn, models.transformer])
def test_no_two_nodes_have_one_name(model):
    texts = [name.text for name in record(*model()).names.values()]
    assert len(set(texts)) == len(texts)


def test_what_a_call_makes_for_itself_is_a_constant():
    def enlarged(image):
        return md.nn.functional.interpolate(image, scale_factor=2, mode="bilinear")

    run = md.record(enlarged, md.randn(1, 1, 3, 3))
    stems = {run.names[leaf].text.split()[0] for leaf in run.originals}
    assert {"image", "constant"} <= stems and "input" not in stems
