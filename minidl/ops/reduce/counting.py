"""Counting. A result's length depends on the data, so in a graph that size gets a new name."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.attributes import at_least
from minidl.core.features.sizes import Unknown
from minidl.engine import Array, Spec, Tensor, dt, function, op, wrap
from minidl.ops.compare import ne
from minidl.ops.creation import as_tensor, zeros
from minidl.ops.gather import scatter_add

__all__ = ["bincount", "count_nonzero", "histogram", "unique"]


def _counts_spec(x: Spec, **attributes: Any) -> Spec:
    if x.ndim != 1:
        raise ShapeError("It takes a vector. Use .flatten() first.")
    return Spec((Unknown.fresh(),), dt.int64)


def _not_negative(x: Array) -> Array:
    if x.size and x.min() < 0:
        raise ArgumentError(f"It takes numbers from 0 up, not {x.min()}.")
    return x


@op(infer=_counts_spec, dtypes=dt.INTEGERS)
def repeated_indices(counts: Array, /) -> Array:
    """Each position, as many times as its count says.

    >>> md.registry["repeated_indices"](md.tensor([2, 0, 1]))
    tensor([0, 0, 2])
    """
    return np.repeat(np.arange(len(counts)), _not_negative(counts))


@op(name="bincount", infer=_counts_spec, dtypes=dt.INTEGERS)
def _bincount(x: Array, /, minlength: Annotated[int, at_least(0)] = 0) -> Array:
    """How often each of 0, 1, 2, ... occurs.

    >>> md.bincount(md.tensor([2, 0, 2]))
    tensor([1, 0, 2])
    """
    return np.bincount(_not_negative(x), minlength=minlength)


@function
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, or the sum of the weights of its occurrences."""
    counts = _bincount(x, minlength=minlength)
    if weights is None:
        return counts
    if weights.shape != x.shape and weights.spec.is_known and x.spec.is_known:
        raise ShapeError(f"bincount needs one weight an element: {x.shape}, not {weights.shape}.")
    weights = weights if weights.dtype == dt.float32 else weights.double()
    return scatter_add(zeros(counts.shape, dtype=weights.dtype), 0, x, weights)


@function
def count_nonzero(x: Tensor, axis: int | tuple[int, ...] | None = None) -> Tensor:
    """How many elements are not 0."""
    return ne(x, 0).sum(axis)


@function
def unique(
    x: Tensor,
    sorted: bool = True,  # False only permits another order
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The distinct elements in order; if asked, also where each element went, and the counts.

    This reads the values, so it has no gradient and cannot be part of a graph.
    """
    x = as_tensor(x)
    if axis is not None:
        x.size(axis)  # raises if there is no such axis
    values, inverse, counts = np.unique(
        x.numpy(), return_inverse=True, return_counts=True, axis=axis, equal_nan=False
    )
    inverse = inverse.reshape(x.shape if axis is None else -1)
    found = [values]
    if return_inverse:
        found.append(inverse)
    if return_counts:
        found.append(counts)
    return tuple(map(wrap, found)) if len(found) > 1 else wrap(values)


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


@function
def histogram(
    x: Tensor, bins: Any = 100, *, range: tuple[float, float] | None = None, density: bool = False
) -> Histogram:
    """How many elements fall in each bin, and the bins' edges. Like `unique`, it reads values."""
    x = as_tensor(x)
    if x.dtype not in dt.FLOATS:
        raise DTypeError(f"histogram takes floats, not {x.dtype}. Call .float(), or use bincount.")
    found = np.histogram(x.detach().numpy(), np.asarray(bins), range, density)
    return Histogram(*(wrap(array.astype(x.dtype)) for array in found))
