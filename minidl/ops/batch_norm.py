"""Batch norm: shift and scale each channel to mean 0 and variance 1, across the whole batch.

It is two nodes. `batch_statistics` finds each channel's mean and variance, from the batch in
training and from the stored averages in eval mode. `batch_norm` applies them. So in training the
gradient reaches x by two paths: directly, and through the statistics that x helped to make.
"""

from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.errors import ArgumentError
from minidl.core.late import Mode
from minidl.core.op import op
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.ops.batch_statistics import (
    batch_statistics,
    other_axes,
    per_channel,
    require_channels,
    running_average,
    values_per_channel,
)
from minidl.ops.inplace import update_state
from minidl.ops.join import stack
from minidl.ops.summation import add_up
from minidl.ops.weights import as_data

__all__: list[str] = []


def _norm_spec(x: Spec, statistics: Spec, weight: Any, bias: Any, eps: float) -> Spec:
    require_channels(x, [weight, bias], first_operand=2)
    return x


@op(name="batch_norm", infer=_norm_spec, dtypes=dt.FLOATS, flops=lambda x, *_, **__: 3 * x.numel)
def _batch_norm(
    x: Array,
    statistics: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    /,
    eps: float = 1e-5,
) -> Any:
    """Give each channel mean 0 and variance 1, then scale by a weight and add a bias.

    >>> F.batch_norm(md.tensor([[10.0], [30.0]]), None, None, training=True)
    tensor([[-1.],
            [ 1.]])
    """
    out = x - per_channel(statistics[0], x)
    out *= per_channel(channel_scale.kernel(statistics, weight, eps), x)
    if bias is not None:
        out += per_channel(bias, x)
    return out


@_batch_norm.definition
def _(x: Tensor, statistics: Tensor, weight: Any, bias: Any, eps: float) -> Any:
    centred = x - per_channel(statistics[0], x)
    out = centred * per_channel(channel_scale(statistics, weight, eps), x)
    return out if bias is None else out + per_channel(bias, x)


@op(infer=lambda statistics, weight, eps: Spec(statistics.shape[1:], statistics.dtype))
def channel_scale(statistics: Array, weight: Array | None = None, /, eps: float = 1e-5) -> Any:
    """What batch norm multiplies each channel by: its weight over its standard deviation.

    >>> md.registry["channel_scale"](md.tensor([[7.0], [4.0]]), eps=0)
    tensor([0.5])
    """
    return (1 if weight is None else weight) / np.sqrt(statistics[1] + eps)


@channel_scale.definition
def _(statistics: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    return (1 if weight is None else weight) / (statistics[1] + eps).sqrt()


@op(
    infer=lambda incoming, x, statistics: Spec(x.shape[1:2], x.dtype),
    flops=lambda out, incoming, x, statistics: 3 * x.numel,
)
def channel_stretch(incoming: Array, x: Array, statistics: Array, /) -> Any:
    """How the loss would change if each channel were stretched about its mean.

    >>> x, statistics = md.tensor([[1.0], [5.0]]), md.tensor([[3.0], [4.0]])
    >>> md.registry["channel_stretch"](md.tensor([[0.0], [1.0]]), x, statistics)
    tensor([2.])
    """
    terms = x - per_channel(statistics[0], x)
    terms *= incoming
    return add_up(terms, other_axes(x), keepdims=False)


@channel_stretch.definition
def _(incoming: Tensor, x: Tensor, statistics: Tensor) -> Any:
    return (incoming * (x - per_channel(statistics[0], x))).sum(other_axes(x))


@_batch_norm.gradient("x")
def _(grad: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Any:
    """With the statistics held still, each value was only shifted and scaled."""
    return grad * per_channel(channel_scale(statistics, weight, eps), grad)


@_batch_norm.gradient("statistics")
def _(grad: Tensor, x: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    """A higher mean lowers the whole channel, and a higher variance squeezes it."""
    squeeze = channel_stretch(grad, x, statistics) / (2 * (statistics[1] + eps))
    return stack([grad.sum(other_axes(x)), squeeze]) * -channel_scale(statistics, weight, eps)


@_batch_norm.gradient("weight")
def _(grad: Tensor, x: Tensor, statistics: Tensor, eps: float) -> Tensor:
    """Each weight multiplied all the normalised values of its channel."""
    return channel_stretch(grad, x, statistics) * channel_scale(statistics, None, eps)


@_batch_norm.gradient("bias")
def _(grad: Tensor) -> Tensor:
    """Each bias was added to all the values of its channel, so their gradients add up."""
    return grad.sum(other_axes(grad))


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool | Mode = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel: in training by the batch's statistics, which also update the
    running ones, and otherwise by the running ones."""
    if (running_mean is None) != (running_var is None):
        raise ArgumentError("batch_norm takes both running_mean and running_var, or neither.")
    input = as_data(input, running_mean, weight)
    statistics = batch_statistics(input, running_mean, running_var, training=training)
    out = _batch_norm(input, statistics, weight, bias, eps=eps)
    if training is not False and running_mean is not None and running_var is not None:
        count = values_per_channel(input)
        for row, buffer in enumerate([running_mean, running_var]):
            average = running_average(buffer, statistics, momentum, row, count, training)
            update_state(buffer, average, out)
    return out
