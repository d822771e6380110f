"""Stochastic gradient descent: take a small step downhill."""

from collections.abc import Iterable
from typing import Any

from minidl.core.dtypes import Array
from minidl.core.errors import ArgumentError
from minidl.optim.optimizer import Group, Memory, Optimizer, remembered

__all__ = ["SGD"]


class SGD(Optimizer):
    """Step against the gradient. With `momentum`, step against a fading sum of past gradients."""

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
        if momentum := float(group["momentum"]):
            is_first_step = memory.get("momentum_buffer") is None
            velocity = remembered(memory, "momentum_buffer", value)
            velocity *= momentum
            velocity += grad if is_first_step else (1 - group["dampening"]) * grad
            grad = grad + momentum * velocity if group["nesterov"] else velocity
        value -= float(group["lr"]) * grad  # float(): a NumPy float64 would widen the product
