"""GELU, a smooth ReLU: x times the chance that a draw from the bell curve is less than x.

That chance is (1 + erf(x / sqrt(2))) / 2. GPT-2 uses a tanh that comes close, and is faster.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from minidl.core import dtypes as dt
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.op import Family, op
from minidl.core.tensor import Tensor
from minidl.ops.erf import erf

__all__: list[str] = []

Form = Literal["none", "tanh"]
# Python floats, since a NumPy float64 would turn float32 into float64.
_ROOT_HALF, _BELL_HEIGHT = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)
_LINEAR = math.sqrt(2 / math.pi)  # the tanh form is tanh(_LINEAR * x + _CUBIC * x**3)
_CUBIC = 0.044715 * _LINEAR
_BLOCK = 1 << 15  # elements at a time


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


def _chance(x: Array, approximate: Form) -> Any:
    if approximate == "none":
        curve = erf.kernel(x * _ROOT_HALF)
    else:
        inner = np.asarray(np.square(x))  # x**3 would take 30 times as long
        inner *= _CUBIC
        inner += _LINEAR
        inner *= x
        curve = np.tanh(inner, out=inner)
    curve *= 0.5
    curve += 0.5
    return curve


def _slope(x: Array, approximate: Form) -> Any:
    """By the product rule: the chance, plus x times the chance's own slope."""
    chance, rise = _chance(x, approximate), np.square(x)
    if approximate == "none":
        rise *= -0.5
        rise = np.exp(rise)
        rise *= _BELL_HEIGHT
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
    curve = erf(x * _ROOT_HALF) if is_exact else (_LINEAR * x + _CUBIC * x * x * x).tanh()
    return (1 + curve) / 2


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.FLOATS)
def gelu(x: Array, /, approximate: Form = "none") -> Any:
    """A smooth ReLU: it lets large values through, and fades negative ones to 0.

    >>> F.gelu(md.tensor([-1.0, 0.0, 1.0]))
    tensor([-0.1587,  0.    ,  0.8413])
    """
    return _in_blocks(lambda x, out=None: np.multiply(x, _chance(x, approximate), out=out), x)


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
        rise = _BELL_HEIGHT * (-0.5 * x * x).exp()
    else:
        rise = 2 * chance * (1 - chance) * (_LINEAR + 3 * _CUBIC * x * x)
    return incoming * (chance + x * rise)
