"""One run in the playground: a model, its data and its optimizer, with no drawing."""

import copy
import linecache
import math
import numbers
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, MistakeWarning, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.random import default_generator
from minidl.engine import Array, Tensor, array_of, leaving_no_trace, using, wrap
from minidl.graph.run import Run
from minidl.nn import functional
from minidl.nn.activation import GELU, ReLU, Sigmoid, Tanh
from minidl.nn.containers import Sequential
from minidl.nn.linear import Linear
from minidl.nn.module import Module
from minidl.optim import SGD, Adam, Optimizer, RMSprop
from minidl.viz.drawing.drawing import recorded
from minidl.viz.training.curve import Curve
from minidl.viz.training.points import DATA_SETS, Points, scale_note, split

BATCH, MEASURE_EVERY, MOST_MEASURED = 32, 10, 1000
MOST_DEPTH, MOST_WIDTH = 8, 64
ACTIVATIONS = {"tanh": Tanh, "relu": ReLU, "sigmoid": Sigmoid, "gelu": GELU, "none": None}
OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "SGD": SGD,
    "momentum": partial(SGD, momentum=0.9),
    "RMSprop": RMSprop,
    "Adam": Adam,
}


@dataclass(frozen=True)
class Settings:
    data: Any = "moons"
    depth: int = 2
    width: int = 8
    activation: str = "tanh"
    optimizer: str = "Adam"
    lr: float = 0.01
    seed: int = 0

    def __post_init__(self) -> None:
        choices = {"activation": list(ACTIVATIONS), "optimizer": list(OPTIMIZERS)}
        choices |= {"data": list(DATA_SETS)} if isinstance(self.data, str) else {}
        for name, known in choices.items():
            if getattr(self, name) not in known:
                raise ArgumentError(f"{name} is one of {known}, not {getattr(self, name)!r}.")
        ranges = {"depth": (0, MOST_DEPTH), "width": (1, MOST_WIDTH), "seed": (0, 2**32 - 1)}
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
                raise ArgumentError(
                    f"{name} is a whole number from {low} to {high}, not {value!r}."
                )
        if not isinstance(self.lr, numbers.Real) or not 0 < self.lr < math.inf:
            raise ArgumentError(f"lr is a number above 0, not {self.lr!r}.")


class Experiment:
    """Trains a copy of `model`, or with None, the network that the settings describe."""

    def __init__(self, model: Module | None, settings: Settings) -> None:
        self.settings, self.steps = settings, 0
        self.data = split(settings.data, settings.seed)
        self._scale_note = scale_note(self.data.train.x)
        self.mistakes: list[str] = []
        with self._own_randomness():
            self.model = self._network() if model is None else copy.deepcopy(model)
        self._dtype = next(Module.parameters(self.model)).dtype
        self.optimizer = self._new_optimizer()
        self.losses = {"train loss": Curve(), "held-out loss": Curve()}
        self.accuracies: list[float] = []
        is_single = self._scores(self.data.train.x[:2]).shape[1:] in ((), (1,))
        self._loss = _loss_function(self.model, is_single)
        self.measure()
        with leaving_no_trace():  # a trial, so that mistakes are known before any training
            self._batch_loss()

    @property
    def notes(self) -> list[str]:
        """What the board must say."""
        return [*self._scale_note, *self.mistakes]

    def _network(self) -> Module:
        sizes = [2, *[self.settings.width] * self.settings.depth]
        bend = ACTIVATIONS[self.settings.activation]
        layers: list[Module] = []
        for inputs, outputs in pairwise(sizes):
            layers += [Linear(inputs, outputs), *([bend()] if bend else [])]
        return Sequential(*layers, Linear(sizes[-1], len(self.data.classes)))

    def _new_optimizer(self) -> Optimizer:
        return OPTIMIZERS[self.settings.optimizer](
            Module.parameters(self.model), lr=self.settings.lr
        )

    def retune(self, settings: Settings) -> None:
        """Carry on with another optimizer or rate. A new rate keeps the optimizer's memory."""
        before, self.settings = self.settings, settings
        if settings.optimizer != before.optimizer:
            self.optimizer = self._new_optimizer()
        self.optimizer.param_groups[0]["lr"] = settings.lr

    def _own_randomness(self) -> using:
        """Layers draw from the global stream. Lend it a seed for this step, then put it back."""
        block = using()
        block.afterwards.append(partial(default_generator.set_state, default_generator.get_state()))
        default_generator.manual_seed(int(self.settings.seed) << 32 | self.steps)
        return block

    @contextmanager
    def _noting_mistakes(self) -> Iterator[None]:
        """A click has no cell for a warning to print in, so mistakes become notes on the board."""
        with warnings.catch_warnings(action="always", category=MistakeWarning):
            show_other = warnings.showwarning

            def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
                if not issubclass(category, MistakeWarning):
                    show_other(message, category, *where)
                elif str(message) not in self.mistakes:
                    self.mistakes.append(str(message))

            warnings.showwarning = show  # type: ignore[assignment]
            yield

    def _tensor(self, points: Array) -> Tensor:
        return wrap(points.astype(self._dtype))

    def _batch(self) -> tuple[Tensor, Tensor]:
        """It depends only on the step's number, so the stepper shows the very step to come."""
        x, y = self.data.train
        rng = np.random.default_rng([self.settings.seed, self.steps])
        rows = rng.choice(len(x), min(BATCH, len(x)), replace=False)
        return self._tensor(x[rows]), wrap(y[rows])

    def _batch_loss(self) -> Tensor:
        with self._own_randomness(), self._noting_mistakes(), using(grad_enabled=True):
            return self._loss(*self._batch())

    def step(self) -> None:
        self.optimizer.zero_grad()
        with self._noting_mistakes():
            self._batch_loss().backward()
            self.optimizer.step()
        self.steps += 1
        if self.steps % MEASURE_EVERY == 0:
            self.measure()

    def coming_step(self) -> Run:
        with self._own_randomness(), self._noting_mistakes():
            return recorded(self._loss, self._batch())

    def _scores(self, points: Array) -> Array:
        """What the model says in eval mode, where dropout and batch norm keep still."""
        modes = {module: module.training for module in Module.modules(self.model)}
        try:
            with self._own_randomness(), self._noting_mistakes(), using(grad_enabled=False):
                result = self.model.eval()(self._tensor(points))
        finally:
            for module, mode in modes.items():
                module.training = mode
        if not isinstance(result, Tensor):
            raise ArgumentError(f"The model must return a tensor, not a {type(result).__name__}.")
        return array_of(result).astype(np.float64)

    def log_chances(self, points: Array) -> Array:
        """The log of each class's probability at each point."""
        scores = _one_for_each_class(self._scores(points), len(points), len(self.data.classes))
        with np.errstate(all="ignore"):  # a run may diverge
            shifted = scores - scores.max(axis=1, keepdims=True)
            logs: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        return logs

    def measure(self) -> None:
        """Note the loss and accuracy on both parts of the data, once for each step."""
        if self.losses["train loss"].steps[-1:] == [self.steps]:
            return
        results = [self._judged(part) for part in (self.data.train, self.data.held_out)]
        self.accuracies = [accuracy for _, accuracy in results]
        for curve, (loss, _) in zip(self.losses.values(), results, strict=True):
            curve.add(self.steps, loss)

    def _judged(self, part: Points) -> tuple[float, float]:
        logs, y = self.log_chances(part.x[:MOST_MEASURED]), part.y[:MOST_MEASURED]
        is_right = (logs.argmax(axis=1) == y) & ~np.isnan(logs).any(axis=1)
        return float(0 - logs[np.arange(len(y)), y].mean()), float(is_right.mean())


def own_copy(model: Any) -> Module:
    refuse_pytorch(model)
    if not isinstance(model, Module):
        raise ArgumentError(
            f"model must be an nn.Module, not {model!r:.40}. Data goes in data=(points, labels)."
        )
    if not any(p.requires_grad for p in Module.parameters(model)):
        raise ArgumentError(
            "This model has no parameters that want a gradient, so it cannot learn."
        )
    return copy.deepcopy(model).train()


def _loss_function(model: Module, is_single: bool) -> Callable[[Tensor, Tensor], Tensor]:
    """The stepper shows no lines of minidl's own files, so these come from a file of their own."""
    single = "binary_cross_entropy_with_logits(scores.reshape(-1), labels.to(scores.dtype))"
    lines = [
        "def forward(points, labels):\n",
        "    scores = model(points)\n",
        f"    loss = F.{single if is_single else 'cross_entropy(scores, labels)'}\n",
        "    return loss\n",
    ]
    file = "<playground, one score>" if is_single else "<playground>"
    linecache.cache[file] = (0, None, lines, file)
    names: dict[str, Any] = {"model": model, "F": functional}
    exec(compile("".join(lines), file, "exec"), names)
    forward: Callable[[Tensor, Tensor], Tensor] = names["forward"]
    return forward


def _one_for_each_class(scores: Array, count: int, classes: int) -> Array:
    if classes == 2 and scores.shape in ((count,), (count, 1)):  # the second class's lead
        return np.column_stack([np.zeros(count), scores])
    if scores.shape != (count, classes):
        raise ShapeError(
            f"The data has {classes} classes, so for {count} points the model must return "
            f"({count}, {classes}) scores, not {scores.shape}."
        )
    return scores
