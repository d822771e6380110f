"""The fully connected layer, and the way that it and the convolutions start their weights."""

import math
from typing import Any

from minidl.engine import Shape, Tensor
from minidl.nn import init
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.ops.creation import zeros
from minidl.ops.layers.linear import linear

__all__ = ["Linear"]


class WeightedSum(Module):
    """A layer whose outputs are weighted sums of some inputs, plus an optional bias."""

    def __init__(self, shape: Shape, outputs: int, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        self.weight = Parameter(zeros(shape, dtype=dtype, device=device))
        self.bias = Parameter(zeros(outputs, dtype=dtype)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start small: the more terms a sum has, the smaller each weight, so the sum stays tame."""
        terms = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(terms) if terms else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Linear(WeightedSum):
    """x @ weight.T + bias, on the last axis of x.

    >>> nn.Linear(3, 2)(md.ones(5, 3)).shape
    (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__((out_features, in_features), out_features, bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"
