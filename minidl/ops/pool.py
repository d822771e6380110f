"""Pooling with PyTorch's arguments. The arithmetic is in max_pool.py and avg_pool.py."""

from typing import Any

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.tensor import Tensor
from minidl.ops import avg_pool, max_pool
from minidl.ops.shape import unsqueeze
from minidl.ops.weights import as_data
from minidl.ops.window import per_axis

__all__: list[str] = []


def _window(kernel_size: Any, stride: Any, padding: Any, axes: int = 2) -> tuple[Any, Any, Any]:
    """Unless a stride is given, the windows lie side by side."""
    kernel = per_axis("kernel_size", kernel_size, axes)
    stride = kernel if stride in (None, (), []) else per_axis("stride", stride, axes)
    return kernel, stride, per_axis("padding", padding, axes, least=0)


def _batched(x: Tensor) -> Tensor:
    return unsqueeze(x, 0) if x.ndim == 3 else x


def _batched_like(out: Tensor, x: Tensor) -> Tensor:
    return out.reshape(out.shape[1:]) if x.ndim == 3 else out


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
    largest = max_pool.max_pool2d(x, *window, ceil_mode)
    if not return_indices:
        return _batched_like(largest, input)
    indices = max_pool.max_pool2d_indices(x, largest, *window)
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
        return tuple(part.reshape(part.shape[:-1]) for part in found)
    return found.reshape(found.shape[:-1])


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
    return _batched_like(avg_pool.avg_pool2d(_batched(input), *settings, divisor_override), input)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Average images of any size down to this one. A size of None stays as it is."""
    input = as_data(input)
    asked = output_size if isinstance(output_size, tuple | list) else (output_size, output_size)
    size = per_axis("output_size", [1 if n is None else n for n in asked])
    if None in asked and input.ndim > 2:
        size = [input.shape[axis] if asked[axis] is None else size[axis] for axis in (-2, -1)]
    return _batched_like(avg_pool.adaptive_avg_pool2d(_batched(input), size), input)
