"""The checks of lesson 16: generating images."""

import math

import numpy as np

from minidl import manual_seed, rand, randn, tensor
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like, require, written
from minidl.engine import Tensor

_DRAWS = 40_000  # enough to measure a mean or a spread to about 1%


def _many_draws(draw_code: Answer, mean: float, spread: float) -> dict[str, float]:
    """Any random numbers are right, so compare what they are like, and not what they are."""
    manual_seed(0)
    means, spreads = (tensor(np.full((_DRAWS, 2), n), requires_grad=True) for n in (mean, spread))
    codes = written(draw_code(means, spreads))
    is_like_mean = isinstance(codes, Tensor) and codes.shape == means.shape
    require(is_like_mean, "The result should be a tensor with the shape of `mean`.")
    if codes.requires_grad:
        codes.sum().backward()
    to_mean, to_spread = (0.0 if x.grad is None else x.grad.numpy() for x in (means, spreads))
    first, second = codes.numpy().T
    return {
        "the mean of many draws": float(first.mean()),
        "the spread of many draws": float(first.std()),
        "the spread of the gap between a code's two numbers": float((first - second).std()),
        "the slope for `mean`": float(np.mean(to_mean)),
        "the typical size of the slope for `spread`": float(np.mean(np.square(to_spread)) ** 0.5),
    }


@exercise("draw-code")
def _(draw_code: Answer) -> None:
    """The draws have the right mean and spread, and a gradient reaches both."""
    shared = "Each number needs noise of its own. What shape has yours?"
    expect_like(
        draw_code,
        lambda mean, spread: mean + spread * randn(*mean.shape),
        inputs=[(3.0, 2.0), (-1.0, 0.5)],
        mistakes=[
            (lambda m, s: m + s * randn(1), shared),
            (lambda m, s: m + s * randn(2), shared),
            (lambda m, s: m + s * randn(len(m), 1), shared),
            (
                lambda m, s: m + s * rand(*m.shape),
                "`rand` draws evenly from 0 to 1. You want `randn`, with an n.",
            ),
            (
                lambda m, s: (m + randn(*m.shape)) * s,
                "The mean is multiplied by the spread too. Stretch the noise first, then move it.",
            ),
            (
                lambda m, s: m + s * s * randn(*m.shape),
                "`spread` is a standard deviation, so it needs no squaring.",
            ),
            (
                lambda m, s: m + s.sqrt() * randn(*m.shape),
                "`spread` is a standard deviation already, so it needs no root.",
            ),
            (
                lambda m, s: m + s.exp() * randn(*m.shape),
                "`spread` is not a logarithm: `cloud` has taken the `exp` already.",
            ),
            (
                lambda m, s: (m + s * randn(*m.shape)).detach(),
                "The draws are right, but no gradient gets back through them. Draw plain noise, "
                "and bring in `mean` and `spread` by arithmetic.",
            ),
        ],
        by=_many_draws,
        tolerance=0.05,
    )


def _mixed(clean: Tensor, noise: Tensor, level: Tensor | float) -> Tensor:
    return (1 - level) * clean + level * noise


@exercise("add-noise")
def _(add_noise: Answer) -> None:
    """Each picture has its own level, even where the batch is as long as a row of pixels."""
    inputs = []
    for shape in [(2, 1, 1, 2), (3, 1, 2, 2), (2, 3, 2, 2)]:
        counting = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
        levels = [0.25, 1.0, 0.0][: shape[0]]
        inputs.append((tensor(counting + 1), tensor(-4 - counting % 3), tensor(levels)))
    misplaced = "Broadcasting lines shapes up from the right, so your levels meet the {}."
    expect_like(
        add_noise,
        lambda clean, noise, levels: _mixed(clean, noise, levels.reshape(-1, 1, 1, 1)),
        inputs,
        mistakes=[
            (_mixed, misplaced.format("columns of pixels")),
            (lambda c, n, at: _mixed(c, n, at[:, None]), misplaced.format("rows of pixels")),
            (lambda c, n, at: _mixed(c, n, at[:, None, None]), misplaced.format("channels")),
            (
                lambda c, n, at: _mixed(n, c, at.reshape(-1, 1, 1, 1)),
                "That is the wrong way round: level 0 is the clean picture.",
            ),
            (
                lambda c, n, at: c + n * at.reshape(-1, 1, 1, 1),
                "The picture must fade as the noise grows. At level 1, none of it is left.",
            ),
            (
                lambda c, n, at: _mixed(c.flatten(1), n.flatten(1), at[:, None]),
                "The numbers are right. Now give them the shape of `clean` again.",
            ),
        ],
    )


@exercise("step-down")
def _(step_down: Answer) -> None:
    """With a perfect guess, this lands exactly on the mixture at the new level."""
    noisy, guess = tensor([[2.0, -1]]), tensor([[1.0, 0.5]])
    expect_like(
        step_down,
        lambda noisy, guess, level, new_level: _mixed(guess, noisy, new_level / level),
        inputs=[(noisy, guess, *levels) for levels in [(0.5, 0.25), (1.0, 0.75), (0.8, 0.0)]],
        mistakes=[
            (
                lambda x, g, _, new: _mixed(g, x, new),
                "You use `noisy` as the noise, but below level 1 some of it is picture. Solve the "
                "mixture for the noise first.",
            ),
            (
                lambda x, g, old, new: _mixed(g, x - (1 - old) * g, new),
                "With the picture taken away, what is left is `level * noise`. Divide by `level`.",
            ),
            (
                lambda x, g, old, new: _mixed(g, (x - g) / old, new),
                "`noisy` holds only `1 - level` of the picture, so take only that much away.",
            ),
            (
                lambda x, g, old, new: x + (g - x) * (old - new),
                "The whole way to the guess is `level` long, not 1. What share of it is this step?",
            ),
            (
                lambda x, g, old, new: _mixed(x, g, new / old),
                "That is the wrong way round: at a `new_level` of 0, only the guess is left.",
            ),
            (
                lambda x, g, old, _: (x - (1 - old) * g) / old,
                "That is the noise. Now mix it with the guess, at the new level.",
            ),
        ],
    )
