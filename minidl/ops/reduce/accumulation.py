"""A reduction as five small steps: start, map, update, combine and finish.

Written this way, a reduction never needs all of its input at once. Each block is folded into a
partial result, and the partial results are combined. So a sum can join a fused chain, or be shared
among threads, and still give the same answer.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.convert import to_array
from minidl.core.features.display import Displayable
from minidl.engine import Array, DType, Family, Op, Spec, dt, registry, rules

__all__ = ["Accumulation"]

Axes: TypeAlias = int | tuple[int, ...] | None
Partial: TypeAlias = Any  # an array, or a tuple of arrays, with one element for each result


class Block(NamedTuple):
    """What became of elements `start` to `stop`. They lie along the last axis of `values`."""

    start: int
    stop: int
    values: tuple[Array, ...]  # one array for each input
    mapped: Array
    partial: Partial  # of this block alone
    combined: Partial  # of this block and all before it


@dataclass(frozen=True)
class Blockwise(Displayable):
    """A reduction done block by block, with everything that it passed through."""

    start: Partial
    blocks: list[Block]
    result: Array


@dataclass(frozen=True, kw_only=True)
class Accumulation:
    """How to reduce. Each step works element by element, on NumPy arrays.

    start    the partial result of no elements: a number, a tuple, or a function of the dtype
    map      element -> the value to accumulate. With two arguments, it pairs up two inputs.
    update   (partial, value) -> partial
    combine  (earlier partial, later partial) -> partial. If left out, it is `update`.
    finish   (partial) or (partial, count) -> the result
    shortcut optional: (values, axes) -> the partial of a whole block at once, axes kept as 1

    >>> root_mean_square = md.Accumulation(
    ...     start=0, map=np.square, update=np.add, finish=lambda total, n: np.sqrt(total / n)
    ... )
    >>> run = root_mean_square.watch([1.0, 1.0, 3.0, 5.0], block=2)
    >>> [block.partial.item() for block in run.blocks], run.result.item()
    ([2.0, 34.0], 3.0)
    """

    start: Any
    map: Callable[..., Any] | None = None
    update: Callable[[Partial, Array], Partial]
    combine: Callable[[Partial, Partial], Partial] = None  # type: ignore[assignment]
    finish: Callable[..., Any] | None = None
    shortcut: Callable[[Array, tuple[int, ...]], Partial] | None = None
    _finish_counts = False

    def __post_init__(self) -> None:
        if self.combine is None:
            object.__setattr__(self, "combine", self.update)
        for step in ("map", "update", "combine", "finish"):
            if (given := getattr(self, step)) is not None and not callable(given):
                raise ArgumentError(f"An accumulation's {step} must be a function, not {given!r}.")
        object.__setattr__(self, "_finish_counts", _argument_count(self.finish) > 1)

    # The pieces. `attrs` are the op's attributes: map and finish get those that are its own.

    def fold(
        self, blocks: Sequence[Array], axes: tuple[int, ...], attrs: Mapping[str, Any]
    ) -> Partial:
        """The partial result of one block of each input. The reduced axes stay, with size 1."""
        return self._fold(self._mapped(blocks, attrs), axes)

    def result(self, partial: Partial, count: int, attrs: Mapping[str, Any]) -> Array:
        """The answer, from the partial result of all `count` elements."""
        if self.finish is None:
            return np.asarray(partial)
        arguments = (partial, count) if self._finish_counts else (partial,)
        return np.asarray(self.finish(*arguments, **_settings(attrs)))

    def _mapped(self, blocks: Sequence[Array], attrs: Mapping[str, Any]) -> Array:
        return np.asarray(self.map(*blocks, **_settings(attrs))) if self.map else blocks[0]

    def _start(self, dtype: DType) -> Partial:
        return self.start(dtype) if callable(self.start) else self.start

    def _fold(self, values: Array, axes: tuple[int, ...]) -> Partial:
        if self.shortcut and values.size:
            return self.shortcut(values, axes)
        shape = [1 if axis in axes else size for axis, size in enumerate(values.shape)]
        rows, start = in_rows(values, axes), self._start(values.dtype)
        if not rows.shape[-1]:
            return _each(lambda part: np.full(shape, part, _dtype_beside(part, values)), start)
        # No loop over elements: each becomes a partial result, then neighbours combine in pairs.
        level = _each(lambda part: np.broadcast_to(part, rows.shape), self.update(start, rows))
        width, left_over = rows.shape[-1], []
        while width > 1:
            if width % 2:
                left_over.append(_columns(level, slice(-1, None)))
            level = self.combine(
                _columns(level, slice(0, -1, 2)), _columns(level, slice(1, None, 2))
            )
            width //= 2
        for later in reversed(left_over):
            level = self.combine(level, later)
        return _each(lambda part: np.array(part).reshape(shape), level)

    # Putting them together.

    def whole(self, *xs: Array, axis: Axes = None, keepdims: bool = False, **attrs: Any) -> Array:
        """Reduce everything as one block."""
        axes, shape = rules.axes(axis, xs[0].ndim), xs[0].shape
        count = math.prod([shape[i] for i in axes])
        result = self.result(self.fold(xs, axes, attrs), count, attrs)
        return result if keepdims else result.squeeze(axes)

    @np.errstate(all="ignore")
    def watch(self, *xs: Any, block: int = 4, axis: Axes = None, **attrs: Any) -> Blockwise:
        """Reduce `block` elements at a time, and keep every partial result."""
        if not isinstance(block, int) or block < 1:
            raise ArgumentError(f"block must be a whole number of at least 1, not {block!r}.")
        arrays = [to_array(x) for x in xs]
        if len(arrays) != (count := _argument_count(self.map)):
            raise ArgumentError(f"This accumulation takes {count} inputs, not {len(arrays)}.")
        if len({array.shape for array in arrays}) > 1:
            raise ShapeError(f"The inputs' shapes differ: {[array.shape for array in arrays]}.")
        rows = [in_rows(array, rules.axes(axis, array.ndim)) for array in arrays]
        count, last = rows[0].shape[-1], (rows[0].ndim - 1,)

        def fold(start: int, stop: int) -> tuple[tuple[Array, ...], Array, Partial]:
            values = tuple(row[..., start:stop] for row in rows)
            mapped = self._mapped(values, attrs)
            return values, mapped, _columns(self._fold(mapped, last), 0)

        combined = first = fold(0, 0)[-1]
        blocks = []
        for start in range(0, count, block):
            stop = min(start + block, count)
            values, mapped, partial = fold(start, stop)
            combined = self.combine(combined, partial)
            blocks.append(Block(start, stop, values, mapped, partial, combined))
        return Blockwise(first, blocks, self.result(combined, count, attrs))

    def op(self, name: str, doc: str = "A reduction, defined as an accumulation.") -> Op:
        """Register this as the op `name(x, axis=None, keepdims=False)`, which can be fused.

        Give it a gradient as for any op, with `@the_op.gradient("x")`.
        """

        def of_one(x: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
            return _no_wider(self.whole(x, axis=axis, keepdims=keepdims), x.dtype)

        def of_two(a: Array, b: Array, /, axis: Axes = None, keepdims: bool = False) -> Array:
            return _no_wider(self.whole(a, b, axis=axis, keepdims=keepdims), a.dtype)

        def infer(x: Spec, *others: Spec, axis: Axes, keepdims: bool) -> Spec:
            for other in others:
                problem = f"Both inputs must have one shape, not {x.shape} and {other.shape}."
                if x.ndim != other.ndim:
                    raise ShapeError(problem)
                for sizes in zip(x.shape, other.shape, strict=True):
                    rules.same_size(*sizes, problem)
            dtype = _no_wider(self._rehearse(x.dtype), x.dtype).dtype
            return rules.reduction(x, axis, keepdims)._replace(dtype=dtype)

        kernel = of_one if _argument_count(self.map) == 1 else of_two
        kernel.__name__, kernel.__doc__ = name, doc
        result = Op(kernel, infer=infer, family=Family.REDUCTION, promote="common")
        result.accumulation, result.builtin = self, False
        registry.add(result)
        return result

    @np.errstate(all="ignore")
    def _rehearse(self, dtype: DType) -> Array:
        """Reduce a small sample, to learn the result's dtype and to see that the steps agree."""
        sample = [np.array([3, 1, 4, 2, 5], dtype)] * _argument_count(self.map)
        values = self._mapped(sample, {})
        partial = self._start(values.dtype)
        for value in values[:, None]:
            partial = self.update(partial, value)
        in_turn, in_blocks = self.result(partial, len(values), {}), self.whole(*sample)
        if in_turn.size != 1:
            raise ArgumentError("Its partial result has several parts, so finish must make one.")
        if not np.allclose(in_turn, in_blocks, rtol=1e-4, equal_nan=True):
            raise ArgumentError(
                f"On {sample[0].tolist()} it gives {in_turn.item()} one element at a time, but "
                f"{in_blocks.item()} in blocks. Combining with `start` must change nothing, and "
                "`combine` must join two partial results, where `update` takes in one element."
            )
        return in_blocks


def in_rows(x: Array, axes: tuple[int, ...]) -> Array:
    """x with these axes moved to the end and merged, so that each row makes one result."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    count = math.prod([x.shape[axis] for axis in axes])
    return x.transpose([*kept, *axes]).reshape(*[x.shape[axis] for axis in kept], count)


def _each(change: Callable[[Any], Any], partial: Partial) -> Partial:
    return tuple(map(change, partial)) if isinstance(partial, tuple) else change(partial)


def _columns(partial: Partial, which: int | slice) -> Partial:
    return _each(lambda part: part[..., which], partial)


def _dtype_beside(start: Any, values: Array) -> DType:
    """A NumPy number has a dtype of its own. A Python number adapts to the values."""
    return start.dtype if isinstance(start, np.generic) else np.result_type(values, start)


def _settings(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attrs.items() if name not in ("axis", "keepdims")}


def _argument_count(step: Callable[..., Any] | None) -> int:
    if step is None or isinstance(step, np.ufunc):
        return step.nin if step else 1
    parameters = inspect.signature(step).parameters.values()
    return sum(
        p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) and p.default is p.empty
        for p in parameters
    )


def _no_wider(result: Array, given: DType) -> Array:
    """NumPy turns to float64 readily. Stay in single precision unless the input was double."""
    if dt.real_of(result.dtype) != dt.float64 or dt.real_of(given) == dt.float64:
        return result
    return result.astype(dt.float32 if result.dtype.kind == "f" else dt.complex64)
