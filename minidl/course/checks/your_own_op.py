"""The checks of lesson 6: writing an op, and finding what is wrong with one."""

from functools import partial
from typing import Any

import numpy as np

from minidl.course.differences import labelled
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect, expect_like, expect_untouched, require
from minidl.diagnose import check_op
from minidl.engine import Array, Op, Tensor
from minidl.func import vjp
from minidl.ops.creation import tensor

_LOCAL_SLOPE = "That is the local slope. A rule must multiply it by `grad`."


def _rule_of(op: Op, which: int = 0) -> Answer:
    """An op's gradient rule for one input, as a function of `grad` and the inputs."""
    return lambda grad, *inputs: vjp(op, *inputs)[1](grad)[which]


def _require_sound(op: Op, *inputs: Any) -> None:
    report = check_op(op, *inputs)
    require(report, f"This is what `md.check_op` says of `{op.name}`:\n{report}")


@exercise("squash-op")
def _(squash: Any) -> None:
    """Its kernel, its shape rule and its first and second derivatives are all right."""
    require(isinstance(squash, Op), "That is not an op yet. Put `@md.op(...)` above the kernel.")
    require(squash.infer, "It needs a shape rule. Pass one to `md.op` as `infer=`.")
    require(squash.rules, 'It needs a gradient rule, under `@squash.gradient("x")`.')
    vector, matrix = tensor([0.75, -2.0]), tensor([[-2.4, 0.0, 0.6], [1.4, 3.0, -0.8]])
    expect_like(
        squash,
        lambda x: x / (1 + x * x).sqrt(),
        inputs=[vector, matrix],
        mistakes=[(lambda x: x / (1 + x * x), "The kernel lacks its square root.")],
    )
    expect_like(
        _rule_of(squash),
        lambda grad, x: grad / (1 + x * x) ** 1.5,
        inputs=[(tensor([1.0, 10.0]), vector), (matrix.flip(1) + 1, matrix)],
        mistakes=[
            (lambda grad, x: (1 + x * x) ** -1.5, _LOCAL_SLOPE),
            (lambda grad, x: grad * (1 + x * x) ** 1.5, "The slope is 1 divided by that power."),
        ],
    )
    _require_sound(squash, matrix.double())


def _nudged(f: Answer, x: Array, up: float = 1e-6, down: float = 1e-6, apart: float = 2e-6) -> Any:
    cells = np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + up * cell) - f(x - down * cell)) / apart for cell in cells], x.shape)


@exercise("measured-gradient")
def _(measured_gradient: Answer) -> None:
    """Your measurements agree with the true slopes."""
    matrix = np.array([[1.0, -2.0, 0.5], [3.0, 0.0, -1.0]])
    hint = "Leave `x` as you found it: nudge a copy, or put each cell back."
    expect_untouched(partial(measured_gradient, np.sum), matrix[0], hint)
    one_way = "Nudge both up and down. One way alone finds a slope at the bottom of a bowl."
    expect_like(
        measured_gradient,
        _nudged,
        inputs=[
            (labelled("np.sum(x**2)", lambda x: np.sum(x**2)), matrix[0, :2]),
            (labelled("10000 * np.sum(x**2)", lambda x: 1e4 * np.sum(x**2)), np.zeros(2)),
            (labelled("np.prod(x)", lambda x: np.prod(x)), np.array([2.0, 3.0, 5.0])),
            (labelled("np.sum(np.sin(x))", lambda x: np.sum(np.sin(x))), matrix),
            # So steep that a slope which is far too small is not taken for 0.
            (labelled("1e9 * np.sum(x)", lambda x: 1e9 * np.sum(x)), np.zeros((2, 4))),
        ],
        mistakes=[
            (partial(_nudged, apart=2 / 1e-6), "`/ 2 * nudge` multiplies by it. Add brackets."),
            (partial(_nudged, apart=1e-6), "The two nudged points are two nudges apart."),
            (partial(_nudged, down=0, apart=1e-6), one_way),
            (partial(_nudged, up=0, apart=1e-6), one_way),
            (partial(_nudged, apart=-2e-6), "The sign is wrong: take the lower from the upper."),
            (
                partial(_nudged, up=0, down=0),
                "Every slope is 0, as when both nudges go into the same array and cancel. "
                "`up = x` makes no copy, and `x.copy()` does.",
            ),
            (
                lambda f, x: (f(x + 1e-6) - f(x - 1e-6)) / 2e-6,
                "That nudges all the cells at once. Move one cell at a time.",
            ),
        ],
        tolerance=1e-4,
    )


@exercise("planted-faults")
def _(mended: Any) -> None:
    """All four ops are sound, and still compute what they should."""
    are_ops = isinstance(mended, list | tuple) and all(isinstance(op, Op) for op in mended)
    are_four = are_ops and [len(op.inputs) for op in mended] == [2, 1, 1, 1]
    require(are_four, "Set `mended` to the list of four ops, `[gap, wave, flipped, twice]`.")
    a, b, grad = map(tensor, np.array([[[1.0, 2], [0, 3]], [[2, -1], [4, 1]], [[1, -2], [5, 3]]]))
    inputs = [(a, b), (a,), (a,), (a,)]
    results = [(a - b) ** 2, (3 * a).sin(), a.flip(0), a @ a]
    for op, given, result in zip(mended, inputs, results, strict=True):
        hint = f"`{op.name}` no longer computes what it should, or is out of place in the list."
        expect(op(*(x.clone() for x in given)), result, hint)

    gap, wave, flipped, twice = mended
    expect_like(
        _rule_of(gap, 1),
        lambda grad, a, b: grad * 2 * (b - a),
        inputs=[(grad, a, b)],
        mistakes=[
            (lambda g, a, b: g * 2 * (a - b), "`gap` still has its fault: ask `md.check_op`.")
        ],
    )
    expect_untouched(wave, a, "`wave` still has its fault. Look at its input, after the call:")
    expect_like(
        _rule_of(flipped),
        lambda grad, x: grad.flip(0),
        inputs=[(grad, a)],
        mistakes=[(lambda grad, x: grad, "`flipped` moves numbers, so it must move `grad` back.")],
    )
    half = "Half of the rule of `twice` is now right: its {} term. The other needs the same care."
    expect_like(
        _rule_of(twice),
        lambda grad, m: grad @ m.T + m.T @ grad,
        inputs=[(grad, a), (a, b)],
        mistakes=[
            (
                lambda grad, m: grad @ m + m @ grad,
                "`twice` still has its fault. It hides whenever the matrix is its own transpose.",
            ),
            (lambda grad, m: grad @ m.T + m @ grad, half.format("`grad @ m.T`")),
            (lambda grad, m: grad @ m + m.T @ grad, half.format("`m.T @ grad`")),
        ],
    )
    for op in mended:
        _require_sound(op, *np.random.default_rng(0).normal(size=(len(op.inputs), 3, 3)))


@exercise("complex-rule")
def _(inverse_rule: Answer) -> None:
    """Your rule turns the gradient back the right way."""
    pairs: list[Any] = [([3.0], [2.0]), ([1 + 0j], [1 + 2j]), ([2 - 1j, 0.5j], [1 + 2j, -0.5 + 1j])]
    expect_like(
        inverse_rule,
        lambda grad, z: vjp(Tensor.reciprocal, z)[1](grad)[0],
        inputs=[tuple(map(tensor, pair)) for pair in pairs],
        mistakes=[
            (
                lambda grad, z: -grad / z**2,
                "That is right for real numbers. Now conjugate the slope, with `slope.conj()`.",
            ),
            (lambda grad, z: (-grad / z**2).conj(), "Only the slope is conjugated, not `grad`."),
            (
                lambda grad, z: -grad.conj() / z**2,
                "It is the slope that is conjugated, not `grad`.",
            ),
            (lambda grad, z: -1 / z**2, _LOCAL_SLOPE),
            (lambda grad, z: (-1 / z**2).conj(), _LOCAL_SLOPE),
            (lambda grad, z: grad / z.conj() ** 2, "The slope has lost its minus sign."),
        ],
    )
