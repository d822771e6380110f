import numpy as np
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
    assert repr(report).startswith("✓ No mistake found.\nChecked: NaN and inf, ")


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
    loss = model.second(model.first(md.randn(3, 2)).tanh()).sum()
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
    for bend in (nn.Tanh, nn.Sigmoid):
        assert kinds(1, bend, lambda layer: nn.init.normal_(layer.weight, std=9)) == [
            "saturated units"
        ]
        assert kinds(1, bend, scale=100) == ["input scale"]  # the cause, and not its symptom
    assert kinds(20, nn.Sigmoid) == ["vanishing gradient"]
    assert kinds(12, nn.ReLU, lambda layer: nn.init.normal_(layer.weight)) == ["exploding gradient"]


def test_healthy_networks_are_quiet():
    assert kinds(3, nn.ReLU) == kinds(3, nn.Tanh) == kinds(2, nn.Sigmoid) == []
    assert kinds(20, nn.ReLU, lambda layer: nn.init.kaiming_normal_(layer.weight)) == []
    lstm, confident = nn.LSTM(3, 8), nn.Linear(3, 1)
    assert not md.explain(lstm(md.randn(60, 4, 3))[0][-1].sum(), lstm)
    assert not md.explain((confident(md.randn(16, 3)) * 12).sigmoid().mean(), confident)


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


def test_detect_anomaly_blames_the_op_that_made_the_infinity():
    x = leaf(1.0, 2.0)
    distance = ((x - x.detach()) ** 2).sum().sqrt()
    with md.detect_anomaly(), pytest.raises(RuntimeError) as caught:
        distance.backward()
    assert "gradient of sqrt made inf, which the gradient of pow turned into NaN" in str(
        caught.value
    )


@pytest.mark.parametrize("wrap", [md.compile, md.fuse])
def test_the_ops_inside_a_compiled_call_or_a_meta_op_are_named(wrap):
    x = leaf(4.0, 0.0)
    assert "log first made -inf at [1]" in repr(md.explain(wrap(lambda x: (x * 2).log())(x).sum()))
    assert "sqrt hands" in only(md.explain(wrap(lambda x: (x * 2).sqrt())(x).sum())).what
    made_outside = wrap(lambda x: (x.sqrt() * 0).sum())(x)
    with md.detect_anomaly():
        with pytest.raises(RuntimeError, match=r"log made NaN at \[1\], from -1"):
            wrap(lambda x: (x - 1).log().sum())(x)
        with pytest.raises(RuntimeError, match="gradient of sqrt made NaN"):
            made_outside.backward()


def test_a_compiled_model_is_examined_like_its_original():
    model, x = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1)), md.randn(16, 2)
    fast = md.compile(model)
    assert not md.explain(fast(x).mean(), fast, optim.SGD(fast.parameters()))
    cut = md.compile(lambda x: model[2](model[0](x).detach()))
    assert "cut by detach" in only(md.explain(cut(x).mean(), model)).what
    nn.init.constant_(model[0].bias, -9)
    assert only(md.explain(fast(x).mean(), fast)).kind == "dead units"


def test_a_compiled_call_is_replayed_with_its_own_draws():
    fast = md.compile(lambda x: (F.dropout(x).log(), x * 2))
    logs, doubled = fast(md.ones(64, requires_grad=True))
    first_dropped = logs.tolist().index(-md.inf)
    assert only(md.explain(logs.sum() + doubled.sum())).cell == (first_dropped,)


def test_another_models_parameters_are_a_note_but_hidden_ones_are_missing():
    maker, critic, x = nn.Linear(2, 2), nn.Linear(2, 1), md.randn(4, 2)
    report = md.explain(critic(maker(x)).mean(), maker, optim.SGD(maker.parameters()))
    assert not report
    assert "not this model's" in report.notes[0]
    model = Two()
    model.forward = lambda x: critic(model.second(model.first(x).tanh()).tanh().expand(4, 2))
    finding = only(md.explain(model(x).mean(), model, optim.SGD(model.parameters())))
    assert finding.kind == "missing from the optimizer"


def test_a_staircase_cuts_the_gradient_unless_it_is_bypassed():
    layer, x = nn.Linear(2, 2), md.randn(4, 2)
    assert "cut by round" in only(md.explain(layer(x).round().sum(), layer)).what
    y = layer(x)
    assert not md.explain((y + (y.round() - y).detach()).sum(), layer)
    assert not md.explain((y.sign() * y).sum(), layer)


def test_a_weak_second_head_is_no_explosion_and_a_penalty_hides_no_vanishing():
    body, head, extra = nn.Linear(8, 8), nn.Linear(8, 1), nn.Linear(8, 1)
    hidden = body(md.randn(16, 8)).relu()
    assert not md.explain(head(hidden).mean() + 1e-5 * extra(hidden).mean())
    deep = nn.Sequential(*(m for _ in range(20) for m in (nn.Linear(8, 8), nn.Sigmoid())))
    loss = deep(md.randn(16, 8)).mean() + sum((p * p).sum() for p in deep.parameters())
    assert only(md.explain(loss)).kind == "vanishing gradient"


def test_an_explosion_through_time_and_dead_channels():
    rnn = nn.RNN(4, 16, nonlinearity="relu")
    with md.no_grad():
        rnn.weight_hh_l0.copy_(1.4 * md.eye(16))
    report = md.explain(rnn(md.randn(30, 8, 4))[0][-1].mean(), rnn)
    assert only(report).kind == "exploding gradient"
    model = nn.Sequential(nn.Conv1d(2, 10, 3), nn.ReLU(), nn.Conv1d(10, 4, 3))
    with md.no_grad():
        model[0].bias[1:] = -50
    assert only(md.explain(model(md.randn(16, 2, 20)).mean())).what.startswith("90%")


def test_the_advice_fits_the_op():
    x = leaf(4.0, 0.0)
    assert "outside -1 to 1" in only(md.explain(x.acos().sum())).advice
    assert "a / md.where(ok, b, 1.0)" in only(md.explain(md.where(x > 0, 1 / x, x).sum())).advice


def test_a_notebook_gets_the_report_as_escaped_text():
    x = leaf(4.0, 0.0)
    page = md.explain(md.where(x < 9, x.log(), x).sum())._repr_html_()
    assert "md.where(x &lt; 9" in page


def test_a_learners_op_can_declare_what_the_diagnoses_ask():
    @md.op(infer=md.rules.same_as_input, activation=True, dead_at_zero=True)
    def my_relu(x, /):
        return x.clip(0)

    my_relu.gradient("x")(lambda grad, out: grad * (out > 0))
    layer, head = md.nn.Linear(4, 16), md.nn.Linear(16, 1)
    md.nn.init.constant_(layer.bias, -50.0)
    assert "dead" in str(md.explain(head(my_relu(layer(md.randn(32, 4)))).sum())).lower()


def test_in_a_loop_the_gradient_that_first_spoilt_the_weights_is_named():
    point = md.tensor(1.0, requires_grad=True)
    with md.record() as run:
        for _ in range(4):
            point.grad = None
            (point * point).sqrt().backward()
            with md.no_grad():
                point -= 0.5 * point.grad
    (finding,) = [f for f in md.explain(run).findings if f.kind == "not finite"]
    assert "sqrt hands" in finding.what


def test_an_op_of_the_learners_gives_its_own_advice():
    @md.op(infer=md.rules.same_as_input, advice="Keep `x` above 0.")
    def own_log(x, /):
        return np.log(x)

    report = md.explain(md.record(lambda x: own_log(x).sum(), md.tensor([-1.0])))
    assert report.findings[0].advice == "Keep `x` above 0."
    assert ">x</code>" in report._repr_html_()


def test_a_layer_may_be_an_op_of_the_learners():
    @md.op(infer=lambda x, w: x)
    def dense(x, w, /):
        return x @ w

    dense.gradient("x")(lambda grad, w: grad @ w.T)
    dense.gradient("w")(lambda grad, x: x.T @ grad)
    h = md.randn(8, 4)
    for _ in range(6):
        h = dense(h, nn.Parameter(md.randn(4, 4) / 100)).tanh()
    assert [f.kind for f in md.explain(h.sum()).findings] == ["vanishing gradient"]
