"""Activations, embedding, dropout, padding and the reshaping layers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from tests.cases import normal
from tests.peers import FLOATS, agree, arrays, shapes

ACTIVATIONS = [
    ("ReLU",),
    ("LeakyReLU",),
    ("LeakyReLU", 2.5),
    ("ELU",),
    ("ELU", 0.3),
    ("SiLU",),
    ("GELU",),
    ("GELU", "tanh"),
    ("Sigmoid",),
    ("Tanh",),
    ("Softplus",),
    ("Softplus", 3, 2),
    ("Softplus", -2.0),
    ("Softmax", 0),
    ("LogSoftmax", -1),
    ("Identity", "ignored"),
    ("Flatten", 0),
]
IN_PLACE = [("ReLU", True), ("LeakyReLU", 0.2, True), ("ELU", 0.5, True), ("SiLU", True)]
OTHERS = [("Dropout2d", 0.2), ("Embedding", 4, 2), ("Unflatten", 1, (2, -1)), ("MSELoss",)]


def build(T, recipe):
    return getattr(T.nn, recipe[0])(*recipe[1:])


@pytest.mark.parametrize("recipe", ACTIVATIONS, ids=str)
@settings(max_examples=10)
@given(x=arrays())
def test_activations(torch, recipe, x):
    agree(torch, lambda T, x: build(T, recipe)(x), x)


@pytest.mark.parametrize("recipe", ACTIVATIONS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_activations_at_kinks_and_extremes(torch, recipe, dtype):
    x = np.array([-900, -30, -0.0, 0, 20, 30, 900], dtype)
    agree(torch, lambda T, x: build(T, recipe)(x), x)
    odd = np.array([np.nan, 1, -np.inf], dtype)
    agree(torch, lambda T, x: build(T, recipe)(x), odd, gradient=False)


@pytest.mark.parametrize("recipe", IN_PLACE, ids=str)
def test_in_place_activations_write_over_their_input(torch, recipe):
    def run(T, x):
        h = x * 2
        assert build(T, recipe)(h) is h
        return h

    agree(torch, run, normal(5))


@pytest.mark.parametrize("recipe", ACTIVATIONS + IN_PLACE + OTHERS, ids=str)
def test_layers_print_as_pytorchs_do(torch, recipe):
    assert repr(build(md, recipe)) == repr(build(torch, recipe))


def test_reshaping_with_an_unknown_batch(torch):
    def model(T):
        return T.nn.Sequential(T.nn.Flatten(), T.nn.Unflatten(-1, (-1, 2)), T.nn.Flatten(0, 1))

    agree(torch, lambda T, x: model(T)(x), normal(5, 2, 3))
    assert md.trace(model(md), md.Input(("batch", 2, 3)))(md.ones(5, 2, 3)).shape == (15, 2)


@given(arrays(shapes(2, 2, min_side=1)), shapes(), st.sampled_from([None, 0, -1]), st.booleans())
def test_embedding(torch, table, shape, padding_idx, narrow):
    ids = np.random.default_rng(0).integers(len(table), size=shape, dtype="i4" if narrow else "i8")

    def look_up(T, table):
        rows = T.nn.functional.embedding(T.tensor(ids), table, padding_idx)
        if not ids.size:  # PyTorch has no second derivative then
            return rows
        (slope,) = T.autograd.grad((rows * rows).sum(), table, create_graph=True)
        return rows, slope

    agree(torch, look_up, table)


def test_the_embedding_layer():
    layer = nn.Embedding(2000, 5, padding_idx=-1)
    assert layer.weight[-1].tolist() == [0] * 5
    assert layer.weight.std().item() == pytest.approx(1, abs=0.03)
    assert layer(md.tensor([4, 1, 4], lod=[[0, 2, 3]])).lod == [[0, 2, 3]]
    frozen = nn.Embedding.from_pretrained(md.ones(3, 2), padding_idx=0)
    assert frozen(md.tensor(0)).tolist() == [1, 1]
    assert not frozen.weight.requires_grad
    assert nn.Embedding.from_pretrained(np.ones((3, 2)), freeze=False).weight.requires_grad


@given(shapes(min_side=1), st.sampled_from([-1, 6]))
def test_one_hot(torch, shape, classes):
    labels = np.asarray(np.random.default_rng(0).integers(5, size=shape))
    agree(torch, lambda T, labels: T.nn.functional.one_hot(labels, classes), labels)


@settings(max_examples=60)
@given(arrays(shapes(1, 3, min_side=2), dtypes=[*FLOATS, "int64", "bool"]), st.data())
def test_constant_padding(torch, x, data):
    count = 2 * data.draw(st.integers(0, x.ndim))
    widths = data.draw(st.lists(st.integers(-1, 3), min_size=count, max_size=count))
    value = data.draw(st.sampled_from([None, 1, -2.5]))
    agree(torch, lambda T, x: T.nn.functional.pad(x, widths, value=value), x)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@given(x=arrays((2, 1, 3, 4)), widths=st.tuples(*[st.integers(-1, 2)] * 4))
def test_copied_padding(torch, mode, x, widths):
    agree(torch, lambda T, x: T.nn.functional.pad(x, widths, mode), x)


def test_padding_to_a_length_that_is_not_known_yet():
    graph = md.trace(lambda x: F.pad(x, (0, 4 - x.shape[1])), md.Input(("batch", "time")))
    assert graph.outputs[0].shape[1] == 4
    assert graph(md.ones(1, 3)).tolist() == [[1, 1, 1, 0]]


@given(arrays(shapes(2, 3, min_side=1)), st.sampled_from([1, 2, 3.0]), st.sampled_from([0, 1, -1]))
def test_normalize(torch, x, p, dim):
    for values in (x, x * 0):
        agree(torch, lambda T, x: T.nn.functional.normalize(x, p, dim), values)


@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_scales_what_it_keeps_and_its_gradient_alike(inplace):
    x = md.ones(100, 100, requires_grad=True)
    y = nn.Dropout(0.2, inplace)(x * 1)
    y.sum().backward()
    assert y.dtype == md.float32
    assert set(y.numpy().flat) == {0, 1.25}
    assert (y == 0).float().mean().item() == pytest.approx(0.2, abs=0.02)
    assert x.grad.tolist() == y.tolist()


def test_dropout_at_its_limits():
    x = md.ones(4)
    assert nn.Dropout().eval()(x) is x
    assert F.dropout(x, 0.0) is x
    assert F.dropout(x, training=False) is x
    assert F.dropout(x, 1).tolist() == [0] * 4


def test_dropout2d_drops_whole_channels():
    y = nn.Dropout2d()(md.ones(20, 30, 2, 3)).flatten(2)
    assert y.amin(2).tolist() == y.amax(2).tolist()
    assert (y == 0).float().mean().item() == pytest.approx(0.5, abs=0.06)
    assert y[0].tolist() != y[1].tolist()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Embedding(3, 2)(md.tensor([3])), "token 3 is out of range"),
        (lambda: nn.Embedding(3, 2)(md.tensor([1, -1])), "token -1 is out of range"),
        (lambda: nn.Embedding(3, 2)(md.tensor([1.0])), r"Call \.long\(\)"),
        (lambda: nn.Embedding(3, 2, padding_idx=3), "padding_idx=3"),
        (lambda: F.embedding(md.tensor([0]), md.ones(3, 2), max_norm=1), "max_norm"),
        (lambda: F.one_hot(md.tensor([0, -1])), "label -1 is out of range"),
        (lambda: F.one_hot(md.tensor([3]), 3), "label 3 is out of range"),
        (lambda: F.one_hot(md.tensor([1.0])), r"Call \.long\(\)"),
        (lambda: F.one_hot(md.Input((None,), md.int64)), "Give num_classes"),
        (lambda: nn.Dropout(20), "between 0 and 1"),
        (lambda: F.dropout(md.tensor([1, 2])), "needs floats"),
        (lambda: F.pad(md.ones(3), (1, 1, 1)), "come in pairs"),
        (lambda: F.pad(md.ones(3), (-2, -2)), "cannot trim 4"),
        (lambda: F.pad(md.ones(3), (3, 0), "reflect"), "at most 2"),
        (lambda: F.pad(md.ones(3), (1, 0), "edge"), "not 'edge'"),
        (lambda: F.pad(md.ones(3), (1, 0), "reflect", 2), "value=2"),
    ],
)
def test_misuse_is_explained(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()
