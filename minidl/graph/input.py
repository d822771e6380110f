"""Input: a tensor with a shape but no data, which stands for a graph's argument."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.sizes import Size, Unknown
from minidl.core.features.source import here, locate
from minidl.engine import Spec, Tensor, dt, wrap


class Input(Tensor):
    """A placeholder. Ops on it compute shapes, and leave the numbers for when a Graph runs.

    A size is an integer, a name such as "batch", or None or -1 for an unknown of its own.
    """

    def __init__(
        self,
        shape: Sequence[Size | str | None],
        dtype: Any = dt.float32,
        *,
        name: str | None = None,
        lod_level: int = 0,
        requires_grad: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise ShapeError(f'An Input\'s shape is a tuple, such as ("batch", 3), not {shape!r}.')
        if not isinstance(lod_level, int) or lod_level < 0 or (lod_level and not shape):
            raise ArgumentError(f"lod_level={lod_level!r} is no LoD depth for the shape {shape}.")
        if name is not None and not (isinstance(name, str) and name):
            raise ArgumentError(f"An Input's name is some text, not {name!r}.")
        spec = Spec(tuple(map(_size, shape)), dt.as_dtype(dtype), lod_level)
        engine.start_on_memory_of(self, wrap(None, spec))
        self.name, self.requires_grad = name, requires_grad
        self.variable = locate(here()).target  # the name to fall back on: `x = md.Input(...)`

    @classmethod
    def like(cls, spec: Spec, name: str | None = None, requires_grad: bool = False) -> "Input":
        """An Input with exactly this spec."""
        made = wrap(None, spec, kind=cls)
        made.name, made.variable, made.requires_grad = name, None, requires_grad
        return made


def _size(size: object) -> Size:
    if size is None or (isinstance(size, int | np.integer) and size == -1):
        return Unknown.fresh()
    if isinstance(size, str) and size:
        return Unknown.named(size)
    if isinstance(size, Unknown):
        return size
    if isinstance(size, int | np.integer) and not isinstance(size, bool) and size >= 0:
        return int(size)
    raise ShapeError(f"A size is a whole number, a name or None, not {size!r}.")
