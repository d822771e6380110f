"""`md.compare` names the first place at which two Runs part."""

import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn

X = md.tensor([[1.0, -2.0, 0.5], [0.3, 0.8, -1.0], [2.0, 0.1, 0.2]])


def ops(found):
    return [side.node and side.node.op.name for side in found.sides]


def model(*middle):
    md.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Tanh(), nn.Linear(4, 1))


def trained(net, lr=0.1):
    with md.record() as run:
        net(X).square().mean().backward()
        md.optim.SGD(net.parameters(), lr).step()
    return run


def test_results_in_another_order_differ():
    def swapped(x):
        total, first, second = x.sum(), x.exp(), x.sin()
        return total, second, first

    assert ops(md.compare(lambda x: (x.sum(), x.exp(), x.sin()), swapped, X)) == ["exp", "sin"]


def test_equal_runs_are_false():
    found = md.compare(trained(model()), trained(model()))
    assert not found and "agree" in str(found)


def test_one_changed_setting_is_named_with_its_line():
    def over(axis):
        return md.record(lambda x: ((x * 2).softmax(axis) + 1).sum(0), X)

    found = md.compare(over(0), over(1))
    assert found.kind == "value" and ops(found) == ["softmax", "softmax"]
    assert "softmax(axis)" in str(found)
    assert found._repr_mimebundle_()["text/html"].count("<img") == 2


def test_another_weight_is_named_and_not_the_op_that_reads_it():
    other = model()
    with md.no_grad():
        other[2].bias += 1
    found = md.compare(trained(model()), trained(other))
    assert found.sides[0].name.endswith("2.bias")


@pytest.mark.parametrize("make", [lambda: nn.Dropout(0.5), lambda: nn.BatchNorm1d(4)])
def test_train_against_eval(make):
    net = model(make())
    found = md.compare(md.record(net, X), md.record(net.eval(), X))
    assert found.sides[0].node.layer.module is net[1]


def test_the_same_numbers_by_another_road_agree():
    w, b = md.randn(2, 3, requires_grad=True), md.randn(2, requires_grad=True)
    one = md.record(lambda x: F.linear(x, w, b).sigmoid().sum(), X)
    other = md.record(lambda x: (1 / (1 + (-(x @ w.T + b)).exp())).sum(), X)
    assert not md.compare(one, other)
    wrong = md.record(lambda x: (x @ w.T + b).tanh().sum(), X)
    assert ops(md.compare(one, wrong)) == ["sigmoid", "tanh"]


def test_an_added_op_is_named():
    one = md.record(lambda x: (x @ x).softmax(1), X)
    other = md.record(lambda x: ((x @ x) / 3).softmax(1), X)
    assert ops(md.compare(one, other)) == ["softmax", "div"]


def test_a_gradient_differs_where_the_values_do_not():
    w = md.tensor([1.0, 2.0], requires_grad=True)

    def loss(change):
        h = w * 3
        return (change(h) * h).sum()

    def flipped(h):
        h.register_hook(lambda g: -g)
        return h

    plain = md.record(loss, lambda h: h)
    cut = md.compare(plain, md.record(loss, md.detach))
    assert cut.kind == "gradient" and cut.sides[0].name == "h"
    assert "hook" in str(md.compare(plain, md.record(loss, flipped)))


def test_an_update_differs_where_the_gradients_do_not():
    assert md.compare(trained(model()), trained(model(), 0.11)).kind == "update"


def test_shapes_that_differ_are_shown():
    found = md.compare(md.record(lambda x: x.sum(0), X), md.record(lambda x: x.sum(0, True), X))
    assert "(3,)" in str(found) and "(1, 3)" in str(found)


def test_a_model_is_not_a_run():
    with pytest.raises(md.ArgumentError, match="md.record"):
        md.compare(model(), model())


def test_the_order_of_independent_ops_is_no_difference():
    a, b = (md.randn(3, 3, requires_grad=True) for _ in range(2))

    def swapped(x):
        keys = x @ b
        return ((x @ a) * keys).sum()

    assert not md.compare(md.record(lambda x: ((x @ a) * (x @ b)).sum(), X), md.record(swapped, X))


@pytest.mark.parametrize(
    ("port", "last"),
    [
        (lambda x, w, b: x @ w.T - b, "sub"),
        (lambda x, w, b: x @ w.T + 2 * b, "add"),
        (lambda x, w, b: x @ w.T, "mmul"),
    ],
)
def test_one_op_is_set_against_the_last_of_those_that_spell_it_out(port, last):
    inputs = md.randn(5, 4), md.randn(3, 4), md.randn(3)
    pair = (lambda *xs: md.nn.functional.linear(*xs).tanh(), lambda *xs: port(*xs).tanh())
    assert [side.node.op.name for side in md.compare(*pair, *inputs).sides] == ["linear", last]
    assert md.compare(*pair[::-1], *inputs).sides[0].node.op.name == last


def test_the_gradients_of_an_input_are_compared_whatever_ops_read_it():
    a = md.randn(2, 3, requires_grad=True)
    found = md.compare(lambda a: (a * 2).sum(), lambda a: (a.detach() + a).sum(), a)
    assert found.kind == "gradient"
    assert [side.tensor[0, 0].item() for side in found.sides] == [2, 1]
