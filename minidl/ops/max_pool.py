"""Max pooling: keep the largest value in each window, and send the gradient back to it alone."""

import math
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.errors import ArgumentError
from minidl.core.op import op
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor
from minidl.ops.compare import keep_where
from minidl.ops.creation import arange
from minidl.ops.index import unindex
from minidl.ops.window import (
    Margins,
    Pair,
    Steps,
    Window,
    batch_first,
    batch_last,
    packed,
    require_images,
    taps,
    windows,
    write_into,
)

__all__: list[str] = []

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


@op(infer=pool_spec, dtypes=dt.FLOATS, flops=pool_flops)
def max_pool2d(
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


@max_pool2d.definition
def _(x: Tensor, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: bool) -> Any:
    window = Window(kernel, stride, padding, dilation)
    counts = window.counts(x.shape[2:], ceil_mode)
    seen = windows(x, counts, *window, fill=-math.inf)
    return seen.reshape(*x.shape[:2], math.prod(kernel), *counts).max(2).values


@max_pool2d.gradient("x")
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
