"""Every number in a range, all equally likely."""

import math

from minidl.distributions.distribution import Distribution, as_parameters
from minidl.engine import Shape, Tensor
from minidl.ops.creation import as_tensor
from minidl.ops.random import rand


class Uniform(Distribution):
    """The numbers from `low` up to, but not including, `high`.

    >>> md.distributions.Uniform(0.0, 4.0).log_prob(md.tensor(1.0)).exp()
    tensor(0.25)
    """

    has_rsample = True
    _shown = ("low", "high")

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = as_parameters(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)
        self._require("each low must be below its high", lambda a, b: a < b, self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def stddev(self) -> Tensor:
        return (self.high - self.low) / math.sqrt(12)

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = rand(self._extended_shape(sample_shape), dtype=self.low.dtype)
        return self.low + (self.high - self.low) * noise

    def _require_inside(self, value: Tensor) -> None:
        tensors = as_tensor(value, self.low.dtype), self.low, self.high
        rule = "each value must lie from low to high"
        self._require(rule, lambda x, low, high: (low <= x) & (x <= high), *tensors)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require_inside(value)
        is_inside = (self.low <= value) & (self.high > value)
        return is_inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        """The chance that a draw is below each value."""
        self._require_inside(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
