"""The KL divergence of p from q: the mean of log p(x) - log q(x), over draws x from p.

It is 0 only if the two are the same. Each pair of kinds has its own formula.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from minidl.core.errors import ShapeError
from minidl.distributions.bernoulli import Bernoulli
from minidl.distributions.categorical import Categorical
from minidl.distributions.distribution import Distribution
from minidl.distributions.normal import Normal
from minidl.distributions.uniform import Uniform
from minidl.engine import Tensor
from minidl.ops.compare import where

Formula = TypeVar("Formula", bound=Callable[[Any, Any], Tensor])

_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """A decorator that gives `kl_divergence` its formula for two kinds of distribution."""

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """How much more surprising draws from p are to someone who expects q.

    >>> Normal = md.distributions.Normal
    >>> md.distributions.kl_divergence(Normal(1.0, 1.0), Normal(0.0, 1.0))
    tensor(0.5)
    """
    for kinds in ((a, b) for a in type(p).__mro__ for b in type(q).__mro__):
        if kinds in _FORMULAS:
            return _FORMULAS[kinds](p, q)
    raise NotImplementedError(
        f"kl_divergence has no formula for a {type(p).__name__} and a {type(q).__name__}. It takes "
        "two distributions; for tensors of log-probabilities, use F.kl_div."
    )


@register_kl(Normal, Normal)
def _(p: Normal, q: Normal) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + shift.square() - 1) / 2 - ratio.log()


@register_kl(Categorical, Categorical)
@register_kl(Bernoulli, Bernoulli)
def _(p: Categorical | Bernoulli, q: Categorical | Bernoulli) -> Tensor:
    (probs, log_p, _), (_, log_q, ruled_out) = p.outcomes(), q.outcomes()
    if log_p.spec.is_known and log_q.spec.is_known and log_p.shape[-1] != log_q.shape[-1]:
        raise ShapeError(f"p has {log_p.shape[-1]} choices, but q has {log_q.shape[-1]}.")
    # The infinities go before any arithmetic. Afterwards, they would leave NaN in the gradient.
    skipped = (probs == 0) | ruled_out
    terms = probs * (where(skipped, 0, log_p) - where(skipped, 0, log_q))
    return where(ruled_out & (probs > 0), math.inf, terms).sum(-1)


@register_kl(Uniform, Uniform)
def _(p: Uniform, q: Uniform) -> Tensor:
    return where((p.low < q.low) | (p.high > q.high), math.inf, q.entropy() - p.entropy())


@register_kl(Uniform, Normal)
def _(p: Uniform, q: Normal) -> Tensor:
    mean_square = (p.variance + (p.mean - q.loc).square()) / q.variance
    return q.entropy() - p.entropy() + (mean_square - 1) / 2


@register_kl(Normal, Uniform)
def _(p: Normal, q: Uniform) -> Tensor:
    return (p.loc + q.low).detach().fill_(math.inf)  # a bell curve reaches outside any range
