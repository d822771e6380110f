"""A tensor that a Module learns."""

from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import DTypeError, NoValueError
from minidl.core.features.convert import refuse_pytorch
from minidl.engine import Tensor, array_of, wrap

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf that wants a gradient, and that a Module lists when it is assigned to one."""

    _from_parameters = True

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        data = wrap(np.zeros(0, np.float32)) if data is None else data
        if not isinstance(data, Tensor):
            refuse_pytorch(data)
            raise DTypeError(
                f"Parameter takes a tensor, not a {type(data).__name__}. Use md.tensor."
            )
        if data.is_symbolic:
            raise NoValueError("A Parameter needs real numbers. Create layers before tracing.")
        array = array_of(data)
        engine.start_on_memory_of(
            self, data if array.flags.writeable else wrap(array.copy(), lod=engine.lod_of(data))
        )
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
