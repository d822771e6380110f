"""Naming the likely fault in a gradient that is wrong.

Each suspect is a change that would explain the numbers. It is named only if making that change
really does turn the rule's answer into the measured one.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from minidl.core.dtypes import Array
from minidl.core.errors import MinidlError
from minidl.core.tensor import Tensor
from minidl.diagnose.slopes import STEP, Numeric, Subject

_MOST_OUTPUTS = 256  # for the test of broadcasting, which runs backward once for each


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
    measured, given = numeric.slopes[numeric.usable], slopes[numeric.usable]
    factor = (np.vdot(measured, given) / np.vdot(measured, measured)).real
    is_factor = np.count_nonzero(measured) > 1 and numeric.matches(slopes / factor)
    uses = _uses(subject, position, numeric)
    if is_factor and not (uses and np.isclose(factor * uses[0].size, 1)):
        return Fault("a constant factor", f"The rule gives {factor:.4g} times the measured slope.")
    if uses and (is_factor or _misplaces_copies(subject, position, numeric, uses)):
        return BROADCAST
    weights = [np.conj(weight) for weight in subject.weights]
    if numeric.matches(numeric.of(np.conj(subject.analytic(position, weights)))):
        return CONJUGATE
    return TRANSPOSE if _transpose_cures(subject, position, gradient, numeric) else UNKNOWN


def fault_in_error(subject: Subject, position: int, error: MinidlError) -> Fault:
    """The likely fault of a rule whose shapes did not even fit."""
    wanted, returned = subject.args[position].shape, getattr(error, "returned", None)
    if error.op_name == "mmul" or (returned and returned == (*wanted[:-2], *wanted[:-3:-1])):
        return Fault(TRANSPOSE.kind, str(error))
    is_unsummed = returned and np.prod(returned) > np.prod(wanted)
    return Fault(BROADCAST.kind if is_unsummed else "the rule fails", str(error))


def _uses(subject: Subject, position: int, numeric: Numeric) -> list[Array]:
    """If the input is broadcast, the results that each cell reaches: several, and its alone."""
    if len(subject.outputs) > 1 or subject.outputs[0].size > _MOST_OUTPUTS:
        return []
    uses = [np.flatnonzero(subject.nudged(position, cell, STEP)[0]) for cell in numeric.cells]
    reached = np.concatenate(uses)
    is_broadcast = len(uses[0]) > 1 and len(np.unique(reached)) == len(reached)
    return uses if is_broadcast else []


def _misplaces_copies(subject: Subject, position: int, numeric: Numeric, uses: list[Array]) -> bool:
    """Whether each result's gradient is right in size, but dropped or sent to the wrong cell."""
    y = subject.outputs[0]
    for cell, results in zip(numeric.cells, uses, strict=True):
        slopes = subject.nudged(position, cell, STEP)[0].ravel() / STEP
        for result in results:
            only_this = (np.arange(y.size) == result).astype(y.dtype).reshape(y.shape)
            handed = subject.analytic(position, [only_this]).sum()
            if handed != 0 and not np.isclose(handed, slopes[result], rtol=1e-3):
                return False
    return True


def _transpose_cures(subject: Subject, position: int, gradient: Array, numeric: Numeric) -> bool:
    def is_square(array: Array) -> bool:
        return array.ndim > 1 and array.shape[-1] == array.shape[-2]

    tries = [gradient.mT] if is_square(gradient) else []
    arrays = {i: x._array for i, x in enumerate(subject.args) if isinstance(x, Tensor)}
    with suppress(MinidlError):
        for i in (i for i, array in arrays.items() if is_square(array)):
            tries.append(subject.analytic(position, changed={i: arrays[i].mT}))
        if all(map(is_square, subject.weights)):
            tries.append(subject.analytic(position, [weight.mT for weight in subject.weights]))
    return any(numeric.matches(numeric.of(attempt)) for attempt in tries)
