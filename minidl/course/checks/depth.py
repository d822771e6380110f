"""The checks of lesson 9: keeping signals and gradients alive in a deep net."""

from functools import partial
from typing import Any

import numpy as np

from minidl import nn, optim
from minidl.core.features.random import manual_seed
from minidl.course.differences import shown
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect, expect_like, require, with_gradient, written
from minidl.datasets import digits
from minidl.diagnose import explain
from minidl.engine import Tensor
from minidl.graph import trace
from minidl.nn import functional as F
from minidl.ops.creation import tensor
from minidl.ops.random import randn


def _growth(steady_weights: Answer, inputs: int, outputs: int) -> dict[str, float]:
    manual_seed(0)
    weights = np.asarray(written(steady_weights(inputs, outputs)))
    expect(weights.shape, (inputs, outputs), "This is the shape of your weights:")
    require(
        abs(weights.mean()) < 0.1 * weights.std(),
        f"Your weights have a mean of {weights.mean():.2g} and a deviation of {weights.std():.2g}. "
        "They should be random, and as often negative as positive.",
    )
    x = np.random.default_rng(0).normal(size=(100, inputs))
    factor = np.sqrt(np.mean(np.maximum(x @ weights, 0) ** 2))
    return {"the size of `(x @ W).relu()`, if x has size 1": round(float(factor), 2)}


@exercise("steady-weights")
def _(steady_weights: Answer) -> None:
    """A layer with your weights keeps its input's size, whatever its shape."""
    expect_like(
        steady_weights,
        lambda n, m: randn(n, m) * (2 / n) ** 0.5,
        by=_growth,
        inputs=[(200, 200), (64, 256), (800, 100), (20, 1000)],
        mistakes=[
            (
                lambda n, m: randn(n, m) * (1 / n) ** 0.5,
                "That would suit a layer with no `relu`. Make up for the half that it removes.",
            ),
            (lambda n, m: randn(n, m) * 2 / n, "2 / n is s². Take its root."),
            (lambda n, m: randn(n, m) * 2 / n**0.5, "The 2 belongs inside the root."),
            (
                lambda n, m: randn(n, m) * (2 / m) ** 0.5,
                "A square matrix works. But each output is a sum of `inputs` terms.",
            ),
            (lambda n, m: randn(n, m) * 0.18, "That s suits 64 inputs. Work it out from `inputs`."),
            (randn, "Those weights have a standard deviation of 1. Multiply them by s."),
        ],
        tolerance=0.05,
    )


def _normed(
    x: Tensor,
    *,
    axis: Any = 1,
    keepdims: bool = True,
    correction: int = 0,
    divisor: Answer = lambda variance: (variance + 1e-5).sqrt(),
) -> Any:
    centred = x - x.mean(axis, keepdim=keepdims)
    squares = (centred * centred).sum(axis, keepdim=keepdims)
    return centred / divisor(squares / (x.numel() // squares.numel() - correction))


@exercise("layer-norm")
def _(layer_norm: Answer) -> None:
    """It agrees with `nn.LayerNorm`, and gradients flow through it."""
    rows = np.array([[1.0, 4, -2, 0.5, 3], [10, 12, 9, 15, 11], [-3, 0, 0.5, -1, 2]])
    ordinary = [tensor(x) for x in (np.array([[1.0, 5], [2, 8]]), rows, 100 * rows.T)]
    expect_like(
        layer_norm,
        _normed,
        ordinary,
        mistakes=[
            *(
                (
                    partial(_normed, correction=n, divisor=lambda variance: variance + 1e-5),
                    "You divide by the variance. The standard deviation is its square root.",
                )
                for n in (0, 1)
            ),
            (
                partial(_normed, correction=1),
                "Your variance divides by n − 1, as `.var()` and `.std()` do. Here it is a mean.",
            ),
            (
                partial(_normed, axis=0),
                "That is batch norm, down the columns. Work along each row.",
            ),
            (partial(_normed, axis=(0, 1)), "Each row needs a mean and a variance of its own."),
            (
                partial(_normed, keepdims=False),
                "The rows' means must stand in a column to line up. Use `keepdims=True`.",
            ),
        ],
        tolerance=1e-4,
    )
    expect_like(
        layer_norm,
        _normed,
        inputs=[tensor(np.ones((1, 3))), tensor(np.array([[0.001, 0.005]]))],
        mistakes=[
            (partial(_normed, divisor=Tensor.sqrt), "A row can have no variance. Add `eps`."),
            (
                partial(_normed, divisor=lambda variance: variance.sqrt() + 1e-5),
                "Add `eps` to the variance, before you take the root.",
            ),
        ],
        tolerance=1e-4,
    )
    expect_like(layer_norm, _normed, ordinary, by=with_gradient, tolerance=1e-4)


def _train(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    """Train as the lesson does, and return the accuracy on the examples held out."""
    rng = np.random.default_rng(0)
    training, held_out = np.split(rng.permutation(len(images)), [1437])
    optimizer = optim.SGD(model.parameters(), lr=0.02)
    for batch in rng.choice(training, (200, 64)):
        optimizer.zero_grad()
        F.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
    guesses = model.eval()(images[held_out]).argmax(1)
    return float((guesses == labels[held_out]).float().mean())


@exercise("sigmoid-rescue", seconds=30)
def _(rescued: Answer) -> None:
    """Twenty layers with sigmoids, and it reads at least 80% of the held-out digits."""
    manual_seed(0)
    model = written(rescued())
    require(isinstance(model, nn.Module), f"Expected a Module, but got {shown(model)}.")
    data = digits()
    pixels = data.images.reshape(-1, 64)
    images = (pixels - pixels.mean()) / pixels.std()
    ops = [node.op.name for node in trace(model, images[:8]).nodes]
    layers, sigmoids = ops.count("linear"), ops.count("sigmoid")
    require(
        layers >= 20 and sigmoids >= 18,
        f"It runs {layers} linear layers and {sigmoids} sigmoids. The challenge is to keep all 20 "
        "linear layers and all 18 sigmoids, and still make it learn.",
    )
    matrices = sum(weight.ndim == 2 for weight in model.parameters())
    require(
        matrices >= 20, f"Its 20 linear layers have only {matrices} weights among its parameters."
    )
    findings = explain(F.cross_entropy(model(images[:128]), data.labels[:128]), model).findings
    accuracy = _train(model, images, data.labels)
    # Only the symptoms: the usual cure for them is ReLU, which this exercise rules out.
    symptoms = "".join(f"\nBefore training, {finding.what}" for finding in findings)
    require(accuracy >= 0.8, f"It reads {accuracy:.0%} of the held-out digits, not 80%.{symptoms}")
