"""Stochastic gradient descent: take a small step downhill."""

from collections.abc import Iterable
from typing import Any

from minidl.compat.keywords import without_effect
from minidl.core.errors import ArgumentError
from minidl.engine import Array
from minidl.optim.optimizer import Group, Memory, Optimizer, remembered

__all__ = ["SGD"]

_BLOCK = 1 << 16  # elements at a time


class SGD(Optimizer):
    """Step against the gradient. With `momentum`, step against a fading sum of past gradients."""

    @without_effect(foreach=None, fused=None)
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay)
        super().__init__(params, settings | dict(nesterov=nesterov, maximize=maximize))

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ArgumentError("nesterov=True needs a momentum above 0, and no dampening.")

    def _update(self, value: Array, grad: Array, memory: Memory, group: Group) -> None:
        if group["weight_decay"]:
            grad = grad + float(group["weight_decay"]) * value
        if group["momentum"]:
            momentum = float(group["momentum"])
            is_first_step = memory.get("momentum_buffer") is None
            velocity = remembered(memory, "momentum_buffer", value)
            velocity *= momentum
            velocity += grad if is_first_step else (1 - group["dampening"]) * grad
            grad = grad + momentum * velocity if group["nesterov"] else velocity
        lr = float(group["lr"])  # a NumPy float64 would widen the product
        if value.size <= _BLOCK:
            value -= lr * grad
        else:  # a few rows at a time, so that `lr * grad` stays in the cache
            rows = max(1, _BLOCK * len(value) // value.size)
            for start in range(0, len(value), rows):
                value[start : start + rows] -= lr * grad[start : start + rows]
