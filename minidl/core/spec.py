"""A Spec: everything about a tensor except its numbers.

Every op has a *shape rule*, which gives its result's spec from those of its inputs. So a call can
be checked, and a whole model's shapes worked out, before anything is computed.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from minidl.core.features.dtypes import DType, float32
from minidl.core.features.sizes import Unknown

# Each size is an int or, in a graph that waits for its data, an Unknown such as "batch".
Shape: TypeAlias = tuple[Any, ...]
# For ragged data only: the offsets at which the rows divide into sequences. See features/lod.py.
LoD: TypeAlias = tuple[tuple[int, ...], ...]


class Spec(NamedTuple):
    """A shape, a dtype, and how many levels of ragged sequences the rows are grouped in."""

    shape: Shape
    dtype: DType = float32
    lod_level: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> Any:
        return math.prod(self.shape)

    @property
    def is_known(self) -> bool:
        return not any(isinstance(size, Unknown) for size in self.shape)

    def __str__(self) -> str:
        ragged = f", LoD level {self.lod_level}" if self.lod_level else ""
        return f"{self.shape} {self.dtype}{ragged}"
