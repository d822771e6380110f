"""Three ways for tensors to be the same: equal numbers, equal but for rounding, or one object."""

import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from minidl.engine import Array, Tensor, array_of, lod_of

Value = TypeVar("Value")


def same_numbers(a: Tensor, b: Tensor) -> bool:
    if a.spec != b.spec or lod_of(a) != lod_of(b):
        return False
    x, y = array_of(a), array_of(b)
    return x is y or np.array_equal(x, y) or np.array_equal(x, y, equal_nan=True)  # quickest first


def agree(ours: Array, theirs: Array, rounding: float, floor: float = 0) -> bool:
    """Equal, but for `rounding` of the largest element and `floor`."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if theirs.dtype.kind not in "fc":
        return np.array_equal(ours, theirs)
    allowed = rounding * largest(theirs) + floor
    pieces = np.nditer([ours, theirs], ["external_loop", "buffered", "zerosize_ok"])
    with np.errstate(all="ignore"):
        return all(
            np.abs(a - b).max() <= allowed or np.allclose(a, b, 0, allowed, equal_nan=True)
            for a, b in pieces
        )


@np.errstate(invalid="ignore")  # what `empty` leaves in memory may be a NaN that signals
def largest(array: Array) -> float:
    """The size of the largest finite element."""
    if array.dtype.kind == "f" and array.size:  # two quick scans, and no array as large as this
        quick = max(float(array.max()), -float(array.min()))
        if np.isfinite(quick):
            return quick
    return float(np.abs(array).max(where=np.isfinite(array), initial=0))


class ByIdentity(Generic[Value]):
    """A table that keeps no key alive. A WeakKeyDictionary would compare keys elementwise."""

    def __init__(self) -> None:
        self._rows: dict[int, tuple[weakref.ref[Any], Value]] = {}

    def __setitem__(self, key: object, value: Value) -> None:
        self._rows[id(key)] = weakref.ref(key), value

    def __getitem__(self, key: object) -> Value:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def get(self, key: object) -> Value | None:
        row = self._rows.get(id(key))
        return row[1] if row and row[0]() is key else None  # a dead key's id may be used again

    def items(self) -> Iterator[tuple[Any, Value]]:
        for reference, value in list(self._rows.values()):
            if (key := reference()) is not None:
                yield key, value
