"""A complex number is two real ones side by side in memory, so a view can read it either way."""

from typing import Any

import numpy as np

from minidl.core.errors import DTypeError, ShapeError
from minidl.engine import Array, Spec, Tensor, dt, function, op, rules, unlink
from minidl.ops.creation import as_tensor
from minidl.ops.join import stack
from minidl.ops.piecewise import real_spec

__all__ = ["imag", "polar", "real", "view_as_complex", "view_as_real"]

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


def _written_back(x: Tensor, new: Tensor) -> Tensor:
    return view_as_complex(new) if x.is_complex() else view_as_real(new)


@op(
    infer=lambda x: x._replace(shape=(*x.shape, 2), dtype=dt.real_of(x.dtype)),
    dtypes=COMPLEX,
    view=True,
    write_back=_written_back,
)
def view_as_real(x: Array, /) -> Any:
    """Read each complex number as a pair, real and imaginary, along a new last axis.

    >>> md.view_as_real(md.tensor([1 + 2j]))
    tensor([[1., 2.]])
    """
    return x[..., None].view(dt.real_of(x.dtype))


def _paired_spec(x: Spec) -> Spec:
    problem = "The last axis must have size 2: a real part and an imaginary part."
    if not x.ndim:
        raise ShapeError(problem)
    rules.same_size(x.shape[-1], 2, problem, [(0, x.ndim - 1)])
    return Spec(x.shape[:-1], dt.promote(x.dtype, dt.complex64), x.lod_level if x.ndim > 1 else 0)


@op(infer=_paired_spec, dtypes=dt.FLOATS, view=True, write_back=_written_back)
def view_as_complex(x: Array, /) -> Any:
    """Read each pair along the last axis as one complex number.

    >>> md.view_as_complex(md.tensor([[1.0, 2.0]]))
    tensor([1.+2.j])
    """
    pairs = x if x.strides[-1] == x.itemsize else np.ascontiguousarray(x)
    return pairs.view(dt.promote(x.dtype, dt.complex64))[..., 0]


@view_as_real.gradient("x")
def _(grad: Tensor) -> Tensor:
    """No number changed, so each pair of gradients is read as one complex number again."""
    return view_as_complex(grad)


@view_as_complex.gradient("x")
def _(grad: Tensor) -> Tensor:
    """No number changed, so each complex gradient is read as a pair again."""
    return view_as_real(grad)


@function
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex numbers at a distance from 0, and at an angle from the real axis.

    >>> md.polar(md.tensor([2.0]), md.tensor([0.0]))
    tensor([2.+0.j])
    """
    abs, angle = as_tensor(abs), as_tensor(angle)
    if abs.dtype != angle.dtype or abs.dtype not in dt.FLOATS:
        raise DTypeError(f"polar takes floats of one dtype, not {abs.dtype} and {angle.dtype}.")
    return unlink(view_as_complex(stack([abs * angle.cos(), abs * angle.sin()], -1)))
