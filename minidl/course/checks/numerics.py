"""The checks of lesson 8: code that stays right where float32 does not."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.autograd.differences import measure_slopes
from minidl.core.errors import GradientError
from minidl.course.exercises import exercise, expect, require
from minidl.diagnose import gradcheck
from minidl.engine import Tensor
from minidl.engine import gradients_for as grad
from minidl.ops.creation import tensor
from minidl.ops.layers.softmax import log_softmax


def _gradient(result: Any, x: Tensor) -> Tensor:
    """The gradient of a sum in which each cell counts differently, so that no slip cancels."""
    is_connected = isinstance(result, Tensor) and result.requires_grad
    require(is_connected, "No gradient reaches the input. Use tensor operations, not NumPy's.")
    weights = np.linspace(1, 2, result.numel(), dtype=np.float32).reshape(result.shape)
    gradient: Tensor = grad((result * tensor(weights)).sum(), [x])[0]
    return gradient


@exercise("log-softmax")
def _(my_log_softmax: Callable[..., Any]) -> None:
    """Its values and gradients are right, however large the scores."""
    cases = [
        ([[2, 1, 0], [0.5, -1, 3]], "Each row is one example, so sum along axis 1."),
        ([[1000, 999, 998]], "exp overflowed. What could you subtract from the scores first?"),
        ([[-1000, -1001, -1002]], "Every exp became 0. Shift so that the largest score is 0."),
        ([[0, -500, 500]], "A probability became 0 before its log was taken. Use the second fact."),
        ([[3000, 3001], [-3000, -2999], [0, 1]], "Each row needs a shift of its own."),
    ]
    for rows, hint in cases:
        scores = tensor(np.array(rows, np.float32), requires_grad=True)
        got, wanted = my_log_softmax(scores), log_softmax(scores, 1)
        expect(got, wanted, f"For {rows}: {hint}", tolerance=1e-3)
        hint = f"For {rows}, the values are right but the gradient is not."
        expect(_gradient(got, scores), _gradient(wanted, scores), hint, tolerance=1e-3)


@exercise("safe-sinc")
def _(sinc: Callable[..., Any]) -> None:
    """The hole is filled, going forward and going backward."""
    for numbers in ([1.0, -2.0, 0.05], [0.0, 3.0, -0.5, 0.0]):
        points = np.array(numbers)
        x = tensor(numbers, requires_grad=True)
        got = sinc(x)
        expect(got, np.sinc(points / np.pi), f"For {numbers}: it is sin(x) / x, and 1 at x = 0.")
        slopes = _gradient(got, x)
        hint = "The values are right, but a gradient is NaN. The unused branch still divides by 0."
        require(slopes.isfinite().all(), hint)
        measured = measure_slopes(lambda moved: np.sinc(moved / np.pi), points, ()).central
        wanted = measured * _gradient(x * 1, x).numpy()
        expect(slopes, wanted, f"For {numbers}, the gradient is wrong.", tolerance=1e-3)


@exercise("no-harmful-edits")
def _(features: Callable[..., Any]) -> None:
    """The caller's tensor is untouched, and backward has all that it needs."""
    cases = [
        ([1.0, 2.0, 6.0], [0, -0.761594, 0.995055]),
        ([0.5, -1.0, 0.0, 1.5], [0, -0.848284, -0.244919, 0.848284]),
    ]
    for numbers, wanted in cases:
        x = tensor(numbers)
        expect(features(x), np.array(wanted), "It should return the same numbers as before.")
        expect(x, np.array(numbers), "The silent fault is still there: the caller's x has changed.")
        x.requires_grad_()
        try:
            _gradient(features(x), x)
        except GradientError as error:
            require(False, f"The loud fault is still there:\n{error}")
        report = gradcheck(features, x)
        require(report, f"The gradient is not right:\n{report}")
