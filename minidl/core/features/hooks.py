"""Listening in on the backward pass: hooks, and the gradients of tensors that are not leaves."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minidl.core.errors import GradientError, NoValueError
from minidl.core.features.fields import TensorFields
from minidl.core.features.views import refresh
from minidl.core.node import Leaf, Node
from minidl.core.state import tick

if TYPE_CHECKING:
    from minidl.core.tensor import Tensor


class Handle:
    """What registering a hook returns. `remove()` takes the hook off again."""

    def __init__(self, hooks: dict[int, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, tick()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def register_hook(x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Handle:
    """Call `hook(grad)` when x's gradient is complete. If it returns a tensor, that is used."""
    node = _node_with_gradient(x, "register_hook")
    if node.hooks is None:
        node.hooks = {}
    if isinstance(node, Leaf):
        x._hooks = node.hooks
    return Handle(node.hooks, hook)


def retain_grad(x: Tensor) -> None:
    """Fill in `x.grad` during backward, although x is not a leaf."""
    _node_with_gradient(x, "retain_grad").retained = weakref.ref(x)


def _node_with_gradient(x: Tensor, asked: str) -> Node:
    if x.is_symbolic:
        raise NoValueError(f"{asked} needs a tensor with data: a graph holds ops and nothing else.")
    refresh(x)
    if not x.requires_grad:
        raise GradientError(f"{asked} needs a tensor that has requires_grad=True.")
    return x.node


def run_hooks(node: Node, grad: Tensor) -> Tensor:
    for hook in list((node.hooks or {}).values()):
        own = grad.clone()  # the hook may keep or edit it, and `grad` may serve other nodes too
        result = hook(own)
        grad = own if result is None else result
        if not isinstance(grad, TensorFields) or grad.spec[:2] != node.spec[:2]:
            raise GradientError(f"A hook must return None or a tensor that is {node.spec}.")
    return grad.clone()
