"""PyTorch's functions for the small questions that code asks of a tensor or a dtype."""

from typing import Any, NamedTuple

import numpy as np

from minidl.core.errors import DTypeError
from minidl.core.features.convert import print_options
from minidl.engine import Tensor, dt, function
from minidl.ops.casts import CPU, device, require_cpu

__all__ = [
    "finfo", "get_default_device", "get_default_dtype", "iinfo", "is_complex", "is_floating_point",
    "is_tensor", "numel", "set_default_device", "set_printoptions",
]  # fmt: skip


@function
def numel(x: Tensor) -> Any:
    """The number of elements."""
    return x.spec.numel


@function
def is_floating_point(x: Tensor) -> bool:
    """Whether x is float32 or float64."""
    return x.dtype.kind == "f"


@function
def is_complex(x: Tensor) -> bool:
    """Whether x is complex64 or complex128."""
    return x.dtype.kind == "c"


def is_tensor(value: object) -> bool:
    """Whether this is a minidl tensor."""
    return isinstance(value, Tensor)


def get_default_dtype() -> dt.DType:
    """The dtype that Python's floats become: always float32."""
    return dt.float32


def get_default_device() -> device:
    """Where new tensors are made: always on the CPU."""
    return CPU


def set_default_device(device: object) -> None:
    """Accept the CPU, which is the only device."""
    require_cpu(device)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    *,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print. Beyond `threshold` elements, only `edgeitems` at each end show."""
    chosen = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems}
    chosen["max_line_width"] = linewidth
    print_options.update({name: value for name, value in chosen.items() if value is not None})
    digits = print_options["precision"]
    style = f"{{:.{digits}{'e' if sci_mode else 'f'}}}"
    print_options["formatter"] = None if sci_mode is None else {"float_kind": style.format}


class FloatLimits(NamedTuple):
    """As Python numbers, which adapt to the tensor that they meet."""

    bits: int
    eps: float  # the gap between 1 and the next number
    min: float
    max: float
    tiny: float  # the smallest positive number that has full precision
    resolution: float


def finfo(dtype: Any = dt.float32) -> FloatLimits:
    """The range and precision of a float dtype."""
    if dt.as_dtype(dtype) not in dt.INEXACT:
        raise DTypeError(f"finfo describes floats. For {dtype}, use iinfo.")
    info = np.finfo(dtype)
    limits = info.eps, info.min, info.max, info.tiny
    eps, lowest, highest, tiny = map(float, limits)
    return FloatLimits(info.bits, eps, lowest, highest, tiny, 10.0**-info.precision)


iinfo = np.iinfo
