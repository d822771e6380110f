"""The checks of lesson 7: optimizers, batches and checkpoints."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from minidl import nn, optim
from minidl.core.features.random import manual_seed
from minidl.course.exercises import exercise, expect, require
from minidl.engine import Array
from minidl.ops.creation import tensor
from minidl.ops.random import randn

_START = np.array([1.0, -2.0, 0.5, 3.0])
_GRADS = np.array([[4.0, -0.5, 0.0, 1e-3], [2.0, 1.5, 0.0, 2e-3], [-3.0, 1.0, 0.7, 1e-3]])


def _parts(got: Any, *names: str) -> Any:
    if not isinstance(got, tuple | list) or len(got) != len(names):
        expect(got, f"{len(names)} arrays", f"Return these, in order: {', '.join(names)}.")
    return got


def _engine_steps(kind: Any, **settings: float) -> list[tuple[Array, dict[str, Array]]]:
    """The weight, and what the engine's optimizer remembers, after each of the gradients."""
    weight = nn.Parameter(tensor(_START))
    optimizer, steps = kind([weight], **settings), []
    for grad in _GRADS:
        weight.grad = tensor(grad)
        optimizer.step()
        memory = {name: np.array(value) for name, value in optimizer.state[weight].items()}
        steps.append((np.array(weight.tolist()), memory))
    return steps


@exercise("sgd-step")
def _(sgd_step: Callable[..., Any]) -> None:
    """Your steps are the same as md.optim.SGD's."""
    for lr, momentum in [(0.1, 0.9), (0.03, 0.5), (0.2, 0.0)]:
        weight, velocity = _START.copy(), np.zeros(4)
        steps = _engine_steps(optim.SGD, lr=lr, momentum=momentum)
        for grad, (wanted, memory) in zip(_GRADS, steps, strict=True):
            got = sgd_step(weight, grad.copy(), velocity, lr, momentum)
            weight, velocity = _parts(got, "weight", "velocity")
            hint = "The velocity: shrink the old one, then add the whole gradient, with no `lr`."
            expect(velocity, memory.get("momentum_buffer", grad), hint)
            expect(weight, wanted, "The weight: move against the new velocity, scaled by `lr`.")


@exercise("adam-step")
def _(adam_step: Callable[..., Any]) -> None:
    """Your steps are the same as md.optim.Adam's."""
    for lr in (0.1, 0.5):
        weight, mean, square = _START.copy(), np.zeros(4), np.zeros(4)
        for t, (wanted, memory) in enumerate(_engine_steps(optim.Adam, lr=lr), start=1):
            with np.errstate(all="ignore"):
                got = adam_step(weight, _GRADS[t - 1].copy(), mean, square, t, lr)
            weight, mean, square = _parts(got, "weight", "mean", "square")
            expect(mean, memory["exp_avg"], f"Step {t}, `mean`: see line 1. Return it uncorrected.")
            hint = f"Step {t}, `square`: see line 2. Return it uncorrected."
            expect(square, memory["exp_avg_sq"], hint)
            require(np.isfinite(weight).all(), "A gradient of 0 gave 0 / 0. Add the 10⁻⁸.")
            hint = f"Step {t}, the weight: correct both averages, and add 10⁻⁸ after the root."
            expect(weight, wanted, hint)


@exercise("deal-batches")
def _(deal: Callable[..., Any]) -> None:
    """Every example comes once, with its own label, in a new order each time."""
    rng = np.random.default_rng(0)
    for count, size, sizes in [(24, 8, [8, 8, 8]), (23, 10, [10, 10, 3]), (20, 50, [20])]:
        x, y, orders = np.arange(count)[:, None] * [10, -10], np.arange(count), []
        for _ in range(2):
            if (dealt := deal(x.copy(), y.copy(), size, rng)) is ... or dealt is None:
                expect(dealt, "a list", "Return a list of pairs.")
            batches = [_parts(pair, "x_batch", "y_batch") for pair in dealt]
            hint = f"These are the batches' sizes, for {count} examples and size={size}."
            expect([len(labels) for _, labels in batches], sizes, hint)
            rows, labels = map(np.concatenate, zip(*batches, strict=True))
            expect(np.sort(labels), y, "Each example must come exactly once.")
            expect(rows, x[labels], "Rows have lost their labels. Shuffle x and y in the same way.")
            orders.append(labels.tolist())
        require(orders[0] != orders[1], "Two epochs came in the same order. Shuffle with `rng`.")


def _new_run(seed: int, kind: Any, **settings: float) -> tuple[nn.Module, optim.Optimizer]:
    manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    return model, kind(model.parameters(), lr=0.05, **settings)


def _losses(model: nn.Module, optimizer: optim.Optimizer) -> Array:
    manual_seed(0)
    x, losses = randn(8, 3), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = (model(x) - 1).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


@exercise("resume-exactly")
def _(save_run: Callable[..., Any], load_run: Callable[..., Any]) -> None:
    """The resumed run is the same as the one that never stopped."""
    for kind, settings in [(optim.Adam, {}), (optim.SGD, {"momentum": 0.9})]:
        first, second = _new_run(1, kind, **settings), _new_run(2, kind, **settings)
        _losses(*first)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "run.safetensors"))
            save_run(path, *first)
            require(any(Path(folder).iterdir()), "save_run wrote no file at `path`.")
            load_run(path, *second)
        unbroken, resumed = _losses(*first), _losses(*second)
        expect(resumed[0], unbroken[0], "The first loss differs, so the weights were not put back.")
        hint = "The weights are back, but the next losses differ. What does the optimizer remember?"
        expect(resumed, unbroken, hint)
