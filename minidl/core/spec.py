"""Everything about a tensor except its numbers. Shape rules work on this alone."""

import math
from typing import Any, NamedTuple, TypeAlias

from minidl.core.features.dtypes import DType, float32
from minidl.core.features.sizes import Unknown

# Each size is an int or an Unknown. Any, because nearly all code treats the two alike.
Shape: TypeAlias = tuple[Any, ...]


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
