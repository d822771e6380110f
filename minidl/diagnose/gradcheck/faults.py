"""Naming the likely fault in a gradient that is wrong.

Each suspect is a change that would explain the numbers. It is named only if making that change
really does turn the rule's answer into the measured one.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from minidl.core.errors import MinidlError
from minidl.diagnose.gradcheck.slopes import Numeric, Subject
from minidl.engine import Array, Tensor, array_of
from minidl.graph.text import number
from minidl.ops.linalg import mmul

_MOST_TRIES = 256  # in the test of broadcasting, which runs backward once for each


class Fault(NamedTuple):
    kind: str
    advice: str


NOT_USED = Fault(
    "the incoming gradient is not used",
    "The rule gives the same answer whatever gradient it is handed. Multiply by `grad`.",
)
NO_GRADIENT = Fault(
    "no gradient arrives",
    "The result changes with this input, but its gradient is 0. Look for a .detach(), .item() or "
    "NumPy call on the way.",
)
NOT_FINITE = Fault("not finite", "The slope is finite here, but the rule gives NaN or inf.")
WRONG_SIGN = Fault("a wrong sign", "The rule gives exactly minus the measured slope.")
TRANSPOSE = Fault(
    "a missing transpose", "With one matrix transposed, the rule would give the right answer."
)
CONJUGATE = Fault("a missing conjugate", "A complex slope must be conjugated: use md.conj.")
BROADCAST = Fault(
    "a broadcast not summed",
    "Each element of this input is used in several results. Its gradient is the sum over them all.",
)
FAILS = "the rule fails"
UNKNOWN = Fault("a wrong formula", "It is none of the usual slips. Derive the slope again.")


def fault_of(subject: Subject, position: int, gradient: Array, numeric: Numeric) -> Fault:
    slopes = numeric.of(gradient)
    if not np.isfinite(slopes[numeric.usable]).all():
        return NOT_FINITE
    if not gradient.any():
        return NO_GRADIENT
    if np.array_equal(gradient, subject.analytic(position, subject.new_weights(seed=1)), True):
        return NOT_USED
    if numeric.matches(-slopes):
        return WRONG_SIGN
    factor = _constant_factor(subject, position, slopes, numeric)
    uses = _uses(subject, position, numeric)
    if factor and uses and np.isclose(factor * uses[0].size, 1):  # a mean in place of the sum
        return BROADCAST
    if factor:
        return Fault(
            "a constant factor", f"The rule gives {number(factor, 4)} times the measured slope."
        )
    if uses and _misplaces_copies(subject, position, numeric, uses):
        return BROADCAST
    weights = [np.conj(weight) for weight in subject.weights]
    if numeric.matches(numeric.of(np.conj(subject.analytic(position, weights)))):
        return CONJUGATE
    return TRANSPOSE if _transpose_cures(subject, position, gradient, numeric) else UNKNOWN


def fault_in_error(subject: Subject, position: int, numeric: Numeric, error: MinidlError) -> Fault:
    """The likely fault of a rule that gave no answer, or one whose shape did not even fit."""
    if "has no gradient rule" in str(error):
        return Fault("no rule", str(error))
    wanted, returned = subject.args[position].shape, getattr(error, "returned", None)
    transposed = (*wanted[:-2], *reversed(wanted[-2:]))
    if error.op_name == mmul.name or returned == transposed:
        return Fault(TRANSPOSE.kind, str(error))
    if returned and (np.prod(returned) > np.prod(wanted) or _uses(subject, position, numeric)):
        return Fault(BROADCAST.kind, str(error))
    return Fault(FAILS, str(error))


def _constant_factor(subject: Subject, position: int, slopes: Array, numeric: Numeric) -> float:
    """The one number by which the rule is off, or 0 if there is none."""
    measured, given = numeric.slopes[numeric.usable], slopes[numeric.usable]
    factor = float((np.vdot(measured, given) / np.vdot(measured, measured)).real)
    if not numeric.matches(slopes / factor):
        return 0
    # At one number, or at several equal ones, any formula is off by some factor. So try elsewhere.
    aside = subject.moved(position)
    aside.weights = aside.new_weights(seed=3)
    there = aside.numeric(position)
    return factor if there.matches(there.of(aside.analytic(position)) / factor) else 0


def _uses(subject: Subject, position: int, numeric: Numeric) -> list[Array]:
    """If the input is broadcast, the results that each cell reaches: several, and its alone."""
    if len(subject.outputs) > 1 or not numeric.cells:
        return []
    uses = [np.flatnonzero(subject.slopes_of_first(position, cell)) for cell in numeric.cells]
    reached = np.concatenate(uses)
    is_broadcast = len(uses[0]) > 1 and len(np.unique(reached)) == len(reached)
    return uses if is_broadcast else []


def _misplaces_copies(subject: Subject, position: int, numeric: Numeric, uses: list[Array]) -> bool:
    """Whether each result's gradient is right in size, but dropped or sent to the wrong cell."""
    y, tries_a_cell = subject.outputs[0], _MOST_TRIES // len(uses)
    for cell, results in zip(numeric.cells, uses, strict=True):
        slopes = subject.slopes_of_first(position, cell).ravel()
        for result in results[:tries_a_cell]:
            only_this = (np.arange(y.size) == result).astype(y.dtype).reshape(y.shape)
            handed = subject.analytic(position, [only_this]).sum()
            if handed != 0 and not np.isclose(handed, slopes[result], rtol=1e-3):
                return False
    return True


def _transpose_cures(subject: Subject, position: int, gradient: Array, numeric: Numeric) -> bool:
    def is_square(array: Array) -> bool:
        return array.ndim > 1 and array.shape[-1] == array.shape[-2]

    tries = []
    if gradient.ndim > 1:  # if it is not square, it may have been reshaped to fit
        tries.append(gradient.reshape(gradient.mT.shape).mT)
    arrays = {i: array_of(x) for i, x in enumerate(subject.args) if isinstance(x, Tensor)}
    with suppress(MinidlError):
        for i in (i for i, array in arrays.items() if is_square(array)):
            tries.append(subject.analytic(position, changed={i: arrays[i].mT}))
        if all(map(is_square, subject.weights)):
            tries.append(subject.analytic(position, [weight.mT for weight in subject.weights]))
    return any(numeric.matches(numeric.of(attempt)) for attempt in tries)
