import copy
import dataclasses
import gc
import pickle
import weakref

import numpy as np
import pytest

import minidl as md
from minidl import nn, optim
from minidl.core.state import using


def same(a, b):
    np.testing.assert_allclose(np.asarray(a.detach()), np.asarray(b), rtol=1e-5, atol=1e-6)


def two_halves():
    left, right = md.Input(("batch", 2), name="left"), md.Input(("batch", 1), name="right")
    W, b = nn.Parameter(md.randn(3, 4)), nn.Parameter(md.randn(4))
    scores = md.rowwise_add(md.mmul(md.concat([left, right], axis=1), W), b)
    return md.Graph([left, right], scores)


def test_runs_the_ancestors_of_its_outputs_in_order():
    x = md.Input((None, 2))
    h = x.tanh()
    unused = h.exp()
    graph = md.Graph(x, h * h.relu())
    assert [node.op.name for node in graph.nodes] == ["tanh", "relu", "mul"]
    assert unused.is_symbolic and "unused" not in graph
    same(graph(md.ones(5, 2)), np.full((5, 2), np.tanh(1) ** 2))


def test_arguments_outputs_and_gradients_follow_the_declaration():
    a, b = md.Input((1,), name="a"), md.Input((1,), name="b")
    graph = md.Graph([b, a], [a - b, a * b])
    three, five = md.tensor([3.0], requires_grad=True), md.tensor([5.0], requires_grad=True)
    for results in (graph(three, five), graph(a=five, b=three), graph(three, a=five)):
        assert [y.item() for y in results] == [2, 15]
    results[1].backward()
    assert (three.grad.item(), five.grad.item()) == (5, 3)


def test_the_result_has_the_declared_form():
    x = md.Input(())
    assert isinstance(md.Graph(x, -x)(1.0), md.Tensor)
    assert md.Graph(x, [-x])(1.0) == (-1,)
    nested = md.trace(lambda x: (x, None, {"more": (x + 1, x + 2)}), x)
    assert nested(1.0) == (1, None, {"more": (2, 3)})
    assert md.trace(lambda x: x.max(0), md.ones(2))([1, 5]).indices.item() == 1


def test_alike_inputs_are_different_nodes():
    a, b = md.Input((2,)), md.Input((2,))
    graph = md.Graph([a, b], a - b)
    assert [node.name for node in graph.inputs] == ["a", "b"]
    assert graph([3, 4], [1, 1]).tolist() == [2, 3]


def test_an_input_may_be_an_output_and_the_callers_gradient_is_left_alone():
    x = md.Input((2,))
    graph = md.Graph(x, [x, x + x])
    data, incoming = md.ones(2, requires_grad=True), md.tensor([1.0, 2.0])
    md.autograd.backward(graph(data), [incoming, incoming])
    assert data.grad.tolist() == [3, 6]
    assert incoming.tolist() == [1, 2]


def test_arrays_and_lists_take_the_inputs_dtype():
    assert two_halves()(np.ones((3, 2)), [[1], [2], [3]]).dtype == md.float32


def test_names_are_the_learners_own_and_unique():
    x = md.Input((None, 2)).named("pixels")
    fc = nn.Linear(2, 2)
    graph = md.Graph(x, (fc(fc(x)).relu().named("h") * md.ones(2)).relu().relu())
    assert [node.name for node in graph.nodes][:3] == ["fc", "fc_2", "h"]
    assert [node.name for node in graph.leaves] == ["fc.weight", "fc.bias", "constant"]
    assert len({node.name for node in graph.nodes}) == len(graph.nodes)
    assert graph["h"].op.name == "relu"
    assert graph(pixels=md.ones(1, 2)).shape == (1, 2)


def test_an_input_keeps_a_variable_that_is_used_again():
    first, x = md.Input((2,)), md.Input((2,))
    inputs = [first, x]
    x = first.relu()
    assert [node.name for node in md.Graph(inputs, x + inputs[1]).inputs] == ["first", "x"]


def test_a_layer_that_names_a_node_can_be_used_twice():
    class Named(nn.Module):
        def forward(self, x):
            return x.tanh().named("h")

    x = md.Input((2,))
    assert [node.name for node in md.Graph(x, Named()(Named()(x))).nodes] == ["h", "h_2"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda a, b: md.Graph(a, a + b), "needs the Input 'b'"),
        (lambda a, b: md.trace(lambda x: x + b, a), "needs the Input 'b'"),
        (lambda a, b: md.Graph([a, a], -a), "listed twice"),
        (lambda a, b: md.Graph(md.ones(2), a), "made with md.Input"),
        (lambda a, b: md.Graph(a, []), "at least one output"),
        (lambda a, b: md.trace(lambda x: None, a), "`return` missing"),
        (lambda a, b: md.Graph(a, 3), "must be tensors, not int"),
        (lambda a, b: md.Graph([a, b.named("a")], a + b), "2 nodes are named 'a'"),
        (lambda a, b: md.Graph(a, (-a).named("h").exp().named("h")), "2 nodes are named 'h'"),
        (lambda a, b: md.trace(lambda x: (-x).named("h") + (x * 2).named("h"), a), "named 'h'"),
        (lambda a, b: md.Graph(a, (-a).named("hidden"))["hiden"], "Did you mean 'hidden'"),
        (lambda a, b: bool(a.sum() > 0), "no values yet"),
        (lambda a, b: a.sum().item(), "no values yet"),
        (lambda a, b: md.Input(3), "shape is a tuple"),
        (lambda a, b: md.Input((2.5,)), "whole number"),
        (lambda a, b: md.Input((2,), name=3), "name is some text"),
        (lambda a, b: pickle.dumps(md.Graph(a, -a)), "Use md.save"),
    ],
)
def test_mistakes_in_building(build, message):
    with pytest.raises(md.MinidlError, match=message):
        build(md.Input((2,), name="a"), md.Input((2,), name="b"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g, a, b: g(a), md.ArgumentError, "takes 2 arguments.*Missing: 'right'"),
        (lambda g, a, b: g(a, b, b), md.ArgumentError, "was given 3"),
        (lambda g, a, b: g(a, rihgt=b), md.ArgumentError, "Did you mean 'right'"),
        (lambda g, a, b: g(a, left=a), md.ArgumentError, "given twice"),
        (lambda g, a, b: g(a, None), md.ArgumentError, "'right' is None"),
        (lambda g, a, b: g(b, a), md.ShapeError, r"'left' is \(batch, 2\).* is \(3, 1\)"),
        (lambda g, a, b: g(a[0], b), md.ShapeError, r"is \(2,\)"),
        (lambda g, a, b: g(a, b[:1]), md.ShapeError, "batch is 3 in 'left' and 1 here"),
        (lambda g, a, b: g(a.double(), b), md.DTypeError, "'left' is float32.* float64"),
        (lambda g, a, b: g(md.tensor(a, lod=[[0, 3]]), b), md.ShapeError, "lod_level=0"),
    ],
)
def test_mistakes_in_calling(call, error, message):
    with pytest.raises(error, match=message):
        call(two_halves(), md.ones(3, 2), md.ones(3, 1))


def test_trains():
    graph, data = two_halves(), (md.randn(8, 2), md.randn(8, 1))
    optimizer = optim.SGD(graph.parameters(), lr=0.5)
    for _ in range(300):
        optimizer.zero_grad()
        loss = ((graph(*data) - data[1]) ** 2).mean()
        loss.backward()
        optimizer.step()
    assert loss.item() < 1e-3
    assert list(graph.state_dict()) == ["W", "b"] and graph.W is graph["W"].tensor


def test_a_plain_tensor_that_wants_a_gradient_is_a_parameter():
    x, w = md.Input((2,)), md.ones(2, requires_grad=True)
    assert dict(md.Graph(x, x * w).named_parameters()) == {"w": w}


def test_nests_and_shares_weights():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    inner, x = md.trace(model, md.Input((None, 2))), md.Input(("batch", 2))
    outer = md.Graph(x, inner(inner(x)))
    assert list(inner.state_dict()) == ["0.weight", "0.bias"]
    assert list(outer.state_dict()) == ["inner.0.weight", "inner.0.bias"]
    data = md.randn(3, 2)
    got, expected = (
        md.autograd.grad(y.sum(), model[0].weight)[0] for y in (outer(data), model(model(data)))
    )
    same(got, expected)


def test_a_nested_graph_checks_its_arguments_whichever_output_is_used():
    a, b = md.Input(("n",)), md.Input(("n",))
    inner, p, q = md.Graph([a, b], [-a, -b, b]), md.Input((None,)), md.Input((None,))
    for output in inner(p, q):
        with pytest.raises(md.ShapeError, match="they are 2 and 3"):
            md.Graph([p, q], output)(md.ones(2), md.ones(3))
    assert md.Graph(q, inner(p, q)[1])([1]).item() == -1


def test_an_example_may_have_a_computed_size():
    x = md.Input(("n",))
    assert md.trace(lambda y: y.sum() * y.shape[0], md.concat([x, x]))([1, 2]).item() == 6


def test_a_models_members_may_have_the_names_of_a_graphs():
    model = nn.ModuleDict({"nodes": nn.Linear(2, 2), "outputs": nn.Linear(2, 2)})
    model.forward = lambda x: model["outputs"](model["nodes"](x))
    graph = md.trace(model, md.ones(2)).stop_gradient("outputs")
    assert graph.state_dict().keys() == model.state_dict().keys()
    same(graph(md.ones(2)), model(md.ones(2)).detach())


def test_weights_are_read_afresh_even_if_frozen():
    x, W = md.Input((2,)), nn.Parameter(md.ones(2, 2), requires_grad=False)
    graph = md.Graph(x, x @ (W * 2).T)
    W.data.mul_(3)
    assert graph([1, 1]).tolist() == [12, 12]


def test_a_replaced_or_converted_weight_is_noticed():
    model = nn.Linear(2, 2)
    graph = md.trace(model, md.ones(2))
    model.bias = nn.Parameter(md.zeros(2))
    with pytest.raises(md.ArgumentError, match="'bias' has been replaced"):
        graph(md.ones(2))
    with pytest.raises(md.ArgumentError, match="is now .* float64"):
        md.trace(model, md.ones(2)).double()(md.ones(2))


@pytest.mark.parametrize("depth", [1, 2])
def test_follows_the_mode_and_keeps_running_statistics(depth):
    norm = nn.BatchNorm1d(3)
    model = nn.Sequential(norm, nn.Dropout(0.5), norm)
    graph, eager = model, copy.deepcopy(model)
    for _ in range(depth):
        x = md.Input(("batch", 3))
        graph = md.Graph(x, graph(x))
    for training in (True, False, True):
        data, results = md.randn(6, 3), []
        for net in (graph.train(training), eager.train(training)):
            md.manual_seed(1)
            x = data.clone().requires_grad_()
            y = net(x)
            (y * data).sum().backward()
            results.append([y, x.grad, *net.buffers()])
        for ours, theirs in zip(*results, strict=True):
            same(ours, theirs.detach())
    assert norm.num_batches_tracked.item() == 4


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", md.ones(()))

    def forward(self, x):
        y = x * self.count
        self.count += 1
        return x, y, self.count


@pytest.mark.parametrize("used", [0, 1, 2])
def test_state_is_updated_whichever_output_an_outer_graph_uses(used):
    model, x = Counter(), md.Input(())
    inner = md.trace(model, x)
    outer = md.Graph(x, inner(x)[used])
    assert model.count.item() == 1 and not md.Graph(x, -x).updates
    assert [outer(10.0).item() for _ in range(2)] == [[10, 10], [10, 20], [2, 3]][used]
    assert model.count.item() == 3


def test_backward_sees_the_state_that_forward_saw():
    x = md.tensor(1.0, requires_grad=True)
    graph = md.trace(Counter(), x)
    (graph(x)[1] + graph(x)[1]).backward()
    assert x.grad.item() == 1 + 2


def test_a_branch_on_the_mode_pins_it_also_when_nested():
    class Doubles(nn.Module):
        def forward(self, x):
            return x * 2 if self.training else x

    x = md.Input((1,))
    inner = md.trace(Doubles().eval(), x)
    for graph in (inner, md.Graph(x, inner(x)), copy.deepcopy(inner)):
        assert graph.eval()([3]).item() == 3
        with pytest.raises(md.ArgumentError, match="built in eval mode"):
            graph.train()([3])
        graph.eval()


def test_tracing_leaves_the_models_attributes_as_they_were():
    class Remembers(nn.Module):
        def forward(self, x):
            self.last = x + self.last if hasattr(self, "last") else x * 2
            return self.last

    model = Remembers()
    md.trace(model, md.ones(1))
    assert not hasattr(model, "last")
    model(md.ones(1))
    with pytest.raises(md.NoValueError, match="reads self.last and then replaces it"):
        md.trace(model, md.ones(1))
    assert model.last.item() == 2


def test_a_deep_copy_has_its_own_weights_state_and_mode():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    graph, data = md.trace(model, md.Input((None, 2))), md.randn(4, 2)
    twin = copy.deepcopy(graph)
    assert repr(twin) == repr(graph)
    graph.eval()
    trained = twin(data)
    trained.sum().backward()
    assert model[1].num_batches_tracked.item() == 0 and model[0].weight.grad is None
    assert twin.state_dict()["1.num_batches_tracked"].item() == 1
    assert all(parameter.grad is not None for parameter in twin.parameters())
    same(trained, model.train()(data).detach())


def test_a_run_frees_values_that_it_no_longer_needs():
    graph = md.trace(lambda x: x.exp().tanh().exp().tanh().exp().tanh(), md.ones(3))
    made, alive = [], []

    def count(op, inputs, attrs, out, seconds):
        made.append(weakref.ref(out))
        alive.append(sum(ref() is not None for ref in made))

    with using(observers=(count,)):
        graph([1, 2, 3])
    assert max(alive) == 2


def test_nothing_recurses_over_a_long_graph():
    y = x = md.Input(())
    for _ in range(3000):
        y = y + 1
    graph = copy.deepcopy(md.Graph(x, y))
    assert graph(0.0).item() == 3000
    assert graph.gradient([x])(0.0)[0].item() == 1
    assert "... 1,000 more ..." in repr(graph) and graph.summary().flops == 3000
    del graph, y
    gc.collect()


def test_a_function_that_returns_a_dataclass_traces_compiles_and_differentiates():
    @dataclasses.dataclass
    class Pair:
        double: md.Tensor
        square: md.Tensor

    def both(x):
        return Pair(x * 2, x * x)

    x = md.tensor([3.0])
    for run in (md.trace(both, x), md.compile(both)):
        assert (run(x).double.item(), run(x).square.item()) == (6, 9)
    _, pull_back = md.func.vjp(both, x)
    assert pull_back(Pair(md.ones(1), md.ones(1)))[0].item() == 8
