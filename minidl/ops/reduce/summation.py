"""Adding up an array quickly and accurately. Every sum, mean and norm comes through here.

NumPy is good at one long, contiguous row, which it adds in pairs. It is slow on short rows, and
down a column it keeps one running total, which in float32 stops growing at 16 million.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from minidl.engine import Array, dt

__all__: list[str] = []

FEW_ELEMENTS = 512  # up to here, no trick repays its own cost
MANY_ELEMENTS = 32768  # from here on, BLAS adds up a long row faster than NumPy does
SHORT_RUN = 128  # this many numbers can share one running total without losing accuracy
_numpy_sum: Any = np.add.reduce  # np.sum, without its microseconds of Python


def add_up(x: Array, axes: tuple[int, ...], keepdims: bool = True) -> Any:
    """The sum along these sorted axes. Integers and bools add up to int64."""
    if x.dtype.kind not in "fc":
        return _numpy_sum(x, axes, np.int64, keepdims=keepdims)
    if axes == (0,) and x.ndim == 2 and 1 < len(x) <= SHORT_RUN and x.dtype.kind == "f":
        return _ones((1, len(x)) if keepdims else (len(x),), x.dtype).dot(x)  # a small batch
    if x.size <= FEW_ELEMENTS:
        return _numpy_sum(x, axes, keepdims=keepdims)
    route = _route(x.shape, x.strides, axes)
    total = x.transpose(route.order)
    if x.dtype.kind == "c" or not total.flags.c_contiguous:
        double = np.promote_types(x.dtype, np.float64)
        return _numpy_sum(x, axes, double, keepdims=keepdims).astype(x.dtype, copy=False)
    for shape in route.passes:
        total = _add_middle(total.reshape(shape))
    total = total.reshape(route.stored_shape).transpose(route.inverse)
    return total if keepdims else total.squeeze(axes)


class _Route(NamedTuple):
    order: list[int]  # the axes as they lie in memory, outermost first
    inverse: list[int]
    passes: list[tuple[int, int, int]]  # each sums away the middle of (before, count, after)
    stored_shape: list[int]


@functools.lru_cache(maxsize=256)
def _route(shape: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int, ...]) -> _Route:
    """Axes that are neighbours in memory are summed together, in one pass."""
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    passes, before, after = [], math.prod(shape), 1
    for is_summed, group in itertools.groupby(reversed(order), lambda axis: axis in axes):
        count = math.prod(shape[axis] for axis in group)
        before //= count
        if is_summed:
            passes.append((before, count, after))
        else:
            after *= count
    inverse = [order.index(axis) for axis in range(len(shape))]
    return _Route(order, inverse, passes, [1 if axis in axes else shape[axis] for axis in order])


def _add_middle(x: Array) -> Any:
    """(before, count, after) -> (before, after). BLAS does narrow sums faster, as `x @ ones`."""
    before, count, after = x.shape
    ones = _ones((SHORT_RUN,), x.dtype)
    if after == 1:
        if count <= SHORT_RUN:
            return x[:, :, 0] @ ones[:count]
        if count % SHORT_RUN == 0 and x.size >= MANY_ELEMENTS:
            x = (x.reshape(-1, SHORT_RUN) @ ones).reshape(before, -1, 1)
        return np.add.reduce(x, 1)
    if count <= SHORT_RUN:
        return ones[:count] @ x
    # Short runs first, and then their totals, so that rounding errors do not pile up.
    runs, rest = divmod(count, SHORT_RUN)
    total = _add_middle(ones @ x[:, rest:].reshape(before, runs, SHORT_RUN, after))
    return total + ones[:rest] @ x[:, :rest] if rest else total


_SHORT = 1024  # beyond this, NumPy's own loop is as fast, and its pairwise sums are more exact


# Along one axis, for softmax, attention and layer norm. NumPy pays a fixed price for each row that
# it reduces, which dwarfs the work if rows are short. Each of these keeps the axis, with size 1.


def _has_short_rows(x: Array, axis: int) -> bool:
    return x.ndim > 1 and x.size > 0 and axis in (-1, x.ndim - 1) and x.shape[-1] <= _SHORT


@functools.lru_cache(maxsize=256)
def _ones(shape: tuple[int, ...], dtype: dt.DType) -> Array:
    return np.ones(shape, dtype)


def row_sum(x: Array, axis: int = -1) -> Any:
    if _has_short_rows(x, axis) and x.flags.c_contiguous and x.dtype.kind == "f":
        width = x.shape[-1]  # as a product with ones, all the rows take one call to BLAS
        ones = _ones((width, 1), x.dtype)
        return (
            x.dot(ones) if x.ndim == 2 else x.reshape(-1, width).dot(ones).reshape(*x.shape[:-1], 1)
        )
    return np.asarray(add_up(x, (axis % x.ndim,) if x.ndim else ()))


def row_dot(a: Array, b: Array, axis: int = -1) -> Any:
    """The sum of a * b, without making that product."""
    if _has_short_rows(a, axis):
        return np.vecdot(a, b)[..., None]
    return row_sum(a * b, axis)


def row_max(x: Array, axis: int = -1) -> Array:
    if not (_has_short_rows(x, axis) and x.flags.c_contiguous):
        return np.asarray(np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf))
    starts = np.arange(0, x.size, x.shape[-1])  # reduceat pays less for each row than reduce
    return np.maximum.reduceat(x.reshape(-1), starts).reshape(*x.shape[:-1], 1)
