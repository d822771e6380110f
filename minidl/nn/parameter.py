"""A tensor that a Module learns."""

from typing import Any

import numpy as np

from minidl.core.errors import DTypeError, NoValueError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.state import tick
from minidl.core.tensor import Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf that wants a gradient, and that a Module lists when it is assigned to one."""

    _from_parameters = True

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        data = Tensor._of(np.zeros(0, np.float32)) if data is None else data
        if not isinstance(data, Tensor):
            refuse_pytorch(data)
            raise DTypeError(
                f"Parameter takes a tensor, not a {type(data).__name__}. Use md.tensor."
            )
        if data.is_symbolic:
            raise NoValueError("A Parameter needs real numbers. Create layers before tracing.")
        self._array, self.spec, self._lod, self._born = data._values(), data.spec, data._lod, tick()
        if self._array.flags.writeable:
            self._version = data._shared_version()
        else:
            self._array = self._array.copy()
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
