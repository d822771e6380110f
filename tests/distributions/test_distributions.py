"""Distributions: against PyTorch, at the extremes, and inside graphs."""

import math

import numpy as np
import pytest

import minidl as md
from minidl.distributions import Bernoulli, Categorical, Normal, Uniform, kl_divergence
from tests.cases import normal, positive
from tests.everywhere import assert_works_everywhere
from tests.peers import agree

INF = math.inf
MASKED = np.array([[0.3, -INF, 1.0], [-INF, -INF, 2.0]])
CHOICES, COINS = np.array([[2], [0], [2]]), np.array([[0.0], [1.0]])
# (kind, parameters, a value for log_prob)
KINDS = [
    ("Normal", {"loc": normal(2, 3), "scale": positive(3)}, normal(4, 1, 3)),
    ("Normal", {"loc": normal(3).astype("float32"), "scale": 2}, normal().astype("float32")),
    ("Uniform", {"low": -positive(2, 1), "high": positive(3)}, np.array([-0.5, 0.0, 0.4])),
    ("Categorical", {"logits": normal(2, 3)}, CHOICES),
    ("Categorical", {"logits": normal(3) * 30}, np.array(1)),
    ("Categorical", {"logits": MASKED}, np.array([0, 2])),
    ("Categorical", {"probs": positive(2, 3)}, CHOICES),
    ("Categorical", {"probs": np.array([0.0, 0.25, 0.75], "float32")}, CHOICES),
    ("Bernoulli", {"logits": normal(3) * 5}, COINS),
    ("Bernoulli", {"probs": np.array([0.0, 0.3, 0.5, 1.0])}, COINS),
]
every_kind = pytest.mark.parametrize(("kind", "parameters", "value"), KINDS)


def made(T, kind, names, tensors):
    return getattr(T.distributions, kind)(**dict(zip(names, tensors, strict=True)))


@every_kind
def test_values_and_gradients_match_pytorch(torch, kind, parameters, value):
    extras = {"Categorical": "probs mode", "Bernoulli": "probs logits mean variance mode"}

    def run(T, value, *tensors):
        d = made(T, kind, parameters, tensors)
        assert d.sample((5, 1)).shape == (5, 1, *d.batch_shape)
        facts = [getattr(d, name) for name in extras.get(kind, "mean stddev variance").split()]
        facts += [d.cdf(value)] if d.has_rsample else []
        return d.log_prob(value), d.entropy(), d.sample() * 0, *facts

    agree(torch, run, value, *parameters.values())


@pytest.mark.parametrize(
    ("p", "q"),
    [(0, 0), (2, 2), (2, 0), (0, 2), (3, 3), (3, 6), (6, 3), (5, 3), (3, 5), (8, 8), (9, 9)],
)
def test_kl_divergence_matches_pytorch(torch, p, q):
    (kind, first, _), (other, second, _) = KINDS[p], KINDS[q]

    def run(T, *xs):
        later = [x if kind == "Bernoulli" and p == 9 else x * 1.5 for x in xs[len(first) :]]
        pair = made(T, kind, first, xs[: len(first)]), made(T, other, second, later)
        return T.distributions.kl_divergence(*pair)

    has_gradient = 5 not in (p, q)  # with a mask PyTorch's is NaN
    agree(torch, run, *first.values(), *second.values(), gradient=has_gradient)


def test_a_masked_choice_is_as_if_it_were_not_there():
    def outcome(p, q):
        p, q = (md.tensor(x, requires_grad=True) for x in (p, q))
        d = Categorical(logits=p)
        total = kl_divergence(d, Categorical(logits=q)) + d.entropy() + d.log_prob(md.tensor(0))
        total.backward()
        assert not p.grad[2:].any() and not q.grad[2:].any()
        return total, p.grad[:2], q.grad[:2]

    expected = outcome([0.5, 1.0], [2.0, 0.0])
    for mask in (-INF, -1e9, md.finfo().min):
        md.testing.assert_close(outcome([0.5, 1.0, mask], [2.0, 0.0, mask]), expected)


def test_extreme_logits_stay_exact():
    logits = md.tensor([-INF, -1e4, 1e4, INF], requires_grad=True)
    d = Bernoulli(logits=logits)
    assert d.log_prob(md.ones(4)).tolist() == [-INF, -1e4, 0, 0]
    divergence = kl_divergence(d, Bernoulli(0.5))
    md.testing.assert_close(divergence, md.full((4,), math.log(2)))
    (d.entropy() + d.log_prob(d.sample()) + divergence).sum().backward()
    assert d.entropy().tolist() == logits.grad.tolist() == [0, 0, 0, 0]
    sure, wrong = (Categorical(logits=md.tensor([x, -x])) for x in (500.0, -500.0))
    assert kl_divergence(sure, wrong).item() == 1000


def test_draws_follow_the_distribution():
    for d in (Normal(md.tensor([1.0, -3.0]), 2), Uniform(-1, md.tensor([0, 5])), Bernoulli(0.2)):
        draws = d.sample((20_000,))
        found = draws.mean(0), draws.std(0)
        md.testing.assert_close(found, (d.mean, d.stddev), rtol=0, atol=0.05)
    d = Categorical(logits=md.tensor(MASKED))
    shares = md.nn.functional.one_hot(d.sample((100, 200)), 3).double().mean((0, 1))
    md.testing.assert_close(shares, d.probs, rtol=0.05, atol=0)


def test_only_rsample_passes_a_gradient():
    a, b = (md.tensor(x, requires_grad=True) for x in (1.0, 3.0))
    x = Normal(a, b).rsample()
    md.testing.assert_close(md.autograd.grad(x, [a, b]), (md.tensor(1.0), (x - a) / b))
    x = Uniform(a, b).rsample()
    md.testing.assert_close(md.autograd.grad(x, [a, b]), ((b - x) / 2, (x - a) / 2))
    assert not Normal(a, b).sample().requires_grad
    with pytest.raises(NotImplementedError, match="log_prob"):
        Bernoulli(logits=a).rsample()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Normal(0, md.tensor([1.0, -2.0])), "above 0, but one is -2"),
        (lambda: Normal(md.nan, 1), "loc must be a number"),
        (lambda: Normal(0, 1).sample(5), r"sample\(\(5,\)\)"),
        (lambda: Uniform(1, 1), "below its high"),
        (lambda: Uniform(0, 1).log_prob(md.tensor(2.0)), "from low to high"),
        (lambda: Categorical(md.tensor([1.0, -1.0])), "write logits="),
        (lambda: Categorical(md.zeros(2)), "sum above 0"),
        (lambda: Categorical(logits=md.full((2,), -INF)), "must be finite"),
        (lambda: Categorical(md.ones(2)).log_prob(md.tensor(0.5)), "whole number from 0 to 1"),
        (lambda: Categorical(), "either probs or logits"),
        (lambda: kl_divergence(Categorical(md.ones(1)), Categorical(md.ones(3))), "q has 3"),
        (lambda: Bernoulli(1.5), "write logits="),
        (lambda: Bernoulli(0.5).log_prob(md.tensor(0.5)), "0 or 1"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()


def test_the_checks_can_be_turned_off():
    assert Uniform(0, 1, validate_args=False).log_prob(md.tensor(2.0)).item() == -INF


@pytest.mark.parametrize(
    "make",
    [
        lambda x: Normal(x, x.exp()),
        lambda x: Uniform(x - 1, x.exp()),
        lambda x: Categorical(logits=x.masked_fill(md.tensor([True, False, False]), -INF)),
        lambda x: Categorical(x.exp()),
        lambda x: Bernoulli(logits=x),
        lambda x: Bernoulli(x.sigmoid()),
    ],
)
def test_in_the_stepper_a_graph_and_the_compiler(make):
    def loss(x):
        d = make(x)
        draws = d.rsample((2,)) if d.has_rsample else d.sample((2,))
        return d.log_prob(draws) + d.entropy() + kl_divergence(d, make(x * 0.9)).clamp(max=9)

    assert_works_everywhere(loss, md.randn(4, 3))
