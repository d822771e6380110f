"""nn.init and nn.utils against PyTorch's."""

import numpy as np
import pytest

import minidl as md
from minidl import nn
from tests.cases import normal
from tests.peers import agree, as_array


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 1, "std": 0.02}),
        ("trunc_normal_", {}),
        ("trunc_normal_", {"mean": 1, "std": 2, "a": 0.5, "b": 4}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 5**0.5}),
        ("kaiming_normal_", {}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 3}),
        ("constant_", {"val": 0.1}),
        ("zeros_", {}),
        ("ones_", {}),
    ],
)
def test_distributions(torch, name, options):
    def drawn(T):
        T.manual_seed(0)
        weight = T.nn.Parameter(T.full((100, 40, 3, 3), 7.0))
        assert getattr(T.nn.init, name)(weight, **options) is weight
        assert weight.is_leaf
        assert weight.dtype == T.float32
        return as_array(weight)

    ours, theirs, shares = drawn(md), drawn(torch), [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
    np.testing.assert_allclose(
        np.quantile(ours, shares), np.quantile(theirs, shares), atol=0.08 * theirs.std()
    )


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 4)])
def test_orthogonal_and_eye(shape):
    q = nn.init.orthogonal_(md.zeros(shape)).numpy()
    np.testing.assert_allclose(np.linalg.svd(q, compute_uv=False), 1, rtol=1e-5)
    assert nn.init.eye_(md.ones(shape)).tolist() == np.eye(*shape).tolist()


@pytest.mark.parametrize("name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu"])
def test_gains(torch, name):
    for slope in (None, 0.2):
        expected = torch.nn.init.calculate_gain(name, slope)
        assert nn.init.calculate_gain(name, slope) == pytest.approx(expected)


def test_a_generator_repeats_its_draws_and_an_empty_weight_is_fine():
    first, second = (
        nn.init.normal_(md.zeros(3), generator=md.Generator().manual_seed(1)) for _ in range(2)
    )
    assert first.tolist() == second.tolist() != [0, 0, 0]
    assert nn.init.kaiming_uniform_(md.zeros(3, 0)).shape == (3, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("limit", [0.5, 100])
@pytest.mark.parametrize("norm_type", [2, 1, "inf", None])
@pytest.mark.parametrize("scale", [1, 0, np.nan])
def test_clipping(torch, dtype, limit, norm_type, scale):
    def clip(T, *gradients):
        weights = [T.zeros_like(g, requires_grad=True) for g in (*gradients, gradients[0])]
        for weight, gradient in zip(weights, gradients, strict=False):  # the last has none
            weight.grad = gradient
        if norm_type is None:
            T.nn.utils.clip_grad_value_(iter(weights), limit)
            return gradients
        return T.nn.utils.clip_grad_norm_(iter(weights), limit, norm_type), *gradients

    arrays = [normal(2, 3) * scale, normal() * 0, normal(4) * abs(scale)]
    agree(torch, clip, *(np.asarray(a, dtype) for a in arrays), gradient=False)


def test_clipping_one_tensor_or_none():
    weight = md.zeros(2, requires_grad=True)
    assert nn.utils.clip_grad_norm_(weight, 1).item() == 0
    weight.grad = md.tensor([3.0, md.inf])
    with pytest.raises(md.GradientError, match="norm is inf"):
        nn.utils.clip_grad_norm_(weight, 1, error_if_nonfinite=True)
    assert weight.grad.tolist() == [3, md.inf]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.init.xavier_normal_(md.zeros(3)), "at least 2 axes"),
        (lambda: nn.init.normal_(nn.Linear(2, 2)), "such as layer.weight"),
        (lambda: nn.init.normal_(md.tensor([1])), "float tensor"),
        (lambda: nn.init.kaiming_normal_(md.zeros(2, 2), mode="in"), "not 'in'"),
        (lambda: nn.init.calculate_gain("ReLU"), "Did you mean 'relu'"),
        (lambda: nn.utils.clip_grad_norm_(nn.Linear(2, 2), 1), r"model.parameters\(\)"),
        (lambda: nn.utils.clip_grad_value_([], -1), "at least 0"),
    ],
)
def test_misuse_is_explained(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()


@pytest.mark.parametrize("side", [1, -1])
def test_trunc_normal_keeps_its_shape_far_into_a_tail(side):
    a, b = sorted([10 * side, 12 * side])
    draws = nn.init.trunc_normal_(md.zeros(4000), a=a, b=b).numpy() * side
    # Beyond z, the bell falls away about as exp(-z * x), whose mean and spread are both 1 / z.
    assert draws.min() >= 10
    np.testing.assert_allclose([draws.mean() - 10, draws.std()], 0.1, atol=0.02)
