"""Padding: a border around the last few axes, of one value or of the tensor's own elements.

The widths come in pairs, (before, after), starting from the last axis. A negative one trims.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.convert import to_array
from minidl.engine import Array, Spec, Tensor, dt, op
from minidl.ops.creation import as_tensor
from minidl.ops.index import along

__all__: list[str] = []


def _borders(widths: Sequence[Any], rank: int) -> list[tuple[int, Any, Any]]:
    """(axis, before, after) for each axis that is padded."""
    if len(widths) % 2 or len(widths) > 2 * rank:
        raise ShapeError(
            f"The widths come in pairs, at most one for each of {rank} axes, not as {widths}."
        )
    return list(zip(reversed(range(rank)), widths[::2], widths[1::2], strict=False))


def _padded_size(size: Any, before: Any, after: Any) -> Any:
    if all(isinstance(n, int) for n in (size, before, after)):
        trimmed = -min(before, 0) - min(after, 0)
        if trimmed > size:
            raise ShapeError(f"It cannot trim {trimmed} elements from an axis of {size}.")
    return size + before + after


def _pad_spec(x: Spec, widths: tuple[int, ...], value: float) -> Spec:
    shape = list(x.shape)
    for axis, before, after in _borders(widths, x.ndim):
        shape[axis] = _padded_size(shape[axis], before, after)
    rows_move = any(width != 0 for width in widths[2 * x.ndim - 2 :])
    return Spec(tuple(shape), x.dtype, 0 if rows_move else x.lod_level)


@op(name="pad", infer=_pad_spec)
def _pad(x: Array, /, widths: tuple[int, ...], value: float = 0) -> Array:
    """Surround x with one value.

    >>> F.pad(md.tensor([1, 2]), (1, 2))
    tensor([0, 1, 2, 0, 0])
    """
    shape, kept, place = list(x.shape), [slice(None)] * x.ndim, [slice(None)] * x.ndim
    for axis, before, after in _borders(widths, x.ndim):
        shape[axis] += before + after
        kept[axis] = slice(max(-before, 0), x.shape[axis] - max(-after, 0))
        place[axis] = slice(max(before, 0), shape[axis] - max(after, 0))
    out = np.full_like(x, to_array(value, x.dtype), shape=shape)
    out[tuple(place)] = x[tuple(kept)]
    return out


@_pad.gradient("x")
def _(grad: Tensor, widths: tuple[int, ...]) -> Tensor:
    """The border did not come from the input, so its gradient is trimmed away."""
    return _pad(grad, tuple(-width for width in widths))


@op(infer=lambda size, before, after, mode: Spec((_padded_size(size, before, after),), dt.int64))
def pad_sources(
    *, size: int, before: int, after: int, mode: Literal["reflect", "replicate", "circular"]
) -> Array:
    """For each position along a padded axis, the position that it copies.

    >>> md.registry["pad_sources"](size=3, before=2, after=1, mode="reflect")
    tensor([2, 1, 0, 1, 2, 1])
    """
    positions, last = np.arange(-before, size + after), size - 1
    start, stop = max(-before, 0), size - max(-after, 0)  # what trimming leaves
    widest = {"reflect": last, "circular": stop - start, "replicate": np.inf if size else 0}[mode]
    if max(before, after) > widest:
        raise ShapeError(f"In {mode} mode, an axis of {size} can be padded by at most {widest}.")
    if mode == "circular":
        return start + (positions - start) % (stop - start)
    if mode == "replicate":
        return np.clip(positions, 0, last)
    return last - abs(last - abs(positions))  # mirror at the first position, and then at the last


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add a border: "constant", or copied by "reflect", "replicate" or "circular"."""
    x = as_tensor(input)
    if mode == "constant":
        return _pad(x, pad, 0 if value is None else value)
    if value:
        raise ArgumentError(f"value={value} is for mode='constant', not for {mode!r}.")
    if mode not in ("reflect", "replicate", "circular"):
        raise ArgumentError(f"mode must be constant, reflect, replicate or circular, not {mode!r}.")
    for axis, before, after in _borders(pad, x.ndim):
        x = x[along(axis, pad_sources(size=x.shape[axis], before=before, after=after, mode=mode))]
    return x
