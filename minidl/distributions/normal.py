"""The bell curve."""

import math

from minidl.distributions.distribution import Distribution, as_parameters
from minidl.engine import Shape, Tensor
from minidl.ops.creation import as_tensor
from minidl.ops.random import randn

_LOG_AREA = math.log(2 * math.pi) / 2  # of the area under exp(-z * z / 2)


class Normal(Distribution):
    """The bell curve with mean `loc` and standard deviation `scale`.

    >>> md.distributions.Normal(0.0, 1.0).log_prob(md.tensor(0.0))
    tensor(-0.9189)
    """

    has_rsample = True
    _shown = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = as_parameters(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)
        self._require("each loc must be a number", lambda x: x == x, self.loc)
        self._require("each scale must be above 0", lambda x: x > 0, self.scale)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + self.scale * noise

    def _standardised(self, value: Tensor) -> Tensor:
        self._require("each value must be a number", lambda x: x == x, as_tensor(value))
        return (value - self.loc) / self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardised(value).square() / 2 - self.scale.log() - _LOG_AREA

    def cdf(self, value: Tensor) -> Tensor:
        """The chance that a draw is below each value."""
        return (1 + (self._standardised(value) / math.sqrt(2)).erf()) / 2

    def entropy(self) -> Tensor:
        return self.scale.log() + (_LOG_AREA + 0.5)
