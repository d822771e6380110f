"""Whatever is swapped between two calls, the second gives what eager code gives."""

from types import SimpleNamespace

import pytest

import minidl as md
from minidl import nn
from tests.compiler.helpers import assert_close

SCALE = md.ones(2)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.mask, self.shift = nn.ModuleList(), md.ones(2), None

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        x = sum(x * self.mask * SCALE for _ in range(2))
        return x if self.shift is None else x + self.shift


def assert_noticed(fn, change, *args):
    ours, x = md.compile(fn), md.ones(1, 2)
    before = ours(x, *args)
    change()
    assert fn(x, *args).tolist() != before.tolist()
    assert_close(ours(x, *args).detach(), fn(x, *args).detach())


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda x: m(x), lambda m: m.forward])
@pytest.mark.parametrize(
    "change",
    [
        lambda m, patch: m.layers.append(nn.Linear(2, 2)),
        lambda m, patch: setattr(m, "mask", md.zeros(2)),
        lambda m, patch: setattr(m, "shift", md.ones(2)),
        lambda m, patch: patch.setitem(globals(), "SCALE", md.zeros(2)),
    ],
)
def test_a_change_to_a_model_is_seen(wrap, change, monkeypatch):
    model = Model()
    assert_noticed(wrap(model), lambda: change(model, monkeypatch))


def test_a_new_hook_is_seen():
    layer = nn.Linear(2, 2)
    assert_noticed(layer, lambda: layer.register_forward_hook(lambda m, args, y: y * 0))


def test_a_layer_that_is_read_but_not_called():
    layer = nn.Linear(2, 2)

    def swap():
        layer.weight = nn.Parameter(md.randn(2, 2))

    assert_noticed(lambda x: x @ layer.weight, swap)
    assert_noticed(lambda x, given: x @ given.weight, swap, layer)


def test_tensors_in_lists_dicts_and_objects():
    weights, table, box = [md.ones(2)], {"w": md.ones(2)}, SimpleNamespace(w=md.ones(2))

    def fn(x):
        return x * sum(weights) * table["w"] * box.w

    assert_noticed(fn, lambda: weights.append(md.ones(2)))
    assert_noticed(fn, lambda: weights.__setitem__(0, md.randn(2)))
    assert_noticed(fn, lambda: table.update(w=md.randn(2)))
    assert_noticed(fn, lambda: setattr(box, "w", md.randn(2)))


def test_a_new_gradient_helper_or_rule_is_seen():
    w, helpers = md.ones(2, requires_grad=True), {"f": lambda x: x * 2}
    w.grad = md.ones(2)
    assert_noticed(lambda x: x * w.grad, lambda: setattr(w, "grad", md.zeros(2)))
    assert_noticed(lambda x: helpers["f"](x), lambda: helpers.update(f=lambda x: x * 3))

    cube = md.Op(lambda x: x**3, name="cube", infer=md.rules.same_as_input)
    ours = md.compile(lambda x: cube(x).sum())
    cube.gradient("x")(lambda grad, x: grad * x * x)
    assert md.autograd.grad(ours(w), w)[0].tolist() == [1, 1]
    cube.gradient("x")(lambda grad, x: 3 * grad * x * x)
    assert md.autograd.grad(ours(w), w)[0].tolist() == [3, 3]


def test_what_changes_beside_the_graph_causes_no_new_trace():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    optimizer = md.optim.Adam(model.parameters())
    inner, graph = md.compile(model), md.trace(model, md.ones(4, 2))
    run = SimpleNamespace(model=model, optimizer=optimizer, losses=[], last=None)

    @md.compile
    def loss_of(x):
        return (run.model(x) + inner(x) * graph(x)).square().mean()

    for size in (3, 4, 5):
        run.last = loss_of(md.randn(4, 2))
        run.losses.append(run.last)
        optimizer.zero_grad()
        run.last.backward()
        optimizer.step()
        inner(md.randn(size, 2)), graph(md.randn(4, 2))
    assert len(loss_of.report.traces) == 1


def test_an_argument_that_is_also_an_edited_buffer():
    total = md.ones(2)

    @md.compile
    def bump(x):
        total.add_(1)
        return x * 2

    assert bump(md.ones(2)).tolist() == [2, 2]
    assert bump(total).tolist() == [6, 6]
    with pytest.warns(md.compiler.UncompiledWarning, match="a view of a tensor that it edits"):
        assert bump(total[:1]).tolist() == [8]
