"""RNN, GRU, LSTM and their cells."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from minidl import nn
from minidl.core.state import using
from tests.cases import normal
from tests.peers import agree

KINDS = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})]
batches = st.sampled_from([(), (1,), (3,)])


def flat(results):
    return [y for x in results for y in flat(x)] if isinstance(results, tuple) else [results]


def compare(torch, name, options, x, state_shape, dtype):
    """Equal keys and printing, and from equal weights, equal results and gradients."""
    layers = {T: getattr(T.nn, name)(2, 3, **options).to(getattr(T, dtype)) for T in (md, torch)}
    weights = {key: value.numpy() for key, value in layers[torch].state_dict().items()}
    assert list(layers[md].state_dict()) == list(weights)
    assert repr(layers[md]) == repr(layers[torch])
    layers[md].load_state_dict(weights)
    count = 0 if state_shape is None else 1 + name.startswith("LSTM")
    state = [normal(*state_shape, seed=seed).astype(dtype) for seed in range(count)]

    def run(T, x, *state):
        return flat(layers[T](x, state if len(state) == 2 else next(iter(state), None)))

    agree(torch, run, x.astype(dtype), *state)
    tolerance = 1e-4 if dtype == "float32" else 1e-10
    for ours, theirs in zip(layers[md].parameters(), layers[torch].parameters(), strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad.numpy(), tolerance, tolerance)


@pytest.mark.parametrize(("name", "own"), KINDS, ids=str)
@given(
    options=st.fixed_dictionaries(
        dict.fromkeys(("bias", "batch_first", "bidirectional"), st.booleans())
        | {"num_layers": st.integers(1, 2)}
    ),
    time=st.sampled_from([1, 2, 4, 35]),
    batch=batches,
    with_state=st.booleans(),
    dtype=st.sampled_from(["float64", "float32"]),
)
def test_layers(torch, name, own, options, time, batch, with_state, dtype):
    x = normal(*batch, time, 2) if options["batch_first"] else normal(time, *batch, 2)
    count = options["num_layers"] * (1 + options["bidirectional"])
    compare(torch, name, options | own, x, (count, *batch, 3) if with_state else None, dtype)


@pytest.mark.parametrize(("name", "own"), KINDS, ids=str)
@given(bias=st.booleans(), batch=batches, with_state=st.booleans())
def test_cells(torch, name, own, bias, batch, with_state):
    state_shape = (*batch, 3) if with_state else None
    compare(torch, f"{name}Cell", own | {"bias": bias}, normal(*batch, 2), state_shape, "float64")


def test_dropout_acts_between_layers_and_only_in_training(torch):
    compare(torch, "GRU", {"num_layers": 2, "dropout": 1.0}, normal(3, 2, 2), None, "float64")
    layer, x = nn.GRU(2, 8, 2, dropout=0.5), md.ones(3, 2, 2)
    graph = md.trace(lambda x: layer(x), md.Input((3, "batch", 2)))
    (_, first), (_, second) = graph(x), graph(x)
    assert first[0].tolist() == second[0].tolist()
    assert first[1].tolist() != second[1].tolist()
    assert graph.eval()(x)[0].tolist() == layer(x)[0].tolist()


def test_weights_start_uniform_within_one_over_root_hidden():
    for layer in (nn.LSTM(50, 100), nn.GRUCell(50, 100)):
        for parameter in layer.parameters():
            assert 0.095 < parameter.abs().max().item() <= 0.1
            assert parameter.std().item() == pytest.approx(0.1 / 3**0.5, rel=0.1)


def test_the_work_grows_in_step_with_the_length():
    def elements_computed(time):
        sizes, x = [], md.ones(time, 1, 4, requires_grad=True)
        layer = nn.RNN(4, 4, num_layers=2)
        with using(observers=(lambda op, inputs, attrs, out, _: sizes.append(out.spec.numel),)):
            layer(x)[0].sum().backward()
        return sum(sizes)

    assert elements_computed(512) < 10 * elements_computed(64)


def test_each_time_step_is_one_call_of_a_module():
    layer = nn.LSTM(2, 3)
    graph = md.trace(lambda x: layer(x)[0], md.Input((5, "batch", 2)))
    calls = {node.layer for node in graph.nodes if node.layer.module is layer.step_l0}
    assert len(calls) == 5
    assert sum(node.layer not in calls for node in graph.nodes) <= 3


X = md.ones(5, 4, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.GRU(2, 3)(X, md.ones(1, 1, 3)), r"= \(1, 4, 3\), not \(1, 1, 3\)"),
        (lambda: nn.GRU(2, 3)(X, md.ones(4, 3)), r"layers \* directions, batch, hidden_size"),
        (lambda: nn.GRUCell(2, 3)(X[0], md.ones(3)), r"= \(4, 3\), not \(3,\)"),
        (lambda: nn.GRU(2, 3)(X, (md.ones(1, 4, 3),) * 2), "not a tuple"),
        (lambda: nn.LSTM(2, 3)(X, md.ones(2, 4, 3)), r"pass \(h, c\)"),
        (lambda: nn.LSTM(1, 3)(md.ones(5, 4)), r"\.unsqueeze\(-1\)"),
        (lambda: nn.LSTM(2, 3)(X[None]), r"takes \(time, batch, features\)"),
        (lambda: nn.LSTM(2, 3)(X[:0]), "at least one time step"),
        (lambda: nn.LSTM(2, 3)(X.double()), r"Call \.float\(\)"),
        (lambda: nn.LSTM(2, 3)(md.Input(("time", 4, 2))), "fixed length on axis 0"),
        (lambda: nn.LSTM(2, 3)(md.tensor(X[0], lod=[[0, 1, 4]])), "ragged"),
        (lambda: nn.LSTMCell(2, 3)(X), "one time step"),
        (lambda: nn.RNN(2, 3, nonlinearity="gelu"), "not 'gelu'"),
        (lambda: nn.RNN(2, 3, dropout=2), "between 0 and 1"),
    ],
)
def test_misuse_is_explained(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()


def test_an_unsupported_option_is_refused_by_name():
    with pytest.raises(TypeError, match="proj_size"):
        nn.LSTM(2, 3, proj_size=2)
