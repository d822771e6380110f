"""PyTorch's names for some numbers and dtypes. They hide Python's own, so they live apart."""

from math import e, inf, nan, pi

import numpy as np

from minidl.engine import dt

__all__ = [
    "Size", "cdouble", "cfloat", "double", "dtype", "e", "float", "inf", "int", "long", "nan",
    "newaxis", "pi",
]  # fmt: skip

int, long = dt.int32, dt.int64
float, double = dt.float32, dt.float64
cfloat, cdouble = dt.complex64, dt.complex128

dtype = np.dtype
Size = tuple  # type: ignore[type-arg]  # a shape is a plain tuple
newaxis = None
