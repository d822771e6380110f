"""Ops on ragged sequences. The LoD's offsets do the work of a loop over the sequences."""

from typing import Literal

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.errors import ShapeError
from minidl.core.lod import LoD
from minidl.core.op import op
from minidl.core.sizes import Unknown
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor

__all__ = ["sequence_pool"]


def _pool_spec(x: Spec, kind: str) -> Spec:
    if not x.lod_level:
        raise ShapeError("It needs sequences. Make them with md.tensor(rows, lod=...).")
    return Spec((Unknown.fresh(), *x.shape[1:]), x.dtype, x.lod_level - 1)


@op(infer=_pool_spec, dtypes=dt.FLOATS, lod=lambda x_lod: x_lod[:-1])
def sequence_pool(x: Array, /, kind: Literal["sum"], *, x_lod: LoD) -> Array:
    """One row for each sequence."""
    lengths = np.diff(x_lod[-1])
    pooled = np.zeros((len(lengths), *x.shape[1:]), x.dtype)
    pooled[lengths > 0] = np.add.reduceat(x, np.array(x_lod[-1][:-1])[lengths > 0])
    return pooled


@sequence_pool.gradient("x")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """Each row gets the gradient of its sequence."""
    return grad[sequence_ids(x)]


@op(infer=lambda x: Spec(x.shape[:1], dt.int64, x.lod_level))
def sequence_ids(x: Array, /, *, x_lod: LoD) -> Array:
    """For each row, the number of the sequence that it is in."""
    lengths = np.diff(x_lod[-1])
    return np.repeat(np.arange(len(lengths)), lengths)
