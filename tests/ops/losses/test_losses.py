"""The losses against PyTorch's, and what they say about a learner's mistakes."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from tests.cases import normal
from tests.peers import FLOATS, agree, arrays, broadcastable, shapes

reductions = st.sampled_from(["mean", "sum", "none"])


def chances(x):
    return np.asarray(1 / (1 + np.exp(-x)), x.dtype)


@st.composite
def classified(draw):
    """Scores with or without a batch and further axes, their labels, and maybe class weights."""
    places, classes = draw(shapes(max_side=3)), draw(st.integers(1, 4))
    scores = draw(arrays((*places[:1], classes, *places[1:])))
    ignore_index = draw(st.sampled_from([-100, 0, 7]))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    ignored = rng.random(places) < draw(st.sampled_from([0, 0.3, 1]))
    labels = np.where(ignored, ignore_index, rng.integers(classes, size=places))
    weight = draw(st.none() | st.just(rng.uniform(0.5, 2, classes).astype(scores.dtype)))
    return scores, labels, weight, ignore_index


def constant(T, array):
    return None if array is None else T.tensor(array)


@settings(max_examples=150)
@given(classified(), reductions, st.sampled_from([None, 0.0, 0.2, 1.0]))
def test_losses_for_labels(torch, data, reduction, smoothing):
    scores, labels, weight, ignore_index = data
    options = {"ignore_index": ignore_index, "reduction": reduction}

    def loss(T, scores, labels):
        if T is not md:
            scores = scores.contiguous()  # PyTorch's backward refuses some layouts
        if smoothing is None:
            return T.nn.NLLLoss(constant(T, weight), **options)(scores, labels)
        layer = T.nn.CrossEntropyLoss(constant(T, weight), label_smoothing=smoothing, **options)
        return layer(scores, labels)

    # With nothing to average, both losses are NaN, and PyTorch's smoothing has a NaN gradient too.
    counts = (labels != ignore_index).any() or not smoothing
    agree(torch, loss, scores, labels, gradient=bool(counts))


@settings(max_examples=60)
@given(classified(), reductions, st.sampled_from([0.0, 0.2]))
def test_cross_entropy_for_probabilities(torch, data, reduction, smoothing):
    scores, _, weight, _ = data

    def loss(T, scores, target):
        return T.nn.functional.cross_entropy(
            scores, target, constant(T, weight), reduction=reduction, label_smoothing=smoothing
        )

    agree(torch, loss, scores, chances(scores * 3 + 1))


@settings(max_examples=100)
@given(
    st.sampled_from(FLOATS).flatmap(lambda dtype: broadcastable(dtypes=[dtype])),
    st.sampled_from(["MSELoss", "L1Loss", "SmoothL1Loss"]),
    reductions,
    st.sampled_from([0.0, 0.5, 1.0]),
)
def test_regression_losses(torch, pair, name, reduction, beta):
    options = {"reduction": reduction} | ({"beta": beta} if name == "SmoothL1Loss" else {})
    agree(torch, lambda T, a, b: getattr(T.nn, name)(**options)(a, b), *pair)


@settings(max_examples=60)
@given(arrays(), reductions, st.booleans(), st.sampled_from(["plain", "logits", "pos_weight"]))
def test_binary_losses(torch, x, reduction, weighted, kind):
    columns = np.asarray(np.exp(normal(*x.shape[-1:])), x.dtype)

    def loss(T, x, target):
        options = {"reduction": reduction, "weight": constant(T, columns if weighted else None)}
        if kind == "pos_weight":
            options["pos_weight"] = T.tensor(columns) * 2
        return (T.nn.BCELoss if kind == "plain" else T.nn.BCEWithLogitsLoss)(**options)(x, target)

    agree(torch, loss, chances(x) if kind == "plain" else x, chances(1 - x))


@pytest.mark.parametrize("dtype", FLOATS)
def test_extreme_inputs(torch, dtype):
    huge = np.array([[-900, 0, 900], [1e30, -1e30, 0], [0, -np.inf, 1]], dtype)
    targets = np.array([[1, 1, 0], [0, 1, 0.5]], dtype)

    def losses(T, huge, sure):
        F, each = T.nn.functional, {"reduction": "none"}
        target, finite = T.tensor(targets), huge[:2]
        return (
            F.cross_entropy(huge, T.tensor([0, 1, 2]), **each),
            F.binary_cross_entropy_with_logits(finite, target, **each),
            F.binary_cross_entropy_with_logits(finite, target, pos_weight=target + 2, **each),
            F.binary_cross_entropy(sure, target, **each),
            F.smooth_l1_loss(finite, target, **each),
        )

    agree(torch, losses, huge, np.array([[0, 1, 0], [1, 0, 1]], dtype), tolerance=1e-5)


@pytest.mark.parametrize("loss", ["mse_loss", "l1_loss", "smooth_l1_loss"])
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_a_target_of_another_dtype(torch, loss, dtype):
    pair = normal(3).astype("float32"), np.arange(3).astype(dtype)
    agree(torch, lambda T, a, b: getattr(T.nn.functional, loss)(a, b), *pair, gradient=False)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_narrow_labels_and_numpy_arguments(dtype):
    scores, labels = md.randn(3, 300), np.array([156, 0, 255])  # as uint8, -100 would be 156
    for options in ({}, {"weight": np.arange(300.0), "label_smoothing": 0.1}):
        got = F.cross_entropy(scores, labels.astype(dtype), **options)
        assert got.dtype == md.float32
        assert got.item() == F.cross_entropy(scores, md.tensor(labels), **options).item()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", ["mse_loss", "cross_entropy"])
def test_tuned_kernels_equal_their_definitions(name, reduction):
    x, op, gradient = md.tensor(normal(2, 3, 2)), md.registry[name], md.registry[f"{name}_grad"]
    if name == "mse_loss":
        arguments = (x, md.tensor(normal(2, 3, 2, seed=1)), reduction)
    else:
        arguments = (x, md.tensor([[2, -100], [0, 1]]), -100, reduction)
    loss = op(*arguments)
    np.testing.assert_allclose(loss, op.plain(*arguments), rtol=1e-12)
    incoming = md.tensor(normal(*loss.shape))
    np.testing.assert_allclose(
        gradient(incoming, *arguments), gradient.plain(incoming, *arguments), rtol=1e-12
    )


def test_the_usual_losses_are_one_node():
    scores, labels = md.Input(("batch", 3)), md.Input(("batch",), md.int64)
    assert [n.op.name for n in md.trace(F.cross_entropy, scores, labels).nodes] == ["cross_entropy"]
    assert [n.op.name for n in md.trace(nn.MSELoss(), scores, scores).nodes] == ["mse_loss"]


SCORES = md.zeros(2, 3)


@pytest.mark.parametrize(
    "loss",
    [F.cross_entropy, F.nll_loss, nn.CrossEntropyLoss(md.ones(3), label_smoothing=0.1)],
)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, -1], "label -1 is out of range: with 3 classes, labels run from 0 to 2"),
        ([-100, 5], "label 5 is out of range"),
        ([1, 3], "Do they count from 1"),
        ([0.0, 1.0], r"not float32. Call \.long\(\)"),
        ([[0.0], [1.0]], r"not float32. Call \.long\(\)"),
        ([True, False], "not bool"),
        ([[0], [1]], r"\.squeeze\(-1\)"),
        ([[0, 1, 0], [1, 0, 0]], r"one-hot.*\.argmax\(1\)"),
        ([0], r"need labels of shape \(2,\), not \(1,\)"),
    ],
)
def test_bad_labels_are_explained(loss, labels, message):
    with pytest.raises(md.MinidlError, match=message):
        loss(SCORES, md.tensor(labels))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: F.cross_entropy(md.zeros(2, 4, 9), md.zeros(2, 4).long()), r"reshape\(-1, 9\)"),
        (lambda: F.cross_entropy(SCORES, [0, 1], md.ones(1)), r"so \(3,\), not \(1,\)"),
        (lambda: F.cross_entropy(SCORES, [0, 1], label_smoothing=2), "between 0 and 1"),
        (lambda: F.cross_entropy(SCORES, md.ones(1, 3)), "one target for each"),
        (lambda: F.cross_entropy(SCORES, SCORES, ignore_index=0), "needs class numbers"),
        (lambda: F.mse_loss(SCORES, md.ones(2, 4)), "the target must be too"),
        (lambda: F.l1_loss(SCORES, SCORES, reduction="avg"), "not 'avg'"),
        (lambda: F.smooth_l1_loss(SCORES, SCORES, beta=-1), "beta must be positive"),
        (lambda: nn.NLLLoss(reduction="avg"), "not 'avg'"),
        (lambda: F.binary_cross_entropy(SCORES - 1, SCORES), "use binary_cross_entropy_with"),
        (lambda: F.binary_cross_entropy(SCORES, SCORES + 255), "targets must lie between"),
        (lambda: F.binary_cross_entropy(md.ones(2, 1), md.ones(2)), r"\.squeeze\(-1\)"),
        (lambda: nn.BCEWithLogitsLoss()(md.ones(2), md.ones(2, 1)), "on the target"),
        (lambda: nn.BCELoss(md.ones(2))(md.ones(2, 1), md.ones(2, 1)), "does not broadcast"),
    ],
)
def test_misuse_is_explained(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()


def warnings_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            action()
    assert all(w.category is md.MistakeWarning and w.filename == __file__ for w in caught)
    return [str(w.message) for w in caught]


@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, nn.SmoothL1Loss()])
def test_a_column_against_a_row_warns_once(loss):
    guess, truth = md.randn(4, 1, requires_grad=True), md.randn(4)
    (message,) = warnings_of(lambda: loss(guess, truth).backward())
    assert "guess is (4, 1) but truth is (4,), so they broadcast to (4, 4)" in message
    assert "Call .squeeze(-1) on guess" in message
    assert len(warnings_of(lambda: loss(truth, guess))) == 1
    alike = [(guess.squeeze(-1), truth), (guess[:1], truth[:1]), (guess, 0.0), (SCORES, SCORES[0])]
    assert not warnings_of(lambda: [loss(*pair) for pair in alike])


def test_a_column_against_a_row_warns_while_a_graph_is_built():
    with pytest.warns(md.MistakeWarning, match=r"\(batch, batch\)"):
        F.mse_loss(md.Input(("batch", 1)), md.Input(("batch",)))


def test_softmax_before_cross_entropy_warns_once():
    scores, labels = md.randn(2, 2, 3, requires_grad=True), md.tensor([0, 1, 2, 0])
    probabilities = nn.Softmax(-1)(scores).transpose(0, 1).contiguous().view(-1, 3)
    (message,) = warnings_of(
        lambda: nn.CrossEntropyLoss()(probabilities, labels).backward(None, True)
    )
    assert "probabilities came out of softmax" in message
    assert "Pass the raw scores" in message
    (message,) = warnings_of(lambda: F.nll_loss(probabilities, labels))
    assert "Use log_softmax" in message
    logits = scores.view(-1, 3)
    for right in (logits, F.log_softmax(logits, 1), probabilities.log(), probabilities @ md.eye(3)):
        assert not warnings_of(lambda right=right: F.cross_entropy(right, labels))
    assert not warnings_of(lambda: F.cross_entropy(logits, probabilities))


def test_sigmoid_before_a_loss_with_logits_warns_once():
    scores, target = md.randn(3, 1, requires_grad=True), md.ones(3)
    chance = nn.Sigmoid()(scores).squeeze(1)
    (message,) = warnings_of(lambda: nn.BCEWithLogitsLoss()(chance, target))
    assert "chance came out of sigmoid" in message
    assert not warnings_of(lambda: F.binary_cross_entropy(chance, target))
    assert not warnings_of(lambda: F.binary_cross_entropy_with_logits(chance * 4 - 2, target))
    assert not warnings_of(lambda: F.binary_cross_entropy_with_logits(scores[:, 0], chance))


def test_cross_entropy_on_one_score_for_yes_or_no_is_explained():
    scores, answers = md.randn(2, 1), md.tensor([[0.0], [1.0]])
    (message,) = warnings_of(lambda: F.cross_entropy(scores, answers))
    assert "the loss is 0" in message
    with pytest.raises(IndexError, match="BCEWithLogitsLoss"):
        F.cross_entropy(scores, md.tensor([0, 1]))
