"""Ways to set a weight's first values, in place.

The aim of each is that a signal keeps its size from layer to layer. A unit sums `fan_in` inputs,
so its weights should shrink as 1 / sqrt(fan_in), times a gain for what the activation takes away.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError, did_you_mean
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.dtypes import FLOATS
from minidl.core.features.random import Generator, draw_seed
from minidl.engine import Tensor, using, wrap

__all__ = [
    "calculate_gain", "constant_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_",
    "ones_", "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_",
    "zeros_",
]  # fmt: skip

_LINEAR = ["linear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))]
_GAINS = dict.fromkeys([*_LINEAR, "sigmoid"], 1.0) | {"tanh": 5 / 3, "relu": 2**0.5, "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for how much an activation shrinks its input."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        hint = did_you_mean(str(nonlinearity).lower(), [*_GAINS, "leaky_relu"])
        raise ArgumentError(f"There is no gain for the nonlinearity {nonlinearity!r}.{hint}")
    return _GAINS[nonlinearity]


def _checked(tensor: Any) -> Tensor:
    if not isinstance(tensor, Tensor):
        refuse_pytorch(tensor)
        raise DTypeError(f"It fills a tensor, such as layer.weight, not a {type(tensor).__name__}.")
    return tensor


@using(grad_enabled=False)
def _fill(tensor: Tensor, values: Any) -> Tensor:
    dtype = _checked(tensor).dtype
    if isinstance(values, np.ndarray):  # cast first, or a large table is copied again in float64
        values = wrap(values.astype(dtype, copy=False))
    return tensor.copy_(values)


def _stream(tensor: Tensor, generator: Generator | None) -> np.random.Generator:
    refuse_pytorch(generator)
    if _checked(tensor).dtype not in FLOATS:
        raise DTypeError(f"Random weights need a float tensor, not {tensor.dtype}.")
    return np.random.default_rng(draw_seed(generator))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs each unit reads, and how many units each input feeds."""
    if _checked(tensor).ndim < 2:
        raise ShapeError(
            f"This needs a weight with at least 2 axes, not {tensor.shape}. A bias can use zeros_."
        )
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """The same value everywhere."""
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """All zeros: right for a bias, but units with equal weights could never come to differ."""
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """All ones."""
    return _fill(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix, so that the layer starts by passing its input on."""
    if _checked(tensor).ndim != 2:
        raise ShapeError(f"eye_ fills a matrix, not {tensor.shape}.")
    return _fill(tensor, np.eye(*tensor.shape))


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform draws between a and b."""
    if a > b:
        raise ArgumentError(f"a must be at most b, but they are {a} and {b}.")
    return _fill(tensor, _stream(tensor, generator).uniform(a, b, tensor.shape))


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws from a normal distribution."""
    if std < 0:
        raise ArgumentError(f"std must be at least 0, not {std}.")
    return _fill(tensor, _stream(tensor, generator).normal(mean, std, tensor.shape))


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draws from the part of a normal distribution that lies between a and b."""
    if std <= 0 or a > b:
        raise ArgumentError(f"It needs std > 0 and a <= b, not std={std}, a={a} and b={b}.")
    # Pick a share of the bell's area, and find where it ends. Floats are dense near 0 and not near
    # 1, so a range to the right of the mean is drawn as its mirror image.
    scale = -std if a > mean else std
    low, high = sorted(_area_below((end - mean) / scale) for end in (a, b))
    shares = _stream(tensor, generator).uniform(low, high, tensor.shape)
    draws = np.vectorize(NormalDist().inv_cdf, otypes=[float])(np.clip(shares, 1e-300, 1 - 1e-16))
    return _fill(tensor, np.clip(mean + scale * draws, a, b))


def _area_below(z: float) -> float:
    """The share of the standard bell curve that lies left of z. erfc is exact far into the tail."""
    return math.erfc(-z / math.sqrt(2)) / 2


def _xavier_std(tensor: Tensor, gain: float) -> float:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    return gain * math.sqrt(2 / max(fan_in + fan_out, 1))


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal draws, scaled as a compromise between the forward and the backward pass."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform draws with the variance of `xavier_normal_`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    if mode not in ("fan_in", "fan_out"):
        raise ArgumentError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}.")
    fan = fan_in if mode == "fan_in" else fan_out
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal draws, scaled for a ReLU, or for a leaky one with the slope `a`."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform draws with the variance of `kaiming_normal_`."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random rotation, which keeps lengths however often it is applied: good for an RNN."""
    columns, _ = _calculate_fan_in_and_fan_out(tensor)
    rows = len(tensor)
    tall = _stream(tensor, generator).normal(size=(max(rows, columns), min(rows, columns)))
    q, r = np.linalg.qr(tall)
    q *= np.sign(np.diag(r))  # QR's own choice of signs would favour some rotations
    return _fill(tensor, gain * (q.T if rows < columns else q).reshape(tensor.shape))
