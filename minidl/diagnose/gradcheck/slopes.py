"""Two measurements of one derivative: by the gradient rules, and by nudging the input."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from minidl.core.backward import grad
from minidl.core.errors import ArgumentError, DTypeError
from minidl.core.features import dtypes as dt
from minidl.core.features.dtypes import Array
from minidl.core.state import tick, using
from minidl.core.tensor import Tensor
from minidl.graph.recording import leaving_no_trace, tensors_in

STEP = 1e-6
TOLERANCE = 1e-4  # relative
MOST_CELLS = 200  # of each input; a larger one is sampled
DOUBLE = {dt.float32: dt.float64, dt.complex64: dt.complex128}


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
    return [tuple(map(int, np.unravel_index(flat, x.shape))) for flat in chosen]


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
        values = x._array + 1e-2 * _random_like(x._array, _random(100 + position))
        args[position] = Tensor._of(np.asarray(values), lod=x._lod).requires_grad_()
        return Subject(self.fn, args)

    def _run(self, changed: dict[int, Array]) -> tuple[list[Any], list[Tensor]]:
        args = list(self.args)
        for i, x in enumerate(args):
            if isinstance(x, Tensor):
                copy = Tensor._of(np.array(changed.get(i, x._array)), lod=x._lod)
                args[i] = copy.requires_grad_(x.requires_grad)
        with using(grad_enabled=True):
            outputs = [y for y in tensors_in(self.fn(*args)) if y.dtype in dt.INEXACT]
        if not outputs:
            raise ArgumentError("The function must return a tensor of floats or complex numbers.")
        return args, outputs

    def values(self, changed: dict[int, Array] | None = None) -> list[Array]:
        with leaving_no_trace():  # so that every run draws the same random numbers
            return [np.array(y._values()) for y in self._run(changed or {})[1]]

    def analytic(
        self,
        position: int,
        weights: Sequence[Array] | None = None,
        changed: dict[int, Array] | None = None,
    ) -> Array:
        with leaving_no_trace():
            args, outputs = self._run(changed or {})
            pairs = zip(outputs, self.weights if weights is None else weights, strict=True)
            wanted = {y: Tensor._of(weight) for y, weight in pairs if y.requires_grad}
            found = grad(
                list(wanted), args[position], list(wanted.values()), materialize_grads=True
            )
            return np.array(found[0]._values())

    def nudged(self, position: int, cell: tuple[int, ...], step: complex) -> list[Array]:
        """How much each output changes when one cell does."""
        moved = np.array(self.args[position]._array)
        moved[cell] += step
        pairs = zip(self.values({position: moved}), self.outputs, strict=True)
        # An output that stays -inf, as a masked score does, has not changed.
        return [np.where(after == before, 0, after - before) for after, before in pairs]

    def numeric(self, position: int) -> Numeric:
        x = self.args[position]._array
        cells = _some_cells(x)
        right, left = np.zeros((2, len(cells)), x.dtype)
        steps = np.array([_step_for(x[cell]) for cell in cells])
        for row, (cell, size) in enumerate(zip(cells, steps, strict=True)):
            for way in (1, 1j) if x.dtype.kind == "c" else (1,):  # PyTorch's d/dreal + i d/dimag
                for side, sign in ((right, 1), (left, -1)):
                    changes = self.nudged(position, cell, sign * way * size)
                    rise = sum(map(np.vdot, self.weights, changes)).real
                    side[row] += way * sign * rise / size
        slopes = (right + left) / 2
        typical = np.median(np.abs(slopes[np.isfinite(slopes)])) if np.isfinite(slopes).any() else 0
        rounding = 1e-14 * sum(np.linalg.norm(y[np.isfinite(y)]) for y in self.outputs) / steps
        allowed = TOLERANCE * (np.abs(slopes) + 0.1 * typical) + rounding + 1e-11
        return Numeric(cells, slopes, allowed, np.abs(right - left) <= 2 * allowed)


@contextmanager
def surroundings_in_double(fn: Callable[..., Any], args: Sequence[Any]) -> Iterator[None]:
    """For a while, widen the float32 tensors that `fn` reads without being given them."""
    started, found = tick(), {}

    def look(op: object, inputs: Sequence[Any], *others: object) -> None:
        for x in inputs:
            if isinstance(x, Tensor) and x._born < started and x.dtype in DOUBLE:
                found[id(x)] = x

    with leaving_no_trace(), using(observers=(look,)), suppress(DTypeError):
        fn(*(x.detach().clone() if isinstance(x, Tensor) else x for x in args))
    before = [(x, vars(x).copy()) for x in found.values()]
    try:
        for x, _ in before:
            x._array = x._array.astype(DOUBLE[x.dtype])
            x.spec = x.spec._replace(dtype=x._array.dtype)
            x._node = x._leaf = x._origin = x._version = x._hooks = None
        yield
    finally:
        for x, attributes in before:
            x.__dict__ = attributes
