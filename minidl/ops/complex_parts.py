"""The two parts of a complex number."""

from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.op import op
from minidl.core.registry import function
from minidl.core.tensor import Tensor
from minidl.ops.piecewise import real_spec

__all__ = ["imag", "real"]

COMPLEX = (dt.complex64, dt.complex128)


@op(name="real", infer=real_spec, dtypes=COMPLEX, view=True)
def _real(x: Array, /) -> Any:
    """The real part of each element.

    >>> md.tensor([1 + 2j]).real
    tensor([1.])
    """
    return np.real(x)


@_real.gradient("x")
def _(grad: Tensor, x_dtype: dt.DType) -> Tensor:
    """The gradient goes to the real part, and the imaginary part gets 0."""
    return grad.to(x_dtype)


@function
def real(x: Tensor) -> Tensor:
    """The real part of each element. A real tensor is returned as it is."""
    return x if isinstance(x, Tensor) and x.dtype not in COMPLEX else _real(x)


@op(infer=real_spec, dtypes=COMPLEX, view=True)
def imag(x: Array, /) -> Any:
    """The imaginary part of each element.

    >>> md.tensor([1 + 2j]).imag
    tensor([2.])
    """
    return np.imag(x)


@imag.gradient("x")
def _(grad: Tensor) -> Tensor:
    """The gradient goes to the imaginary part, and the real part gets 0."""
    return grad * 1j
