"""Optimizers that give each weight its own step size: small where gradients have been large."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from minidl.compat.keywords import without_effect
from minidl.core.errors import ArgumentError
from minidl.engine import Array, Tensor, array_of, wrap
from minidl.optim.optimizer import Group, Memory, Optimizer, remembered

__all__ = ["Adadelta", "Adagrad", "Adam", "AdamW", "RMSprop"]


def _parts(array: Array) -> Array:
    """A complex weight is treated as two real ones, its real and imaginary parts."""
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def _fade(memory: Memory, name: str, like: Array, keep: float, new: Array) -> Array:
    """Move a running average a little towards `new`, and return it."""
    average = _parts(remembered(memory, name, like))
    average *= float(keep)
    average += float(1 - keep) * new
    return average


def _count_step(memory: Memory) -> float:
    before = memory.get("step", 0)
    count = float(array_of(before) if isinstance(before, Tensor) else before) + 1
    memory["step"] = wrap(np.array(count, np.float32))
    return count


def _decayed(grad: Array, value: Array, group: Group) -> Array:
    """The gradient, with weight decay's pull towards zero added."""
    return _parts(grad + float(group["weight_decay"]) * value if group["weight_decay"] else grad)


class Adagrad(Optimizer):
    """Divide the gradient by the root of the sum of all its squares so far."""

    @without_effect(foreach=None, fused=None)
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        *,
        weight_decay: float = 0,
        eps: float = 1e-10,
    ) -> None:
        super().__init__(params, dict(lr=lr, weight_decay=weight_decay, eps=eps))

    def _update(self, value: Array, grad: Array, memory: Memory, group: Group) -> None:
        _count_step(memory)
        grad, total = _decayed(grad, value, group), _parts(remembered(memory, "sum", value))
        total += grad * grad
        _parts(value)[...] -= float(group["lr"]) * grad / (np.sqrt(total) + float(group["eps"]))


class Adadelta(Optimizer):
    """Like RMSprop, but each step is also scaled by the size of the recent steps."""

    @without_effect(foreach=None, fused=None)
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ArgumentError(f"rho must be from 0 to 1, not {rho}.")
        super().__init__(params, dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay))

    def _update(self, value: Array, grad: Array, memory: Memory, group: Group) -> None:
        _count_step(memory)
        grad, eps = _decayed(grad, value, group), float(group["eps"])
        square = _fade(memory, "square_avg", value, group["rho"], grad * grad)
        steps = _parts(remembered(memory, "acc_delta", value))
        direction = grad * np.sqrt((steps + eps) / (square + eps))
        _fade(memory, "acc_delta", value, group["rho"], direction * direction)
        _parts(value)[...] -= float(group["lr"]) * direction


class RMSprop(Optimizer):
    """Divide the gradient by the root of its recent mean square."""

    @without_effect(foreach=None, fused=None)
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = dict(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum)
        super().__init__(params, settings | dict(centered=centered, maximize=maximize))

    def _update(self, value: Array, grad: Array, memory: Memory, group: Group) -> None:
        _count_step(memory)
        grad = _decayed(grad, value, group)
        square = _fade(memory, "square_avg", value, group["alpha"], grad * grad)
        if group["centered"]:
            square = square - _fade(memory, "grad_avg", value, group["alpha"], grad) ** 2
        direction = grad / (np.sqrt(square) + float(group["eps"]))
        if group["momentum"]:
            velocity = _parts(remembered(memory, "momentum_buffer", value))
            velocity *= float(group["momentum"])
            velocity += direction
            direction = velocity
        _parts(value)[...] -= float(group["lr"]) * direction


class Adam(Optimizer):
    """Step against the gradient's recent mean, over the root of its mean square. Both start at 0,
    so each is scaled up at first."""

    @without_effect(foreach=None, fused=None)
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        settings = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad)
        settings |= dict(maximize=maximize, decoupled_weight_decay=decoupled_weight_decay)
        super().__init__(params, settings)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ArgumentError(f"betas must be two numbers in [0, 1), not {group['betas']}.")

    def _update(self, value: Array, grad: Array, memory: Memory, group: Group) -> None:
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        beta1, beta2 = map(float, group["betas"])
        if decay and group["decoupled_weight_decay"]:
            value *= 1 - lr * decay
        elif decay:
            grad = grad + decay * value
        grad, count = _parts(grad), _count_step(memory)
        mean = _fade(memory, "exp_avg", value, beta1, grad)
        square = _fade(memory, "exp_avg_sq", value, beta2, grad * grad)
        if group["amsgrad"]:
            highest = _parts(remembered(memory, "max_exp_avg_sq", value))
            square = np.maximum(highest, square, out=highest)
        # Both averages started at zero, so early on they are too small by these factors.
        mean_share, square_share = 1 - beta1**count, 1 - beta2**count
        # The stepper shows these lines as the formula, so they keep the textbook's order.
        size, direction, weights = np.sqrt(square / square_share), mean / mean_share, _parts(value)
        size += float(group["eps"])
        direction /= size
        direction *= lr
        weights -= direction


class AdamW(Adam):
    """Adam, with weight decay that shrinks the weights directly, not through the gradient."""

    @without_effect(foreach=None, fused=None)
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = lr, betas, eps, weight_decay, amsgrad
        super().__init__(params, *settings, maximize=maximize, decoupled_weight_decay=True)
