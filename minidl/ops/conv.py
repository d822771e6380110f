"""The convolutions with PyTorch's arguments. The arithmetic is in conv_kernels.py."""

from collections.abc import Callable
from typing import Any

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.errors import ArgumentError
from minidl.core.op import op
from minidl.core.sizes import Unknown
from minidl.core.spec import Shape
from minidl.core.tensor import Tensor
from minidl.ops import conv_kernels as kernels
from minidl.ops.conv_shapes import conv_spec
from minidl.ops.index import unslice
from minidl.ops.shape import unsqueeze
from minidl.ops.weights import as_data
from minidl.ops.window import per_axis

__all__: list[str] = []


@op(name="conv1d", infer=conv_spec, dtypes=dt.REALS, flops=kernels.conv_flops)
def _conv1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    /,
    stride: tuple[int] = (1,),
    padding: tuple[int] = (0,),
    dilation: tuple[int] = (1,),
    groups: kernels.Groups = 1,
) -> Any:
    """Slide each filter along the signals, which is conv2d on images that are one pixel wide.

    >>> F.conv1d(md.tensor([[[1.0, 2.0, 4.0]]]), md.tensor([[[-1.0, 1.0]]]))
    tensor([[[1., 2.]]])
    """
    return _as_images(kernels.conv2d.kernel, x, weight, bias, stride, padding, dilation, groups)


@_conv1d.definition
def _(x: Tensor, weight: Tensor, bias: Tensor | None, **settings: Any) -> Any:
    return _as_images(kernels.conv2d, x, weight, bias, **settings)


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
    convolve = _conv1d if axes == 1 else kernels.conv2d
    stride, dilation = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    kernel = weight.shape[2:] if weight.ndim == axes + 2 else (1,) * axes
    before, after = zip(*padding_on_each_side(padding, kernel, stride, dilation), strict=True)
    alone = weight.ndim > 1 and _is_one_example(x, axes, weight.shape[1] * groups)
    x = unsqueeze(x, 0) if alone else x
    if before != after and x.ndim == axes + 2:  # an even kernel needs one more zero at the far end
        size = [n + b - a for n, a, b in zip(x.shape[2:], before, after, strict=True)]
        x = unslice(x, (*x.shape[:2], *size), tuple(slice(0, n) for n in x.shape))
    out = convolve(x, weight, bias, stride=stride, padding=before, dilation=dilation, groups=groups)
    return out.reshape(out.shape[1:]) if alone else out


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
    out = kernels.conv_transpose2d(x, weight, bias, stride, padding, dilation, groups, extra)
    return out.reshape(out.shape[1:]) if alone else out
