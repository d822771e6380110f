"""Random tensors: their distributions, their seeds, and PyTorch's shapes and dtypes."""

import math

import numpy as np
import pytest

import minidl as md
from tests.peers import agree

COUNT = 20_000
DRAWS = [
    lambda T, **g: T.rand(2, 30, **g),
    lambda T, **g: T.randn(size=(30,), dtype=T.double, **g),
    lambda T, **g: T.randn(30, dtype=T.cfloat, **g),
    lambda T, **g: T.randint(100, (30,), **g),
    lambda T, **g: T.randint(low=-5, high=5, size=(30,), dtype=T.float, **g),
    lambda T, **g: T.randperm(30, **g),
    lambda T, **g: T.normal(0, 1, (30,), **g),
    lambda T, **g: T.normal(T.zeros(30).double(), 2, **g),
    lambda T, **g: T.bernoulli(T.full((60,), 0.5), **g),
    lambda T, **g: T.multinomial(T.ones(2, 30), 9, **g),
    lambda T, **g: T.ones(30).multinomial(num_samples=40, replacement=True, **g),
    lambda T, **g: T.empty(30).uniform_(-1, 1, **g),
    lambda T, **g: T.empty(30).double().normal_(std=2, **g),
    lambda T, **g: T.empty(60).long().bernoulli_(0.5, **g),
    lambda T, **g: T.empty(30).random_(9, **g),
    lambda T, **g: T.rand_like(T.ones(30).double(), **g),
    lambda T, **g: T.randn_like(T.ones(30).long(), dtype=T.float, **g),
    lambda T, **g: T.randint_like(T.ones(30), 9, **g),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_shape_and_dtype_are_pytorchs(torch, draw):
    agree(torch, lambda T: T.zeros_like(draw(T)))


@pytest.mark.parametrize("draw", DRAWS)
def test_a_seed_repeats_the_draw_and_a_generator_keeps_to_itself(draw):
    md.manual_seed(7)
    first, second = draw(md), draw(md)
    md.manual_seed(7)
    own = [draw(md, generator=md.Generator().manual_seed(1)) for _ in range(2)]
    assert md.equal(*own)
    assert md.equal(draw(md), first)
    assert not md.equal(first, second)


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (lambda: md.rand(COUNT), 0.5, 1 / 12),
        (lambda: md.randn(COUNT), 0, 1),
        (lambda: md.randn(COUNT, dtype=md.cdouble), 0, 1),
        (lambda: md.randint(2, 6, (COUNT,)), 3.5, 15 / 12),
        (lambda: md.normal(3, md.full((COUNT,), 2.0)), 3, 4),
        (lambda: md.bernoulli(md.full((COUNT,), 0.2)), 0.2, 0.16),
        (lambda: md.empty(COUNT).uniform_(-1, 3), 1, 16 / 12),
        (lambda: md.empty(COUNT).normal_(1, 0.1), 1, 0.01),
    ],
)
def test_mean_and_variance(draw, mean, variance):
    values = draw().numpy()
    assert abs(values.mean() - mean) < 4 * math.sqrt(variance / COUNT)
    assert values.var() == pytest.approx(variance, rel=0.05)


def test_multinomial_follows_its_weights():
    weights = md.tensor([1.0, 0.0, 3.0, 6.0])
    repeated = md.multinomial(weights, COUNT, replacement=True)
    pairs = md.multinomial(weights.expand(COUNT, 4), 2)
    for drawn in (repeated, pairs[:, 0]):
        np.testing.assert_allclose(drawn.bincount() / COUNT, weights / 10, atol=0.015)
    after_the_likeliest = pairs[pairs[:, 0] == 3, 1]
    shares = after_the_likeliest.bincount() / len(after_the_likeliest)
    np.testing.assert_allclose(shares, [0.25, 0, 0.75], atol=0.015)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: md.rand(2, dtype=md.long), "use randint"),
        (lambda: md.randint(3, 3, (1,)), "less than high"),
        (lambda: md.randint(0, 3), "needs a size"),
        (lambda: md.randint(0, 300, (1,), dtype=md.uint8), "cannot hold"),
        (lambda: md.normal(0, -1, (1,)), "at least 0"),
        (lambda: md.bernoulli(md.tensor([1.5])), "from 0 to 1"),
        (lambda: md.multinomial(md.tensor([-1.0, 2.0]), 1), "softmax"),
        (lambda: md.multinomial(md.tensor([math.nan]), 1), "NaN"),
        (lambda: md.multinomial(md.tensor([0.0, 1.0]), 2), "too few"),
        (lambda: md.multinomial(md.zeros(2), 1, True), "too few"),
        (lambda: md.ones(1).uniform_(1, 0), "above"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()
