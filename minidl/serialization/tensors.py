"""Tensors as the plain arrays that safetensors takes, with a note of what else each one is."""

from typing import Any

import numpy as np

from minidl.core.features import lod as lods
from minidl.core.features.convert import to_array
from minidl.core.features.lod import with_offsets
from minidl.engine import Array, Tensor, array_of, dt, wrap
from minidl.graph.naming import Unique
from minidl.nn.parameter import Parameter
from minidl.serialization.container import DTYPES


def is_storable(array: Array) -> bool:
    is_plain = not isinstance(array, np.ma.MaskedArray)
    return is_plain and array.dtype.newbyteorder("<") in (*DTYPES.values(), dt.complex128)


class TensorWriter:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.notes: dict[str, dict[str, Any]] = {}
        self._unique = Unique(["__metadata__"])
        self._first: dict[Any, str] = {}  # the first key of each tensor, and of each memory place
        self._held: list[Tensor] = []  # so that no id or address is used again meanwhile

    def add(self, x: Tensor | Array, wish: str) -> str:
        """Store x, and return its key. A tied weight is stored each time, as PyTorch expects."""
        key, array = self._unique(wish or "tensor"), array_of(x) if isinstance(x, Tensor) else x
        note: dict[str, Any] = {"numpy": not isinstance(x, Tensor)}
        if isinstance(x, Tensor):
            note |= {"lod": x.lod, "requires_grad": x.requires_grad}
            note["parameter"] = isinstance(x, Parameter)
            place = (array.ctypes.data, array.shape, array.strides, array.dtype)
            self._held.append(x)
            if self._first.setdefault(id(x), key) != key:
                note["is"] = self._first[id(x)]
            elif array.size and self._first.setdefault(place, key) != key:
                note["shares"] = self._first[place]
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if array.dtype == dt.complex128:  # safetensors has no such dtype
            array, note["pairs"] = array[..., None].view(dt.float64), True
        self.arrays[key] = array
        self.notes[key] = {name: value for name, value in note.items() if value}
        return key


def read_tensors(arrays: dict[str, Array], notes: dict[str, Any]) -> dict[str, Any]:
    """Undo TensorWriter."""
    if unmatched := arrays.keys() ^ notes.keys():
        key = min(unmatched)
        raise ValueError(f"the tensor {key!r} is {'missing' if key in notes else 'not described'}")
    found: dict[str, Any] = {}
    for key, note in notes.items():
        array = arrays[key].view(dt.complex128).squeeze(-1) if note.get("pairs") else arrays[key]
        if "is" in note:
            found[key] = found[note["is"]]
            continue
        if note.get("numpy"):
            found[key] = array
            continue
        x = found[note["shares"]] if "shares" in note else widened(array)
        x = with_offsets(x, lods.checked(note.get("lod", ()), x.shape))
        found[key] = Parameter(x, requires_grad=False) if note.get("parameter") else x
        found[key].requires_grad = note.get("requires_grad", False)
    return found


def widened(array: Array) -> Tensor:
    """Half precision and small integers become the next dtype of ours, which holds them exactly."""
    return wrap(array if array.dtype in dt.ALL else to_array(array))
