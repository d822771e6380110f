"""Norms for images that look at one example at a time, and so work with any batch size.

Group norm is layer norm over each group of channels. Instance norm has one channel a group.
"""

import math
from typing import Any

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.runtime_attributes import Mode
from minidl.engine import Tensor
from minidl.nn.normalization import ChannelNorm, Norm
from minidl.ops.compare import where
from minidl.ops.join import stack
from minidl.ops.layers.batch_norm import is_training, per_channel, require_channels, running_average
from minidl.ops.layers.layer_norm import layer_norm
from minidl.ops.layers.weights import as_data

__all__ = ["GroupNorm", "InstanceNorm1d", "InstanceNorm2d"]


def _with_channels(name: str, input: Tensor, *vectors: Tensor | None) -> Tensor:
    x: Tensor = as_data(input, *vectors)
    try:
        require_channels(x.spec, [None if v is None else v.spec for v in vectors], first_operand=1)
    except ShapeError as error:
        raise ShapeError(f"{name} was given {x.shape}. {error}") from None
    return x


def _scaled_and_shifted(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * per_channel(weight, x)
    return x if bias is None else x + per_channel(bias, x)


def require_groups(channels: Any, groups: int) -> None:
    if groups < 1 or (isinstance(channels, int) and channels % groups):
        raise ShapeError(f"{channels} channels cannot be divided into {groups} equal groups.")


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give each group of an example's channels mean 0 and variance 1, then scale and shift."""
    x = _with_channels("group_norm", input, weight, bias)
    require_groups(x.shape[1], num_groups)
    size = x.shape[1] // num_groups * math.prod(x.shape[2:])
    groups = layer_norm(x.reshape(x.shape[0], num_groups, size), size, eps=eps)
    return _scaled_and_shifted(engine.unlink(groups.reshape(x.shape)), weight, bias)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool | Mode = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Give each channel of each example mean 0 and variance 1, then scale and shift."""
    x = _with_channels("instance_norm", input, running_mean, running_var, weight, bias)
    count, training = math.prod(x.shape[2:]), use_input_stats
    if x.ndim < 3 or (count == 1 and training is True):
        raise ShapeError(f"instance_norm needs more than one value a channel, not {x.shape}.")
    if running_mean is None or running_var is None:
        if training is not True or running_mean is not running_var:
            raise ArgumentError("instance_norm needs both a running_mean and a running_var here.")
        return _scaled_and_shifted(layer_norm(x, x.shape[2:], eps=eps), weight, bias)

    pixels = tuple(range(2, x.ndim))
    own = stack([x.mean(pixels), x.var(pixels, correction=0)])  # (2, batch, channels)
    stored = stack([running_mean, running_var]).detach().unsqueeze(1)
    used = where(is_training(training=training), own, stored)
    mean, variance = used.reshape(*own.shape, *[1] * len(pixels))
    out = _scaled_and_shifted((x - mean) * (variance + eps).rsqrt(), weight, bias)
    if training is not False and x.shape[0] != 0:
        for row, buffer in enumerate([running_mean, running_var]):
            average = running_average(buffer, own.mean(1), momentum, row, count, training)
            engine.update_state(buffer, average, out)
    return out


class GroupNorm(Norm):
    """Normalise each example within groups of channels. It does the same in eval mode.

    >>> nn.GroupNorm(2, 4)(md.tensor([[1.0, 3.0, 10.0, 30.0]])).detach()
    tensor([[-1.,  1., -1.,  1.]])
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        require_groups(num_channels, num_groups)
        super().__init__((num_channels,), affine, bias, eps, device=device, dtype=dtype)
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def forward(self, x: Tensor) -> Tensor:
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        affine = f"affine={self.affine}, bias={self.bias is not None}"
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, {affine}"


class _InstanceNorm(ChannelNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(num_features, *settings, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        x = as_data(x, self.weight, self.running_mean)
        if x.ndim not in self._ranks:
            raise ShapeError(f"{type(self).__name__} takes {self._layout}, not {x.shape}.")
        is_batched = x.ndim == self._ranks[-1]
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        training = self._mode_for(x) if self.track_running_stats else True
        batch = x if is_batched else x.unsqueeze(0)
        out = instance_norm(batch, *tensors, training, self.momentum or 0.0, self.eps)
        return out if is_batched else engine.unlink(out.squeeze(0))


class InstanceNorm1d(_InstanceNorm):
    """Normalise each channel of each signal by itself."""

    _ranks, _layout = (2, 3), "([batch,] channels, length)"


class InstanceNorm2d(_InstanceNorm):
    """Normalise each channel of each image by itself, which removes its contrast.

    >>> nn.InstanceNorm2d(1)(md.tensor([[[10.0, 30.0]]]))
    tensor([[[-1.,  1.]]])
    """

    _ranks, _layout = (3, 4), "([batch,] channels, height, width)"
