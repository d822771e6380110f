import ast
import copy
import gc
import re
import weakref
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import minidl as md
from minidl import nn
from minidl.compiler import call
from minidl.compiler.cache import MOST_PROGRAMS
from minidl.core.features.random import default_generator
from minidl.graph.recording import record
from tests.compiler.helpers import assert_close, assert_like_eager, leaf, ops


def small_model():
    md.manual_seed(1)
    return nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.5), nn.Linear(4, 2)
    )


# Signatures.


def test_it_traces_once_for_each_signature():
    f = md.compile(lambda x, k=1: x * k)
    calls = [
        lambda: f(md.ones(2)),
        lambda: f(md.ones(3)),
        lambda: f(md.ones(2).double()),
        lambda: f(md.ones(2).requires_grad_()),
        lambda: f(md.tensor([1.0, 2.0], lod=[[0, 2]])),
        *(lambda k=k: f(md.ones(2), k) for k in (1, 1.0, True, 0.0, -0.0, float("nan"))),
        lambda: f(md.ones(2), k=2),
        md.no_grad()(lambda: f(md.ones(2))),
    ]
    for each in calls * 2:
        each()
    assert len(f.report.traces) == len(calls)


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    f = md.compile(lambda x, k: x * k)
    for n in range(2, MOST_PROGRAMS + 6):
        assert [f(md.ones(size), 2).sum().item() for size in (n, 1)] == [2 * n, 2]
    assert len(f._cache.entries) == MOST_PROGRAMS and len(f.report.traces) == MOST_PROGRAMS + 5


def test_other_offsets_need_no_new_trace():
    def fn(x):
        pooled = md.sequence_pool(md.sequence_softmax(x * 2).tanh(), "mean")
        return pooled.exp() / pooled.shape[0], x * 2 + 1

    f = md.compile(fn)
    for offsets in ([0, 2, 5], [0, 1, 1, 4, 5], [0, 5]):
        x = md.tensor(leaf(5, 1).numpy(), lod=[offsets], requires_grad=True)
        assert_like_eager(fn, x, ours=f)
        assert_like_eager(fn, x, ours=f, order=2)
    assert len(f.report.traces) == 1


def test_sizes_that_depend_on_the_data():
    def fn(x):
        return (x[x > 0].exp() * 2).mean()

    f = md.compile(fn)
    for seed in range(3):
        assert_like_eager(fn, leaf(9, seed=seed), ours=f)


Pair = namedtuple("Pair", "a b")


@dataclass
class Batch:
    x: object
    scale: float


def test_structured_arguments_and_results():
    def fn(batch, *, more):
        y = batch.x * batch.scale + more["list"][0] + more["pair"].b
        return {"y": [y, y], "pair": Pair(y.argmax(), None), "batch": Batch(y * 2, 1.5), "n": 3}

    f, one = md.compile(fn), md.ones(2)
    got = f(Batch(one, 2.0), more={"list": [np.ones(2)], "pair": Pair("text", one)})
    assert got["y"][0] is got["y"][1] and got["y"][0].tolist() == [4, 4] and got["n"] == 3
    assert got["pair"].b is None and got["batch"].x.tolist() == [8, 8]
    assert got["y"][0].dtype == md.float32


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: md.compile(3), "not int"),
        (lambda: md.compile(md.exp, mode="max-autotune"), "no option 'mode'"),
        (lambda: md.compile(md.exp).source, "Call it first"),
    ],
)
def test_refusals(act, message):
    with pytest.raises(md.MinidlError, match=message):
        act()


def test_an_error_at_run_time_names_the_line():
    f = md.compile(lambda x, i: x[i] * 2)
    with pytest.raises(IndexError, match=r"x\[i\] \* 2"):
        f(md.ones(2), md.tensor([5]))


def test_a_learners_kernel_is_held_to_its_shape_rule():
    @md.op(infer=md.rules.same_as_input)
    def compile_test_wrong(x):
        return x[:1]

    with pytest.raises(md.ShapeError, match="shape rule says"):
        md.compile(lambda x: compile_test_wrong(x) + x)(md.ones(3))


# State.


def test_training_equals_eager_with_dropout_statistics_and_modes(either_way):
    def train(model):
        optimizer, seen = md.optim.SGD(model.parameters(), lr=0.1), []
        md.manual_seed(2)
        for step in range(6):
            model.train(step % 3 != 2)
            optimizer.zero_grad()
            seen.append(model(md.randn(5, 3)))
            seen[-1].pow(2).mean().backward()
            optimizer.step()
        return [*seen, *model.state_dict().values()]

    compiled = md.compile(small_model())
    assert list(compiled.state_dict()) == list(small_model().state_dict())
    for got, expected in zip(train(compiled), train(small_model()), strict=True):
        assert_close(got, expected)
    assert len(compiled.report.traces) == 2 and "def backward" in compiled.source


def test_a_compiled_module_is_a_module():
    model = small_model()
    compiled = md.compile(model)
    assert isinstance(compiled, nn.Module) and compiled.eval() is compiled and not model.training
    assert list(map(id, compiled.parameters())) == list(map(id, model.parameters()))
    x = md.randn(2, 3)
    before = compiled(x)
    twin = copy.deepcopy(compiled)
    nn.init.zeros_(model[4].weight)
    assert_close(compiled(x), model(x))
    assert_close(twin(x), before)
    assert_close(nn.Sequential(compiled).double()(x.double()), model(x.double()))


def test_a_frozen_replaced_or_edited_parameter_is_seen():
    layer, x = nn.Linear(2, 1), md.ones(1, 2)
    f = md.compile(lambda x: layer(x).sum())
    layer.weight.requires_grad_(False)
    f(x).backward()
    assert layer.weight.grad is None
    layer.weight.requires_grad_(True)
    f(x).backward()
    assert layer.weight.grad.tolist() == [[1, 1]]
    layer.weight, layer.bias.data = nn.Parameter(md.ones(1, 2)), md.ones(1)
    assert f(x).item() == 3


def test_a_rebound_variable_is_seen():
    w = md.ones(())
    f = md.compile(lambda x: x * w)
    f(md.ones(()))
    w = w + 1
    assert f(md.ones(())).item() == 2


def test_a_graphs_backward_runs_in_the_mode_of_its_forward():
    def gradient(wrap):
        graph, x = md.trace(small_model(), md.Input(("batch", 3))), leaf(5, 3, dtype=np.float32)
        y = wrap(graph)(x)
        graph.eval()
        return md.autograd.grad((y * y).sum(), x)[0]

    assert_close(gradient(md.compile), gradient(lambda graph: graph))


def test_a_graph_and_a_method():
    x = md.Input(("batch", 3), md.float64, name="x")
    graph = md.Graph(x, nn.Linear(3, 2).double()(x).tanh().named("h") * 2)
    compiled = assert_like_eager(graph, leaf(4, 3), wrt=list(graph.parameters()))
    assert_close(compiled(x=leaf(2, 3)), graph(leaf(2, 3)))
    graph.stop_gradient("h")
    assert_like_eager(graph, leaf(4, 3), wrt=list(graph.parameters()), ours=compiled)

    class Scaled(nn.Module):
        def __init__(self, k):
            super().__init__()
            self.k = nn.Parameter(md.tensor(k))

        @md.compile
        def forward(self, x):
            return x * self.k

    assert [Scaled(k)(md.ones(())).item() for k in (2.0, 3.0)] == [2, 3]


def test_a_buffer_edited_in_place():
    count = md.zeros(2)

    def fn(x):
        before = x * count
        count.add_(1)
        return before + x * count, count

    f, x = md.compile(fn), md.ones(2, requires_grad=True)
    (first, one), (second, two) = f(x), f(x)
    assert [y[0].item() for y in (first, second, count)] == [1, 3, 2] and one is two is count
    first.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_a_closed_over_tensor_keeps_its_value_and_its_history():
    w = md.ones(2, requires_grad=True)
    h = w * 2
    w.data.add_(5)
    y = md.compile(lambda x: (x * h).sum())(md.ones(2))
    y.backward()
    assert (y.item(), w.grad.tolist()) == (4, [2, 2])


# Backward.


def test_a_later_call_overwrites_nothing(either_way):
    def fn(x):
        return (x.exp() * 2).tanh().sin(), md.ones(3) * 2

    f, xs = md.compile(fn), [leaf(3, 3, seed=seed) for seed in range(3)]
    results = [f(x) for x in xs]
    results[-1][1].add_(1)
    results.append(f(xs[0]))
    for x, (y, constant) in zip(xs[:2], results, strict=False):
        assert_close(y, fn(x)[0])
        assert_close(*(md.autograd.grad(each.sum(), x)[0] for each in (y, fn(x)[0])))
        assert constant.tolist() == results[-1][1].tolist() == [2, 2, 2]


def test_gradients_have_memory_of_their_own():
    a, b = leaf(3), leaf(3)
    f = md.compile(lambda a, b: ((a + b) * (a + b)).sum())
    f(a, b).backward()
    expected = b.grad.tolist()
    a.grad.zero_()
    assert b.grad.tolist() == expected


@pytest.mark.parametrize("victim", ["argument", "weight", "result"])
def test_an_edit_before_backward_is_noticed(victim):
    x, w = leaf(3), leaf(3, seed=1)
    y = md.compile(lambda x: (x[:] * w).exp())(x)
    {"argument": x, "weight": w, "result": y}[victim].data.add_(1)
    with pytest.raises(md.GradientError, match="edited in place"):
        y.sum().backward()


def test_an_edit_that_backward_does_not_need_is_allowed():
    x, b = leaf(3), md.ones(3).double()
    y = md.compile(lambda x, b: x * 2 + b)(x, b)
    b.add_(1), y.mul_(3)
    y.sum().backward()
    assert x.grad.tolist() == [6, 6, 6]


def test_backward_frees_what_was_saved_unless_asked_not_to():
    x = leaf(3)
    y = md.compile(lambda x: x.exp().sin().sum())(x)
    saved = weakref.ref(y.grad_fn.saved[-1].values[-1])
    y.backward(retain_graph=True)
    gc.disable()
    try:
        y.backward()
        assert saved() is None
    finally:
        gc.enable()
    with pytest.raises(md.GradientError, match="already run"):
        y.backward()


def test_an_unused_output_sends_back_nothing():
    x, w = md.zeros(2, requires_grad=True), md.ones(2, requires_grad=True)
    double, root = md.compile(lambda x: (x * 2, (x * w).sqrt()))(x)  # the root's slope is inf
    double.sum().backward()
    assert x.grad.tolist() == [2, 2] and w.grad is None
    root.sum().backward()
    assert x.grad.tolist() == [np.inf] * 2


def test_several_outputs_share_one_backward(monkeypatch):
    x = leaf(2)
    outputs = md.compile(lambda x: [x * 2 * k for k in range(5)])(x)
    monkeypatch.setattr(call, "_run_backward", spy := Mock(wraps=call._run_backward))
    sum(outputs).sum().backward()
    assert spy.call_count == 1 and x.grad.tolist() == [20, 20]


def test_higher_derivatives_with_dropout_and_related_arguments(either_way):
    def fn(a, b):
        h = nn.functional.dropout(a.sin() * b, 0.3)
        return h.tanh().sum(), h * a

    compiled = md.compile(fn)
    for both in (lambda f: lambda x: f(x, x), lambda f: lambda x: f(x, x.exp())):
        assert_like_eager(both(fn), leaf(9), order=3, ours=both(compiled))


def test_a_gradient_taken_inside():
    def fn(x):
        (slope,) = md.autograd.grad(x.sin().sum(), x, create_graph=True)
        return slope * x

    assert_like_eager(fn, leaf(3), order=2)


def test_a_missing_gradient_rule_matters_only_in_backward():
    @md.op(infer=md.rules.same_as_input)
    def compile_test_no_rule(x):
        return x + 1

    y = md.compile(lambda x: compile_test_no_rule(x).sum())(md.ones(2, requires_grad=True))
    assert y.item() == 4
    with pytest.raises(md.GradientError, match="no gradient rule"):
        y.backward()


# Among the other tools.


def test_under_a_trace_it_shows_its_improved_graph():
    f = md.compile(lambda x: (x + 1).exp())
    x = md.Input(("batch", 3))
    assert ops(md.trace(f, x)) == ops(md.Graph(x, f(x))) == ["fused"]

    def outer(x):
        h = x.tanh()
        return f(md.compile(lambda y: y * h)(x)).sum()

    nested = assert_like_eager(outer, leaf(3))
    assert nested.graph.nodes[0].attrs["parts"] == ("tanh", "mul", "add", "exp", "sum")


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_replay_is_right_and_changes_nothing(outputs):
    model = small_model()
    f = md.compile(lambda x: [(y := model(x)).sum(), y.exp().sum()][:outputs])
    loss = sum(f(md.randn(5, 3)))
    loss.backward()
    before, stream = copy.deepcopy(model.state_dict()), default_generator.get_state()
    recording = record(loss)
    assert_close(recording.values[recording.outputs[0]], loss)
    grads = {id(x): recording.grads.get(node) for node, x in recording.originals.items()}
    for parameter in model.parameters():
        assert_close(grads[id(parameter)], parameter.grad)
    for key, value in model.state_dict().items():
        assert value.tolist() == before[key].tolist()
    assert default_generator.get_state() == stream


def test_the_source_is_straight_line_numpy_with_no_text_of_the_learners_as_code():
    text = "oops\nraise SystemExit\r'\"\\"

    @md.op(name=text + "op", infer=md.rules.same_as_input)
    def kernel(x, *, note: str):
        return x + len(note)

    f = assert_like_eager(lambda x: kernel((x + 1).named(text), note=text).exp(), md.ones(2))
    code = ast.unparse(ast.parse(f.source))  # without the comments
    assert "np.add(x1, 1)" in code and "oops" not in code and "SystemExit" not in code
    assert not any(isinstance(n, ast.For | ast.While | ast.If) for n in ast.walk(ast.parse(code)))


def test_the_examples_in_the_manual_run(capsys):
    text = (Path(__file__).parents[2] / "docs" / "compiler.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert "def backward" in capsys.readouterr().out
