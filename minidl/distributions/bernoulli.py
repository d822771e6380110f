"""The toss of a bent coin."""

import math

from minidl.distributions.distribution import Distribution, one_of, short_of_certain, times_log
from minidl.engine import Shape, Tensor
from minidl.nn.functional import logsigmoid
from minidl.ops.creation import as_tensor
from minidl.ops.join import stack


class Bernoulli(Distribution):
    """1 with probability `probs`, which is the sigmoid of `logits`, and otherwise 0.

    >>> md.distributions.Bernoulli(logits=md.tensor([0.0, -900.0])).entropy()
    tensor([ 0.6931, -0.    ])
    """

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._given, self._from_logits = one_of(probs, logits), probs is None
        self._shown = ("logits" if self._from_logits else "probs",)
        super().__init__(self._given.shape, validate_args=validate_args)
        if self._from_logits:
            self._require("each logit must be a number", lambda x: x == x, self._given)
        else:
            rule = "probs must lie from 0 to 1 (for raw scores, write logits=)"
            self._require(rule, lambda x: (x >= 0) & (x <= 1), self._given)

    @property
    def probs(self) -> Tensor:
        return self._given.sigmoid() if self._from_logits else self._given

    mean = probs

    @property
    def logits(self) -> Tensor:
        """The logarithm of the odds."""
        if self._from_logits:
            return self._given
        probs = short_of_certain(self._given)
        return probs.log() - (-probs).log1p()

    @property
    def mode(self) -> Tensor:
        probs = self.probs
        return (probs > 0.5).to(probs.dtype).masked_fill(probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def outcomes(self) -> tuple[Tensor, Tensor, Tensor]:
        """For 0 and for 1, on a last axis: its probability, logarithm, and if it is ruled out."""
        logits = self.logits
        both = stack([-logits, logits], -1)
        if self._from_logits:
            return both.sigmoid(), logsigmoid(both), both == -math.inf
        probs = stack([1 - self._given, self._given], -1)
        return probs, logsigmoid(both), probs == 0

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        value, logits = as_tensor(value, self._given.dtype), self.logits
        self._require("each value must be 0 or 1", lambda x: (x == 0) | (x == 1), value)
        return times_log(value, logsigmoid(logits)) + times_log(1 - value, logsigmoid(-logits))

    def entropy(self) -> Tensor:
        probs, logs, _ = self.outcomes()
        return -times_log(probs, logs).sum(-1)
