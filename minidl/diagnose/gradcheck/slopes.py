"""Two measurements of one derivative: by the gradient rules, and by nudging the input."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.autograd.differences import STEP, measure_slopes
from minidl.core.errors import ArgumentError, DTypeError
from minidl.diagnose.indexing import unravel
from minidl.diagnose.why.probe import holding, widened
from minidl.engine import Array, Tensor, array_of, dt, using, wrap
from minidl.engine import gradients_for as grad
from minidl.graph.trace import tensors_in

TOLERANCE = 1e-4  # relative
MOST_CELLS = 200  # of each input; a larger one is sampled
_SINGLE = (dt.float32, dt.complex64)


def _random(seed: int) -> np.random.Generator:
    """Not default_rng(seed): the learner's inputs may be those very numbers."""
    return np.random.default_rng([seed, 0x9E3779B9])


def _random_like(array: Array, rng: np.random.Generator) -> Array:
    real, imaginary = rng.normal(size=(2, *array.shape))
    return np.asarray(real + 1j * imaginary if array.dtype.kind == "c" else real)


def _some_cells(x: Array) -> list[tuple[int, ...]]:
    chosen = list(range(min(x.size, MOST_CELLS)))
    if x.size > MOST_CELLS:  # always the two ends, where an index that is off by one shows
        between = 1 + _random(0).choice(x.size - 2, MOST_CELLS - 2, replace=False)
        chosen = [0, *sorted(between), x.size - 1]
    return [unravel(flat, x.shape) for flat in chosen]


def _step_for(value: complex) -> float:
    """Small beside the value, so that a nudge does not carry a tiny positive number below zero."""
    size = abs(value)
    return STEP * (max(size, min(1.0, 100 * size)) or 1.0)


class Numeric(NamedTuple):
    """The gradient of some cells of one input, by central differences."""

    cells: list[tuple[int, ...]]
    slopes: Array
    allowed: Array  # how far a right answer may be from each slope
    usable: Array  # false at a kink, where the two sides differ, and beside a NaN or inf

    def of(self, gradient: Array) -> Array:
        return np.array([gradient[cell] for cell in self.cells])

    def disagrees(self, slopes: Array) -> Array:
        return np.asarray(self.usable & ~(np.abs(slopes - self.slopes) <= self.allowed))

    def matches(self, slopes: Array) -> bool:
        return not self.disagrees(slopes).any()


class Subject:
    """A function at one point. Its outputs are weighted at random, to make one number."""

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any]) -> None:
        self.fn, self.args = fn, list(args)
        self.outputs = self.values()
        self.weights = self.new_weights(seed=0)

    def new_weights(self, seed: int) -> list[Array]:
        # Not ones: with those, a rule that forgets the incoming gradient would pass.
        rng = _random(seed)
        return [_random_like(output, rng) for output in self.outputs]

    def moved(self, position: int) -> "Subject":
        """The same function, a little way off along one input."""
        args, x = list(self.args), self.args[position]
        values = array_of(x) + 1e-2 * _random_like(array_of(x), _random(100 + position))
        args[position] = holding(values, x).requires_grad_()
        return Subject(self.fn, args)

    def _run(self, changed: dict[int, Array]) -> tuple[list[Any], list[Tensor]]:
        args = list(self.args)
        for i, x in enumerate(args):
            if isinstance(x, Tensor):
                copy = holding(np.array(changed.get(i, array_of(x))), x)
                args[i] = copy.requires_grad_(x.requires_grad)
        with using(grad_enabled=True):
            outputs = [y for y in tensors_in(self.fn(*args)) if y.dtype in dt.INEXACT]
        if not outputs:
            raise ArgumentError("The function must return a tensor of floats or complex numbers.")
        return args, outputs

    def values(self, changed: dict[int, Array] | None = None) -> list[Array]:
        with engine.leaving_no_trace():  # so that every run draws the same random numbers
            return [np.array(array_of(y)) for y in self._run(changed or {})[1]]

    def analytic(
        self,
        position: int,
        weights: Sequence[Array] | None = None,
        changed: dict[int, Array] | None = None,
    ) -> Array:
        with engine.leaving_no_trace():
            args, outputs = self._run(changed or {})
            pairs = zip(outputs, self.weights if weights is None else weights, strict=True)
            wanted = {y: wrap(weight) for y, weight in pairs if y.requires_grad}
            found = grad(
                list(wanted), args[position], list(wanted.values()), materialize_grads=True
            )
            return np.array(array_of(found[0]))

    def changes(self, position: int, moved: Array) -> list[Array]:
        """How much each output changes when one input is given these values."""
        pairs = zip(self.values({position: moved}), self.outputs, strict=True)
        # An output that stays -inf, as a masked score does, has not changed.
        return [np.where(after == before, 0, after - before) for after, before in pairs]

    def slopes_of_first(self, position: int, cell: tuple[int, ...]) -> Array:
        """The slope of each element of the first output, for one cell of one input."""
        x = array_of(self.args[position])
        return np.asarray(
            measure_slopes(lambda moved: self.changes(position, moved)[0], x, cell).above
        )

    def numeric(self, position: int) -> Numeric:
        x = array_of(self.args[position])
        cells = _some_cells(x)
        right, left = np.zeros((2, len(cells)), x.dtype)
        steps = np.array([_step_for(x[cell]) for cell in cells])

        def rise(moved: Array) -> Any:
            return sum(map(np.vdot, self.weights, self.changes(position, moved))).real

        for row, (cell, size) in enumerate(zip(cells, steps, strict=True)):
            left[row], right[row] = measure_slopes(rise, x, cell, size)
        slopes = (right + left) / 2
        typical = np.median(np.abs(slopes[np.isfinite(slopes)])) if np.isfinite(slopes).any() else 0
        rounding = 1e-14 * sum(np.linalg.norm(y[np.isfinite(y)]) for y in self.outputs) / steps
        allowed = TOLERANCE * (np.abs(slopes) + 0.1 * typical) + rounding + 1e-11
        return Numeric(cells, slopes, allowed, np.abs(right - left) <= 2 * allowed)


def surroundings_in_double(fn: Callable[..., Any], args: Sequence[Any]) -> using:
    """For a `with` block, widen the float32 tensors that `fn` reads without being given them."""
    started, found = engine.tick(), {}

    def look(op: object, inputs: Sequence[Any], *others: object) -> None:
        for x in inputs:
            if isinstance(x, Tensor) and engine.made_at(x) < started and x.dtype in _SINGLE:
                found[id(x)] = x

    with engine.leaving_no_trace(), using(observers=(look,)), suppress(DTypeError):
        fn(*(x.detach().clone() if isinstance(x, Tensor) else x for x in args))
    block = using()
    block.afterwards += [engine.substitute(x, array_of(widened(x))) for x in found.values()]
    return block
