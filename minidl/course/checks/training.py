"""The checks of lesson 7: optimizers, batches and checkpoints."""

import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from minidl import nn, optim
from minidl.core.features.random import manual_seed
from minidl.course.differences import shown
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect, expect_like, require, written
from minidl.engine import Array
from minidl.ops.random import randn
from minidl.serialization import load, save


@exercise("sgd-step")
def _(sgd_step: Answer) -> None:
    """Your steps are the same as `md.optim.SGD`'s."""
    weight, grad, velocity = np.array([[1.0, -2], [4, -0.5], [2, 1]])
    expect_like(
        sgd_step,
        lambda weight, grad, velocity, lr, momentum: (
            weight - lr * (momentum * velocity + grad),
            momentum * velocity + grad,
        ),
        inputs=[
            (weight, grad, velocity, *rates) for rates in [(0.1, 0.9), (0.03, 0.5), (0.2, 0.0)]
        ],
        returns=("weight", "velocity"),
        mistakes=[
            (
                lambda w, g, v, lr, m: (w - lr * v, m * v + g),
                "The weight moves by the old velocity. Use the new velocity.",
            ),
            (
                lambda w, g, v, lr, m: (w - lr * g, m * v + g),
                "The weight moves by the gradient. Use the new velocity in its place.",
            ),
            (
                lambda w, g, v, lr, m: (w + lr * (m * v + g), m * v + g),
                "That goes uphill. Step against the velocity.",
            ),
            *(
                (
                    lambda w, g, v, lr, m, s=sign: (w - s * m * v - lr * g, m * v + s * lr * g),
                    "Some books fold `lr` into the velocity. Here it takes the whole gradient, and "
                    "`lr` scales only the step.",
                )
                for sign in (1, -1)
            ),
            (
                lambda w, g, v, lr, m: (w - lr * m * (v + g), m * (v + g)),
                "First shrink the old velocity, and then add the gradient.",
            ),
            (
                lambda w, g, v, lr, m: (w - lr * (m * v + (1 - m) * g), m * v + (1 - m) * g),
                "That is a running average. The velocity takes the whole gradient.",
            ),
        ],
    )


def _adam(
    weight: Array,
    grad: Array,
    mean: Array,
    square: Array,
    t: int,
    lr: float,
    *,
    divisor: Answer = lambda square: np.sqrt(square) + 1e-8,
    corrects: bool = True,
    keeps_corrected: bool = False,
) -> Any:
    averages = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
    corrected = averages[0] / (1 - 0.9**t), averages[1] / (1 - 0.999**t)
    mean, square = corrected if corrects else averages
    return weight - lr * mean / divisor(square), *(corrected if keeps_corrected else averages)


@exercise("adam-step")
def _(adam_step: Answer) -> None:
    """Your steps are the same as `md.optim.Adam`'s."""
    rows = [[1.0, -2, 3], [4, 0, 1e-4], [0, 0, 0], [0.5, -1, 2], [4, 2, 0.25]]
    weight, grad, zeros, mean, square = np.array(rows)
    expect_like(
        adam_step,
        _adam,
        inputs=[
            (weight[:1], grad[:1], zeros[:1], zeros[:1], 1, 0.1),
            (weight, grad, zeros, zeros, 1, 0.1),
            (weight, grad, mean, square, 2, 0.5),
            (weight, -grad, mean, square, 30, 0.5),
        ],
        returns=("weight", "mean", "square"),
        mistakes=[
            (
                partial(_adam, keeps_corrected=True),
                "The step is right. Correct only copies, and return the averages uncorrected.",
            ),
            (
                partial(_adam, corrects=False),
                "Both averages are too small at first. Correct them, as in line 3.",
            ),
            (partial(_adam, divisor=lambda s: s + 1e-8), "Take the root of the corrected square."),
            (
                partial(_adam, divisor=lambda s: np.sqrt(s + 1e-8)),
                "The 10⁻⁸ goes outside the root.",
            ),
            (partial(_adam, divisor=np.sqrt), "A gradient of 0 gives 0 / 0. Add the 10⁻⁸."),
        ],
    )


def _deal(x: Array, y: Array, size: int, rng: Any, drops_last: bool = False) -> Any:
    hands = np.split(rng.permutation(len(x)), range(size, len(x), size))
    return [(x[hand], y[hand]) for hand in hands if len(hand) == size or not drops_last]


def _deals_well(deal: Answer, x: Array, y: Array, size: int) -> bool:
    rng, orders = np.random.default_rng(0), []
    for _ in range(2):
        dealt = written(deal(x.copy(), y.copy(), size, rng))
        require(isinstance(dealt, Iterable), f"Expected a list of pairs, but got {shown(dealt)}.")
        batches = list(dealt)
        for pair in batches:
            is_pair = isinstance(pair, tuple | list) and len(pair) == 2
            require(is_pair, f"Expected a pair, `(x_batch, y_batch)`, but got {shown(pair)}.")
        sizes = [len(labels) for _, labels in _deal(x, y, size, np.random.default_rng(0))]
        expect([len(labels) for _, labels in batches], sizes, "These are the batches' sizes:")
        rows, labels = map(np.concatenate, zip(*batches, strict=True))
        expect(np.sort(labels), y, "Each example must come exactly once. Here they are, sorted:")
        expect(rows, x[labels], f"Rows have parted from their labels, {shown(labels)}:")
        orders.append(labels.tolist())
    require(orders[0] != orders[1], f"Two epochs came in the same order, {orders[0]}.")
    return True


@exercise("deal-batches")
def _(deal: Answer) -> None:
    """Every example comes once, with its own label, in a new order each time."""
    expect_like(
        deal,
        _deal,
        by=_deals_well,
        inputs=[
            (np.arange(count)[:, None] * [10, -10], np.arange(count), size)
            for count, size in [(8, 4), (9, 4), (10, 50), (23, 10)]
        ],
        mistakes=[
            (partial(_deal, drops_last=True), "The examples left over make one last, short batch."),
        ],
    )


def _new_run(seed: int, optimizer: str) -> tuple[nn.Module, optim.Optimizer]:
    manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    if optimizer == "Adam":
        return model, optim.Adam(model.parameters(), lr=0.05)
    return model, optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def _losses(model: nn.Module, optimizer: optim.Optimizer) -> list[float]:
    manual_seed(0)
    x, losses = randn(8, 3), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = (model(x) - 1).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def _resumed(functions: tuple[Answer, Answer], optimizer: str) -> dict[str, list[float]]:
    save_run, load_run = functions
    first, second = _new_run(1, optimizer), _new_run(2, optimizer)
    _losses(*first)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "run.safetensors"))
        written(save_run(path, *first))
        require(any(Path(folder).iterdir()), "`save_run` wrote no file at `path`.")
        written(load_run(path, *second))
    return {"the next four losses": _losses(*second)}


@exercise("resume-exactly")
def _(save_run: Answer, load_run: Answer) -> None:
    """The resumed run is the same as the one that never stopped."""

    def save_both(path: str, *run: Any) -> None:
        save({str(i): part.state_dict() for i, part in enumerate(run)}, path)

    def load_first(count: int, path: str, *run: Any) -> None:
        for i, part in enumerate(run[:count]):
            part.load_state_dict(load(path)[str(i)])

    expect_like(
        (save_run, load_run),
        (save_both, partial(load_first, 2)),
        by=_resumed,
        inputs=["Adam", "SGD with momentum"],
        mistakes=[
            (
                (save_both, partial(load_first, 1)),
                "The weights are back, but the optimizer starts afresh. What does it remember?",
            ),
            (
                (save_both, partial(load_first, 0)),
                "The model and optimizer that `load_run` was given are just as they were. Fill "
                "them in, with `load_state_dict`.",
            ),
        ],
    )
