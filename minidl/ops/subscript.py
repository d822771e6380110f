"""Reading what stands between the square brackets of `x[key]`, for the ops in `index.py`.

A key may mix integers, slices, None, `...`, arrays of indices and masks. It is sorted into a view,
and arrays of indices that pick from that view. A mask becomes the indices of its True elements.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.convert import to_array
from minidl.core.errors import BoundsError, DTypeError
from minidl.core.registry import function
from minidl.core.sizes import Size, Unknown
from minidl.core.spec import Shape
from minidl.core.state import state
from minidl.core.tensor import Tensor
from minidl.ops.index import EVERYTHING, Key, index, nonzero, take_slice

__all__: list[str] = []


class Selection(NamedTuple):
    """A key in its two steps: `key` makes the view, and `indices` pick along `axes` of that."""

    key: Key
    indices: list[Tensor]
    axes: tuple[int, ...]


def _bound(value: Any) -> Size | None:
    if value is None or type(value) is int or isinstance(value, Unknown):
        return value
    if not hasattr(value, "__index__"):
        raise DTypeError(f"A slice's bounds must be integers, not {value!r}. Divide with //.")
    return operator.index(value)


def _key_part(part: Any) -> Any:
    """An integer, slice, None or Ellipsis, or else a tensor of indices or a mask."""
    if type(part) is int or part is None or part is ... or isinstance(part, Unknown):
        return part
    if isinstance(part, slice):
        return slice(_bound(part.start), _bound(part.stop), _bound(part.step))
    if not isinstance(part, Tensor):
        array = to_array(part)
        is_index = array.dtype == dt.uint8 or (not array.size and array.dtype != dt.bool_)
        part = Tensor._of(array.astype(np.int64) if is_index else array)
    elif part.dtype == dt.uint8 and part.ndim:
        raise DTypeError(
            "A uint8 tensor could be a mask or indices. Call .bool() or .long() on it."
        )
    if part.ndim == 0 and part.dtype in dt.INTEGERS and not (part._node or part.is_symbolic):
        return part if state.tape else int(part)
    return part


def select(shape: Shape, key: Any) -> Selection:
    """Split whatever can stand between square brackets into a Selection."""
    if type(key) is int and shape:  # the commonest key of all
        return Selection((key,), [], ())
    parts = [_key_part(part) for part in (key if isinstance(key, tuple) else (key,))]
    masks = [isinstance(part, Tensor) and part.dtype == dt.bool_ for part in parts]
    used = 0  # how many of x's axes the key speaks of
    for part, is_mask in zip(parts, masks, strict=True):
        if part is not None and part is not ...:
            used += part.ndim if is_mask else 1
    if used > len(shape) or sum(part is ... for part in parts) > 1:
        raise BoundsError(
            f"Too many indices for a tensor of shape {shape}, with {len(shape)} axes."
        )
    view: list[Any] = []
    picks: dict[int, Tensor] = {}  # by axis of the view
    for part, is_mask in zip(parts, masks, strict=True):
        if part is ...:
            view += [EVERYTHING] * (len(shape) - used)
        elif not isinstance(part, Tensor):
            view.append(part)
        else:
            axis = sum(p is None or isinstance(p, slice) for p in view)  # an integer drops its axis
            columns = [part]
            if is_mask:
                first = sum(p is not None for p in view)  # the axis of x where the mask starts
                within = shape[first : first + part.ndim] or (1,)
                found = nonzero(part if part.ndim else part.reshape(1), within=within)
                columns = [found[:, column] for column in range(len(within))]
            picks |= dict(enumerate(columns, start=axis))
            view += [None] if is_mask and not part.ndim else [EVERYTHING] * len(columns)
    while view and view[-1] == EVERYTHING:
        view.pop()
    return Selection(tuple(view), list(picks.values()), tuple(picks))


@function
def getitem(x: Tensor, key: Any) -> Tensor:
    """What `x[key]` does."""
    view, indices, axes = select(x.shape, key)
    if view or not indices:
        x = take_slice(x, key=view)
    return index(x, indices, axes=axes) if indices else x
