"""Softmax turns scores into probabilities. Log-softmax gives their logarithms, more exactly.

Both first subtract the largest score. That changes no probability, and keeps exp from overflowing.
"""

from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.engine import Array, Spec, Tensor, dt, function, op, rules
from minidl.ops.casts import cast
from minidl.ops.reduce.summation import row_dot, row_max, row_sum

__all__ = ["log_softmax", "softmax"]

_ALL_MASKED = "A row of only -inf has nothing to share out. Leave one entry of each row unmasked."


def _along_an_axis(x: Spec, *others: Spec, axis: int) -> Spec:
    rules.axis(axis, max(x.ndim, 1))
    return x


def _flops(out: Spec, *inputs: Spec, axis: int) -> Any:
    return 4 * out.numel


along_an_axis = {"infer": _along_an_axis, "dtypes": dt.FLOATS, "flops": _flops}


@op(name="softmax", **along_an_axis, advice=_ALL_MASKED)
def _softmax(x: Array, /, axis: int) -> Any:
    """Turn scores into positive numbers that sum to 1 along an axis.

    >>> md.softmax(md.tensor([1.0, 1.0]), dim=0)
    tensor([0.5, 0.5])
    """
    out = np.asarray(x - row_max(x, axis))
    np.exp(out, out=out)
    out /= row_sum(out, axis)
    return out


@_softmax.definition
def _(x: Tensor, axis: int) -> Tensor:
    powers = (x - x.detach().amax(axis, keepdim=True)).exp()
    return powers / powers.sum(axis, keepdim=True)


@_softmax.textbook
def _(x: Tensor, axis: int) -> Tensor:
    return x.exp() / x.exp().sum(axis, keepdim=True)


@_softmax.gradient("x")
def _(grad: Tensor, out: Tensor, axis: int) -> Tensor:
    """One probability can only rise at the others' cost, so what counts is beating the average."""
    return softmax_grad(grad, out, axis=axis)


@op(**along_an_axis)
def softmax_grad(incoming: Array, probabilities: Array, /, axis: int) -> Any:
    """Softmax's gradient: each probability, times how far its own gradient is above the average.

    >>> md.registry["softmax_grad"](md.tensor([1.0, 0.0]), md.tensor([0.5, 0.5]), axis=0)
    tensor([ 0.25, -0.25])
    """
    out = incoming - row_dot(incoming, probabilities, axis)
    out *= probabilities
    return out


@softmax_grad.definition
def _(incoming: Tensor, probabilities: Tensor, axis: int) -> Tensor:
    return probabilities * (incoming - (incoming * probabilities).sum(axis, keepdim=True))


@op(name="log_softmax", **along_an_axis, advice=_ALL_MASKED)
def _log_softmax(x: Array, /, axis: int) -> Any:
    """The logarithm of softmax. It stays finite where the probability would round to 0.

    >>> md.log_softmax(md.tensor([0.0, -900.0]), dim=0)
    tensor([   0., -900.])
    """
    out = x - row_max(x, axis)
    out -= np.log(row_sum(np.exp(out), axis))
    return out


@_log_softmax.definition
def _(x: Tensor, axis: int) -> Tensor:
    shifted = x - x.detach().amax(axis, keepdim=True)
    return shifted - shifted.exp().sum(axis, keepdim=True).log()


@_log_softmax.textbook
def _(x: Tensor, axis: int) -> Tensor:
    return x - x.exp().sum(axis, keepdim=True).log()


@_log_softmax.gradient("x")
def _(grad: Tensor, out: Tensor, axis: int) -> Tensor:
    """A score raises its own result, and lowers every result by its probability."""
    return log_softmax_grad(grad, out, axis=axis)


@op(**along_an_axis)
def log_softmax_grad(incoming: Array, logs: Array, /, axis: int) -> Any:
    """Log-softmax's gradient: the incoming one, less each probability's share of its total.

    >>> logs = md.tensor([0.5, 0.5]).log()
    >>> md.registry["log_softmax_grad"](md.tensor([1.0, 0.0]), logs, axis=0)
    tensor([ 0.5, -0.5])
    """
    shares = np.exp(logs)
    shares *= row_sum(incoming, axis)
    return incoming - shares


@log_softmax_grad.definition
def _(incoming: Tensor, logs: Tensor, axis: int) -> Tensor:
    return incoming - logs.exp() * incoming.sum(axis, keepdim=True)


def _chosen_axis(x: Tensor, axis: int | None) -> int:
    """Old PyTorch code leaves the axis out. That is safe only if there is one sensible choice."""
    if axis is None and x.ndim > 2:
        raise ArgumentError("Say which axis is to sum to 1, as in dim=-1.")
    return -1 if axis is None else axis


@function
def softmax(x: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    """Turn scores into positive numbers that sum to 1 along an axis."""
    return _softmax(x if dtype is None else cast(x, dt.as_dtype(dtype)), _chosen_axis(x, axis))


@function
def log_softmax(x: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The logarithm of softmax. It stays finite where the probability would round to 0."""
    return _log_softmax(x if dtype is None else cast(x, dt.as_dtype(dtype)), _chosen_axis(x, axis))
