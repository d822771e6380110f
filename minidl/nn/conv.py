"""Convolution layers: small filters, each shared by every place in the image."""

from typing import Any

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Shape, Tensor
from minidl.nn.linear import WeightedSum
from minidl.ops.layers.conv import conv1d, conv2d, conv_transpose2d, covered, padding_on_each_side
from minidl.ops.layers.window import Window, per_axis
from minidl.ops.pad import pad

__all__ = ["Conv1d", "Conv2d", "ConvTranspose2d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Convolution(WeightedSum):
    _axes = 2
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ArgumentError(
                f"groups must be positive and divide both in_channels ({in_channels}) and "
                f"out_channels ({out_channels}), but it is {groups}."
            )
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if padding_mode not in modes:
            raise ArgumentError(f"padding_mode must be one of {modes}, not {padding_mode!r}.")
        kernel = per_axis("kernel_size", kernel_size, self._axes)
        if self.transposed:
            shape = (in_channels, out_channels // groups, *kernel)
        else:
            shape = (out_channels, in_channels // groups, *kernel)
        super().__init__(shape, out_channels, bias, device, dtype)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel
        self.stride = per_axis("stride", stride, self._axes)
        self.dilation = per_axis("dilation", dilation, self._axes)
        is_word = isinstance(padding, str) and not self.transposed
        self.padding = padding if is_word else per_axis("padding", padding, self._axes, least=0)
        self.output_padding: Shape = (0,) * self._axes
        self.groups, self.padding_mode = groups, padding_mode
        self._sides = padding_on_each_side(self.padding, kernel, self.stride, self.dilation)

    def _arguments(self, x: Tensor) -> tuple[Any, ...]:
        """The convolution pads with zeros by itself. Any other border is added first."""
        padding = self.padding
        if self.padding_mode != "zeros":
            last_axis_first = [n for sides in reversed(self._sides) for n in sides]
            x, padding = pad(x, last_axis_first, self.padding_mode), 0
        return x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups

    def extra_repr(self) -> str:
        usual = {
            "kernel_size": None,
            "stride": None,
            "padding": (0,) * self._axes,
            "dilation": (1,) * self._axes,
            "output_padding": (0,) * self._axes,
            "groups": 1,
            "bias": True,
            "padding_mode": "zeros",
        }
        own = vars(self) | {"bias": self.bias is not None}
        unusual = [f"{name}={own[name]}" for name, value in usual.items() if own[name] != value]
        return ", ".join([str(self.in_channels), str(self.out_channels), *unusual])


class Conv1d(_Convolution):
    """Slide learned filters along (batch, channels, length) signals.

    >>> nn.Conv1d(2, 4, kernel_size=3)(md.ones(1, 2, 10)).shape
    (1, 4, 8)
    """

    _axes = 1

    def forward(self, x: Tensor) -> Tensor:
        return conv1d(*self._arguments(x))


class Conv2d(_Convolution):
    """Slide learned filters over (batch, channels, height, width) images.

    >>> nn.Conv2d(3, 8, kernel_size=3, padding=1)(md.ones(1, 3, 28, 28)).shape
    (1, 8, 28, 28)
    """

    def forward(self, x: Tensor) -> Tensor:
        return conv2d(*self._arguments(x))


class ConvTranspose2d(_Convolution):
    """Enlarge images: each pixel stamps learned filters on the result.

    >>> nn.ConvTranspose2d(8, 3, kernel_size=2, stride=2)(md.ones(1, 8, 7, 7)).shape
    (1, 3, 14, 14)
    """

    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = per_axis("output_padding", output_padding, least=0)

    def forward(self, x: Tensor, output_size: Shape | None = None) -> Tensor:
        """A stride maps several sizes to one. `output_size` says which of them to go back to."""
        extra = self.output_padding if output_size is None else self._extra_for(x, output_size)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return conv_transpose2d(x, self.weight, self.bias, *settings)

    def _extra_for(self, x: Tensor, output_size: Shape) -> Shape:
        if len(output_size) not in (2, x.ndim):
            raise ArgumentError(f"output_size must be (height, width), not {output_size}.")
        window = Window(self.kernel_size, self.stride, self.padding, self.dilation)
        least = covered(window, x.shape[-2:])
        extra = tuple(n - low for n, low in zip(output_size[-2:], least, strict=True))
        if not all(0 <= n < step for n, step in zip(extra, self.stride, strict=True)):
            most = covered(window, x.shape[-2:], tuple(step - 1 for step in self.stride))
            raise ShapeError(f"output_size must be from {least} to {most}, not {output_size}.")
        return extra
