"""Nested containers: tuples, lists, dicts and dataclasses, with tensors or anything else inside.

Whatever takes or returns such a nest goes through `map_leaves`, so all accept the same ones.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any


def parts_of(value: Any) -> dict[Any, Any] | None:
    """What a container holds, by position, key or field. Anything else is a leaf: None."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if dataclasses.is_dataclass(value) and not callable(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def map_leaves(change: Callable[[Any], Any], value: Any, lists_as_tuples: bool = False) -> Any:
    """The same nest, with `change` applied to each leaf in order."""
    parts = parts_of(value)
    if parts is None:
        return change(value)
    changed = {key: map_leaves(change, part, lists_as_tuples) for key, part in parts.items()}
    if isinstance(value, tuple | list):
        kind = tuple if lists_as_tuples and isinstance(value, list) else type(value)
        return getattr(kind, "_make", kind)(changed.values())  # a named tuple keeps its names
    new = copy.copy(value)
    for key, part in changed.items():
        if isinstance(new, dict):
            new[key] = part
        else:
            object.__setattr__(new, key, part)  # even in a frozen dataclass
    return new


def leaves_of(value: Any) -> list[Any]:
    parts = parts_of(value)
    return [value] if parts is None else [x for part in parts.values() for x in leaves_of(part)]


def with_leaves(nest: Any, leaves: Iterable[Any]) -> Any:
    """A nest like this one, holding other leaves."""
    remaining = list(leaves)[::-1]
    return map_leaves(lambda _: remaining.pop(), nest)
