"""One choice among several: the next token, or an agent's action."""

import math

import numpy as np

from minidl.core.errors import ShapeError
from minidl.distributions.distribution import Distribution, one_of, short_of_certain, times_log
from minidl.engine import Shape, Tensor, rules
from minidl.ops.creation import as_tensor


class Categorical(Distribution):
    """A position along the last axis of `probs`, or of `logits`, where -inf rules a choice out.

    >>> md.distributions.Categorical(logits=md.tensor([-md.inf, 0.0])).sample((3,))
    tensor([1, 1, 1])
    """

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = one_of(probs, logits)
        if not given.ndim or given.shape[-1] == 0:
            raise ShapeError(f"Categorical needs a last axis of choices, not {given.shape}.")
        super().__init__(given.shape[:-1], validate_args=validate_args)
        self._from_logits, self._choices = probs is None, given.shape[-1]
        self._shown = ("logits" if self._from_logits else "probs",)
        if self._from_logits:
            rule = "each row's largest logit must be finite"
            self._require(rule, lambda x: np.isfinite(x.max(-1, keepdims=True)), given)
            self._given = given.log_softmax(-1)
        else:
            rule = "probs must be finite and 0 or more (for raw scores, write logits=)"
            self._require(rule, lambda x: (x >= 0) & (x < np.inf), given)
            rule = "each row of probs must have a sum above 0"
            self._require(rule, lambda x: x.any(-1, keepdims=True), given)
            self._given = given / given.sum(-1, keepdim=True)

    @property
    def probs(self) -> Tensor:
        return self._given.softmax(-1) if self._from_logits else self._given

    @property
    def logits(self) -> Tensor:
        """The logarithms of the probabilities."""
        return self._given if self._from_logits else short_of_certain(self._given).log()

    @property
    def mode(self) -> Tensor:
        return self._given.argmax(-1)

    def outcomes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each choice's probability, its logarithm, and whether it is ruled out."""
        return self.probs, self.logits, self._given == (-math.inf if self._from_logits else 0)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        rows = self.probs.detach().reshape(math.prod(self.batch_shape), self._choices)
        return rows.multinomial(math.prod(sample_shape), replacement=True).T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_tensor(value)
        if self._given.spec.is_known:
            rule = f"each value must be a whole number from 0 to {self._choices - 1}"
            self._require(rule, lambda x: (x >= 0) & (x < self._choices) & (x % 1 == 0), value)
        shape = rules.broadcast_shapes(value.shape, self.batch_shape)
        chosen = value.long().expand(shape).unsqueeze(-1)
        return self.logits.expand(*shape, self._choices).gather(-1, chosen).squeeze(-1)

    def entropy(self) -> Tensor:
        return -times_log(self.probs, self.logits).sum(-1)
