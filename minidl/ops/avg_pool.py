"""Average pooling, with windows of a fixed size or with as many windows as are asked for."""

import itertools
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array, DType
from minidl.core.errors import ShapeError
from minidl.core.op import op
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor
from minidl.ops.index import along
from minidl.ops.join import concat
from minidl.ops.max_pool import pool_flops, pool_spec
from minidl.ops.window import (
    Margins,
    Pair,
    Steps,
    Window,
    add_windows,
    batch_first,
    batch_last,
    packed,
    require_images,
    taps,
    windows,
)

__all__: list[str] = []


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


@op(infer=pool_spec, dtypes=dt.FLOATS, flops=pool_flops)
def avg_pool2d(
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


@avg_pool2d.definition
def _(x: Tensor, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, **rest: Any) -> Any:
    window = Window(kernel, stride, padding)
    counts = window.counts(x.shape[2:], ceil_mode)
    totals = windows(x, counts, *window).sum((2, 3))
    return totals / _divisors(window_areas, x, counts, window, **rest)


@avg_pool2d.gradient("x")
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


@op(infer=_resized, dtypes=dt.FLOATS, flops=lambda out, x, size: x.numel)
def adaptive_avg_pool2d(x: Array, /, size: Pair) -> Array:
    """Cut each image into a grid of this size, and take the average of each cell.

    >>> F.adaptive_avg_pool2d(md.tensor([[[[1.0, 3.0, 5.0]]]]), (1, 2))
    tensor([[[[2., 4.]]]])
    """
    images = batch_last(x)
    out = np.empty((len(images), *size, len(x)), x.dtype)
    for (i, rows), (j, columns) in _cells(x.shape[2:], size):
        out[:, i, j] = images[:, rows, columns].mean((1, 2))
    return batch_first(out)


@adaptive_avg_pool2d.definition
def _(x: Tensor, size: Pair) -> Tensor:
    for axis, count in enumerate(size, start=2):
        if count != x.shape[axis]:
            parts = (x[along(axis, part)] for part in _bins(x.shape[axis], count))
            x = concat([part.mean(axis, keepdims=True) for part in parts], axis)
    return x


@adaptive_avg_pool2d.gradient("x")
def _(grad: Tensor, x_shape: Shape) -> Tensor:
    """Each pixel of a cell had an equal share in its average, and so has in its gradient."""
    return adaptive_avg_pool2d_grad(grad, x_shape[2:])


@op(infer=_resized, dtypes=dt.FLOATS)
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
    return adaptive_avg_pool2d(grad, incoming_shape[2:])
