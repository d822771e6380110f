"""PyTorch's other spellings for `detach` and `no_grad`."""

from typing import Any

from minidl.core.errors import DTypeError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.grad_mode import enable_grad, no_grad
from minidl.engine import Tensor


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """How old courses write `data.detach().requires_grad_(requires_grad)`."""
    refuse_pytorch(data)
    if not isinstance(data, Tensor):
        raise DTypeError(f"Variable takes a tensor, not a {type(data).__name__}. Use md.tensor.")
    return data.detach().requires_grad_(requires_grad)


def inference_mode(mode: Any = True) -> Any:
    """The same as `no_grad`, for a `with` block or a decorated function."""
    if callable(mode):
        return no_grad()(mode)
    return no_grad() if mode else enable_grad()
