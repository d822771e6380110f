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
from minidl.engine import Array, Shape, Spec, Tensor, array_of, dt, op, rules, wrap
from minidl.ops.called import called
from minidl.ops.compare import keep_where, where
from minidl.ops.join import stack
from minidl.ops.layers.weights import as_data, require_one_dtype
from minidl.ops.reduce.summation import add_up

__all__: list[str] = []


def other_axes(x: Any) -> Shape:
    """Every axis but the channels'."""
    return (0,) if x.ndim == 2 else (0, *range(2, x.ndim))


def values_per_channel(x: Any) -> Any:
    return x.shape[0] * math.prod(x.shape[2:])


def per_channel(values: Any, x: Any) -> Any:
    """One number a channel, in the shape that broadcasts against x."""
    return values if x.ndim == 2 else values.reshape(values.shape[0], *[1] * (x.ndim - 2))


def _channel_dots(a: Array, b: Array) -> Any:
    """The sum of a * b for each channel. It may overwrite a."""
    if a.ndim == 4 and a.size and a.strides == b.strides and a.strides[0] == a.itemsize:
        # Stored batch-last, as a convolution leaves them, each row of pixels is one dot product.
        rows = (x.transpose(1, 2, 3, 0).reshape(*x.shape[1:3], -1) for x in (a, b))
        return np.vecdot(*rows).sum(1)
    a *= b
    return add_up(a, other_axes(a), keepdims=False)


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
    result="statistics",
    flops=lambda out, x, *_, **__: 4 * x.numel,
    fresh=True,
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
    count = values_per_channel(x)
    if count == 1:
        raise ShapeError(
            "In training it needs more than one value for each channel, since one has no spread. "
            "Call model.eval() to predict, or give the DataLoader drop_last=True.",
            [(0, 0)],
        )
    mean = add_up(x, other_axes(x), keepdims=False) / (count or 1)
    centred = x - per_channel(mean, x)  # centre first: mean(x * x) - mean * mean cancels badly
    return np.array([mean, _channel_dots(centred, centred) / (count or 1)])


@batch_statistics.definition
def _(x: Tensor, running_mean: Any, running_var: Any, training: Any) -> Tensor:
    mean = x.mean(other_axes(x))
    centred = x - per_channel(mean, x)
    found = stack([mean, (centred * centred).mean(other_axes(x))])
    if training is True:
        return found
    return where(is_training(training=training), found, stack([running_mean, running_var]).detach())


@batch_statistics.textbook
def _(x: Tensor, running_mean: Any, running_var: Any, training: Any) -> Tensor:
    if training is False:
        return stack([running_mean, running_var])
    return stack([x.mean(other_axes(x)), x.var(other_axes(x), correction=0)])


def _mean_and_deviation(x: Tensor, statistics: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """For the textbook's formulas."""
    mean, variance = per_channel(statistics[0], x), per_channel(statistics[1], x)
    return called("μ", mean), called("σ", (variance + eps).sqrt())


@batch_statistics.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, training: Any) -> Tensor | None:
    """Every value pulls on its channel's mean, and on the variance by how far out it lies."""
    return None if training is False else batch_statistics_grad(grad, x, out, training=training)


@op(
    infer=lambda incoming, x, statistics, training: x,
    flops=lambda out, *_, **__: 3 * out.numel,
    fresh=True,
)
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


@batch_statistics_grad.textbook
def _(incoming: Tensor, x: Tensor, statistics: Tensor, training: Any) -> Tensor:
    centred = x - called("μ", per_channel(statistics[0], x))
    of_mean, of_variance = per_channel(incoming[0], x), per_channel(incoming[1], x)
    pull: Tensor = (of_mean + 2 * centred * of_variance) / values_per_channel(x)
    return pull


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


@op(
    name="batch_norm",
    infer=_norm_spec,
    dtypes=dt.FLOATS,
    flops=lambda x, *_, **__: 3 * x.numel,
    fresh=True,
)
def _batch_norm(
    x: Array,
    statistics: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    /,
    eps: float = 1e-5,
) -> Any:
    """Centre each channel and divide by its deviation, then scale by a weight and add a bias.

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


@_batch_norm.textbook
def _(x: Tensor, statistics: Tensor, weight: Any, bias: Any, eps: float) -> Any:
    mean, deviation = _mean_and_deviation(x, statistics, eps)
    out = (x - mean) / deviation
    out = out if weight is None else out * per_channel(weight, x)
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
    return _channel_dots(x - per_channel(statistics[0], x), incoming)


@channel_stretch.definition
def _(incoming: Tensor, x: Tensor, statistics: Tensor) -> Any:
    return (incoming * (x - per_channel(statistics[0], x))).sum(other_axes(x))


# For a small layer, an op costs more than its arithmetic. So each gradient is a single one.


@op(infer=rules.same_as_input, dtypes=dt.FLOATS, flops=lambda out, *_, **__: out.numel, fresh=True)
def batch_norm_grad(
    incoming: Array, statistics: Array, weight: Array | None = None, /, eps: float = 1e-5
) -> Any:
    """The incoming gradient, times what batch norm multiplied each channel by.

    >>> md.registry["batch_norm_grad"](md.ones(1, 1), md.tensor([[7.0], [4.0]]), eps=0)
    tensor([[0.5]])
    """
    return incoming * per_channel(channel_scale.kernel(statistics, weight, eps), incoming)


@batch_norm_grad.definition
def _(incoming: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Any:
    return incoming * per_channel(channel_scale(statistics, weight, eps), incoming)


@batch_norm_grad.textbook
def _(incoming: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Any:
    scaled = incoming if weight is None else incoming * per_channel(weight, incoming)
    return scaled / _mean_and_deviation(incoming, statistics, eps)[1]


@op(
    infer=lambda incoming, x, statistics, weight, eps: statistics,
    dtypes=dt.FLOATS,
    flops=lambda out, incoming, *_, **__: 4 * incoming.numel,
    fresh=True,
)
def batch_norm_statistics_grad(
    incoming: Array, x: Array, statistics: Array, weight: Array | None = None, /, eps: float = 1e-5
) -> Any:
    """The gradient of each channel's mean (row 0) and variance (row 1).

    >>> x, statistics = md.tensor([[1.0], [5.0]]), md.tensor([[3.0], [4.0]])
    >>> md.registry["batch_norm_statistics_grad"](md.tensor([[0.0], [1.0]]), x, statistics, eps=0)
    tensor([[-0.5  ],
            [-0.125]])
    """
    squeeze = channel_stretch.kernel(incoming, x, statistics) / (2 * (statistics[1] + eps))
    both = np.array([add_up(incoming, other_axes(x), keepdims=False), squeeze])
    both *= -channel_scale.kernel(statistics, weight, eps)
    return both


@batch_norm_statistics_grad.definition
def _(incoming: Tensor, x: Tensor, statistics: Tensor, weight: Any, eps: float) -> Tensor:
    squeeze = channel_stretch(incoming, x, statistics) / (2 * (statistics[1] + eps))
    return stack([incoming.sum(other_axes(x)), squeeze]) * -channel_scale(statistics, weight, eps)


@batch_norm_statistics_grad.textbook
def _(incoming: Tensor, x: Tensor, statistics: Tensor, weight: Any, eps: float) -> Tensor:
    mean, deviation = _mean_and_deviation(x, statistics, eps)
    slopes = incoming if weight is None else called("dx̂", incoming * per_channel(weight, x))
    each = [slopes / deviation, slopes * (x - mean) / (2 * deviation**3)]
    return stack([-terms.sum(other_axes(x)) for terms in each])


@op(
    infer=lambda incoming, x, statistics, eps: Spec(x.shape[1:2], x.dtype),
    dtypes=dt.FLOATS,
    flops=lambda out, incoming, *_, **__: 3 * incoming.numel,
    fresh=True,
)
def batch_norm_weight_grad(
    incoming: Array, x: Array, statistics: Array, /, eps: float = 1e-5
) -> Any:
    """The gradient of batch norm's weight: the incoming one times normalised x, over a channel.

    >>> x, statistics = md.tensor([[1.0], [5.0]]), md.tensor([[3.0], [4.0]])
    >>> md.registry["batch_norm_weight_grad"](md.tensor([[0.0], [1.0]]), x, statistics, eps=0)
    tensor([1.])
    """
    return channel_stretch.kernel(incoming, x, statistics) / np.sqrt(statistics[1] + eps)


@batch_norm_weight_grad.definition
def _(incoming: Tensor, x: Tensor, statistics: Tensor, eps: float) -> Tensor:
    return channel_stretch(incoming, x, statistics) * channel_scale(statistics, None, eps)


@batch_norm_weight_grad.textbook
def _(incoming: Tensor, x: Tensor, statistics: Tensor, eps: float) -> Tensor:
    mean, deviation = _mean_and_deviation(x, statistics, eps)
    return (incoming * called("x̂", (x - mean) / deviation)).sum(other_axes(x))


@_batch_norm.gradient("x")
def _(grad: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Any:
    """With the statistics held still, each value was only shifted and scaled."""
    return batch_norm_grad(grad, statistics, weight, eps=eps)


@_batch_norm.gradient("statistics")
def _(grad: Tensor, x: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    """A higher mean lowers the whole channel, and a higher variance squeezes it."""
    return batch_norm_statistics_grad(grad, x, statistics, weight, eps=eps)


@_batch_norm.gradient("weight")
def _(grad: Tensor, x: Tensor, statistics: Tensor, eps: float) -> Tensor:
    """Each weight multiplied all the normalised values of its channel."""
    return batch_norm_weight_grad(grad, x, statistics, eps=eps)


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
            if statistics.is_symbolic or type(momentum) is not float:
                average = running_average(buffer, statistics, momentum, row, count, training)
            else:  # only a graph needs this as a node, and the kernel alone is much quicker
                arrays = array_of(buffer), array_of(statistics)
                with np.errstate(all="ignore"):
                    average = wrap(running_average.kernel(*arrays, momentum, row, count))
            engine.update_state(buffer, average, out)
    return out
