"""Fast sums and maxima along one axis of an array, for softmax, attention and layer norm.

NumPy pays a fixed price for each row that it reduces, which dwarfs the work if rows are short.
Each function here keeps the axis, with size 1, so that its result broadcasts back.
"""

import numpy as np

from minidl.core.dtypes import FLOATS, Array
from minidl.ops.summation import add_up

__all__: list[str] = []

_SHORT = 1024  # beyond this, NumPy's own loop is as fast, and its pairwise sums are more exact
_ONES = {dtype: np.ones(_SHORT, dtype) for dtype in FLOATS}


def _has_short_rows(x: Array, axis: int) -> bool:
    return x.ndim > 1 and x.size > 0 and axis in (-1, x.ndim - 1) and x.shape[-1] <= _SHORT


def row_sum(x: Array, axis: int = -1) -> Array:
    if _has_short_rows(x, axis) and x.flags.c_contiguous and x.dtype in _ONES:
        width = x.shape[-1]  # as a product with ones, all the rows take one call to BLAS
        return (x.reshape(-1, width) @ _ONES[x.dtype][:width]).reshape(*x.shape[:-1], 1)
    return np.asarray(add_up(x, (axis % x.ndim,) if x.ndim else ()))


def row_dot(a: Array, b: Array, axis: int = -1) -> Array:
    """The sum of a * b, without making that product."""
    if _has_short_rows(a, axis):
        return np.asarray(np.vecdot(a, b))[..., None]
    return row_sum(a * b, axis)


def row_max(x: Array, axis: int = -1) -> Array:
    if not (_has_short_rows(x, axis) and x.flags.c_contiguous):
        return np.asarray(np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf))
    starts = np.arange(0, x.size, x.shape[-1])  # reduceat pays less for each row than reduce
    return np.maximum.reduceat(x.reshape(-1), starts).reshape(*x.shape[:-1], 1)
