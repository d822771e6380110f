"""Batch norm: shift and scale each channel to mean 0 and variance 1, across the whole batch.

It is two nodes. `batch_statistics` finds each channel's mean and variance, from the batch in
training and from the stored averages in eval mode. `batch_norm` applies them. So in training the
gradient reaches x by two paths: directly, and through the statistics that x helped to make.
"""

import math
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.runtime_attributes import Mode
from minidl.engine import Array, Shape, Spec, Tensor, dt, op, rules
from minidl.ops.compare import keep_where, where
from minidl.ops.join import stack
from minidl.ops.layers.weights import as_data, require_one_dtype
from minidl.ops.reduce.summation import add_up

__all__: list[str] = []


def other_axes(x: Any) -> Shape:
    """Every axis but the channels'."""
    return (0, *range(2, x.ndim))


def values_per_channel(x: Any) -> Any:
    return math.prod(x.shape[axis] for axis in other_axes(x))


def per_channel(values: Any, x: Any) -> Any:
    """One number a channel, in the shape that broadcasts against x."""
    return values if x.ndim == 2 else values.reshape(values.shape[0], *[1] * (x.ndim - 2))


def require_channels(x: Spec, vectors: list[Spec | None], first_operand: int) -> None:
    if x.ndim < 2:
        raise ShapeError("It takes (batch, channels, ...). Is the batch axis missing?")
    given = [vector for vector in vectors if vector is not None]
    for operand, vector in enumerate(given, start=first_operand):
        if vector.ndim != 1:
            raise ShapeError(f"The layer's tensors need one number a channel, not {vector.shape}.")
        (channels,) = vector.shape
        problem = f"The layer has {channels} channels, but the data's axis 1 has {x.shape[1]}."
        if x.shape[-1] == channels:
            order = (0, x.ndim - 1, *range(1, x.ndim - 1))
            problem += f" Are the channels last? Move them with .permute{order}."
        rules.same_size(x.shape[1], channels, problem, [(0, 1), (operand, 0)])
    require_one_dtype(x, *given)


@op(infer=lambda training: Spec((), dt.bool_))
def is_training(*, training: bool) -> Array:
    """The train-or-eval switch as a tensor, so that one graph can hold both branches.

    >>> md.registry["is_training"](training=False)
    tensor(False)
    """
    return np.array(training)


def _statistics_spec(x: Spec, mean: Spec | None, variance: Spec | None, training: Any) -> Spec:
    require_channels(x, [mean, variance], first_operand=1)
    if training is not True and None in (mean, variance):
        raise ArgumentError("In eval mode it needs a running_mean and a running_var.")
    return Spec((2, x.shape[1]), x.dtype)


@op(
    infer=_statistics_spec,
    dtypes=dt.FLOATS,
    constant=["running_mean", "running_var"],
    flops=lambda out, x, *_, **__: 4 * x.numel,
)
def batch_statistics(
    x: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    /,
    training: bool = True,
) -> Array:
    """Each channel's mean (row 0) and variance (row 1): the batch's, or in eval the stored ones.

    >>> md.registry["batch_statistics"](md.tensor([[1.0], [5.0]]))
    tensor([[3.],
            [4.]])
    """
    if not training:
        return np.array([running_mean, running_var])
    if values_per_channel(x) == 1:
        raise ShapeError(
            "In training it needs more than one value for each channel, since one has no spread. "
            "Call model.eval() to predict, or give the DataLoader drop_last=True.",
            [(0, 0)],
        )
    count = max(values_per_channel(x), 1)
    mean = add_up(x, other_axes(x), keepdims=False) / count
    squares = x - per_channel(mean, x)  # centre first: mean(x * x) - mean * mean cancels badly
    squares *= squares
    return np.array([mean, add_up(squares, other_axes(x), keepdims=False) / count])


@batch_statistics.definition
def _(x: Tensor, running_mean: Any, running_var: Any, training: Any) -> Tensor:
    mean = x.mean(other_axes(x))
    centred = x - per_channel(mean, x)
    found = stack([mean, (centred * centred).mean(other_axes(x))])
    if training is True:
        return found
    return where(is_training(training=training), found, stack([running_mean, running_var]).detach())


@batch_statistics.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, training: Any) -> Tensor | None:
    """Every value pulls on its channel's mean, and on the variance by how far out it lies."""
    return None if training is False else batch_statistics_grad(grad, x, out, training=training)


@op(infer=lambda incoming, x, statistics, training: x, flops=lambda out, *_, **__: 3 * out.numel)
def batch_statistics_grad(
    incoming: Array, x: Array, statistics: Array, /, training: bool = True
) -> Any:
    """Each value's share in the gradients of its channel's mean and variance. In eval mode, 0.

    >>> x, statistics = md.tensor([[1.0], [5.0]]), md.tensor([[3.0], [4.0]])
    >>> md.registry["batch_statistics_grad"](md.ones(2, 1), x, statistics)
    tensor([[-1.5],
            [ 2.5]])
    """
    if not training:
        return np.zeros_like(x)
    of_mean, of_variance = incoming / values_per_channel(x)
    out = x - per_channel(statistics[0], x)
    out *= per_channel(2 * of_variance, x)
    out += per_channel(of_mean, x)
    return out


@batch_statistics_grad.definition
def _(incoming: Tensor, x: Tensor, statistics: Tensor, training: Any) -> Tensor:
    shares, centred = incoming / values_per_channel(x), x - per_channel(statistics[0], x)
    pull = centred * per_channel(2 * shares[1], x) + per_channel(shares[0], x)
    return keep_where(pull, is_training(training=training))


@op(infer=rules.same_as_input, dtypes=dt.FLOATS, constant=["old", "statistics", "momentum"])
def running_average(
    old: Array, statistics: Array, momentum: Array, /, row: int, count: int, training: bool = True
) -> Any:
    """Move the stored mean (row 0) or variance (row 1) towards that of a batch of `count` values.
    Eval mode and an empty batch change nothing.

    >>> md.registry["running_average"](md.zeros(1), md.ones(2, 1), 0.25, row=0, count=8)
    tensor([0.25])
    """
    if not training or not count:
        return old
    # Values lie closer to their own mean than to the true one, so the variance is raised a little.
    new = statistics[1] * count / (count - 1) if row else statistics[0]
    share = float(momentum)
    return (1 - share) * old + share * new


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
            engine.update_state(buffer, average, out)
    return out
