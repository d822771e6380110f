"""Python values as JSON. What JSON has stays as it is. Anything else becomes an object with one
key that says what it is, such as {"tuple": [1, 2]}.

Reading knows a fixed list of such tags, so a file cannot make Python import or call anything.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.random import Generator, default_generator
from minidl.core.features.runtime_attributes import Mode
from minidl.core.features.sizes import Derived, Size, Unknown, derive
from minidl.engine import Tensor, dt
from minidl.graph.graph import Graph
from minidl.nn.members import join
from minidl.nn.module import Module
from minidl.serialization.graphs import GraphReader, GraphWriter
from minidl.serialization.tensors import TensorWriter, is_storable, read_tensors

MOST_DEPTH = 64
_LARGEST_EXACT = 2**53  # in other languages, JSON's numbers are float64


class Writer:
    def __init__(self) -> None:
        self.tensors = TensorWriter()
        # These have an identity, so each is stored once and referred to by its number.
        self._modes: dict[Mode, int] = {}
        self._generators: dict[Generator, int] = {}

    def content(self, obj: Any) -> dict[str, Any]:
        return {
            "value": self.write(obj),
            "tensors": self.tensors.notes,
            "modes": [mode.training for mode in self._modes],
            "generators": [self.write(generator.get_state()) for generator in self._generators],
        }

    def write(self, value: Any, path: str = "", depth: int = 0) -> Any:
        """`path` says where the value is in what is being saved. It becomes a tensor's key."""
        if depth > MOST_DEPTH:
            raise ArgumentError(
                f"{path!r:.40} is nested more than {MOST_DEPTH} deep, or holds itself."
            )

        def each(items: Any) -> list[Any]:
            return [self.write(x, join(path, str(i)), depth + 1) for i, x in enumerate(items)]

        match value:
            case np.bool_() | np.number() if is_storable(np.asarray(value)):
                return self.write(value.item())
            case None | bool() | str():
                return value
            case int():
                return value if abs(value) <= _LARGEST_EXACT else {"int": hex(value)}
            case float():
                return value if math.isfinite(value) else {"float": repr(value)}
            case complex():
                return {"complex": each([value.real, value.imag])}
            case bytes():
                return {"bytes": value.hex()}
            case list():
                return each(value)
            case tuple():
                return {"tuple": each(value)}
            case set() | frozenset():
                return {"set" if isinstance(value, set) else "frozenset": each(value)}
            case slice() | range():
                return {type(value).__name__: each([value.start, value.stop, value.step])}
            case Mapping():
                pairs = [
                    [self.write(k, path, depth + 1), self.write(v, join(path, str(k)), depth + 1)]
                    for k, v in value.items()
                ]
                return {"ordered_dict" if isinstance(value, OrderedDict) else "dict": pairs}
            case Tensor() if not value.is_symbolic:
                return {"tensor": self.tensors.add(value, path)}
            case np.ndarray() if is_storable(value):
                return {"tensor": self.tensors.add(value, path)}
            case Graph():
                return {"graph": GraphWriter(self, value, path).write()}
            case Generator():
                return {"generator": self._generators.setdefault(value, len(self._generators))}
            case np.dtype() if value in dt.ALL:
                return {"dtype": value.name}
            case Mode():
                return {"mode": self._modes.setdefault(value, len(self._modes))}
            case Unknown():
                terms = sorted(value.terms, key=str)
                return {"size": [[count, *map(self._factor, names)] for names, count in terms]}
        if value is ...:
            return {"ellipsis": None}
        raise _unsaveable(value, path)

    def _factor(self, factor: str | Derived) -> Any:
        if isinstance(factor, str):
            return factor
        return [factor.formula, *map(self.write, factor.arguments)]

    def attribute(self, value: Any, path: str) -> Any:
        """An op that drew from the global random stream goes on doing so after loading."""
        return None if value is default_generator else self.write(value, path)


def _unsaveable(value: Any, path: str) -> ArgumentError:
    refuse_pytorch(value)
    kind = type(value).__name__
    advice = "A file holds tensors, Graphs, numbers and text, in dicts and lists, and no code."
    if isinstance(value, Module):
        advice = "A model is code. Save its .state_dict(), or the Graph from md.trace(model, x)."
    elif hasattr(type(value), "state_dict"):
        advice = "Save its .state_dict()."
    elif isinstance(value, Tensor):
        advice = "It is symbolic, and has no values. Save the md.Graph that it is part of."
    elif isinstance(value, np.ndarray):
        kind += f" of {value.dtype}"
    place = f" at {path!r}" if path else ""
    return ArgumentError(f"Cannot save the {kind}{place}. {advice}")


class Reader:
    def __init__(self, arrays: dict[str, Any], content: dict[str, Any]) -> None:
        self.tensors = read_tensors(arrays, content["tensors"])
        modes = [Mode(bool(training)) for training in content["modes"]]
        generators: list[Generator] = []
        items = self.items
        self._tags: dict[str, Callable[[Any], Any]] = {
            "int": lambda digits: int(digits, 16),
            "float": float,
            "complex": lambda parts: complex(*items(parts)),
            "bytes": bytes.fromhex,
            "tuple": lambda saved: tuple(items(saved)),
            "set": lambda saved: set(items(saved)),
            "frozenset": lambda saved: frozenset(items(saved)),
            "slice": lambda bounds: slice(*items(bounds)),
            "range": lambda bounds: range(*items(bounds)),
            "dict": lambda pairs: dict(map(items, pairs)),
            "ordered_dict": lambda pairs: OrderedDict(map(items, pairs)),
            "tensor": self.tensors.__getitem__,
            "graph": lambda saved: GraphReader(self, saved).read(),
            "generator": generators.__getitem__,
            "dtype": {dtype.name: dtype for dtype in dt.ALL}.__getitem__,
            "mode": modes.__getitem__,
            "size": self._size,
            "ellipsis": lambda _: ...,
        }
        generators += [Generator().set_state(saved) for saved in items(content["generators"])]

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, inside),) = value.items()
        if tag not in self._tags:
            raise ValueError(f"{tag!r} is not a kind of value that a file can hold")
        return self._tags[tag](inside)

    def items(self, saved: Any) -> list[Any]:
        """Read what must be a list. A range in its place could stand for billions of items."""
        if not isinstance(saved, list):
            raise ValueError(f"{saved!r:.60} stands where a list should")
        return [self.read(item) for item in saved]

    def _size(self, terms: list[Any]) -> Size:
        def whole(number: Any) -> Any:
            if not isinstance(number, int | Unknown | None):
                raise ValueError(f"a size is made of whole numbers, not of {number!r:.60}")
            return number

        def factor(saved: Any) -> Any:
            if isinstance(saved, str):
                return Unknown.named(saved)
            formula, *arguments = self.items(saved)
            return derive(formula, *map(whole, arguments))

        size: Size = sum(math.prod(map(factor, names)) * whole(count) for count, *names in terms)
        return size
