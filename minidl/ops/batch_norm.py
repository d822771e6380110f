"""Batch norm: shift and scale each channel to mean 0 and variance 1, across the whole batch.

It is two nodes. `batch_statistics` finds each channel's mean and variance, from the batch in
training and from the stored averages in eval mode. `batch_norm` applies them. So in training the
gradient reaches x by two paths: directly, and through the statistics that x helped to make.
"""

import math
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.late import Mode
from minidl.core.op import op
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor
from minidl.ops.compare import keep_where, where
from minidl.ops.inplace import update_state
from minidl.ops.join import stack
from minidl.ops.summation import add_up
from minidl.ops.weights import require_one_dtype

__all__: list[str] = []


def _others(x: Any) -> Shape:
    """Every axis but the channels'."""
    return (0, *range(2, x.ndim))


def _count(x: Any) -> Any:
    return math.prod(x.shape[axis] for axis in _others(x))


def _per_channel(values: Any, x: Any) -> Any:
    """One number a channel, in the shape that broadcasts against x."""
    return values if x.ndim == 2 else values.reshape(values.shape[0], *[1] * (x.ndim - 2))


def _require_channels(x: Spec, vectors: list[Spec | None], first_operand: int) -> None:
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
    _require_channels(x, [mean, variance], first_operand=1)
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
    if _count(x) == 1:
        raise ShapeError(
            "In training it needs more than one value for each channel, since one has no spread. "
            "Call model.eval() to predict, or give the DataLoader drop_last=True.",
            [(0, 0)],
        )
    count = max(_count(x), 1)
    mean = add_up(x, _others(x), keepdims=False) / count
    squares = x - _per_channel(mean, x)  # centre first: mean(x * x) - mean * mean cancels badly
    squares *= squares
    return np.array([mean, add_up(squares, _others(x), keepdims=False) / count])


@batch_statistics.definition
def _(x: Tensor, running_mean: Any, running_var: Any, training: Any) -> Tensor:
    mean = x.mean(_others(x))
    centred = x - _per_channel(mean, x)
    found = stack([mean, (centred * centred).mean(_others(x))])
    if training is True:
        return found
    return where(is_training(training=training), found, stack([running_mean, running_var]).detach())


@batch_statistics.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, training: Any) -> Tensor | None:
    """Every value pulls on its channel's mean, and on the variance by how far out it lies."""
    if training is False:
        return None
    mean, shares = _per_channel(out[0], x), grad / _count(x)
    pull = (x - mean) * _per_channel(2 * shares[1], x) + _per_channel(shares[0], x)
    return pull if training is True else keep_where(pull, is_training(training=training))


def _norm_spec(x: Spec, statistics: Spec, weight: Any, bias: Any, eps: float) -> Spec:
    _require_channels(x, [weight, bias], first_operand=2)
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
    mean, variance = statistics
    out = x - _per_channel(mean, x)
    out *= _per_channel((1 if weight is None else weight) / np.sqrt(variance + eps), x)
    if bias is not None:
        out += _per_channel(bias, x)
    return out


@_batch_norm.definition
def _(x: Tensor, statistics: Tensor, weight: Any, bias: Any, eps: float) -> Any:
    out = (x - _per_channel(statistics[0], x)) * _per_channel(_scale(statistics, weight, eps), x)
    return out if bias is None else out + _per_channel(bias, x)


def _scale(statistics: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    return (1 if weight is None else weight) / (statistics[1] + eps).sqrt()


def _stretch(grad: Tensor, x: Tensor, statistics: Tensor) -> Tensor:
    """How the loss would change if each channel were stretched about its mean."""
    centred: Tensor = x - _per_channel(statistics[0], x)
    return (grad * centred).sum(_others(x))


@_batch_norm.gradient("x")
def _(grad: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Any:
    """With the statistics held still, each value was only shifted and scaled."""
    return grad * _per_channel(_scale(statistics, weight, eps), grad)


@_batch_norm.gradient("statistics")
def _(grad: Tensor, x: Tensor, statistics: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    """A higher mean lowers the whole channel, and a higher variance squeezes it."""
    squeeze = _stretch(grad, x, statistics) / (2 * (statistics[1] + eps))
    return stack([grad.sum(_others(x)), squeeze]) * -_scale(statistics, weight, eps)


@_batch_norm.gradient("weight")
def _(grad: Tensor, x: Tensor, statistics: Tensor, eps: float) -> Tensor:
    """Each weight multiplied all the normalised values of its channel."""
    return _stretch(grad, x, statistics) * _scale(statistics, None, eps)


@_batch_norm.gradient("bias")
def _(grad: Tensor) -> Tensor:
    """Each bias was added to all the values of its channel, so their gradients add up."""
    return grad.sum(_others(grad))


@op(infer=rules.same_as_input, dtypes=dt.FLOATS, constant=["old", "new", "momentum"])
def running_average(
    old: Array, new: Array, momentum: Array, /, count: int, training: bool = True
) -> Any:
    """Move a stored statistic towards a batch's. Eval mode and an empty batch change nothing.

    >>> md.registry["running_average"](md.zeros(1), md.ones(1), 0.25, count=8)
    tensor([0.25])
    """
    return (1 - momentum) * old + momentum * new if training and count else old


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
    statistics = batch_statistics(input, running_mean, running_var, training=training)
    out = _batch_norm(input, statistics, weight, bias, eps=eps)
    if training is not False and running_mean is not None and running_var is not None:
        found, count = statistics.detach(), _count(input)
        # Values lie closer to their own mean than to the true one, so raise the variance a little.
        unbiased = found[1] * count / (count - 1)
        for buffer, new in ((running_mean, found[0]), (running_var, unbiased)):
            average = running_average(buffer, new, momentum, count=count, training=training)
            update_state(buffer, average, out)
    return out
