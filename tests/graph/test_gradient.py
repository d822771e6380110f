import copy
import io

import numpy as np
import pytest
from hypothesis import given, settings

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from tests.programs import programs


def all_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5, atol=1e-6)


def reloaded(graph):
    file = io.BytesIO()
    md.save(graph, file)
    return md.load(io.BytesIO(file.getvalue()))


@settings(max_examples=60)
@given(programs())
def test_eager_equals_graph_equals_gradient_program_equals_reloaded(program):
    inputs = program.placeholders()
    names = [x.name for x in inputs]
    built, traced = md.Graph(inputs, program.fn(*inputs)), md.trace(program.fn, *inputs)
    for batch, graph in ((1, built), (5, traced), (2, reloaded(built)), (3, reloaded(traced))):
        data, weights = program.tensors(batch), list(graph.parameters())
        own = [program.weight if w.ndim == 2 else program.bias for w in weights]
        loss, result = program.fn(*data), graph(*data)
        expected = md.autograd.grad(loss, [*data, *own], materialize_grads=True)
        all_same([result], [loss])
        all_same(md.autograd.grad(result, [*data, *weights], materialize_grads=True), expected)
        backward = graph.gradient([*names, *weights])
        all_same(backward(*data), expected)
        all_same(reloaded(backward)(*data), expected)


@given(programs(most_steps=6))
def test_second_derivatives_equal_eager(program):
    inputs, data = program.placeholders(), program.tensors()
    first = md.Graph(inputs, program.fn(*inputs)).gradient([program.weight])
    second = md.Graph(inputs, (first(*inputs)[0] ** 2).sum()).gradient([program.weight, inputs[0]])
    (slope,) = md.autograd.grad(program.fn(*data), program.weight, create_graph=True)
    wrt = [program.weight, data[0]]
    all_same(second(*data), md.autograd.grad((slope**2).sum(), wrt, materialize_grads=True))


def test_prints_as_a_program_with_explicit_sums_and_no_dead_branches():
    x, W = md.Input(("n", 2), name="x"), nn.Parameter(md.ones(2, 2))
    h = x @ W
    loss = (h.exp() + h + x.tanh()).sum()
    backward = md.Graph(x, loss).gradient()
    code = [line.partition("#")[0].strip() for line in repr(backward).splitlines()]
    assert code[0] == "Graph(x: (n, 2) float32):"
    assert code[-3].startswith("h@GRAD = add(") and "h@GRAD@2" in code[-3]
    assert code[-2:] == ["W@GRAD = mmul(x, h@GRAD, transpose_a=True)", "return W@GRAD"]
    assert not {"tanh", "loss", "x@GRAD"} & {node.name for node in backward.nodes}
    assert backward["W@GRAD"].gradient_of is backward["h"]


def test_outputs_follow_parameters_or_wrt():
    x = md.Input((), name="x")
    a, b, c = (nn.Parameter(md.tensor(value)) for value in (2.0, 3.0, 4.0))
    graph = md.Graph(x, (a + b) * x * c).freeze("c")
    backward = graph.gradient()
    assert [node.name for node in backward.outputs] == ["a@GRAD", "b@GRAD"]
    first, second = backward(5.0)
    assert first.item() == second.item() == 20 and first is not second
    assert [g.item() for g in graph.gradient([c, x, "a", graph["x"]])(5.0)] == [25, 20, 20, 20]
    assert not c.requires_grad and a.grad is None


def test_wrt_knows_the_examples_of_a_trace_and_can_be_taken_again():
    x = md.tensor(2.0)
    graph, found = md.trace(lambda x: x**3, x), []
    for _ in range(4):
        with md.no_grad():
            graph = graph.gradient(wrt=[x])
        found.append(graph(x)[0].item())
    assert found == [12, 12, 6, 0]


def test_an_input_that_is_the_output_or_is_unused():
    x, unused = md.Input(()), md.Input((None, 2), lod_level=1)
    rows = md.tensor([[1.0, 2.0]] * 3, lod=[[0, 1, 3]])
    one, zeros = md.Graph([x, unused], x).gradient([x, unused])(4.0, rows)
    assert one.item() == 1 and zeros.tolist() == [[0, 0]] * 3 and zeros.lod == rows.lod


@pytest.mark.parametrize("training", [True, False])
def test_follows_the_mode_and_leaves_running_statistics_alone(training):
    norm = nn.BatchNorm2d(2)
    model = nn.Sequential(
        *(nn.Conv2d(1, 2, 3), norm, nn.MaxPool2d(2), norm),
        *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(8, 3)),
    ).double()
    x, labels = md.Input(("batch", 1, 6, 6), md.float64), md.Input(("batch",), md.int64)
    backward = md.Graph([x, labels], F.cross_entropy(model(x), labels)).gradient()
    data = md.randn(4, 1, 6, 6).double(), md.tensor([0, 2, 1, 1])
    eager = copy.deepcopy(model).train(training)
    md.manual_seed(1)
    expected = md.autograd.grad(F.cross_entropy(eager(data[0]), data[1]), list(eager.parameters()))
    md.manual_seed(1)
    all_same(backward.train(training)(*data), expected)
    assert not backward.updates and not norm.running_mean.any()


def test_sizes_that_a_dropped_node_needed_equal_are_still_checked():
    a, b = md.Input(("n",)), md.Input(("m",))
    backward = md.Graph([a, b], (a + b).sum()).gradient([b])
    with pytest.raises(md.ShapeError, match="n being equal to m"):
        backward(md.ones(3), md.ones(1))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda x, i: md.Graph(x, -x).gradient([x]), "one scalar output.* is \\(2,\\)"),
        (lambda x, i: md.Graph(x, [x.sum(), x.sum()]).gradient([x]), "has 2 outputs"),
        (lambda x, i: md.Graph(i, i.sum()).gradient([i]), "a real number"),
        (lambda x, i: md.Graph(x, x.sum()).gradient(), "no trainable parameters"),
        (lambda x, i: md.Graph(x, x.sum()).gradient([]), "wrt is empty"),
        (lambda x, i: md.Graph(x, x.sum()).gradient([i]), "i is neither"),
        (lambda x, i: md.Graph(x, x.sum()).gradient(["y"]), "no node named 'y'"),
        (lambda x, i: md.Graph([x, i], x[i].sum()).gradient([i]), "'i' is int64"),
    ],
)
def test_mistakes(ask, message):
    with pytest.raises(md.MinidlError, match=message):
        ask(md.Input((2,), name="x"), md.Input((2,), md.int64, name="i"))
