"""The in-place edits that teaching code makes must work, and unsafe ones must say why not."""

import numpy as np
import pytest

import minidl as md
from minidl.core.features.tracing import Tape
from minidl.core.state import using
from tests.peers import agree

X, W = np.random.default_rng(0).normal(size=(2, 3, 3))


def accumulate_a_loss(T, x, w):
    total = 0
    for row in x:
        total += (row * w).sum()
    total /= 3
    return total


def fill_a_buffer_step_by_step(T, x, w):
    states, h = T.zeros(3, 3, dtype=x.dtype), x[0]
    for t in range(3):
        h = (h @ w + x[t]).tanh()
        states[t] = h
    return states


def add_a_residual(T, x, w):
    out = x @ w
    out += x
    return out.relu_()


def merge_heads_then_edit(T, x, w):
    y = (x * w).transpose(0, 1).contiguous().view(-1)
    y *= 2
    return y


def mask_scores(T, x, w):
    scores = x @ w
    scores.masked_fill_(T.ones(3, 3).triu(1).bool(), -T.inf)
    return scores.softmax(-1)


def write_interleaved_columns(T, x, w):
    table = T.zeros(3, 6, dtype=x.dtype)
    table[:, 0::2], table[:, 1::2] = x.sin(), w.cos()
    return table


def gradient_of_cross_entropy_by_hand(T, x, w):
    probabilities = (x @ w).softmax(1).clone()
    probabilities[range(3), T.tensor([2, 0, 0])] -= 1
    probabilities /= 3
    return probabilities


def blank_a_diagonal(T, x, w):
    a, b = x * w, x + w
    b.diagonal(1).mul_(w[0, :2])
    return a.fill_diagonal_(0) + b


def straight_through(T, x, w):
    h = x * w
    h.data = h.data.sign()
    return h * x


def keep_a_weight_in_range(T, x, w):
    with T.no_grad():
        w.clamp_(-0.5, 0.5)
        w[0] *= 2
    w.data -= 0.1
    w.data[1] += 1
    return x @ w


def assign_a_view_whose_base_has_gained_a_history(T, x, w):
    source, target = T.zeros_like(x), T.zeros_like(x)
    row = source[0]
    source += x
    target[1] = row
    return target


PATTERNS = [
    accumulate_a_loss,
    fill_a_buffer_step_by_step,
    add_a_residual,
    merge_heads_then_edit,
    mask_scores,
    write_interleaved_columns,
    gradient_of_cross_entropy_by_hand,
    blank_a_diagonal,
    straight_through,
    keep_a_weight_in_range,
    assign_a_view_whose_base_has_gained_a_history,
]


@pytest.mark.parametrize("how", ["eager", "recorded", "traced"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_common_patterns_work(torch, pattern, how):
    def run(T, x, w):
        if T is md and how == "traced":
            return md.trace(lambda x: pattern(T, x, w), x)(x), w
        with using(tape=Tape(symbolic=False) if how == "recorded" else None):
            return pattern(T, x, w), w

    agree(torch, run, X, W)


EDITS = [
    "add_(w,alpha=2)",
    "sub_(w)",
    "mul_(w)",
    "div_(w)",
    "pow_(w)",
    "remainder_(w)",
    "lerp_(w,.3)",
    "addcmul_(w,w)",
    "addcdiv_(w,w)",
    "copy_(w[0])",
    "fill_(w[0,0])",
    "clamp_(max=1)",
    "clip_(0,1)",
    "clamp_min_(1)",
    "clamp_max_(1)",
]
EDITS += [
    f"{name}_()"
    for name in [
        "neg",
        "square",
        "reciprocal",
        "exp",
        "log",
        "sqrt",
        "rsqrt",
        "sin",
        "cos",
        "tanh",
        "sigmoid",
        "relu",
        "abs",
        "sign",
        "floor",
        "ceil",
        "round",
        "tril",
        "triu",
        "zero",
        "detach",
    ]
]


@pytest.mark.parametrize("gradient", [True, False])
@pytest.mark.parametrize("call", EDITS)
def test_each_method_edits_the_tensor_itself(torch, call, gradient):
    def run(T, x, w):
        h = x * 1
        assert eval(f"h.{call}") is h
        return h + x

    agree(torch, run, abs(X), W, gradient=gradient)


@pytest.mark.parametrize("sign", ["+", "-", "*", "**", "//", "%", "&", "|", "^"])
def test_each_operator_keeps_the_dtype_and_the_memory(torch, sign):
    def run(T, x, y):
        exec(f"row {sign}= y", {"row": x[0], "y": y})
        return x

    agree(torch, run, np.array([[5, 6], [7, 8]], "int32"), np.array([2, 3]))


def test_a_reshape_that_must_copy_is_free_of_its_source(torch):
    def run(T, x):
        h = x * 1
        flat = h.T.reshape(-1)
        flat += 1
        h *= 2
        return h, flat

    agree(torch, run, X)


def test_an_edit_hidden_while_tracing_stays_hidden_when_a_gradient_is_wanted():
    def shift(x):
        h = x * 2
        with md.no_grad():
            h += 1
        return h

    x = md.ones(1, requires_grad=True)
    md.trace(shift, md.ones(1))(x).backward()
    assert x.grad.tolist() == [2]


def test_a_graph_stores_an_edit_of_part_of_a_buffer_on_each_run():
    counts = md.zeros(2)

    def count(x):
        counts[1] += x
        return counts * 1

    graph = md.trace(count, md.tensor(1.0))
    assert counts.tolist() == [0, 0]
    assert [graph(md.tensor(2.0)).tolist() for _ in range(2)] == [[0, 2], [0, 4]]


def test_a_graph_refuses_a_result_that_outgrows_its_place():
    graph = md.trace(lambda x: md.zeros(1, 2).add_(x), md.Input(("n", 2)))
    assert graph(md.ones(1, 2)).tolist() == [[1, 1]]
    with pytest.raises(md.ShapeError):
        graph(md.ones(3, 2))


@pytest.mark.parametrize(
    ("make", "mistake", "message"),
    [
        (lambda w: w, lambda h: h.add_(1), "leaf that wants a gradient"),
        (lambda w: w.detach().long(), lambda h: h.div_(2), "cannot hold a result of float32"),
        (
            lambda w: w * 1,
            lambda h: h.add_(md.ones(3, 2, 2)),
            r"cannot hold a result of \(3, 2, 2\)",
        ),
        (lambda w: (w * 1).expand(3, 2, 2), lambda h: h.add_(1), "repeats its elements"),
        (lambda w: w.detach().T.view(-1), lambda h: h.zero_(), "had to be copied"),
        (lambda w: w * 1, lambda h: h.fill_(md.ones(2)), "one number"),
        (lambda w: (w * 1)[0], lambda h: h.detach_(), "is a view"),
        (lambda w: md.no_grad(lambda: w[0])(), lambda h: h.add_(1), "leaf that wants a gradient"),
        (lambda w: md.no_grad(lambda h: h[0])(w * 1), lambda h: h.add_(1), "made under no_grad"),
        (lambda w: w, lambda h: md.exp(h, out=h), "out="),
    ],
)
def test_a_refused_edit_names_the_tensor_and_the_line_and_changes_nothing(make, mistake, message):
    h = make(md.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True))
    before = h.tolist()
    with pytest.raises(md.MinidlError, match=rf"^h .*{message}.*\n  at line \d+"):
        mistake(h)
    assert h.tolist() == before


def test_a_graph_cannot_edit_its_argument():
    with pytest.raises(md.GradientError, match="x is a graph's argument"):
        md.trace(lambda x: x[0].zero_(), md.ones(2))


@pytest.mark.parametrize(
    "edit",
    [
        lambda k: k.add_(1),
        lambda k: k[:1].zero_(),
        lambda k: k.data.mul_(2),
        lambda k: k.detach().uniform_(),
        lambda k: setattr(k, "data", md.zeros(2)),
        lambda k: md.neg(k, out=k),
    ],
)
def test_backward_notices_every_form_of_edit(edit):
    k = md.ones(2)
    loss = (md.ones(2, requires_grad=True) * k).sum()
    edit(k)
    with pytest.raises(md.GradientError, match="edited in place"):
        loss.backward()
