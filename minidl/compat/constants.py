"""PyTorch's names for some numbers and dtypes. They hide Python's own, so they live apart."""

from math import e, inf, nan, pi

import numpy as np

from minidl.core.features.unsupported import HalfPrecision
from minidl.engine import dt

__all__ = [
    "Size", "bfloat16", "cdouble", "cfloat", "double", "dtype", "e", "float", "float16", "half",
    "inf", "int", "long", "nan", "newaxis", "pi",
]  # fmt: skip

int, long = dt.int32, dt.int64
float, double = dt.float32, dt.float64
cfloat, cdouble = dt.complex64, dt.complex128
float16 = half = HalfPrecision.float16
bfloat16 = HalfPrecision.bfloat16

dtype = np.dtype
Size = tuple  # type: ignore[type-arg]  # a shape is a plain tuple
newaxis = None
