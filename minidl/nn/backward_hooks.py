"""A module's backward hook is two tensor hooks: one where the gradient enters, one where it leaves.

Each sits on a copy, so that it sees only the gradient that passes through this one call.
"""

from collections.abc import Callable, Sequence
from typing import Any

from minidl.core.errors import ArgumentError, NoValueError
from minidl.engine import Tensor


def watched_forward(
    module: Any, hooks: Sequence[Callable[..., Any]], args: Sequence[Any], keywords: dict[str, Any]
) -> Tensor:
    """Run `forward`, so that backward calls each `hook(module, grad_input, grad_output)`."""
    refusal = f"A backward hook needs {type(module).__name__} to take one tensor and return one."
    if len(args) != 1 or not isinstance(args[0], Tensor):
        raise ArgumentError(refusal)
    if args[0].is_symbolic:
        raise NoValueError(
            f"{type(module).__name__} has a backward hook, which a graph cannot hold. To trace or "
            "compile it, first call .remove() on what register_full_backward_hook returned."
        )
    passes_through = args[0].requires_grad
    entered: list[Tensor] = []  # the output's gradient, from when it enters until it leaves

    def leave(grad: Any) -> Any:
        if entered:
            grad_output = (entered.pop(),)
            for hook in hooks:
                changed = hook(module, (grad,), grad_output)
                grad = grad if changed is None else changed[0]
        return grad

    def enter(grad: Tensor) -> None:
        entered[:] = [grad]
        if not passes_through:
            leave(None)

    x = args[0].clone() if passes_through else args[0]
    if passes_through:
        x.register_hook(leave)
    result = module.forward(x, **keywords)
    if not isinstance(result, Tensor):
        raise ArgumentError(refusal)
    if result.requires_grad:
        result = result.clone()
        result.register_hook(enter)
    return result
