"""The checks of lesson 6: writing an op, and finding what is wrong with one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.course.exercises import exercise, expect, require
from minidl.diagnose import check_op
from minidl.engine import Array, Op, Tensor
from minidl.func import vjp
from minidl.ops.creation import tensor


def _require_sound(op: Op, *inputs: Array) -> None:
    report = check_op(op, *inputs)
    require(report, f"This is what md.check_op says of {op.name}:\n{report}")


@exercise("squash-op")
def _(squash: Any) -> None:
    """Its kernel, its shape rule and its first and second derivatives are all right."""
    require(isinstance(squash, Op), "That is not an op yet. Put @md.op(...) above the kernel.")
    require(squash.infer, "It needs a shape rule. Pass one to md.op as `infer=`.")
    require(squash.rules, 'It needs a gradient rule, under @squash.gradient("x").')
    angles = np.array([[-1.2, 0.0, 0.3], [0.7, 1.5, -0.4]])
    for part in (angles, angles[0]):  # squash turns an angle's tangent into its sine
        hint = "The kernel should divide each x by the square root of 1 + x²."
        expect(squash(tensor(np.tan(part))), np.sin(part), hint)
    _require_sound(squash, 2 * angles)


@exercise("measured-gradient")
def _(measured_gradient: Callable[..., Any]) -> None:
    """Your measurements agree with the true slopes."""
    matrix = np.array([[1.0, -2.0, 0.5], [3.0, 0.0, -1.0]])
    cases: list[tuple[Callable[[Array], Any], Array, Array]] = [
        (lambda x: np.sum(x**2), matrix[0], 2 * matrix[0]),
        (lambda x: np.sum(np.sin(x)), matrix, np.cos(matrix)),
        (np.prod, np.array([2.0, 3.0, 5.0]), np.array([15.0, 10.0, 6.0])),
    ]
    for f, x, slopes in cases:
        given = x.copy()
        got = measured_gradient(f, given)
        hint = "A slope is the change in f over the whole distance between the two nudged points."
        expect(got, slopes, f"{hint} Move only one cell at a time.", tolerance=1e-4)
        expect(given, x, "You left x changed. Nudge a copy, or put it back.", tolerance=1e-9)
    bowl = measured_gradient(lambda x: 1e4 * np.sum(x**2), np.zeros(2))
    expect(bowl, np.zeros(2), "Nudge both ways: one alone finds a slope at the bottom of a bowl.")


@exercise("planted-faults")
def _(mended: Any) -> None:
    """All four ops are sound, and still compute what they should."""
    are_ops = isinstance(mended, list | tuple) and all(isinstance(op, Op) for op in mended)
    require(are_ops and len(mended) == 4, "Set `mended` to the list [gap, wave, flipped, twice].")
    a, b = np.random.default_rng(0).normal(size=(2, 3, 3))
    cases = [
        ((a, b), np.square(a - b)),
        ((a,), np.sin(3 * a)),
        ((a,), np.flipud(a)),
        ((a,), np.linalg.matrix_power(a, 2)),
    ]
    for op, (inputs, wanted) in zip(mended, cases, strict=True):
        hint = f"{op.name} should compute what its docstring said. Is the list in order?"
        require(len(op.inputs) == len(inputs), hint)
        expect(op(*map(tensor, inputs)), wanted, hint)
        require(check_op(op, *inputs), f"{op.name} still has a fault. Ask md.check_op about it.")


@exercise("complex-rule")
def _(inverse_rule: Callable[..., Any]) -> None:
    """Your rule turns the gradient back the right way."""
    cases = [
        ([1.0, 1.0], [2.0, -0.5], "On real numbers, with a `grad` of 1, it is just the slope."),
        ([3.0, -2.0], [2.0, -0.5], "Multiply the slope by `grad`."),
        ([1 + 0j, 1 + 0j], [1 + 2j, -0.5 + 1j], "Real numbers work. Now conjugate the slope."),
        ([2 - 1j, 0.5j], [1 + 2j, -0.5 + 1j], "Conjugate only the slope, and not `grad`."),
    ]
    for incoming, numbers, hint in cases:
        grad, z = tensor(incoming), tensor(numbers)
        pull_back = vjp(Tensor.reciprocal, z)[1]
        expect(inverse_rule(grad, z), pull_back(grad)[0], hint)
