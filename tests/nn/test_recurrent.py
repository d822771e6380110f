"""RNN, GRU, LSTM and their cells."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from minidl import nn
from minidl.core.state import using
from minidl.nn import recurrent
from minidl.ops.layers.recurrent import _waiting_gates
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


def test_the_work_of_the_plain_definition_grows_in_step_with_the_length():
    def elements_computed(time):
        sizes, x = [], md.ones(time, 1, 4, requires_grad=True)
        weights = list(nn.RNN(4, 4).parameters())
        with using(observers=(lambda op, inputs, attrs, out, _: sizes.append(out.spec.numel),)):
            for _ in range(2):
                x = md.registry["rnn"].plain([x, md.zeros(1, 4), *weights], "tanh")[0]
            x.sum().backward()
        return sum(sizes)

    assert elements_computed(512) < 10 * elements_computed(64)


def op_and_inputs(name, own, bias=True, time=3):
    op, layer = md.registry[name.lower()], getattr(nn, name)(2, 3, bias=bias, **own).double()
    state = [normal(2, 3, seed=seed) for seed in range(1 + (name == "LSTM"))]
    data = [md.tensor(a, requires_grad=True) for a in (normal(time, 2, 2), *state)]
    attrs = {"nonlinearity": layer.nonlinearity} if name == "RNN" else {}
    return op, [*data, *layer.parameters()], attrs


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("name", "own"), KINDS, ids=str)
def test_the_op_equals_its_cells_to_the_third_derivative(name, own, bias):
    op, tensors, attrs = op_and_inputs(name, own, bias)

    def derivatives(run):
        found = [(run(tensors, **attrs),)]
        for _ in range(3):
            loss = sum((x * md.tensor(normal(*x.shape))).sin().sum() for x in found[-1])
            found.append(md.autograd.grad(loss, tensors, create_graph=True))
        return [*found, md.autograd.grad(run(tensors, **attrs).sin().sum(), tensors)]

    md.testing.assert_close(derivatives(op), derivatives(op.plain))


@pytest.mark.parametrize(("name", "own"), KINDS, ids=str)
def test_a_second_backward_pass_and_any_one_input_get_the_same_gradients(name, own):
    op, tensors, attrs = op_and_inputs(name, own)
    loss = op(tensors, **attrs).sin().sum()
    first = md.autograd.grad(loss, tensors, retain_graph=True)
    again = [md.autograd.grad(loss, x, retain_graph=True)[0] for x in tensors]
    md.testing.assert_close(list(first), again, rtol=0, atol=0)


def test_the_gates_are_kept_only_until_backward_or_until_the_result_is_dropped():
    layer, before = nn.LSTM(2, 3), len(_waiting_gates)
    for run in (layer, md.compile(layer)):
        kept, dropped = run(X)[0], run(X)[0]
        assert len(_waiting_gates) == before + 2
        del dropped
        kept.sum().backward()
        assert len(_waiting_gates) == before


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_large_batch_without_gradients_is_run_in_stretches(name, monkeypatch):
    monkeypatch.setattr(recurrent, "_MOST_AT_ONCE", 2 * 4 * 3)
    layer, x = getattr(nn, name)(2, 3, 2, batch_first=True, bidirectional=True), md.randn(4, 5, 2)
    with md.no_grad():
        in_stretches = layer(x)
    md.testing.assert_close(in_stretches, layer(x))


@pytest.mark.parametrize("shape", [(4, 2), (4, 1, 2)])
def test_results_are_ordinary_tensors_that_may_be_edited(shape):
    layer, x = nn.LSTM(2, 3), md.randn(shape)
    out, (h, c) = layer(x)
    expected = md.autograd.grad((2 * out).sum(), layer.weight_hh_l0, retain_graph=True)
    h.detach_().zero_(), c.detach_().zero_()
    md.testing.assert_close(md.autograd.grad(out.mul_(2).sum(), layer.weight_hh_l0), expected)


def test_the_two_biases_do_not_share_their_gradients_memory():
    for wrap in (lambda layer: layer, md.compile):
        layer = nn.LSTM(2, 3)
        wrap(layer)(X)[0].sum().backward()
        layer.bias_ih_l0.grad.zero_()
        assert layer.bias_hh_l0.grad.any()


def test_a_graph_runs_on_any_length():
    layer, x = nn.LSTM(2, 3, 2, bidirectional=True), md.randn(6, 4, 2)
    graph = md.trace(lambda x: layer(x)[0].sin().sum(), md.Input(("time", "batch", 2)))
    expected = md.autograd.grad(layer(x)[0].sin().sum(), list(graph.parameters()))
    md.testing.assert_close(list(graph.gradient()(x)), list(expected))


def test_the_steps_do_not_grow_with_the_length_and_the_definition_has_each():
    layer = nn.LSTM(2, 3, 2)
    short, long = (md.step(layer(md.ones(time, 4, 2))[0].sum()).steps for time in (2, 28))
    assert len(short) == len(long) < 40
    op, tensors, _ = op_and_inputs("LSTM", {}, time=5)
    graph = md.trace(lambda *xs: op.plain(list(xs)), *tensors)
    assert len({node.layer for node in graph.nodes if node.layer.module is not None}) == 5


def test_a_hook_on_the_step_sees_every_state():
    layer, seen = nn.GRU(2, 3), []
    expected = layer(X)
    layer.step_l0.register_forward_hook(lambda step, args, state: seen.append(state[0]))
    md.testing.assert_close(layer(X), expected)
    md.testing.assert_close(md.stack(seen), expected[0])


def test_complex_numbers_and_empty_batches():
    layer, x = nn.RNN(2, 3, bias=False).to(md.complex64), X * 1j
    md.testing.assert_close(layer(x)[0][0], (x[0] @ layer.weight_ih_l0.T).tanh())
    layer = nn.LSTM(2, 3)
    layer(X[:, :0])[0].sum().backward()
    assert not layer.weight_hh_l0.grad.any()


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
        (lambda: nn.LSTM(2, 3)(X, (md.ones(1, 4, 3).double(),) * 2), r"Call \.float\(\)"),
        (lambda: md.registry["gru"]([X, X[0], X[0], X[0]]), r"Entry 2 must be \(6, 2\)"),
        (lambda: md.registry["lstm"]([X]), r"takes \[x, h, c, weight_ih, weight_hh\]"),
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
