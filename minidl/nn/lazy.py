"""Layers that take their input size from the first batch, and then become the ordinary layer.

Their parameters exist from the start and are filled in place, so an optimizer can be made first.
"""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from minidl.core.errors import ArgumentError, NoValueError, ShapeError
from minidl.engine import Shape, Tensor, using, wrap
from minidl.nn.conv import Conv1d, Conv2d
from minidl.nn.group_norm import require_groups
from minidl.nn.linear import Linear
from minidl.nn.module import Module
from minidl.nn.normalization import BatchNorm1d, BatchNorm2d
from minidl.nn.parameter import Parameter
from minidl.ops.layers.weights import as_data

__all__ = ["LazyBatchNorm1d", "LazyBatchNorm2d", "LazyConv1d", "LazyConv2d", "LazyLinear"]


class UninitializedParameter(Parameter):
    """A lazy layer's parameter, before the first batch."""

    def _has_no_size(self) -> NoReturn:
        raise NoValueError(
            "This parameter belongs to a lazy layer, and has no size yet. Run the model on one "
            "batch first."
        )

    shape, numel = property(_has_no_size), _has_no_size

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


class _Lazy(Module):
    """It starts as the ordinary layer with an input size of 0."""

    _becomes: type[Module]
    _size_name: str  # the attribute that holds the input size
    _size_axis: int  # the axis of the data that gives it
    _open_axis = 1  # the axis of the layer's own tensors that waits for it

    def _wait(self) -> None:
        for parameter in self.parameters():
            parameter.__class__ = UninitializedParameter

    def has_uninitialized_params(self) -> bool:
        return bool(getattr(self, self._size_name) == 0)

    def _shapes_for(self, size: int) -> dict[str, Shape]:
        """The shape of each tensor, for an input size."""
        groups, axis = getattr(self, "groups", 1), self._open_axis
        require_groups(size, groups)
        return {
            name: tuple(size // groups if i == axis else n for i, n in enumerate(tensor.spec.shape))
            for name, tensor in (self._parameters | self._buffers).items()
            if tensor is not None
        }

    def _size_in(self, saved: Mapping[str, Shape]) -> int:
        """The input size that saved tensors of these shapes were made for, or else 0."""
        axis = self._open_axis
        sizes = [shape[axis] for shape in saved.values() if len(shape) > axis]
        return sizes[0] * getattr(self, "groups", 1) if sizes else 0

    def _materialize(self, size: int) -> None:
        shapes = self._shapes_for(size)
        if not all(isinstance(p, UninitializedParameter) for p in self.parameters(recurse=False)):
            raise ArgumentError(
                f"This {type(self).__name__} was given a parameter, which its first batch would "
                f"overwrite. Assign it after that batch, or use {self._becomes.__name__}."
            )
        # A new dict, since making a picture ends by putting back all that the old one held.
        self.__dict__ = vars(self) | {self._size_name: size}
        with using(tape=None, undo=None):  # no part of a graph, and not undone after a picture
            for name, shape in shapes.items():
                tensor = getattr(self, name)
                if isinstance(tensor, UninitializedParameter):
                    tensor.__class__ = Parameter  # type: ignore[assignment]
                tensor.data = wrap(np.zeros(shape, tensor.dtype))
            self._becomes.reset_parameters(self)  # type: ignore[attr-defined]
        if type(self).__module__ == __name__:  # a subclass keeps its own methods
            self.__class__ = self._becomes  # type: ignore[assignment]

    def reset_parameters(self) -> None:
        if getattr(self, self._size_name, 0):
            self._becomes.reset_parameters(self)  # type: ignore[attr-defined]

    def forward(self, x: Tensor) -> Any:
        forward = self._becomes.forward
        if self.has_uninitialized_params():
            x, axis = as_data(x, self.weight), self._size_axis
            size = x.shape[axis] if -x.ndim <= axis < x.ndim else 0
            if not isinstance(size, int) or not size:
                raise ShapeError(
                    f"{type(self).__name__} reads its {self._size_name} from axis {axis} of the "
                    f"data, which must have a fixed size above 0, but the data is {x.shape}."
                )
            self._materialize(size)
        return forward(self, x)


class LazyLinear(_Lazy, Linear):
    """Linear, with `in_features` taken from the first batch.

    >>> layer = nn.LazyLinear(2)
    >>> layer(md.ones(5, 3)).shape, layer
    ((5, 2), Linear(in_features=3, out_features=2, bias=True))
    """

    _becomes, _size_name, _size_axis = Linear, "in_features", -1

    def __init__(
        self, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(0, out_features, bias, device, dtype)
        self._wait()


class _LazyConv(_Lazy):
    _size_name = "in_channels"

    def __init__(
        self,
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
        settings = kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype
        self._becomes.__init__(self, 0, out_channels, *settings)  # type: ignore[call-arg]
        self._wait()


class LazyConv1d(_LazyConv, Conv1d):
    """Conv1d, with `in_channels` taken from the first batch."""

    _becomes, _size_axis = Conv1d, -2


class LazyConv2d(_LazyConv, Conv2d):
    """Conv2d, with `in_channels` taken from the first batch."""

    _becomes, _size_axis = Conv2d, -3


class _LazyBatchNorm(_Lazy):
    _size_name, _size_axis, _open_axis = "num_features", 1, 0

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats, device, dtype
        self._becomes.__init__(self, 0, *settings, bias=bias)  # type: ignore[call-arg]
        self._wait()


class LazyBatchNorm1d(_LazyBatchNorm, BatchNorm1d):
    """BatchNorm1d, with `num_features` taken from the first batch."""

    _becomes = BatchNorm1d


class LazyBatchNorm2d(_LazyBatchNorm, BatchNorm2d):
    """BatchNorm2d, with `num_features` taken from the first batch."""

    _becomes = BatchNorm2d
