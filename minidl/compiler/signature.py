"""A call's signature: all about its arguments that a trace can depend on."""

from types import MethodType
from typing import Any

import numpy as np

from minidl.compiler.guards.values import TENSOR_FIELDS, is_plain, own_attributes
from minidl.core.features.attributes import attribute_key
from minidl.core.features.nested import parts_of
from minidl.engine import Tensor, state


class HoldsArrays(Exception):
    """The arguments hold NumPy arrays, which must first become tensors."""


class Arguments:
    """What one call was given, with the `tensors` among it in order, and its `signature`."""

    __slots__ = ("args", "ids", "keywords", "signature", "tensors")

    def __init__(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.args, self.keywords = args, keywords
        self.tensors: list[Tensor] = []
        self.ids: dict[int, int] = {}  # of the tensors, each with the place where it first comes
        key = self._key
        self.signature = state.grad_enabled, [*map(key, args)], key(keywords) if keywords else None

    def _key(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            first = self.ids.setdefault(id(value), len(self.tensors))
            self.tensors.append(value)
            own = not TENSOR_FIELDS.issuperset(vars(value)) and own_attributes(value)
            return value.spec, value.requires_grad, type(value), first, own
        if isinstance(value, tuple | list):  # the commonest container, which has no keys to compare
            return type(value), [*map(self._key, value)]
        if isinstance(value, np.ndarray):
            raise HoldsArrays
        if (parts := parts_of(value)) is None:
            return _leaf_key(value)
        # Besides its fields, a dataclass may have attributes that __post_init__ has set.
        others = [_leaf_key(x) for k, x in getattr(value, "__dict__", {}).items() if k not in parts]
        return type(value), [(_leaf_key(k), self._key(x)) for k, x in parts.items()], others


def _leaf_key(value: Any) -> Any:
    """An object goes by its identity, and the guards look after what it holds."""
    if isinstance(value, np.generic) and is_plain(value):
        return type(value), repr(value)
    if is_plain(value) or isinstance(value, MethodType | slice | frozenset | tuple):
        return type(value), attribute_key(value)
    return id(value), value
