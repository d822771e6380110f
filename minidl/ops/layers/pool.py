"""Pooling: keep the largest value in each window, or its average.

Max pooling sends the gradient back to the winner alone. Average pooling shares it out evenly.
"""

import itertools
import math
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Array, DType, Shape, Spec, Tensor, dt, op, unlink
from minidl.ops.compare import keep_where
from minidl.ops.creation import arange
from minidl.ops.index import along, unindex
from minidl.ops.join import concat
from minidl.ops.layers.weights import as_data
from minidl.ops.layers.window import (
    Margins,
    Pair,
    Steps,
    Window,
    add_windows,
    batch_first,
    batch_last,
    packed,
    per_axis,
    require_images,
    taps,
    windows,
    write_into,
)
from minidl.ops.shape import unsqueeze

__all__: list[str] = []

_IMAGES = dict.fromkeys(["x", "out"], "batch channel height width")

_BLOCK = 1 << 19  # the pixels that the gradient works on at a time


def pool_spec(
    x: Spec,
    kernel: Pair,
    stride: Pair,
    padding: Pair,
    ceil_mode: bool,
    dilation: Pair = (1, 1),
    **others: Any,
) -> Spec:
    require_images(x)
    if any(pad > n // 2 for pad, n in zip(padding, kernel, strict=True)):
        raise ArgumentError(f"The padding {padding} can be at most half of the kernel {kernel}.")
    counts = Window(kernel, stride, padding, dilation).counts(x.shape[2:], ceil_mode)
    return x._replace(shape=(*x.shape[:2], *counts))


def pool_flops(out: Spec, *inputs: Spec, kernel: Pair, **others: Any) -> Any:
    return out.numel * math.prod(kernel)


pooling = op(infer=pool_spec, axes=_IMAGES, dtypes=dt.FLOATS, flops=pool_flops, picture="window")


@pooling(name="max_pool2d")
def _max_pool2d(
    x: Array,
    /,
    kernel: Pair,
    stride: Steps,
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
    ceil_mode: bool = False,
) -> Array:
    """Keep the largest value in each window.

    >>> F.max_pool2d(md.tensor([[[[1.0, 5.0], [3.0, 2.0]]]]), 2)
    tensor([[[[5.]]]])
    """
    window = Window(kernel, stride, padding, dilation)
    counts = window.counts(x.shape[2:], ceil_mode)
    first, *others = taps(window.over(batch_last(x), counts, -np.inf))
    largest = packed(first)
    for values in others:
        np.maximum(largest, packed(values), out=largest)
    return batch_first(largest)


@_max_pool2d.definition
def _(x: Tensor, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: bool) -> Any:
    window = Window(kernel, stride, padding, dilation)
    counts = window.counts(x.shape[2:], ceil_mode)
    seen = windows(x, counts, *window, fill=-math.inf)
    return seen.reshape(*x.shape[:2], math.prod(kernel), *counts).max(2).values


@_max_pool2d.gradient("x")
def _(
    grad: Tensor, x: Tensor, out: Tensor, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair
) -> Tensor:
    """Only the largest value in a window counted, so it gets all of that window's gradient."""
    return max_pool2d_grad(grad, x, out, kernel, stride, padding, dilation)


def _winners(window: Window, images: Array, largest: Array) -> list[Array]:
    """For each tap, the places at which it won. The first of equals wins, or else the last NaN.

    Comparing with the known maximum is several times faster than argmax over so short an axis.
    """
    counts, undecided = largest.shape[1:3], np.ones(largest.shape, bool)
    # Padding must never win, not even against -inf, and NaN equals nothing.
    wins = [packed(values) == largest for values in taps(window.over(images, counts, np.nan))]
    if np.isnan(largest).any():
        nans = taps(window.over(np.isnan(images), counts))
        for won, is_nan in zip(reversed(wins), reversed(nans), strict=True):
            won |= is_nan & undecided
            undecided &= ~is_nan
        undecided.fill(True)
    for won in wins:
        won &= undecided
        undecided ^= won
    return wins


@op(
    infer=lambda incoming, x, largest, **_: x,
    dtypes=dt.FLOATS,
    constant=["x", "largest"],
    notation="{incoming} at the maxima of {x}, 0 elsewhere",
    flops=lambda out, incoming, x, largest, **settings: pool_flops(incoming, **settings),
)
def max_pool2d_grad(
    incoming: Array,
    x: Array,
    largest: Array,
    /,
    kernel: Pair,
    stride: Steps,
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
) -> Array:
    """Zeros, with each window's gradient added where its largest value was.

    >>> x, five = md.tensor([[[[5.0, 5.0]]]]), md.tensor([[[[5.0]]]])
    >>> md.registry["max_pool2d_grad"](md.ones(1, 1, 1, 1), x, five, (1, 2), (1, 2))
    tensor([[[[1., 0.]]]])
    """
    window = Window(kernel, stride, padding, dilation)
    images, slopes, largest = batch_last(x), batch_last(incoming), batch_last(largest)
    seen, out = window.over_blank(images.shape, x.dtype, incoming.shape[2:])
    overlaps = any(span > step for span, step in zip(window.span, stride, strict=True))
    at_once = max(_BLOCK // max(math.prod(images.shape[1:]), 1), 1)
    for first in range(0, len(images), at_once):  # a few channels at a time stay in the cache
        some = slice(first, first + at_once)
        wins = _winners(window, images[some], largest[some])
        for pixels, won in zip(taps(seen[some]), wins, strict=True):
            share = keep_where.kernel(slopes[some], won)
            write_into(pixels, packed(pixels) + share if overlaps else share)
    return batch_first(np.ascontiguousarray(out))


@max_pool2d_grad.definition
def _(incoming: Tensor, x: Tensor, largest: Tensor, **window: Pair) -> Tensor:
    batch, channels, height, width = x.shape
    image, channel = arange(batch).reshape(batch, 1, 1, 1), arange(channels).reshape(channels, 1, 1)
    places = [image, channel, max_pool2d_indices(x, largest, **window)]
    flat: Shape = (batch, channels, height * width)
    return unindex(incoming, places, shape=flat, axes=(0, 1, 2)).reshape(x.shape)


@op(infer=lambda x, largest, **_: largest._replace(dtype=dt.int64), dtypes=dt.FLOATS)
def max_pool2d_indices(
    x: Array,
    largest: Array,
    /,
    kernel: Pair,
    stride: Steps,
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
) -> Array:
    """Which pixel won each window, counting through its image in reading order.

    >>> F.max_pool2d(md.tensor([[[[1.0, 5.0], [3.0, 2.0]]]]), 2, return_indices=True)[1]
    tensor([[[[1]]]])
    """
    window, largest = Window(kernel, stride, padding, dilation), batch_last(largest)
    numbers = np.arange(math.prod(x.shape[2:])).reshape(1, *x.shape[2:], 1)
    under_taps = taps(window.over(numbers, largest.shape[1:3]))
    out = np.zeros(largest.shape, np.int64)
    for number, won in zip(under_taps, _winners(window, batch_last(x), largest), strict=True):
        out += number * won
    return batch_first(out)


@op(infer=lambda counts, dtype, **_: Spec(counts, dtype))
def window_areas(
    *,
    counts: Pair,
    size: Pair,
    kernel: Pair,
    stride: Pair,
    padding: Pair = (0, 0),
    count_include_pad: bool = True,
    dtype: DType = dt.float32,
) -> Array:
    """How many pixels the window averages at each place. What hangs over the edge is left out.

    >>> md.registry["window_areas"](counts=(1, 2), size=(1, 3), kernel=(1, 2), stride=(1, 2))
    tensor([[2., 1.]])
    """
    sides = []
    for count, n, span, step, pad in zip(counts, size, kernel, stride, padding, strict=True):
        starts, margin = np.arange(count) * step - pad, pad if count_include_pad else 0
        sides.append(np.minimum(starts + span, n + margin) - np.maximum(starts, -margin))
    return np.outer(*sides).astype(dtype)


def _divisors(
    areas: Any, x: Any, counts: Shape, window: Window, count_include_pad: bool, divisor: int | None
) -> Any:
    """What each window's sum is divided by. `areas` is the op above, or its kernel."""
    return divisor or areas(
        counts=counts,
        size=x.shape[2:],
        kernel=window.kernel,
        stride=window.stride,
        padding=window.padding,
        count_include_pad=count_include_pad,
        dtype=x.dtype,
    )


@pooling(name="avg_pool2d")
def _avg_pool2d(
    x: Array,
    /,
    kernel: Pair,
    stride: Steps,
    padding: Margins = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Array:
    """Take the average of each window.

    >>> F.avg_pool2d(md.tensor([[[[1.0, 5.0], [4.0, 2.0]]]]), 2)
    tensor([[[[3.]]]])
    """
    window = Window(kernel, stride, padding)
    counts, images = window.counts(x.shape[2:], ceil_mode), batch_last(x)
    totals = np.zeros((len(images), *counts, len(x)), x.dtype)
    for values in taps(window.over(images, counts)):
        totals += packed(values)
    out = batch_first(totals)
    out /= _divisors(window_areas.kernel, x, counts, window, count_include_pad, divisor)
    return out


@_avg_pool2d.definition
def _(x: Tensor, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, **rest: Any) -> Any:
    window = Window(kernel, stride, padding)
    counts = window.counts(x.shape[2:], ceil_mode)
    totals = windows(x, counts, *window).sum((2, 3))
    return totals / _divisors(window_areas, x, counts, window, **rest)


@_avg_pool2d.gradient("x")
def _(
    grad: Tensor,
    x_shape: Shape,
    kernel: Pair,
    stride: Pair,
    padding: Pair,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    """Each pixel of a window had an equal share in its average, and so has in its gradient."""
    x, counts, window = Spec(x_shape, grad.dtype), grad.shape[2:], Window(kernel, stride, padding)
    shares = grad / _divisors(window_areas, x, counts, window, count_include_pad, divisor)
    for_each_tap = shares[:, :, None, None].expand(*x_shape[:2], *kernel, *counts)
    return add_windows(for_each_tap, x_shape[2:], stride, padding)


def _bins(size: Any, count: int) -> list[slice]:
    """Cut an axis into nearly equal parts. A pixel that a cut runs through belongs to both."""
    return [slice(i * size // count, ((i + 1) * size + count - 1) // count) for i in range(count)]


def _cells(size: Shape, counts: Shape) -> Any:
    return itertools.product(*(enumerate(_bins(n, k)) for n, k in zip(size, counts, strict=True)))


def _resized(x: Spec, size: Pair) -> Spec:
    require_images(x)
    if 0 in x.shape[2:]:
        raise ShapeError("The images have no pixels to average.")
    return x._replace(shape=(*x.shape[:2], *size))


@op(
    name="adaptive_avg_pool2d",
    infer=_resized,
    axes=_IMAGES,
    dtypes=dt.FLOATS,
    flops=lambda out, x, size: x.numel,
)
def _adaptive_avg_pool2d(x: Array, /, size: Pair) -> Array:
    """Cut each image into a grid of this size, and take the average of each cell.

    >>> F.adaptive_avg_pool2d(md.tensor([[[[1.0, 3.0, 5.0]]]]), (1, 2))
    tensor([[[[2., 4.]]]])
    """
    images = batch_last(x)
    out = np.empty((len(images), *size, len(x)), x.dtype)
    for (i, rows), (j, columns) in _cells(x.shape[2:], size):
        out[:, i, j] = images[:, rows, columns].mean((1, 2))
    return batch_first(out)


@_adaptive_avg_pool2d.definition
def _(x: Tensor, size: Pair) -> Tensor:
    for axis, count in enumerate(size, start=2):
        if count != x.shape[axis]:
            parts = (x[along(axis, part)] for part in _bins(x.shape[axis], count))
            x = concat([part.mean(axis, keepdim=True) for part in parts], axis)
    return x


@_adaptive_avg_pool2d.gradient("x")
def _(grad: Tensor, x_shape: Shape) -> Tensor:
    """Each pixel of a cell had an equal share in its average, and so has in its gradient."""
    return adaptive_avg_pool2d_grad(grad, x_shape[2:])


@op(infer=_resized, dtypes=dt.FLOATS, notation="{incoming}, shared by the pixels of each cell")
def adaptive_avg_pool2d_grad(incoming: Array, /, size: Pair) -> Array:
    """Share each value out among the pixels of its cell, in images of this size.

    >>> md.registry["adaptive_avg_pool2d_grad"](md.ones(1, 1, 1, 2), size=(1, 3))
    tensor([[[[0.5, 1. , 0.5]]]])
    """
    slopes = batch_last(incoming)
    out = np.zeros((len(slopes), *size, len(incoming)), incoming.dtype)
    for (i, rows), (j, columns) in _cells(size, incoming.shape[2:]):
        cell = out[:, rows, columns]
        cell += slopes[:, i, j, None, None] / (cell.shape[1] * cell.shape[2])
    return batch_first(out)


@adaptive_avg_pool2d_grad.gradient("incoming")
def _(grad: Tensor, incoming_shape: Shape) -> Tensor:
    """A value was shared out over its cell, so it gets the average gradient of that cell."""
    return _adaptive_avg_pool2d(grad, incoming_shape[2:])


# The same with PyTorch's arguments.


def _window(kernel_size: Any, stride: Any, padding: Any, axes: int = 2) -> tuple[Any, Any, Any]:
    """Unless a stride is given, the windows lie side by side."""
    kernel = per_axis("kernel_size", kernel_size, axes)
    stride = kernel if stride in (None, (), []) else per_axis("stride", stride, axes)
    return kernel, stride, per_axis("padding", padding, axes, least=0)


def _batched(x: Tensor) -> Tensor:
    return unsqueeze(x, 0) if x.ndim == 3 else x


def _batched_like(out: Tensor, x: Tensor) -> Tensor:
    return unlink(out.reshape(out.shape[1:])) if x.ndim == 3 else out


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Keep the largest value in each window of (batch, channels, height, width) images."""
    input = as_data(input)
    x = _batched(input)
    window = *_window(kernel_size, stride, padding), per_axis("dilation", dilation)
    largest = _max_pool2d(x, *window, ceil_mode)
    if not return_indices:
        return _batched_like(largest, input)
    indices = max_pool2d_indices(x, largest, *window)
    return _batched_like(largest, input), _batched_like(indices, input)


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Keep the largest value in each window of (batch, channels, length) signals."""
    input = as_data(input)
    if input.ndim not in (2, 3):
        raise ShapeError(f"max_pool1d takes (batch, channels, length), not {input.shape}.")
    kernel, stride, padding = _window(kernel_size, stride, padding, axes=1)
    window = (*kernel, 1), (*stride, 1), (*padding, 0), (*per_axis("dilation", dilation, 1), 1)
    found = max_pool2d(unsqueeze(input, -1), *window, ceil_mode, return_indices)
    if return_indices:
        return tuple(unlink(part.reshape(part.shape[:-1])) for part in found)
    return unlink(found.reshape(found.shape[:-1]))


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Take the average of each window of (batch, channels, height, width) images."""
    input = as_data(input)
    if divisor_override == 0:
        raise ArgumentError("divisor_override cannot be 0.")
    settings = *_window(kernel_size, stride, padding), ceil_mode, count_include_pad
    return _batched_like(_avg_pool2d(_batched(input), *settings, divisor_override), input)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Average images of any size down to this one. A size of None stays as it is."""
    input = as_data(input)
    asked = output_size if isinstance(output_size, tuple | list) else (output_size, output_size)
    size = per_axis("output_size", [1 if n is None else n for n in asked])
    if None in asked and input.ndim > 2:
        size = [input.shape[axis] if asked[axis] is None else size[axis] for axis in (-2, -1)]
    return _batched_like(_adaptive_avg_pool2d(_batched(input), size), input)
