"""Convolution and its two gradients, each as a matrix product.

Copy what the window sees at each place into a column, and write each filter as a row. Then

    results = filters @ columns
    the gradient of the columns = filters.T @ incoming
    the gradient of the filters = incoming @ columns.T

All the columns of a 3x3 window take nine times the images' memory. So they are made for one tile
of places at a time, and used while they are in the cache. With groups, each has its own product.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.attribute import at_least
from minidl.core.dtypes import Array
from minidl.core.op import op
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor
from minidl.ops.conv_shapes import conv_spec, covered, transposed_spec
from minidl.ops.linalg import mmul
from minidl.ops.window import (
    Margins,
    Pair,
    Steps,
    Window,
    add_into,
    add_windows,
    batch_first,
    batch_last,
    packed,
    windows,
)

__all__: list[str] = []

Groups = Annotated[int, at_least(1)]
_TILE = 1 << 18  # the elements in a tile's columns and results together
_FEWEST_COLUMNS = 256  # with fewer, the product spends its time reading the filters
_MOST_COLUMNS = 4096  # with few filters, this keeps the product on BLAS's fast path for small ones


def _tiles(seen: Array, outputs: int) -> Iterator[tuple[Array, slice]]:
    """Cut what the window sees into some rows of places at a time, or into parts of a row.

    Each tile comes with its range among all the columns.
    """
    height, width, batch = seen.shape[3:]
    columns = max(_TILE / max(math.prod(seen.shape[:3]) + outputs, 1), _FEWEST_COLUMNS)
    rows = min(columns, _MOST_COLUMNS) / max(width * batch, 1)
    down, across = max(round(rows), 1), math.ceil(width / max(round(1 / rows), 1))
    for top, left in itertools.product(range(0, height, down), range(0, width, across)):
        tile, first = seen[:, :, :, top : top + down, left : left + across], top * width + left
        yield tile, slice(first * batch, first * batch + math.prod(tile.shape[3:]))


def _matrices(x: Any, groups: int, row_axes: int = 1) -> Any:
    """One matrix for each group. The first axes count its rows, and the others its columns."""
    rows, columns = math.prod(x.shape[:row_axes]), math.prod(x.shape[row_axes:])
    return x.reshape(groups, rows // groups, columns)


def _columns(x: Tensor, window: Window, counts: Shape, groups: int) -> Any:
    """For the definitions: (groups, channels * kernel, places * batch)."""
    return _matrices(windows(x, counts, *window).permute(1, 2, 3, 4, 5, 0), groups, row_axes=3)


def _plus_bias(images: Tensor, bias: Tensor | None) -> Tensor:
    return images if bias is None else images + bias.reshape(bias.shape[0], 1, 1)


def conv_flops(out: Spec, x: Spec, weight: Spec, *bias: Any, **settings: Any) -> Any:
    return 2 * out.numel * math.prod(weight.shape[1:])


@op(infer=conv_spec, dtypes=dt.REALS, flops=conv_flops)
def conv2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    /,
    stride: Steps = (1, 1),
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
    groups: Groups = 1,
) -> Array:
    """Slide each filter over the images, and take the weighted sum of what it covers.

    >>> F.conv2d(md.tensor([[[[1.0, 2.0, 4.0]]]]), md.tensor([[[[-1.0, 1.0]]]]))
    tensor([[[[1., 2.]]]])
    """
    window = Window(weight.shape[2:], stride, padding, dilation)
    counts = window.counts(x.shape[2:])
    out = np.empty((len(weight), *counts, len(x)), x.dtype)
    filters, results = _matrices(weight, groups), _matrices(out, groups)
    for tile, part in _tiles(window.over(batch_last(x), counts), len(weight)):
        np.matmul(filters, _matrices(packed(tile), groups, row_axes=3), out=results[..., part])
    if bias is not None:
        out += bias[:, None, None, None]
    return batch_first(out)


@conv2d.definition
def _(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    window = Window(weight.shape[2:], stride, padding, dilation)
    counts = window.counts(x.shape[2:])
    results = _matrices(weight, groups) @ _columns(x, window, counts, groups)
    out = results.reshape(weight.shape[0], *counts, x.shape[0]).permute(3, 0, 1, 2)
    return _plus_bias(out, bias)


@conv2d.gradient("x")
def _(
    grad: Tensor,
    weight: Tensor,
    x_shape: Shape,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    """Each result stamps its filter, scaled by its gradient, back on the pixels that it covered."""
    height, width = covered(Window(weight.shape[2:], stride, padding, dilation), grad.shape[2:])
    unreached = (x_shape[2] - height, x_shape[3] - width)  # a stride may stop short of the edge
    return conv_transpose2d(grad, weight, None, stride, padding, dilation, groups, unreached)


@conv2d.gradient("weight")
def _(
    grad: Tensor,
    x: Tensor,
    weight_shape: Shape,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    """One filter served every place, so it sums what it saw at each, times the gradient there."""
    return conv2d_weight_grad(grad, x, weight_shape, stride, padding, dilation, groups)


@op(
    infer=transposed_spec,
    dtypes=dt.REALS,
    flops=lambda out, x, weight, bias, **_: conv_flops(x, out, weight),
)
def conv_transpose2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    /,
    stride: Steps = (1, 1),
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
    groups: Groups = 1,
    output_padding: Pair = (0, 0),
) -> Array:
    """Convolution run backwards: each pixel stamps a filter, scaled by its value, on the result.

    >>> F.conv_transpose2d(md.tensor([[[[1.0, 2.0]]]]), md.ones(1, 1, 1, 2), stride=(1, 2))
    tensor([[[[1., 1., 2., 2.]]]])
    """
    window = Window(weight.shape[2:], stride, padding, dilation)
    pixels, filters = _matrices(batch_last(x), groups), _matrices(weight, groups)
    channels, size = weight.shape[1] * groups, covered(window, x.shape[2:], output_padding)
    seen, inside = window.over_blank((channels, *size, len(x)), x.dtype, x.shape[2:])
    for tile, part in _tiles(seen, len(weight)):
        add_into(tile, (filters.mT @ pixels[..., part]).reshape(tile.shape))
    out = np.ascontiguousarray(inside)
    if bias is not None:
        out += bias[:, None, None, None]
    return batch_first(out)


@conv_transpose2d.definition
def _(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
    output_padding: Pair,
) -> Tensor:
    window = Window(weight.shape[2:], stride, padding, dilation)
    pixels = _matrices(x.permute(1, 2, 3, 0), groups)
    stamps = mmul(_matrices(weight, groups), pixels, transpose_a=True)
    stamps = stamps.reshape(weight.shape[1] * groups, *window.kernel, *x.shape[2:], x.shape[0])
    size = covered(window, x.shape[2:], output_padding)
    out = add_windows(stamps.permute(5, 0, 1, 2, 3, 4), size, stride, padding, dilation)
    return _plus_bias(out, bias)


@conv_transpose2d.gradient("x")
def _(
    grad: Tensor,
    weight: Tensor,
    x_shape: Shape,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    """Each pixel collects the gradient from under its stamp, which is a plain convolution."""
    collected = conv2d(grad, weight, None, stride, padding, dilation, groups)
    if collected.shape[2:] == x_shape[2:]:
        return collected
    return collected[..., : x_shape[2], : x_shape[3]]  # output_padding made room for more places


@conv_transpose2d.gradient("weight")
def _(
    grad: Tensor,
    x: Tensor,
    weight_shape: Shape,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    """Every pixel stamped this filter, so it sums the gradient under each, times that pixel."""
    return conv2d_weight_grad(x, grad, weight_shape, stride, padding, dilation, groups)


@conv2d.gradient("bias")
@conv_transpose2d.gradient("bias")
def _(grad: Tensor) -> Tensor:
    """A channel's bias was added at every place of every image, so those gradients add up."""
    return grad.sum((0, 2, 3))


@op(
    infer=lambda incoming, x, shape, **_: Spec(shape, x.dtype),
    dtypes=dt.FLOATS,
    flops=lambda out, incoming, x, **_: conv_flops(incoming, x, out),
)
def conv2d_weight_grad(
    incoming: Array,
    x: Array,
    /,
    shape: tuple[int, int, int, int],
    stride: Steps = (1, 1),
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
    groups: Groups = 1,
) -> Array:
    """The filters' gradient: what the window saw at each place, times the gradient there, summed.

    >>> x = md.tensor([[[[1.0, 2.0, 4.0]]]])
    >>> md.registry["conv2d_weight_grad"](md.ones(1, 1, 1, 2), x, shape=(1, 1, 1, 2))
    tensor([[[[3., 6.]]]])
    """
    window = Window(shape[2:], stride, padding, dilation)
    slopes = _matrices(batch_last(incoming), groups)
    total = np.zeros((groups, math.prod(shape[1:]), shape[0] // groups), x.dtype)
    for tile, part in _tiles(window.over(batch_last(x), incoming.shape[2:]), shape[0]):
        # The transposed product: BLAS is faster with the longer side first.
        total += _matrices(packed(tile), groups, row_axes=3) @ slopes[..., part].mT
    return np.ascontiguousarray(total.mT).reshape(shape)


@conv2d_weight_grad.definition
def _(
    incoming: Tensor,
    x: Tensor,
    shape: Shape,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    columns = _columns(x, Window(shape[2:], stride, padding, dilation), incoming.shape[2:], groups)
    slopes = _matrices(incoming.permute(1, 2, 3, 0), groups)
    return mmul(slopes, columns, transpose_b=True).reshape(shape)
