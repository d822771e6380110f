"""The checks of lesson 8: code that stays right where float32 does not."""

from functools import partial
from typing import Any

from minidl.core.errors import GradientError
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, Failed, expect_like, expect_untouched, with_gradient
from minidl.engine import Tensor
from minidl.ops.creation import tensor
from minidl.ops.layers.softmax import log_softmax
from minidl.ops.logic import where

_CUT = "The values are right, but `.detach()`, `.item()` or NumPy has cut off the gradient."


def _shifted(scores: Tensor, shift: Answer, axis: int = 1) -> Any:
    shifted = scores - shift(scores)
    return shifted - shifted.exp().sum(axis, keepdims=True).log()


@exercise("log-softmax")
def _(my_log_softmax: Answer) -> None:
    """Its values and gradients are right, however large the scores."""

    def right(scores: Tensor) -> Any:
        return log_softmax(scores, 1)

    def top(scores: Tensor) -> Any:
        return scores.amax(1, keepdim=True)

    small = [tensor([[2.0, 1], [0.5, 3]]), tensor([[2.0, 1, 0], [0.5, -1, 3]])]
    columns = "What you work out for each row must stand in a column. Use `keepdims=True`."
    expect_like(
        my_log_softmax,
        right,
        inputs=small,
        mistakes=[
            (
                lambda s: s - s.max(1, keepdims=True),
                "`max` along an axis gives two tensors, the values and their indices. `amax` "
                "gives just the values.",
            ),
            (lambda s: s - top(s) - (s - top(s)).exp().sum(1).log(), columns),
            (lambda s: s - s.exp().sum(1).log(), columns),
            (partial(_shifted, shift=lambda s: s.amax(1)), columns),
            (lambda s: log_softmax(s, 0), "Each row is one example, so work along axis 1."),
            (lambda s: s.softmax(1), "Those are the probabilities. We want their logs."),
            (
                lambda s: s - (s - top(s)).exp().sum(1, keepdims=True).log(),
                "The shift must come off both terms: the score, and the scores in the total.",
            ),
        ],
        tolerance=1e-3,
    )
    rows = [
        [[1000, 999]],
        [[-1000, -1001]],
        [[0, -500, 500]],
        [[3000, 3001], [-3000, -2999], [0, 1]],
    ]
    large = [tensor(scores).float() for scores in rows]
    overflow = "`exp` overflows. What could you subtract from the scores first?"
    expect_like(
        my_log_softmax,
        right,
        inputs=large,
        mistakes=[
            (partial(_shifted, shift=lambda s: 0), overflow),
            (lambda s: (s.exp() / s.exp().sum(1, keepdims=True)).log(), overflow),
            (lambda s: s.softmax(1).log(), "A probability underflows to 0. Use the second fact."),
            (partial(_shifted, shift=lambda s: s.amax()), "Give each row a shift of its own."),
            (
                partial(_shifted, shift=lambda s: s.mean(1, keepdims=True)),
                "A score can lie far above the mean. Shift by the largest.",
            ),
        ],
        tolerance=1e-3,
    )
    cut = [(lambda s: right(s).detach(), _CUT), (lambda s: s + (right(s) - s).detach(), _CUT)]
    expect_like(my_log_softmax, right, small + large, cut, by=with_gradient, tolerance=1e-3)


def _sinc(x: Tensor, is_hole: Answer = lambda x: x == 0) -> Any:
    safe = where(is_hole(x), 1.0, x)
    return where(is_hole(x), 1.0, safe.sin() / safe)


@exercise("safe-sinc")
def _(sinc: Answer) -> None:
    """The hole is filled, going forward and going backward."""
    inputs = [tensor([0.0, 2.0]), tensor([1.0, -2.0, 0.05]), tensor([0.0, 3.0, -0.5, 0.0])]
    expect_like(
        sinc,
        _sinc,
        inputs,
        mistakes=[
            (lambda x: x.sin() / x, "The hole is still there: 0 / 0 is NaN."),
            (
                lambda x: x.sin() / (x + 1e-8),
                "The hole now holds 0, as it does if a tiny number is added below the line. It "
                "should hold 1, so choose with `md.where`.",
            ),
            (partial(_sinc, is_hole=lambda x: x <= 0), "Only 0 is a hole. A negative x is fine."),
            (
                lambda x: (safe := where(x == 0, 1.0, x)).sin() / safe,
                "The input is guarded. A second `where` must put the right value in the hole.",
            ),
        ],
    )
    expect_like(
        sinc,
        _sinc,
        inputs,
        by=with_gradient,
        mistakes=[
            (
                lambda x: where(x == 0, 1.0, x.sin() / x),
                "The values are right, but the unused branch still divides by 0. Guard its input.",
            ),
            (lambda x: _sinc(x).detach(), _CUT),
        ],
        tolerance=1e-3,
    )


def _features(x: Tensor, copy: Answer = Tensor.clone) -> Any:
    y = copy((x - x.mean()).tanh())
    y[0] = 0
    return y


def _with_gradient_unless_edited(features: Answer, x: Tensor) -> Any:
    try:
        return with_gradient(features, x)
    except GradientError as error:
        if "backward needs its old value" not in str(error):
            raise
        raise Failed("Backward needs a value that was edited in place.") from None


@exercise("no-harmful-edits")
def _(features: Answer) -> None:
    """The caller's tensor is untouched, and backward has all that it needs."""
    inputs = [tensor([1.0, 2.0, 6.0]), tensor([0.5, -1.0, 0.0, 1.5])]
    hint = "The silent fault is still there. The caller's `x` has changed:"
    expect_untouched(features, inputs[0], hint)
    blank = [(lambda x: (x - x.mean()).tanh(), "The first cell should still be set to 0.")]
    expect_like(features, _features, inputs, blank)
    expect_like(
        features,
        _features,
        inputs,
        by=_with_gradient_unless_edited,
        mistakes=[
            (
                partial(_features, copy=lambda y: y),
                "The loud fault is still there: you edit the result that `tanh`'s rule needs.",
            ),
            (partial(_features, copy=lambda y: y.detach().clone()), _CUT),
        ],
    )
