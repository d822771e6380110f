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
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.attributes import at_least
from minidl.core.features.sizes import Unknown
from minidl.engine import Array, Shape, Spec, Tensor, dt, op, rules
from minidl.ops.index import unslice
from minidl.ops.layers.weights import as_data, require_one_dtype, require_shape
from minidl.ops.layers.window import (
    Margins,
    Pair,
    Steps,
    Window,
    add_into,
    add_windows,
    batch_first,
    batch_last,
    packed,
    per_axis,
    windows,
)
from minidl.ops.linalg import mmul
from minidl.ops.shape import unsqueeze

__all__: list[str] = []

_LAYOUTS = {1: "(batch, channels, length)", 2: "(batch, channels, height, width)"}
_IMAGES, _SIGNALS = "batch channel height width", "batch channel length"


def _layout_advice(shape: Shape, channels: Any, axes: int) -> str:
    """The rearrangement that would put this many channels on axis 1, if there is one."""
    rank = len(shape)
    if rank == axes + 2 and shape[-1] == channels:
        order = (0, rank - 1, *range(1, rank - 1))
        return f" Are the channels last? Move them with .permute{order}."
    if rank == axes + 1 and shape[0] == channels:
        return " Is the batch axis missing? Add it with .unsqueeze(0)."
    if rank == axes + 1 and shape[-1] == channels:
        order = (rank - 1, *range(rank - 1))
        return f" Is this one example with its channels last? Move them with .permute{order}."
    if rank == axes + 1 and channels == 1:
        return " Is the channel axis missing? Add it with .unsqueeze(1)."
    if rank == axes == 2 and isinstance(channels, int) and isinstance(shape[1], int):
        side = math.isqrt(shape[1] // max(channels, 1))
        if side > 1 and channels * side * side == shape[1] and shape[0] != shape[1]:
            return (
                f" If each row is a flattened image, call .reshape(-1, {channels}, {side}, {side})."
            )
    if rank == axes and channels == 1:
        return " Are the batch and channel axes missing? Add them with x[None, None]."
    return ""


def _require_filters(weight: Spec, axes: int, groups: int) -> None:
    if weight.ndim != axes + 2:
        raise ShapeError(f"The weight must have {axes + 2} axes: two of channels, then the kernel.")
    if 0 in weight.shape[2:]:
        raise ShapeError("The kernel cannot be empty.")
    problem = f"The weight's {weight.shape[0]} channels cannot be split into {groups} equal groups."
    rules.same_size(weight.shape[0] % groups, 0, problem, [(1, 0)])


def _require_channels(x: Spec, channels: Any, axes: int, weight_axis: int) -> None:
    advice = _layout_advice(x.shape, channels, axes)
    if x.ndim != axes + 2:
        raise ShapeError(
            f"It takes {_LAYOUTS[axes]} with channels = {channels}, not {x.shape}.{advice}",
            [(0, 0), (1, weight_axis)] if x.ndim else [],
        )
    problem = f"The filters take {channels} channels, but the data's axis 1 has {x.shape[1]}."
    rules.same_size(x.shape[1], channels, problem + advice, [(0, 1), (1, weight_axis)])


def conv_spec(
    x: Spec,
    weight: Spec,
    bias: Spec | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> Spec:
    _require_filters(weight, len(stride), groups)
    _require_channels(x, weight.shape[1] * groups, len(stride), weight_axis=1)
    require_shape("bias", bias, weight.shape[:1], 2, against=(1, 0))
    require_one_dtype(x, weight, bias)
    counts = Window(weight.shape[2:], stride, padding, dilation).counts(x.shape[2:])
    return x._replace(shape=(x.shape[0], weight.shape[0], *counts))


def covered(window: Window, counts: Shape, extra: Shape = (0, 0)) -> Shape:
    """The size of the image in which the window stops this often, with `extra` pixels to spare."""
    settings = zip(counts, window.stride, window.span, window.padding, extra, strict=True)
    return tuple((n - 1) * step + span - 2 * pad + more for n, step, span, pad, more in settings)


def transposed_spec(
    x: Spec,
    weight: Spec,
    bias: Spec | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    output_padding: Shape,
) -> Spec:
    _require_filters(weight, 2, groups)
    _require_channels(x, weight.shape[0], 2, weight_axis=0)
    channels = weight.shape[1] * groups
    require_shape("bias", bias, (channels,), 2, against=(1, 1))
    require_one_dtype(x, weight, bias)
    size = covered(Window(weight.shape[2:], stride, padding, dilation), x.shape[2:], output_padding)
    if 0 in x.shape[2:] or any(isinstance(n, int) and n < 1 for n in size):
        raise ShapeError(f"Images of {x.shape[2:]} with padding {padding} would leave no pixels.")
    return x._replace(shape=(x.shape[0], channels, *size))


Groups = Annotated[int, at_least(1)]
_TILE = 1 << 18  # the elements in a tile's columns and results together
_FEWEST_COLUMNS = 256  # with fewer, the product spends its time reading the filters
_MOST_COLUMNS = 4096  # with few filters, this keeps the product on BLAS's fast path for small ones
_SHORTEST_DOT = 64  # a shorter one costs more to start than to compute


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


def _as_columns(tile: Array, groups: int) -> Any:
    """A tile as one matrix for each group. Under a 1x1 window, the pixels already are that."""
    is_ready = tile.shape[1:3] == (1, 1) and tile[:1].flags.c_contiguous
    return _matrices(tile if is_ready else packed(tile), groups, row_axes=3)


def _columns(x: Tensor, window: Window, counts: Shape, groups: int) -> Any:
    """For the definitions: (groups, channels * kernel, places * batch)."""
    return _matrices(windows(x, counts, *window).permute(1, 2, 3, 4, 5, 0), groups, row_axes=3)


def _plus_bias(images: Tensor, bias: Tensor | None) -> Tensor:
    return images if bias is None else images + bias.reshape(bias.shape[0], 1, 1)


def conv_flops(out: Spec, x: Spec, weight: Spec, *bias: Any, **settings: Any) -> Any:
    return 2 * out.numel * math.prod(weight.shape[1:])


@op(
    name="conv2d",
    infer=conv_spec,
    dtypes=dt.REALS,
    flops=conv_flops,
    channels_first=True,
    picture="window",
    axes={"x": _IMAGES, "weight": "filter channel height width", "out": _IMAGES},
)
def _conv2d(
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
        np.matmul(filters, _as_columns(tile, groups), out=results[..., part])
    if bias is not None:
        out += bias[:, None, None, None]
    return batch_first(out)


@_conv2d.definition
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


@_conv2d.gradient("x")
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
    return _conv_transpose2d(grad, weight, None, stride, padding, dilation, groups, unreached)


@_conv2d.gradient("weight")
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
    name="conv_transpose2d",
    infer=transposed_spec,
    dtypes=dt.REALS,
    flops=lambda out, x, weight, bias, **_: conv_flops(x, out, weight),
    channels_first=True,
    axes={"x": _IMAGES, "weight": "channel filter height width", "out": _IMAGES},
)
def _conv_transpose2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    /,
    stride: Steps = (1, 1),
    padding: Margins = (0, 0),
    dilation: Steps = (1, 1),
    groups: Groups = 1,
    output_padding: Pair = (0, 0),
) -> Any:
    """Convolution run backwards: each pixel stamps a filter, scaled by its value, on the result.

    >>> F.conv_transpose2d(md.tensor([[[[1.0, 2.0]]]]), md.ones(1, 1, 1, 2), stride=(1, 2))
    tensor([[[[1., 1., 2., 2.]]]])
    """
    window = Window(weight.shape[2:], stride, padding, dilation)
    channels, size = weight.shape[1] * groups, covered(window, x.shape[2:], output_padding)
    margins = tuple(span - 1 - pad for span, pad in zip(window.span, padding, strict=True))
    if (
        stride == (1, 1)
        and not any(output_padding)
        and min(margins) >= 0
        and channels >= len(weight)
    ):
        # The same as sliding the filters turned round, which spares adding up overlapping stamps.
        turned = weight.reshape(groups, len(weight) // groups, *weight.shape[1:]).swapaxes(1, 2)
        turned = turned[..., ::-1, ::-1].reshape(channels, len(weight) // groups, *window.kernel)
        return _conv2d.kernel(
            x, np.ascontiguousarray(turned), bias, stride, margins, dilation, groups
        )
    pixels, filters = _matrices(batch_last(x), groups), _matrices(weight, groups)
    # NumPy has no fast matrix product for a column times a row.
    product = np.multiply if len(weight) == groups else np.matmul
    seen, inside = window.over_blank((channels, *size, len(x)), x.dtype, x.shape[2:])
    for tile, part in _tiles(seen, len(weight)):
        add_into(tile, product(filters.mT, pixels[..., part]).reshape(tile.shape))
    out = np.ascontiguousarray(inside)
    if bias is not None:
        out += bias[:, None, None, None]
    return batch_first(out)


@_conv_transpose2d.definition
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


@_conv_transpose2d.gradient("x")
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
    collected = _conv2d(grad, weight, None, stride, padding, dilation, groups)
    if collected.shape[2:] == x_shape[2:]:
        return collected
    return collected[..., : x_shape[2], : x_shape[3]]  # output_padding made room for more places


@_conv_transpose2d.gradient("weight")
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


@_conv2d.gradient("bias")
@_conv_transpose2d.gradient("bias")
def _(grad: Tensor) -> Tensor:
    """A channel's bias was added at every place of every image, so those gradients add up."""
    return grad.sum((0, 2, 3))


@op(
    infer=lambda incoming, x, shape, **_: Spec(shape, x.dtype),
    dtypes=dt.FLOATS,
    flops=lambda out, incoming, x, **_: conv_flops(incoming, x, out),
    notation="correlate({x}, {incoming})",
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
) -> Any:
    """The filters' gradient: what the window saw at each place, times the gradient there, summed.

    >>> x = md.tensor([[[[1.0, 2.0, 4.0]]]])
    >>> md.registry["conv2d_weight_grad"](md.ones(1, 1, 1, 2), x, shape=(1, 1, 1, 2))
    tensor([[[[3., 6.]]]])
    """
    window = Window(shape[2:], stride, padding, dilation)
    seen, slopes = window.over(batch_last(x), incoming.shape[2:]), batch_last(incoming)
    height, row = slopes.shape[1], math.prod(slopes.shape[2:])
    if shape[:2] == (groups, 1) and stride[1] == 1 and row >= _SHORTEST_DOT:
        # Each channel has one filter, so a tap's gradient is a sum of dot products, with no copy.
        rows = seen.reshape(*seen.shape[:4], row).transpose(0, 3, 1, 2, 4)
        return np.vecdot(rows, slopes.reshape(groups, height, 1, 1, row)).sum(1).reshape(shape)
    slopes = _matrices(slopes, groups)
    total = np.zeros((groups, math.prod(shape[1:]), shape[0] // groups), x.dtype)
    for tile, part in _tiles(seen, shape[0]):
        # The transposed product: BLAS is faster with the longer side first.
        total += _as_columns(tile, groups) @ slopes[..., part].mT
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


@op(
    name="conv1d",
    infer=conv_spec,
    dtypes=dt.REALS,
    flops=conv_flops,
    channels_first=True,
    axes={"x": _SIGNALS, "weight": "filter channel length", "out": _SIGNALS},
)
def _conv1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    /,
    stride: tuple[int] = (1,),
    padding: tuple[int] = (0,),
    dilation: tuple[int] = (1,),
    groups: Groups = 1,
) -> Any:
    """Slide each filter along the signals, which is conv2d on images that are one pixel wide.

    >>> F.conv1d(md.tensor([[[1.0, 2.0, 4.0]]]), md.tensor([[[-1.0, 1.0]]]))
    tensor([[[1., 2.]]])
    """
    return _as_images(_conv2d.kernel, x, weight, bias, stride, padding, dilation, groups)


@_conv1d.definition
def _(x: Tensor, weight: Tensor, bias: Tensor | None, **settings: Any) -> Any:
    return _as_images(_conv2d, x, weight, bias, **settings)


def _as_images(
    convolve: Callable[..., Any],
    x: Any,
    weight: Any,
    bias: Any,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> Any:
    settings = (*stride, 1), (*padding, 0), (*dilation, 1), groups
    out = convolve(x.reshape(*x.shape, 1), weight.reshape(*weight.shape, 1), bias, *settings)
    return out.reshape(out.shape[:-1])


# The same with PyTorch's arguments.


def padding_on_each_side(padding: Any, kernel: Shape, stride: Shape, dilation: Shape) -> Shape:
    """(before, after) for each axis, from a number, numbers, "valid" or "same"."""
    if not isinstance(padding, str):
        return tuple((n, n) for n in per_axis("padding", padding, len(stride), least=0))
    if padding not in ("same", "valid"):
        raise ArgumentError(f"padding must be a number, 'same' or 'valid', not {padding!r}.")
    if padding == "valid":
        return ((0, 0),) * len(stride)
    if max(stride) > 1:
        raise ArgumentError(f"padding='same' keeps the size, which a stride of {stride} cannot.")
    lost = [gap * (n - 1) for n, gap in zip(kernel, dilation, strict=False)]
    return tuple((n // 2, n - n // 2) for n in lost)


def _is_one_example(x: Tensor, axes: int, channels: Any) -> bool:
    """Is only the batch axis left out? If the channels don't fit, the shape rule will explain."""
    if x.ndim != axes + 1:
        return False
    return x.shape[0] == channels or any(isinstance(n, Unknown) for n in (x.shape[0], channels))


def _convolve(
    axes: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    x = as_data(x, weight)
    convolve = _conv1d if axes == 1 else _conv2d
    stride, dilation = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    kernel = weight.shape[2:] if weight.ndim == axes + 2 else (1,) * axes
    before, after = zip(*padding_on_each_side(padding, kernel, stride, dilation), strict=True)
    alone = weight.ndim > 1 and _is_one_example(x, axes, weight.shape[1] * groups)
    x = unsqueeze(x, 0) if alone else x
    if before != after and x.ndim == axes + 2:  # an even kernel needs one more zero at the far end
        size = [n + b - a for n, a, b in zip(x.shape[2:], before, after, strict=True)]
        x = unslice(x, (*x.shape[:2], *size), tuple(slice(0, n) for n in x.shape))
    out = convolve(x, weight, bias, stride=stride, padding=before, dilation=dilation, groups=groups)
    return out.reshape(out.shape[1:]) if alone else out  # a view, as it is in PyTorch


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, in / groups, kernel) along signals (batch, in, length)."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over images (batch, in, height, width)."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """Enlarge images: each pixel stamps filters (in, out / groups, *kernel) on the result."""
    stride, dilation = per_axis("stride", stride), per_axis("dilation", dilation)
    padding = per_axis("padding", padding, least=0)
    extra = per_axis("output_padding", output_padding, least=0)
    if any(n >= max(step, gap) for n, step, gap in zip(extra, stride, dilation, strict=True)):
        raise ArgumentError(f"output_padding {extra} must be less than the stride or the dilation.")
    x = as_data(input, weight)
    alone = weight.ndim > 0 and _is_one_example(x, 2, weight.shape[0])
    x = unsqueeze(x, 0) if alone else x
    out = _conv_transpose2d(x, weight, bias, stride, padding, dilation, groups, extra)
    return out.reshape(out.shape[1:]) if alone else out  # a view, as it is in PyTorch
