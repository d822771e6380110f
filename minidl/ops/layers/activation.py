"""Activation functions: the bends between layers, without which a network is one linear map."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np

from minidl.core.features.attributes import Check
from minidl.engine import Array, Family, Tensor, dt, op, rules
from minidl.ops.arithmetic import conj
from minidl.ops.called import called
from minidl.ops.compare import keep_where, where
from minidl.ops.elementwise import erf, polynomial, smooth

__all__ = ["relu", "sigmoid", "tanh"]


@smooth(activation=True, saturates=(0, 1))
def sigmoid(x: Array, /) -> Any:
    """Squash each element into (0, 1).

    >>> md.sigmoid(md.tensor([-1000.0, 0.0, 1000.0]))
    tensor([0. , 0.5, 1. ])
    """
    return np.divide(1, np.add(1, np.exp(np.negative(x))))  # on overflow, 1 / inf is rightly 0


@sigmoid.textbook
def _(x: Tensor) -> Tensor:
    return 1 / (1 + (-x).exp())


@sigmoid.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is at most 1/4, at zero, and fades as the output nears 0 or 1."""
    return grad * conj(out * (1 - out))


@smooth(activation=True, saturates=(-1, 1))
def tanh(x: Array, /) -> Any:
    """Squash each element into (-1, 1).

    >>> md.tanh(md.tensor([0.0, 1.0]))
    tensor([0.    , 0.7616])
    """
    return np.tanh(x)


@tanh.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The slope is 1 at zero and fades as the output nears -1 or 1."""
    return grad * conj(1 - out * out)


@op(
    infer=rules.same_as_input,
    family=Family.TRANSFORM,
    dtypes=dt.INTEGERS + dt.FLOATS,
    activation=True,
    dead_at_zero=True,
)
def relu(x: Array, /) -> Any:
    """Keep the positive elements, and put 0 in place of the rest.

    >>> md.relu(md.tensor([-1.0, 2.0]))
    tensor([0., 2.])
    """
    return np.maximum(x, 0)


@relu.textbook
def _(x: Tensor) -> Tensor:
    return x.maximum(0)


@relu.gradient("x")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """The gradient passes where the input was positive, and stops where it was cut to 0."""
    return keep_where(grad, out != 0)


@relu.textbook_gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    return keep_where(grad, x > 0)


activation = op(
    infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.FLOATS, activation=True
)


# The relatives of ReLU keep some slope for negative inputs, so that a unit cannot die.


@activation
def leaky_relu(x: Array, /, negative_slope: float = 0.01) -> Any:
    """Keep the positive elements, and shrink the negative ones.

    >>> F.leaky_relu(md.tensor([-2.0, 3.0]), 0.1)
    tensor([-0.2,  3. ])
    """
    return np.add(np.maximum(x, 0), np.minimum(x, 0) * negative_slope)  # faster than np.where


@leaky_relu.textbook
def _(x: Tensor, negative_slope: float) -> Tensor:
    return where(x > 0, x, negative_slope * x)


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


@silu.textbook
def _(x: Tensor) -> Tensor:
    return x * x.sigmoid()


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
    rounded = np.maximum(scaled, 0) + np.log1p(np.exp(-np.abs(scaled)))  # exp cannot overflow
    return np.where(scaled > threshold, x, rounded / beta)


@softplus.gradient("x")
def _(grad: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    """The slope is the sigmoid: near 0 far to the left, and near 1 far to the right."""
    scaled = x * beta
    return where(scaled > threshold, grad, grad * scaled.sigmoid())


# GELU, a smooth ReLU, is x times the chance that a draw from the bell curve is less than x. That is
# (1 + erf(x / sqrt(2))) / 2. GPT-2 uses a tanh that comes close, and is faster.

Form = Literal["none", "tanh"]
# Python floats, since a NumPy float64 would turn float32 into float64.
_ROOT_HALF, _BELL_HEIGHT = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)
_LINEAR = math.sqrt(2 / math.pi)  # the tanh form is tanh(_LINEAR * x + _CUBIC * x**3)
_CUBIC = 0.044715 * _LINEAR
_BLOCK = 1 << 16  # elements at a time
# The chance is also 1 / (1 + exp(x * P(x * x))), which takes fewer passes. These are P, highest
# power first. The tanh form is exactly that, and the other's is a fit that is off by under 1e-7.
_ODDS_AGAINST = {
    "tanh": (-2 * _CUBIC, -2 * _LINEAR),
    "none": (-3.61872825e-9, 2.6729381e-7, -7.94622759e-6, 1.10555892e-4, 6.59094928e-5,
             -0.0726678227, -1.59576899),
}  # fmt: skip
# An exp can cost fifteen passes, and the exact form's slope has two. So in float32 that is a fit,
# 1/2 + x * P(x * x) / Q(x * x), that is off by less than 4e-7, and is exactly 0 and 1 at -6 and 6.
_SLOPE_P = 1.8919715e-7, 3.5760495e-5, 2.826144e-5, 0.01419195, -0.030537155, 0.7978841
_SLOPE_Q = 8.833479e-6, 0.00019471117, 0.0035336951, 0.041133184, 0.29506132, 1.0


def _in_blocks(compute: Callable[..., Any], *arrays: Array) -> Any:
    """Run a many-pass formula on a piece at a time, so that its passes stay in the cache."""
    first = arrays[0]
    alike = all(a.shape == first.shape and a.flags.c_contiguous for a in arrays)
    if first.size <= _BLOCK or not alike:
        return compute(*arrays)
    flat, out = [a.reshape(-1) for a in arrays], np.empty(first.size, first.dtype)
    for start in range(0, first.size, _BLOCK):
        part = slice(start, start + _BLOCK)
        compute(*(a[part] for a in flat), out=out[part])
    return out.reshape(first.shape)


def _times_chance(factor: Any, x: Array, approximate: Form, out: Array | None = None) -> Any:
    if approximate == "none" and x.dtype != dt.float32:  # the fit is only as good as float32
        return np.multiply(factor, 0.5 + 0.5 * erf.kernel(x * _ROOT_HALF), out=out)
    total = polynomial(_ODDS_AGAINST[approximate], np.square(x))
    total *= x
    np.exp(total, out=total)
    total += 1
    return np.divide(factor, total, out=out)


def _fitted_slope(x: Array) -> Any:
    x = x.clip(-6, 6)
    square = np.square(x)
    slope = polynomial(_SLOPE_P, square)
    slope *= x
    slope /= polynomial(_SLOPE_Q, square)
    slope += 0.5
    return slope


def _slope(x: Array, approximate: Form) -> Any:
    """By the product rule: the chance, plus x times the chance's own slope."""
    if approximate == "none" and x.dtype == dt.float32:
        return _fitted_slope(x)
    chance, rise = _times_chance(1, x, approximate), np.square(x)
    if approximate == "none":
        rise = _BELL_HEIGHT * np.exp(-0.5 * rise)
    else:  # tanh's slope, 1 - tanh**2, is 4 * chance * (1 - chance)
        rise *= 6 * _CUBIC
        rise += 2 * _LINEAR
        rise *= chance
        rise *= 1 - chance
    rise *= x
    rise += chance
    return rise


def _plain_chance(x: Tensor, approximate: Form) -> Tensor:
    is_exact = approximate == "none"
    curve = erf(x * _ROOT_HALF) if is_exact else (_LINEAR * (x + 0.044715 * x**3)).tanh()
    return called("Φ", (1 + curve) / 2)


@activation
def gelu(x: Array, /, approximate: Form = "none") -> Any:
    """A smooth ReLU: each value times a gate, Φ, that opens from 0 to 1 as the value grows.

    >>> F.gelu(md.tensor([-1.0, 0.0, 1.0]))
    tensor([-0.1587,  0.    ,  0.8413])
    """
    return _in_blocks(lambda x, out=None: _times_chance(x, x, approximate, out), x)


@gelu.definition
def _(x: Tensor, approximate: Form) -> Tensor:
    return x * _plain_chance(x, approximate)


@gelu.gradient("x")
def _(grad: Tensor, x: Tensor, approximate: Form) -> Tensor:
    """The slope goes smoothly from 0 on the far left to 1 on the far right, and is 1/2 at zero."""
    return gelu_grad(grad, x, approximate)


@op(infer=rules.broadcast, family=Family.PAIRWISE, dtypes=dt.FLOATS)
def gelu_grad(incoming: Array, x: Array, /, approximate: Form = "none") -> Any:
    """The incoming gradient times GELU's slope at x.

    >>> md.registry["gelu_grad"](md.ones(1), md.zeros(1))
    tensor([0.5])
    """

    def compute(incoming: Array, x: Array, out: Array | None = None) -> Any:
        return np.multiply(incoming, _slope(x, approximate), out=out)

    return _in_blocks(compute, incoming, x)


@gelu_grad.definition
def _(incoming: Tensor, x: Tensor, approximate: Form) -> Tensor:
    chance = _plain_chance(x, approximate)
    if approximate == "none":
        rise = _BELL_HEIGHT * (-(x * x) / 2).exp()
    else:
        rise = 2 * chance * (1 - chance) * (_LINEAR + 3 * _CUBIC * (x * x))
    return incoming * (chance + x * called("Φ′", rise))
