"""Layers that keep activations at mean 0 and variance 1: for each example, or for each channel."""

from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import DTypeError, ShapeError
from minidl.engine import Shape, Tensor, dt, rules
from minidl.nn import init
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.ops.creation import ones, tensor, zeros
from minidl.ops.layers.batch_norm import batch_norm, is_training
from minidl.ops.layers.layer_norm import as_last_axes, layer_norm
from minidl.ops.layers.weights import as_data, require_shape

__all__ = ["BatchNorm1d", "BatchNorm2d", "LayerNorm", "RMSNorm"]


class Norm(Module):
    """After normalising, a learned weight and bias can restore any mean and variance."""

    def __init__(self, shape: Shape, affine: bool, bias: bool, eps: Any, **like: Any) -> None:
        super().__init__()
        self.eps = eps
        scale, shift = Parameter(ones(shape, **like)), Parameter(zeros(shape, **like))
        self.register_parameter("weight", scale if affine else None)
        self.register_parameter("bias", shift if affine and bias else None)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(Norm):
    """Normalise each example over its last axes. It does the same in training and in eval mode.

    >>> nn.LayerNorm(2)(md.tensor([[10.0, 30.0]])).detach()
    tensor([[-1.,  1.]])
    """

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = as_last_axes(normalized_shape)
        super().__init__(shape, elementwise_affine, bias, eps, device=device, dtype=dtype)
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}, bias={self.bias is not None}"
        return f"{self.normalized_shape}, eps={self.eps}, {affine}"


def rms_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide the last axes by their root mean square, then scale by a weight."""
    x, shape = as_data(input, weight), as_last_axes(normalized_shape)
    if x.dtype not in dt.FLOATS:
        raise DTypeError(f"rms_norm takes floats, not {x.dtype}. Call .float() on the data.")
    problem = f"rms_norm normalises over last axes of {shape}, but the data is {x.shape}."
    if not 0 < len(shape) <= x.ndim:
        raise ShapeError(problem)
    for size, wanted in zip(x.shape[-len(shape) :], shape, strict=True):
        rules.same_size(size, wanted, problem)
    require_shape("weight", None if weight is None else weight.spec, shape, 1, against=(0, 0))
    mean_square = (x * x).mean(tuple(range(-len(shape), 0)), keepdim=True)
    out: Tensor = x * (mean_square + (np.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return out if weight is None else (out * weight).to(x.dtype)


class RMSNorm(Norm):
    """LayerNorm without the centring and the bias, as in Llama. By default, eps is the dtype's.

    >>> nn.RMSNorm(2)(md.tensor([[1.0, 7.0]])).detach()
    tensor([[0.2, 1.4]])
    """

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = as_last_axes(normalized_shape)
        super().__init__(shape, elementwise_affine, False, eps, device=device, dtype=dtype)
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}"
        return f"{self.normalized_shape}, eps={self.eps}, {affine}"


class ChannelNorm(Norm):
    """A norm with one weight a channel, which can keep running statistics for eval mode."""

    _ranks: tuple[int, ...]
    _layout: str

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, eps, device=device, dtype=dtype)
        self.num_features, self.momentum, self.affine = num_features, momentum, affine
        self.track_running_stats = track_running_stats
        buffers = {
            "running_mean": zeros(num_features, dtype=dtype),
            "running_var": ones(num_features, dtype=dtype),
            "num_batches_tracked": tensor(0),
        }
        for name, start in buffers.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(ChannelNorm):
    def forward(self, x: Tensor) -> Tensor:
        x = as_data(x, self.weight, self.running_mean)
        if x.ndim not in self._ranks:
            raise ShapeError(
                f"{type(self).__name__} takes {self._layout}, not {x.shape}.{self._advice(x)}"
            )
        running, affine = (self.running_mean, self.running_var), (self.weight, self.bias)
        if self.running_mean is None or (not self.track_running_stats and self.training):
            return batch_norm(x, None, None, *affine, training=True, eps=self.eps)
        training = self._mode_for(x)
        if training is False:
            return batch_norm(x, *running, *affine, training=False, eps=self.eps)
        seen = self.num_batches_tracked + (
            1 if training is True else is_training(training=training)
        )
        # With no momentum, the running statistics are the plain average over all batches.
        momentum = 1 / seen.to(x.dtype) if self.momentum is None else self.momentum
        out = batch_norm(x, *running, *affine, training, momentum, self.eps)
        engine.update_state(self.num_batches_tracked, seen, out)
        return out

    def _advice(self, x: Tensor) -> str:
        if x.ndim + 1 == self._ranks[0] and x.shape[0] == self.num_features:
            return " Is the batch axis missing? Add it with .unsqueeze(0)."
        if x.ndim in (2, 3, 4) and x.shape[1] == self.num_features:
            return f" For this data, use BatchNorm{2 if x.ndim == 4 else 1}d."
        return ""


class BatchNorm1d(_BatchNorm):
    """Normalise each feature across the batch. In eval mode, use the averages seen in training.

    >>> nn.BatchNorm1d(1)(md.tensor([[10.0], [30.0]])).detach()
    tensor([[-1.],
            [ 1.]])
    """

    _ranks, _layout = (2, 3), "(batch, features) or (batch, channels, length)"


class BatchNorm2d(_BatchNorm):
    """Normalise each channel across all pixels of the batch. In eval mode, use stored averages.

    >>> nn.BatchNorm2d(3)(md.ones(2, 3, 8, 8)).shape
    (2, 3, 8, 8)
    """

    _ranks, _layout = (4,), "(batch, channels, height, width)"
