"""From whatever a user has, to an array that a tensor can hold, and back to text."""

from typing import Any

import numpy as np

from minidl.core.errors import DTypeError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.node import Node

print_options: dict[str, Any] = {"precision": 4}  # for np.array2string. See md.set_printoptions.


def refuse_pytorch(value: object) -> None:
    if any(kind.__module__.partition(".")[0] == "torch" for kind in type(value).__mro__):
        raise DTypeError(
            f"This {type(value).__name__} is PyTorch's, not minidl's. Check that every import line "
            "says minidl. To bring a tensor over, use md.tensor(t.detach().numpy())."
        )


def to_array(data: Any, dtype: Any = None) -> dt.Array:
    """A new array. As in PyTorch, Python floats become float32 and arrays keep their dtype."""
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    refuse_pytorch(first)
    if isinstance(first, Node):
        raise DTypeError(f"{first!r} is a graph's node, not a tensor. In a pass, use new(node).")
    refuse_pytorch(dtype)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise DTypeError("A tensor has no missing values. Fill them first, with .filled(value).")
    try:
        array = np.array(data, order="C")
    except ValueError as error:
        raise ShapeError(
            "The rows have different lengths, and a tensor is rectangular. Pad them, or keep them "
            "as sequences with md.ragged(...)."
        ) from error
    if array.dtype.kind not in "buifc":
        # As objects, each element keeps its own type. Dates would turn into integers.
        array = _numbers_in(array if array.dtype.kind in "mM" else np.array(data, object))
    if dtype is not None:
        return _cast(array, dt.as_dtype(dtype))
    if _only_python_floats(data) and array.dtype.kind in "fc":
        return _cast(array, dt.float32 if array.dtype.kind == "f" else dt.complex64)
    return _cast(array, _nearest_dtype(array.dtype))


class Sizes(tuple[int, ...]):
    """What `x.size()` returns: a tuple, which `Tensor(...)` can tell from a tuple of data."""


def from_sizes_or_data(given: tuple[Any, ...], dtype: dt.DType) -> dt.Array:
    """The array for PyTorch's old constructors: `Tensor([1, 2])` is data, `Tensor(1, 2)` sizes."""
    if len(given) == 1 and isinstance(given[0], Sizes):
        return np.zeros(given[0], dtype)
    if len(given) == 1 and dtype.kind == "f" and _could_be_a_shape(given[0]):
        raise ShapeError(
            f"The tuple {given[0]!r:.40} could be a shape or data. For a shape, write "
            "Tensor(*shape) or md.zeros(shape). For data, give a list."
        )
    if all(isinstance(size, int | np.integer) for size in given):
        return np.zeros(given or 0, dtype)
    if len(given) > 1:
        raise ShapeError("Tensor takes one list of numbers, or sizes. Is a [ ] missing?")
    return to_array(given[0], dtype)


def _could_be_a_shape(value: Any) -> bool:
    """`x.shape` is a plain tuple here, where PyTorch's has a type that tells it from data."""
    return type(value) is tuple and all(type(size) is int and size >= 0 for size in value)


def _only_python_floats(data: Any) -> bool:
    """False if anything inside has chosen double precision, as a float64 array has."""
    if isinstance(data, list | tuple):
        return set(map(type, data)) <= dt.OF_SCALAR.keys() or all(map(_only_python_floats, data))
    if type(data) in dt.OF_SCALAR:
        return True
    return np.asarray(data).dtype.char not in "dDgGO"  # double, complex double, wider, and object


def _numbers_in(array: dt.Array) -> dt.Array:
    """A table with mixed columns arrives as Python objects. Accept it if all are numbers."""
    for index, value in np.ndenumerate(array):
        if not isinstance(value, int | float | complex | np.number | np.bool_):
            shown = f"the text {str(value)!r}" if isinstance(value, str) else repr(value)
            place = f" at {list(index)}" if index else ""
            raise DTypeError(
                f"A tensor holds numbers only, but this data has {shown}{place}. Turn text into "
                "numbers and fill in missing values first."
            )
    numbers = np.array(array.tolist()).reshape(array.shape)
    if numbers.dtype.kind not in "buifc":
        raise DTypeError("This data holds an integer too large for int64.")
    return numbers


def _nearest_dtype(dtype: dt.DType) -> dt.DType:
    """The narrowest of ours that is of the same category and holds every value."""
    same_category = [ours for ours in dt.ALL if dt.category(ours) == dt.category(dtype)]
    return next((ours for ours in same_category if np.can_cast(dtype, ours)), same_category[-1])


def _cast(array: dt.Array, dtype: dt.DType) -> dt.Array:
    if array.dtype.kind == "c" and dtype.kind not in "cb":
        raise DTypeError(f"Complex numbers do not fit in {dtype}. Take .real or .abs() first.")
    if dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, dtype):
        low, high, limits = array.min().item(), array.max().item(), np.iinfo(dtype)
        if not limits.min - 1 < low <= high < limits.max + 1:
            raise DTypeError(f"The values run from {low} to {high}, which {dtype} cannot hold.")
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)
