"""Activations, as functions and as layers. Without one, a stack of layers is one linear map."""

from typing import Any

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.engine import Op, Tensor
from minidl.nn.init import constant_
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.ops.compare import where
from minidl.ops.creation import as_tensor, zeros
from minidl.ops.layers import activation
from minidl.ops.layers.activation import gelu
from minidl.ops.layers.batch_norm import per_channel, require_channels
from minidl.ops.layers.softmax import log_softmax, softmax
from minidl.ops.layers.weights import as_data, require_one_dtype

__all__ = [
    "ELU", "GELU", "LeakyReLU", "LogSoftmax", "PReLU", "ReLU", "SiLU", "Sigmoid", "Softmax",
    "Softplus", "Tanh",
]  # fmt: skip


def _run(op: Op, x: Tensor, inplace: bool, *settings: float) -> Tensor:
    return engine.edit(as_tensor(x), op, *settings) if inplace else op(x, *settings)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Keep the positive elements, and put 0 in place of the rest."""
    return _run(activation.relu, input, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Keep the positive elements, and shrink the negative ones."""
    return _run(activation.leaky_relu, input, inplace, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Keep the positive elements, and let the negative ones level off at -alpha."""
    return _run(activation.elu, input, inplace, alpha)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Each element times its own sigmoid."""
    return _run(activation.silu, input, inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """leaky_relu with a slope that is learned: one for all, or one for each channel."""
    x = as_data(input, weight)
    require_one_dtype(x.spec, weight.spec)
    if weight.numel() != 1:
        require_channels(x.spec, [weight.spec], first_operand=1)
    slope = weight.reshape(()) if weight.numel() == 1 else per_channel(weight, x)
    return where(x > 0, x, slope * x)


class _MayEditInput(Module):
    """With `inplace`, the result is written over the input."""

    _settings: tuple[str, ...] = ()  # the others that it prints

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        shown = [*self._settings, "inplace"] if self.inplace else self._settings
        return ", ".join(f"{name}={getattr(self, name)}" for name in shown)


class ReLU(_MayEditInput):
    """max(x, 0)."""

    def forward(self, x: Tensor) -> Tensor:
        return relu(x, self.inplace)


class LeakyReLU(_MayEditInput):
    """x where it is positive, and negative_slope * x elsewhere."""

    _settings = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return leaky_relu(x, self.negative_slope, self.inplace)


class PReLU(Module):
    """LeakyReLU whose slope is learned: one for all, or one for each of `num_parameters` channels.

    >>> nn.PReLU()(md.tensor([-4.0, 4.0])).detach()
    tensor([-1.,  4.])
    """

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(zeros(num_parameters, dtype=dtype, device=device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, x: Tensor) -> Tensor:
        return prelu(x, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"


class ELU(_MayEditInput):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    _settings = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, x: Tensor) -> Tensor:
        return elu(x, self.alpha, self.inplace)


class SiLU(_MayEditInput):
    """x * sigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return silu(x, self.inplace)


class GELU(Module):
    """x times the chance that a normal draw is below x. "tanh" is GPT-2's approximation of it."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return gelu(x, approximate=self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class Sigmoid(Module):
    """1 / (1 + exp(-x)), which lies between 0 and 1."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.sigmoid(x)


class Tanh(Module):
    """tanh(x), which lies between -1 and 1."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.tanh(x)


class Softplus(Module):
    """log(1 + exp(beta * x)) / beta, which is always positive."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, x: Tensor) -> Tensor:
        return activation.softplus(x, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return f"beta={self.beta}, threshold={self.threshold}"


class _AlongAnAxis(Module):
    def __init__(self, dim: int | None = None, *, axis: int | None = None) -> None:
        super().__init__()
        if dim is not None and axis is not None:
            raise ArgumentError("dim and axis mean the same. Give only one.")
        self.dim = axis if dim is None else dim

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmax(_AlongAnAxis):
    """Scores to probabilities. Leave it out before CrossEntropyLoss, which has its own."""

    def forward(self, x: Tensor) -> Tensor:
        return softmax(x, self.dim)


class LogSoftmax(_AlongAnAxis):
    """Scores to the logarithms of probabilities, which is what NLLLoss takes."""

    def forward(self, x: Tensor) -> Tensor:
        return log_softmax(x, self.dim)
