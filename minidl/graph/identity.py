"""Two ways for tensors to be the same: one object, or equal numbers."""

import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from minidl.engine import Tensor, array_of, lod_of

Value = TypeVar("Value")


def same_numbers(a: Tensor, b: Tensor) -> bool:
    if a.spec != b.spec or lod_of(a) != lod_of(b):
        return False
    x, y = array_of(a), array_of(b)
    return x is y or np.array_equal(x, y) or np.array_equal(x, y, equal_nan=True)  # quickest first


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
