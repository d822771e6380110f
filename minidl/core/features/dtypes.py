"""The kinds of number a tensor can hold, and which kind wins when two meet.

The dtypes are NumPy's own objects, but promotion is PyTorch's: float32 times int64 stays float32,
where NumPy would quietly double the memory.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from minidl.core.errors import DTypeError
from minidl.core.features.unsupported import HalfPrecision, not_in_minidl

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]

bool_: DType = np.dtype("bool")
uint8: DType = np.dtype("uint8")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

INTEGERS = (uint8, int32, int64)
FLOATS = (float32, float64)
INEXACT = (*FLOATS, complex64, complex128)  # the ones that can have a gradient
REALS = (bool_, *INTEGERS, *FLOATS)
NUMBERS = (*INTEGERS, *INEXACT)
ALL = (bool_, *NUMBERS)

OF_SCALAR: dict[type, DType] = {bool: bool_, int: int64, float: float32, complex: complex64}
_CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def as_dtype(value: Any) -> DType:
    """Accept `md.float32`, `np.float32`, "float32" or a Python type such as `float`."""
    if isinstance(value, HalfPrecision):
        raise DTypeError(f"{not_in_minidl(value.name)} Here, use float32.")
    try:
        dtype = np.dtype(value)
    except TypeError:
        dtype = None
    if value is None or dtype is None or dtype not in ALL:
        raise DTypeError(f"{value!r} is not a minidl dtype. Use one of {names(ALL)}.")
    return ALL[ALL.index(dtype)]


def names(dtypes: Iterable[DType]) -> str:
    return ", ".join(dtype.name for dtype in dtypes)


def category(dtype: DType) -> int:
    """bool < integer < float < complex. A value can move up this ladder without loss of kind."""
    return _CATEGORIES[dtype.kind]


def real_of(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def promote(a: DType, b: DType) -> DType:
    """The dtype that holds both. An integer never widens a float."""
    low, high = sorted((a, b), key=category)
    return high if category(low) < 2 <= category(high) else np.promote_types(a, b)


def result_type(*tiers: list[DType]) -> DType:
    """Promote tensors with axes, then 0-d tensors, then Python numbers.

    A later tier counts only if it is of a higher category, so `x * 0.5` keeps x's float dtype.
    """
    result, *weaker = (reduce(promote, tier) for tier in tiers if tier)
    for dtype in weaker:
        if category(dtype) > category(result):
            result = promote(result, complex64) if result.kind == "f" else dtype
    return result
