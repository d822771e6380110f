"""Random tensors. Each kernel is a pure function of its seed."""

from typing import Annotated, Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.attribute import between
from minidl.core.dtypes import Array, DType
from minidl.core.op import op
from minidl.core.random import Generator
from minidl.core.tensor import Tensor
from minidl.ops.creation import as_shape, finished, new_spec

__all__ = ["rand", "randn"]

Seed = int | Generator | None


@op(name="randn", infer=new_spec, random=True)
def _randn(*, shape: tuple[int, ...], dtype: DType, seed: Seed = None) -> Any:
    """Draws from the normal distribution, with mean 0 and variance 1."""
    return np.random.default_rng(seed).standard_normal(shape, dtype)  # type: ignore[arg-type]


def randn(*size: Any, dtype: Any = None, generator: Seed = None, **options: Any) -> Tensor:
    """Draws from the normal distribution, with mean 0 and variance 1."""
    dtype = dt.float32 if dtype is None else dt.as_dtype(dtype)
    return finished(_randn(shape=as_shape(size), dtype=dtype, seed=generator), **options)


@op(name="rand", infer=new_spec, random=True)
def _rand(*, shape: tuple[int, ...], dtype: DType, seed: Seed = None) -> Any:
    """Uniform draws from [0, 1)."""
    return np.random.default_rng(seed).random(shape, dtype)  # type: ignore[arg-type]


def rand(*size: Any, dtype: Any = None, generator: Seed = None, **options: Any) -> Tensor:
    """Uniform draws from [0, 1)."""
    dtype = dt.float32 if dtype is None else dt.as_dtype(dtype)
    return finished(_rand(shape=as_shape(size), dtype=dtype, seed=generator), **options)


@op(infer=new_spec, random=True)
def dropout_mask(
    *,
    shape: tuple[int, ...],
    dtype: DType,
    p: Annotated[float, between(0, 1)],
    training: bool = True,
    seed: Seed = None,
) -> Array:
    """In training, 0 with probability p and 1 / (1 - p) otherwise. In eval mode, all ones."""
    if not training or p == 1:
        return np.full(shape, not training, dtype)
    kept = np.random.default_rng(seed).random(shape, np.float32) >= p
    return np.asarray(kept * dtype.type(1 / (1 - p)))
