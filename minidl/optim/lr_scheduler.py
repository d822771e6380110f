"""Schedules: change an optimizer's learning rates a little at each call of `step`."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.core.features.convert import refuse_pytorch
from minidl.engine import Tensor
from minidl.optim.optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "MultiStepLR",
    "ReduceLROnPlateau", "StepLR",
]  # fmt: skip


class LRScheduler:
    """The base of all schedules. To write one, subclass it and define `get_lr`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        refuse_pytorch(optimizer)
        if not isinstance(optimizer, Optimizer):
            raise ArgumentError(f"A schedule takes an optimizer, not a {type(optimizer).__name__}.")
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise ArgumentError("To resume at last_epoch, load the optimizer's state first.")
            group.setdefault("initial_lr", group["lr"])
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        """Each group's rate for the epoch `self.last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr().")

    def _get_closed_form_lr(self) -> list[float]:
        """The same from the first rates, where `get_lr` counts on having seen the epoch before."""
        return self.get_lr()

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or jump to the one that is given."""
        if isinstance(epoch, Tensor) and epoch.is_floating_point():
            raise ArgumentError("step takes an epoch. Only ReduceLROnPlateau watches a loss.")
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._step_count += 1
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def _set_rates(self, rates: list[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = rates

    def get_last_lr(self) -> list[float]:
        return list(self._last_lr)

    def _scaled(self, factor: float) -> list[float]:
        # From the current rates, not the first ones, so that two schedules can be combined.
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("optimizer", "lr_lambdas")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a `state_dict`, and give the optimizer the rates that it had then."""
        expected = self.state_dict()
        if missing := sorted(expected.keys() - state_dict.keys()):
            raise ArgumentError(f"This state is not a {type(self).__name__}'s: it lacks {missing}.")
        if len(state_dict["base_lrs"]) != len(self.base_lrs):
            raise ArgumentError("This state is for another number of parameter groups.")
        vars(self).update({name: state_dict[name] for name in expected})
        self._set_rates(list(self._last_lr))


_LRScheduler = LRScheduler  # its name in older courses


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size < 1:
            raise ArgumentError(f"step_size must be at least 1, not {step_size}.")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if is_due else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self.gamma ** (self.last_epoch // self.step_size) for base in self.base_lrs]


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each epoch listed in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.count(self.last_epoch))

    def _get_closed_form_lr(self) -> list[float]:
        passed = sum(milestone <= self.last_epoch for milestone in self.milestones)
        return [base * self.gamma**passed for base in self.base_lrs]


class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self._step_count > 1 else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self.gamma**self.last_epoch for base in self.base_lrs]


class CosineAnnealingLR(LRScheduler):
    """Follow half a cosine wave from the first rate down to `eta_min`, over `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if T_max <= 0:
            raise ArgumentError(f"T_max must be above 0, not {T_max}.")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._step_count == 1:
            return self._scaled(1)
        epochs = (self.last_epoch, self.last_epoch - 1)
        now, before = ((1 + math.cos(math.pi * epoch / self.T_max)) / 2 for epoch in epochs)
        pairs = zip(self._scaled(1), self.base_lrs, strict=True)
        if (self.last_epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # `before` is 0: the bottom
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate, _ in pairs]

    def _get_closed_form_lr(self) -> list[float]:
        height = (1 + math.cos(math.pi * self.last_epoch / self.T_max)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """The rate is the first one times `lr_lambda(epoch)`. A list gives one function a group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        count = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * count if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != count:
            raise ArgumentError(f"There are {count} groups but {len(self.lr_lambdas)} functions.")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a score has not improved for over `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        *,
        cooldown: int = 0,
        min_lr: float = 0.0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max"):
            raise ArgumentError(f"mode must be 'min' or 'max', not {mode!r}.")
        if not 0 <= factor < 1:
            raise ArgumentError(f"factor must be from 0 up to below 1, not {factor}.")
        self.mode, self.factor, self.patience, self.threshold = mode, factor, patience, threshold
        self.cooldown, self.min_lr, self.eps = cooldown, float(min_lr), eps
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        super().__init__(optimizer)

    def step(self, metrics: Any = None, epoch: int | None = None) -> None:  # type: ignore[override]
        if self._step_count:  # the first call only records the starting rates
            if metrics is None:
                raise ArgumentError("This schedule watches a score: call step(validation_loss).")
            score = float(metrics)
            if self.mode == "min":
                is_better = score < self.best * (1 - self.threshold)
            else:
                is_better = score > self.best * (1 + self.threshold)
            self.best = score if is_better else self.best
            if is_better or self.cooldown_counter:
                self.num_bad_epochs = 0
            else:
                self.num_bad_epochs += 1
            self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        super().step(epoch)

    def get_lr(self) -> list[float]:
        if self.num_bad_epochs <= self.patience:
            return self._scaled(1)
        self.num_bad_epochs, self.cooldown_counter = 0, self.cooldown
        lower = (max(rate, self.min_lr) for rate in self._scaled(self.factor))
        pairs = zip(self._scaled(1), lower, strict=True)
        return [new if old - new > self.eps else old for old, new in pairs]
