"""Arguments and results may be tuples, lists, dicts and dataclasses with tensors inside."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.plan import attribute_key
from minidl.core.tensor import Tensor, refresh


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """The same nest of containers, with `change` applied to everything that is not one."""
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.update({key: map_leaves(change, item) for key, item in value.items()})
        return twin
    if isinstance(value, tuple | list):
        items = [map_leaves(change, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if _is_record(value):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, map_leaves(change, getattr(value, field.name)))
        return record
    return change(value)


def signature(value: Any, tensors: list[Tensor]) -> Any:
    """All about `value` that a trace can depend on. Its tensors are appended to `tensors`."""
    if isinstance(value, Tensor):
        if value._origin is not None:
            refresh(value)
        tensors.append(value)
        return value.spec, value._requires_grad
    if isinstance(value, tuple | list):
        return type(value), [signature(item, tensors) for item in value]
    if isinstance(value, dict):
        return type(value), [(attribute_key(k), signature(v, tensors)) for k, v in value.items()]
    if _is_record(value):
        fields = dataclasses.fields(value)
        return type(value), [signature(getattr(value, field.name), tensors) for field in fields]
    if isinstance(value, np.ndarray):
        raise HoldsArrays
    return type(value), repr(value) if isinstance(value, np.generic) else attribute_key(value)


class HoldsArrays(Exception):
    """The arguments hold NumPy arrays, which must first become tensors."""


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and not callable(value)
