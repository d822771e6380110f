"""What all distributions share: a shape, and checks of their parameters and values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.core.features.grad_mode import no_grad
from minidl.engine import Shape, Tensor, dt
from minidl.ops.arrange import broadcast_tensors
from minidl.ops.checks import require
from minidl.ops.compare import where
from minidl.ops.creation import as_tensor


class Distribution:
    """The base of all distributions. One object holds a batch of them, shaped `batch_shape`."""

    has_rsample = False
    _validate_args = True
    _shown: tuple[str, ...] = ()  # the parameters that it was made from

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = tuple(batch_shape), tuple(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether parameters and values are checked, where `validate_args` does not say."""
        Distribution._validate_args = value

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws shaped (*sample_shape, *batch_shape), through which no gradient passes."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """As `sample`, but the gradient of a draw reaches the parameters."""
        raise NotImplementedError(
            f"{type(self).__name__} has no rsample: a draw does not move smoothly with the "
            "parameters. Use sample(), and take the gradient of its log_prob."
        )

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability of each value, or of its density."""
        raise NotImplementedError(f"{type(self).__name__} must define log_prob().")

    def entropy(self) -> Tensor:
        """How unpredictable a draw is: the mean of -log_prob."""
        raise NotImplementedError(f"{type(self).__name__} must define entropy().")

    def _extended_shape(self, sample_shape: Shape = ()) -> Shape:
        if not isinstance(sample_shape, tuple | list):
            raise ArgumentError(f"sample_shape is a tuple, as in sample(({sample_shape},)).")
        return (*sample_shape, *self.batch_shape, *self.event_shape)

    def _require(self, rule: str, holds: Callable[..., Any], *tensors: Tensor) -> None:
        if self._validate_args:
            require(f"{type(self).__name__}: {rule}", holds, *tensors)

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self._shown}
        parts = (f"{name}: {x.shape if x.ndim else x.detach()}" for name, x in values.items())
        return f"{type(self).__name__}({', '.join(parts)})"


def as_parameters(*values: Any) -> tuple[Tensor, ...]:
    """Float tensors of one shape. A plain number takes the dtype of the tensor beside it."""
    floats = [x.dtype for x in values if isinstance(x, Tensor) and x.dtype in dt.FLOATS]
    dtype = floats[0] if floats else dt.float32
    tensors = [
        x if isinstance(x, Tensor) and x.dtype in dt.FLOATS else as_tensor(x, dtype) for x in values
    ]
    return broadcast_tensors(*tensors)


def one_of(probs: Any, logits: Any) -> Tensor:
    if (probs is None) == (logits is None):
        raise ArgumentError("Give either probs or logits, and only one of them.")
    return as_parameters(logits if probs is None else probs)[0]


def short_of_certain(probs: Tensor) -> Tensor:
    """Probabilities kept one rounding error away from 0 and 1, so that logarithms are finite."""
    eps = float(np.finfo(probs.dtype).eps)
    return probs.clamp(eps, 1 - eps)


def times_log(weight: Tensor, logs: Tensor) -> Tensor:
    """weight * logs, where 0 * -inf is 0: what never happens adds nothing, and has no slope."""
    return weight * where((weight == 0) & logs.isinf(), 0, logs)
