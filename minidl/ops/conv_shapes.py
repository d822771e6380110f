"""The shape rules of the convolutions, and what they say when images do not fit the filters."""

import math
from typing import Any

from minidl.core import rules
from minidl.core.errors import ShapeError
from minidl.core.spec import Shape, Spec
from minidl.ops.weights import require_one_dtype, require_shape
from minidl.ops.window import Window

__all__: list[str] = []

_LAYOUTS = {1: "(batch, channels, length)", 2: "(batch, channels, height, width)"}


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
