"""The relatives of ReLU. Each keeps some slope for negative inputs, so that a unit cannot die."""

from typing import Annotated, Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.attribute import Check
from minidl.core.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.tensor import Tensor
from minidl.ops.compare import where

__all__: list[str] = []

activation = op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.FLOATS)


@activation
def leaky_relu(x: Array, /, negative_slope: float = 0.01) -> Any:
    """Keep the positive elements, and shrink the negative ones.

    >>> F.leaky_relu(md.tensor([-2.0, 3.0]), 0.1)
    tensor([-0.2,  3. ])
    """
    return np.add(np.maximum(x, 0), np.minimum(x, 0) * negative_slope)  # faster than np.where


@leaky_relu.gradient("x")
def _(grad: Tensor, x: Tensor, negative_slope: float) -> Tensor:
    """The gradient passes where the input was positive, and only leaks through elsewhere."""
    return where(x > 0, grad, grad * negative_slope)


@activation
def elu(x: Array, /, alpha: float = 1.0) -> Any:
    """Keep the positive elements, and let the negative ones level off at -alpha.

    >>> F.elu(md.tensor([-100.0, 3.0]))
    tensor([-1.,  3.])
    """
    return np.add(np.maximum(x, 0), np.expm1(np.minimum(x, 0)) * alpha)


@elu.gradient("x")
def _(grad: Tensor, x: Tensor, alpha: float) -> Tensor:
    """The slope is 1 for a positive input, and fades away the more negative it is."""
    return where(x > 0, grad, grad * alpha * x.clamp(max=0).exp())


@activation
def silu(x: Array, /) -> Any:
    """Each element times its own sigmoid: a smooth ReLU with a small dip below zero.

    >>> F.silu(md.tensor([0.0, 1.0]))
    tensor([0.    , 0.7311])
    """
    return np.divide(x, 1 + np.exp(-x))


@silu.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """The input counts twice: as the value let through, and by opening its own gate."""
    gate = x.sigmoid()
    return grad * gate * (1 + x * (1 - gate))


@activation
def softplus(
    x: Array,
    /,
    beta: Annotated[float, Check(lambda beta: beta != 0, "other than 0")] = 1.0,
    threshold: float = 20.0,
) -> Any:
    """log(1 + exp(x)): a smooth ReLU, sharper for a larger beta. Past the threshold it is x.

    >>> F.softplus(md.tensor([0.0, 30.0]))
    tensor([ 0.6931, 30.    ])
    """
    scaled = x * beta
    smooth = np.maximum(scaled, 0) + np.log1p(np.exp(-np.abs(scaled)))  # exp cannot overflow
    return np.where(scaled > threshold, x, smooth / beta)


@softplus.gradient("x")
def _(grad: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    """The slope is the sigmoid: near 0 far to the left, and near 1 far to the right."""
    scaled = x * beta
    return where(scaled > threshold, grad, grad * scaled.sigmoid())
