"""The checks of lesson 9: keeping signals and gradients alive in a deep net."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl import nn, optim
from minidl.core.features.random import manual_seed
from minidl.course.exercises import exercise, expect, require
from minidl.datasets import digits
from minidl.diagnose import explain, gradcheck
from minidl.engine import Tensor
from minidl.graph import trace
from minidl.nn import functional as F
from minidl.ops.creation import tensor


@exercise("steady-weights")
def _(steady_weights: Callable[..., Any]) -> None:
    """A layer with your weights keeps its input's size, whatever its shape."""
    manual_seed(0)
    for inputs, outputs in [(200, 200), (800, 100), (20, 1000)]:
        if (got := steady_weights(inputs, outputs)) is ... or got is None:
            expect(got, "a matrix", "Return the weights.")
        weights = np.asarray(got)
        expect(weights.shape, (inputs, outputs), "The shape should be (inputs, outputs).")
        is_centred = abs(weights.mean()) < 0.1 * weights.std()
        require(is_centred, "The weights should be random, and as often negative as positive.")
        x = np.random.default_rng(0).normal(size=(100, inputs))
        factor = np.sqrt(np.mean(np.maximum(x @ weights, 0) ** 2))
        if inputs != outputs:
            hint = "A square matrix works. Which of the two sizes counts the terms in each sum?"
        elif abs(factor - 0.5**0.5) < 0.05:
            hint = "That would suit a layer with no relu. Make up for the half that relu removes."
        else:
            hint = "Find the s for which the two factors multiply to 1. Mind that one has s² in it."
        problem = f"A ({inputs}, {outputs}) layer multiplies the size by {factor:.3g}, not by 1."
        require(abs(factor - 1) < 0.1, f"{problem} {hint}")


@exercise("layer-norm")
def _(layer_norm: Callable[..., Any]) -> None:
    """It agrees with nn.LayerNorm, and gradients flow through it."""
    rows = np.array([[1.0, 4, -2, 0.5, 3], [10, 12, 9, 15, 11], [-3, 0, 0.5, -1, 2]])
    cases = [
        (rows, "Work along each row. Divide by n for the variance: .var() divides by n - 1."),
        (100 * rows.T, "It should work for any number of rows and columns."),
        (np.ones((2, 4)), "A row of equal numbers has no variance. Add `eps`."),
        (rows / 1000, "Add `eps` to the variance, before the root."),
    ]
    for numbers, hint in cases:
        x = tensor(numbers)
        expect(layer_norm(x), F.layer_norm(x, x.shape[1:]), hint, tolerance=1e-4)
    report = gradcheck(layer_norm, tensor(rows))
    require(report, f"The values are right, but the gradient is not:\n{report}")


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


@exercise("sigmoid-rescue")
def _(rescued: Callable[..., Any]) -> None:
    """Twenty layers with sigmoids, and it reads at least 80% of the held-out digits."""
    manual_seed(0)
    if not isinstance(model := rescued(), nn.Module):
        expect(model, "a Module", "Return the model, such as an nn.Sequential.")
    data = digits()
    pixels = data.images.reshape(-1, 64)
    images = (pixels - pixels.mean()) / pixels.std()
    ops = [node.op.name for node in trace(model, images[:8]).nodes]
    layers, sigmoids = ops.count("linear"), ops.count("sigmoid")
    hint = f"It runs {layers} linear layers and {sigmoids} sigmoids. Keep all 20 and 18 of them."
    require(layers >= 20 and sigmoids >= 18, hint)
    at_first = explain(F.cross_entropy(model(images[:128]), data.labels[:128]), model)
    accuracy = _train(model, images, data.labels)
    hint = "Gradients do arrive. Is there a short road, and are the last layer's inputs of size 1?"
    if at_first:
        hint = f"Before training, md.explain said:\n{at_first}"
    require(accuracy >= 0.8, f"It reads {accuracy:.0%} of the held-out digits. {hint}")
