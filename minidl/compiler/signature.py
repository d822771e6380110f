"""A call's signature: all about its arguments that a trace can depend on."""

from typing import Any

import numpy as np

from minidl.core.features.attributes import attribute_key
from minidl.core.features.nested import parts_of
from minidl.engine import Tensor


def signature(value: Any, tensors: list[Tensor]) -> Any:
    """All about `value` that a trace can depend on. Its tensors are appended to `tensors`."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.spec, value.requires_grad
    if isinstance(value, tuple | list):  # the commonest container, which has no keys to compare
        return type(value), [signature(item, tensors) for item in value]
    if (parts := parts_of(value)) is not None:
        return type(value), [(attribute_key(k), signature(v, tensors)) for k, v in parts.items()]
    if isinstance(value, np.ndarray):
        raise HoldsArrays
    return type(value), repr(value) if isinstance(value, np.generic) else attribute_key(value)


class HoldsArrays(Exception):
    """The arguments hold NumPy arrays, which must first become tensors."""
