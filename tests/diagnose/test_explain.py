import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn, optim


def only(report):
    (finding,) = report.findings
    return finding


def leaf(*values):
    return md.tensor(values, requires_grad=True)


@pytest.mark.parametrize(
    ("fn", "what", "advice"),
    [
        (lambda x: x.log(), "log first made -inf at [1], from 0.", "log_softmax"),
        (lambda x: (x * 100).exp() * 0, "exp first made inf at [0], from 400.", "largest value"),
        (lambda x: (x - 1).sqrt(), "sqrt first made NaN at [1], from -1.", "1e-8"),
        (lambda x: 1 / x, "div first made inf at [1], from 1 and 0.", "divisor"),
        (lambda x: x.sqrt(), "sqrt hands x a gradient of inf at [1].", "infinitely steep at 0"),
        (lambda x: md.where(x > 0, x.log(), x), "a gradient of NaN at [1].", "unused branch"),
        (lambda x: x.masked_fill(x > -1, -md.inf).softmax(0), "softmax first made NaN", "unmasked"),
    ],
)
def test_the_first_nan_or_inf_with_its_op_line_cell_and_safe_form(fn, what, advice):
    x = leaf(4.0, 0.0)
    finding = only(md.explain(fn(x).sum()))
    assert what in finding.what
    assert advice in finding.advice
    assert finding.location.line == fn.__code__.co_firstlineno


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (x + 1e-8).sqrt(),
        lambda x: md.where(x > 0, md.where(x > 0, x, 1.0).log(), x),
        lambda x: x.masked_fill(x > 0, -md.inf).softmax(0) * x,
        lambda x: (x * 100).logsumexp(0),
    ],
)
def test_the_safe_forms_are_quiet(fn):
    report = md.explain(fn(leaf(4.0, 0.0)).sum())
    assert not report
    assert repr(report) == "✓ No mistake found."


def test_a_mask_is_not_blamed_for_a_nan_beside_it():
    x, mask = leaf(4.0, -1.0), md.tensor([0, -md.inf])
    assert only(md.explain((mask * 1 + x + x.log()).softmax(0).sum())).what.startswith("log")


def test_nan_in_the_data():
    table = md.tensor([[1.0, md.nan]])
    assert "table already holds NaN at [0, 1]" in repr(md.explain((table @ leaf(1.0, 1.0)).sum()))


class Two(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 1)


def without_grad(layer, x):
    with md.no_grad():
        return layer(x)


@pytest.mark.parametrize(
    ("cut", "how", "line"),
    [
        (lambda layer, x: layer(x).detach(), "detach", ".detach()"),
        (lambda layer, x: layer(x).data, "detach", ".data"),
        (lambda layer, x: md.tensor(layer(x).tolist()), "a conversion", ".tolist()"),
        (lambda layer, x: (layer(x) > 0).float(), "gt", "> 0"),
        (without_grad, "no_grad", "return layer(x)"),
    ],
)
def test_where_the_path_was_cut(cut, how, line):
    model = Two()
    loss = model.second(cut(model.first, md.randn(3, 2))).sum()
    loss.item()
    finding = only(md.explain(loss, model))
    assert f"reaches first.weight, first.bias. The path was cut by {how}" in finding.what
    assert line in finding.location.text


def test_a_loss_that_reaches_nothing():
    loss = (Two().first(md.randn(3, 2)).argmax(1) - 1.0).sum()
    assert "cut by argmax" in only(md.explain(loss)).what


def test_an_unused_layer_is_reported_and_a_frozen_one_is_not():
    model = Two()
    loss = model.second(md.randn(3, 2)).sum()
    assert "does not use them" in only(md.explain(loss, model)).advice
    model.first.requires_grad_(False)
    assert not md.explain(loss, model, optim.SGD(model.second.parameters()))


def test_parameters_missing_from_the_optimizer():
    model = Two()
    loss = model.second(model.first(md.randn(3, 2))).sum()
    finding = only(md.explain(loss, model, optim.SGD(model.first.parameters())))
    assert finding.what.startswith("second.weight, second.bias will get a gradient")
    assert not md.explain(loss, model, optim.SGD(model.parameters()))


def kinds(depth, activation, prepare=lambda layer: None, scale=1.0):
    layers = [nn.Linear(32, 32) for _ in range(depth)]
    for layer in layers:
        prepare(layer)
    model = nn.Sequential(*(m for layer in layers for m in (layer, activation())), nn.Linear(32, 4))
    loss = F.cross_entropy(model(md.randn(64, 32) * scale), md.randint(4, (64,)))
    loss.backward()
    return [finding.kind for finding in md.explain(loss, model).findings]


def test_dead_saturated_vanishing_and_exploding():
    assert kinds(2, nn.ReLU, lambda layer: nn.init.constant_(layer.bias, -5)) == ["dead units"]
    assert kinds(1, nn.Tanh, scale=100) == kinds(1, nn.Sigmoid, scale=100) == ["saturated units"]
    assert kinds(20, nn.Sigmoid) == ["vanishing gradient"]
    assert kinds(12, nn.ReLU, lambda layer: nn.init.normal_(layer.weight)) == ["exploding gradient"]


def test_healthy_networks_are_quiet():
    assert kinds(3, nn.ReLU) == kinds(3, nn.Tanh) == kinds(2, nn.Sigmoid) == []
    assert kinds(20, nn.ReLU, lambda layer: nn.init.kaiming_normal_(layer.weight)) == []
    lstm, confident = nn.LSTM(3, 8), nn.Linear(3, 1)
    assert not md.explain(lstm(md.randn(60, 4, 3))[0][-1].sum(), lstm)
    assert not md.explain(confident(md.randn(16, 3) * 100).sigmoid().mean(), confident)


def test_detect_anomaly_raises_at_the_source_forward_and_backward():
    x = leaf(4.0, 0.0)
    with md.detect_anomaly():
        assert x.masked_fill(x > 0, -md.inf).softmax(0).tolist() == [0, 1]
        with pytest.raises(RuntimeError, match=r"log made NaN at \[1\], from -1.\n.*\(x - 1\).log"):
            (x - 1).log()
        loss = (x.sqrt() * 0).sum()
        with pytest.raises(RuntimeError, match=r"gradient of sqrt made NaN at \[1\].\n.*loss = "):
            loss.backward()
    assert (x - 1).log().isnan().tolist() == [False, True]
