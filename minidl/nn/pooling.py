"""Pooling layers: shrink images by summing up each patch in one number. They learn nothing."""

from typing import Any

from minidl.engine import Tensor
from minidl.nn.module import Module
from minidl.ops.layers.pool import adaptive_avg_pool2d, avg_pool2d, max_pool1d, max_pool2d

__all__ = ["AdaptiveAvgPool2d", "AvgPool2d", "MaxPool1d", "MaxPool2d"]


class _Pool(Module):
    def __init__(self, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size, self.padding, self.ceil_mode = kernel_size, padding, ceil_mode
        self.stride = kernel_size if stride is None else stride

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def _settings(self) -> tuple[Any, ...]:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return *window, self.ceil_mode, self.return_indices

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, dilation={self.dilation}, ceil_mode={self.ceil_mode}"


class MaxPool1d(_MaxPool):
    """Keep the largest value in each stretch of a signal.

    >>> nn.MaxPool1d(2)(md.tensor([[[1.0, 3.0, 4.0, 2.0]]]))
    tensor([[[3., 4.]]])
    """

    def forward(self, x: Tensor) -> Any:
        return max_pool1d(x, *self._settings())


class MaxPool2d(_MaxPool):
    """Keep the largest value in each patch of an image.

    >>> nn.MaxPool2d(2)(md.ones(1, 8, 28, 28)).shape
    (1, 8, 14, 14)
    """

    def forward(self, x: Tensor) -> Any:
        return max_pool2d(x, *self._settings())


class AvgPool2d(_Pool):
    """Take the average of each patch of an image.

    >>> nn.AvgPool2d(2)(md.ones(1, 8, 28, 28)).shape
    (1, 8, 14, 14)
    """

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool2d(x, *window, self.count_include_pad, self.divisor_override)


class AdaptiveAvgPool2d(Module):
    """Average images of any size down to `output_size`.

    >>> nn.AdaptiveAvgPool2d(1)(md.ones(1, 8, 5, 7)).shape
    (1, 8, 1, 1)
    """

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, x: Tensor) -> Tensor:
        return adaptive_avg_pool2d(x, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"
