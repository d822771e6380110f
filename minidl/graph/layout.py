"""The form of a result. A graph has a flat list of outputs; a function may return `(y, (h, c))`.

A layout is that result with each tensor replaced by its position in the list: `(0, (1, 2))`.
"""

from collections.abc import Sequence
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.tensor import Tensor, refresh


def flatten(result: Any, tensors: list[Tensor]) -> Any:
    """Append the result's tensors to `tensors`, and return its layout. Lists become tuples."""
    if isinstance(result, Tensor):
        refresh(result)
        tensors.append(result)
        return len(tensors) - 1
    if isinstance(result, list | tuple):
        return _tuple_like(result, [flatten(item, tensors) for item in result])
    if isinstance(result, dict):
        return {key: flatten(item, tensors) for key, item in result.items()}
    if result is not None:
        refuse_pytorch(result)
        raise ArgumentError(f"A Graph's outputs must be tensors, not {type(result).__name__}.")
    return None


def pack(layout: Any, values: Sequence[Any]) -> Any:
    """Undo `flatten`."""
    if isinstance(layout, tuple):
        return _tuple_like(layout, [pack(part, values) for part in layout])
    if isinstance(layout, dict):
        return {key: pack(part, values) for key, part in layout.items()}
    return None if layout is None else values[layout]


def _tuple_like(model: Any, items: list[Any]) -> Any:
    return getattr(model, "_make", tuple)(items)  # a named tuple, as from max(), keeps its names
