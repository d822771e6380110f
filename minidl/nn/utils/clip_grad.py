"""Gradient clipping, between backward and the step, so that one bad batch does little harm."""

from collections.abc import Iterable

import numpy as np

from minidl import engine
from minidl.compat.keywords import without_effect
from minidl.core.errors import ArgumentError, GradientError
from minidl.core.features.convert import refuse_pytorch
from minidl.engine import Tensor, array_of, dt, wrap
from minidl.nn.module import Module

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    refuse_pytorch(parameters)
    if isinstance(parameters, Module):
        raise ArgumentError("Clipping takes model.parameters(), not the model itself.")
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    for parameter in listed:
        if not isinstance(parameter, Tensor):
            refuse_pytorch(parameter)
            raise ArgumentError(f"Clipping takes tensors, not a {type(parameter).__name__}.")
    return [p.grad for p in dict.fromkeys(listed) if p.grad is not None]


@np.errstate(all="ignore")
@without_effect(foreach=None)
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Shrink all gradients alike, until together they are at most `max_norm` long.

    Their direction stays as it was. It returns their length from before.
    """
    if not max_norm >= 0:
        raise ArgumentError(f"max_norm must be at least 0, not {max_norm}.")
    gradients, order = _gradients(parameters), float(norm_type)
    arrays = [array_of(grad) for grad in gradients if grad.spec.numel]
    if not arrays:
        return wrap(np.zeros((), dt.float32))
    lengths = [np.linalg.norm(array.ravel("K"), order) for array in arrays]
    length = np.linalg.norm(np.array(lengths), order)
    if error_if_nonfinite and not np.isfinite(length):
        raise GradientError(f"The gradients' norm is {length}, so they cannot be clipped.")
    scale = float(max_norm) / (length + 1e-6)
    if not scale >= 1:  # a NaN spreads, as in PyTorch, rather than pass for small enough
        for grad in gradients:
            np.multiply(array_of(grad), scale, out=engine.writable(grad))
    return wrap(np.asarray(length))


@without_effect(foreach=None)
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Cut each element of each gradient down to at most `clip_value` in size."""
    if not clip_value >= 0:
        raise ArgumentError(f"clip_value must be at least 0, not {clip_value}.")
    for grad in _gradients(parameters):
        grad.detach().clamp_(-clip_value, clip_value)
