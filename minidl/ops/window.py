"""Sliding a window over images: the geometry that convolution and pooling share.

Looping over the thousands of places where a window stops would be slow. So the kernels loop over
the window's few *taps*: its top left tap, at every place at once, is one strided slice.

Images are (batch, channels, height, width) to everyone else, but these kernels store them as
(channels, height, width, batch). Every slice then has long unbroken runs of memory, however small
the image. The result is handed out as a transposed view, so the next kernel gets it for free.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.op import op
from minidl.core.sizes import derive
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor

__all__: list[str] = []

Pair: TypeAlias = tuple[int, int]  # down, then across


def per_axis(name: str, value: Any, axes: int = 2, least: int = 1) -> Any:
    """A setting for each axis of the image. One number stands for all of them."""
    given = tuple(value) if isinstance(value, tuple | list) else (value,)
    given = given * axes if len(given) == 1 else given
    if len(given) != axes or not all(isinstance(n, int | np.integer) for n in given):
        several = f", or {axes} of them" if axes > 1 else ""
        raise ArgumentError(f"{name} must be an integer{several}, not {value!r}.")
    if min(given) < least:
        raise ArgumentError(f"{name} must be at least {least}, not {value!r}.")
    return given


def batch_last(images: Array) -> Array:
    """(N, C, H, W) as (C, H, W, N). It copies only if they are not yet stored that way."""
    return np.ascontiguousarray(images.transpose(1, 2, 3, 0))


def batch_first(stored: Array) -> Array:
    return stored.transpose(3, 0, 1, 2)


class Tap(NamedTuple):
    """One cell of the window. The slices leave out the places where it lies in the padding."""

    row: int
    column: int
    reads: tuple[slice, ...]  # the pixels that it passes over
    places: tuple[slice, ...]  # the places of the window at which it does


class Window(NamedTuple):
    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape = (1, 1)

    @property
    def span(self) -> Shape:
        """How many pixels it reaches across, with the gaps between its taps."""
        return tuple(gap * (n - 1) + 1 for n, gap in zip(self.kernel, self.dilation, strict=True))

    def counts(self, size: Shape, ceil_mode: bool = False) -> Shape:
        """At how many places it stops, along each axis of an image of this size."""
        counts = []
        for n, span, step, pad in zip(size, self.span, self.stride, self.padding, strict=True):
            room = n + 2 * pad - span
            count = room // step + 1
            if ceil_mode:  # a last window may hang over the edge, if it starts inside the image
                count = derive("min", (room + step - 1) // step, (n + pad - 1) // step) + 1
            if n == 0 or (isinstance(count, int) and count < 1):
                axis = 2 + len(counts)
                raise ShapeError(
                    f"The window spans {self.span}, but the image is only {size}, with padding "
                    f"{self.padding}. Have earlier strides or pools shrunk it too far?",
                    [(0, axis)],
                )
            counts.append(count)
        return tuple(counts)

    def taps(self, size: Shape, counts: Shape, first_row: int = 0) -> list[Tap]:
        """Its taps in reading order, for `counts` places, from that row of places on."""
        return _taps(self, size, counts, first_row)

    def gather(self, stored: Array, counts: Shape, first_row: int = 0, fill: float = 0) -> Array:
        """What each tap sees at each place: (C, H, W, N) to (C, *kernel, *counts, N)."""
        channels, *size, batch = stored.shape
        seen = np.full((channels, *self.kernel, *counts, batch), fill, stored.dtype)
        for row, column, reads, places in self.taps(tuple(size), counts, first_row):
            seen[:, row, column][places] = stored[reads]
        return seen

    def scatter(self, seen: Array, stored: Array, first_row: int = 0) -> None:
        """The reverse of `gather`: add each value onto the pixel that it stands for."""
        for row, column, reads, places in self.taps(stored.shape[1:3], seen.shape[3:5], first_row):
            pixels = stored[reads]
            pixels += seen[:, row, column][places]


@functools.lru_cache(maxsize=1024)
def _taps(window: Window, size: Shape, counts: Shape, first_row: int) -> list[Tap]:
    def along(axis: int, first: int) -> Iterator[tuple[int, slice, slice]]:
        taps, step, pad, gap = (setting[axis] for setting in window)
        for tap in range(taps):
            start = first * step + tap * gap - pad  # the pixel under this tap at the first place
            low = max(0, -(start // step))
            high = min(counts[axis], (size[axis] - 1 - start) // step + 1)
            if low < high:
                pixels = slice(start + low * step, start + (high - 1) * step + 1, step)
                yield tap, pixels, slice(low, high)

    pairs = itertools.product(along(0, first_row), along(1, 0))
    return [
        Tap(row, column, (slice(None), down, across), (slice(None), rows, columns))
        for (row, down, rows), (column, across, columns) in pairs
    ]


def require_images(x: Spec) -> None:
    if x.ndim != 4:
        fix = " For one grey image, add the missing axes with x[None, None]." * (x.ndim == 2)
        raise ShapeError(f"It takes (batch, channels, height, width), not {x.ndim} axes.{fix}")


def _windows_spec(x: Spec, kernel: Pair, counts: Pair, **others: Any) -> Spec:
    require_images(x)
    return x._replace(shape=(*x.shape[:2], *kernel, *counts))


@op(infer=_windows_spec, dtypes=dt.REALS)
def windows(
    x: Array,
    /,
    counts: Pair,
    kernel: Pair,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    fill: float = 0,
) -> Array:
    """Copy out what a sliding window sees at each place: (batch, channels, *kernel, *counts).

    >>> row = md.tensor([[[[1, 2, 3]]]])
    >>> md.registry["windows"](row, counts=(1, 2), kernel=(1, 2)).reshape(2, 2)
    tensor([[1, 2],
            [2, 3]])
    """
    seen = Window(kernel, stride, padding, dilation).gather(batch_last(x), counts, fill=fill)
    return np.moveaxis(seen, -1, 0)


@windows.gradient("x")
def _(grad: Tensor, x_shape: Shape, stride: Pair, padding: Pair, dilation: Pair) -> Tensor:
    """A pixel was copied into every window that covers it, so those gradients add up."""
    return add_windows(grad, x_shape[2:], stride, padding, dilation)


@op(infer=lambda seen, size, **_: seen._replace(shape=(*seen.shape[:2], *size)), dtypes=dt.REALS)
def add_windows(
    seen: Array,
    /,
    size: Pair,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
) -> Array:
    """Lay windows back on blank images of this size, adding where they overlap.

    >>> md.registry["add_windows"](md.ones(1, 1, 1, 2, 1, 2), size=(1, 3))
    tensor([[[[1., 2., 1.]]]])
    """
    batch, channels, *kernel = seen.shape[:4]
    stored = np.zeros((channels, *size, batch), seen.dtype)
    Window(tuple(kernel), stride, padding, dilation).scatter(np.moveaxis(seen, 0, -1), stored)
    return batch_first(stored)


@add_windows.gradient("seen")
def _(grad: Tensor, seen_shape: Shape, stride: Pair, padding: Pair, dilation: Pair) -> Tensor:
    """Each cell of a window takes the gradient of the pixel that it was added to."""
    return windows(grad, seen_shape[4:], seen_shape[2:4], stride, padding, dilation)
