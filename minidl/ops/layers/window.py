"""Sliding a window over images: the geometry that convolution and pooling share.

Looping over the thousands of places where a window stops would be slow. So the kernels loop over
the window's few *taps*: its top left tap, at every place at once, is one strided slice.

Images are (batch, channels, height, width) to everyone else, but these kernels store them as
(channels, height, width, batch). Every slice then has long unbroken runs of memory, however small
the image. The result is handed out as a transposed view, so the next kernel gets it for free.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.attributes import Check
from minidl.engine import Array, Shape, Spec, Tensor, dt, op

__all__: list[str] = []

Pair: TypeAlias = tuple[int, int]  # down, then across
# A negative step would send a strided view outside its memory.
Steps = Annotated[Pair, Check(lambda pair: min(pair) >= 1, "at least 1")]
Margins = Annotated[Pair, Check(lambda pair: min(pair) >= 0, "at least 0")]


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
        counts: list[Any] = []
        for n, span, step, pad in zip(size, self.span, self.stride, self.padding, strict=True):
            room = n + 2 * pad - span
            count = room // step + 1
            if ceil_mode:  # a last window may hang over the edge, if it starts inside the image
                last_start = n + pad - 1 + min(pad - span + step, 0)
                count = last_start // step + 1
            if n == 0 or (isinstance(count, int) and count < 1):
                axis = 2 + len(counts)
                raise ShapeError(
                    f"The window spans {self.span}, but the image is only {size}, with padding "
                    f"{self.padding}. Have earlier strides or pools shrunk it too far?",
                    [(0, axis)],
                )
            counts.append(count)
        return tuple(counts)

    def over(self, stored: Array, counts: Shape, fill: float = 0) -> Array:
        """What each tap sees at each place: (C, H, W, N) as a view of (C, *kernel, *counts, N)."""
        if self._padded_size(stored.shape, counts) == stored.shape:
            return self._view(stored, counts)
        seen, inside = self.over_blank(stored.shape, stored.dtype, counts, fill)
        inside[...] = stored
        return seen

    def over_blank(
        self, shape: Shape, dtype: dt.DType, counts: Shape, fill: float = 0
    ) -> tuple[Array, Array]:
        """Two views of new, padded images: what the taps see, and the part inside the padding."""
        size = self._padded_size(shape, counts)
        padded = np.full(size, fill, dtype) if fill else np.zeros(size, dtype)  # zeros is faster
        (top, left), (height, width) = self.padding, shape[1:3]
        return self._view(padded, counts), padded[:, top : top + height, left : left + width]

    def _padded_size(self, shape: Shape, counts: Shape) -> Shape:
        """Enough for the image and for the last window, so that `_view` stays inside its memory."""
        settings = zip(shape[1:3], counts, self.span, self.stride, self.padding, strict=True)
        size = (max(pad + n, (count - 1) * step + span) for n, count, span, step, pad in settings)
        return shape[0], *size, shape[3]

    def _view(self, padded: Array, counts: Shape) -> Array:
        channel, row, column, image = padded.strides
        to_next_tap = row * self.dilation[0], column * self.dilation[1]
        to_next_place = row * self.stride[0], column * self.stride[1]
        shape = len(padded), *self.kernel, *counts, padded.shape[3]
        return as_strided(padded, shape, (channel, *to_next_tap, *to_next_place, image))


def taps(seen: Array) -> list[Array]:
    """What each tap sees, in reading order. Each is a view of (C, *counts, N)."""
    return [seen[:, row, column] for row in range(seen.shape[1]) for column in range(seen.shape[2])]


def _as_items(x: Array) -> Array:
    """Each pixel's whole batch as one opaque item. NumPy pays for every run of memory that it
    starts, and under a strided window a small batch would make each run only a few numbers."""
    return x.view(f"V{x.shape[-1] * x.itemsize}")


def packed(seen: Array) -> Array:
    """A contiguous copy of what a window sees."""
    return _as_items(seen).copy().view(seen.dtype) if seen.size else seen.copy()


def write_into(pixels: Array, values: Array) -> None:
    if pixels.size:
        _as_items(pixels)[...] = _as_items(np.ascontiguousarray(values))


def add_into(seen: Array, values: Array) -> None:
    """`seen += values`, a tap at a time: windows overlap, but one tap never meets a pixel twice."""
    has_short_runs = seen.strides[4] != seen.shape[5] * seen.itemsize and seen.shape[5] < 16
    with np.errstate():  # restores the buffer size
        np.setbufsize(256)  # NumPy would copy runs much shorter than its buffer in and out again
        for pixels, added in zip(taps(seen), taps(values), strict=True):
            if has_short_runs:
                write_into(pixels, packed(pixels) + added)
            else:
                pixels += added


def require_images(x: Spec) -> None:
    if x.ndim != 4:
        fix = " For one grey image, add the missing axes with x[None, None]." if x.ndim == 2 else ""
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
    stride: Steps = (1, 1),
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
    fill: float = 0,
) -> Array:
    """Copy out what a sliding window sees at each place: (batch, channels, *kernel, *counts).

    >>> row = md.tensor([[[[1, 2, 3]]]])
    >>> md.registry["windows"](row, counts=(1, 2), kernel=(1, 2)).reshape(2, 2)
    tensor([[1, 2],
            [2, 3]])
    """
    seen = Window(kernel, stride, padding, dilation).over(batch_last(x), counts, fill)
    return np.moveaxis(packed(seen), -1, 0)


@windows.gradient("x")
def _(grad: Tensor, x_shape: Shape, stride: Pair, padding: Pair, dilation: Pair) -> Tensor:
    """A pixel was copied into every window that covers it, so those gradients add up."""
    return add_windows(grad, x_shape[2:], stride, padding, dilation)


@op(
    infer=lambda seen, size, **_: seen._replace(shape=(*seen.shape[:2], *size)),
    dtypes=dt.REALS,
    notation="{seen}, added onto each window",
)
def add_windows(
    seen: Array,
    /,
    size: Pair,
    stride: Steps = (1, 1),
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
) -> Array:
    """Lay windows back on blank images of this size, adding where they overlap.

    >>> md.registry["add_windows"](md.ones(1, 1, 1, 2, 1, 2), size=(1, 3))
    tensor([[[[1., 2., 1.]]]])
    """
    batch, channels = seen.shape[:2]
    window = Window(seen.shape[2:4], stride, padding, dilation)
    targets, out = window.over_blank((channels, *size, batch), seen.dtype, seen.shape[4:])
    add_into(targets, np.moveaxis(seen, 0, -1))
    return batch_first(np.ascontiguousarray(out))


@add_windows.gradient("seen")
def _(grad: Tensor, seen_shape: Shape, stride: Pair, padding: Pair, dilation: Pair) -> Tensor:
    """Each cell of a window takes the gradient of the pixel that it was added to."""
    return windows(grad, seen_shape[4:], seen_shape[2:4], stride, padding, dilation)
