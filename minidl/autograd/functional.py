"""Whole matrices of derivatives at one point. `minidl.func` does the work."""

from collections.abc import Callable
from typing import Any

from minidl import func as transforms
from minidl.engine import using

__all__ = ["hessian", "jacobian"]


def _at(inputs: Any, transform: Callable[..., Any], func: Any, create_graph: bool) -> Any:
    with using(grad_enabled=create_graph):
        if isinstance(inputs, tuple):
            return transform(func, tuple(range(len(inputs))))(*inputs)
        return transform(func)(inputs)


def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False) -> Any:
    """The slope of each output element by each element of a tensor, or of a tuple of them."""
    return _at(inputs, transforms.jacrev, func, create_graph)


def hessian(func: Callable[..., Any], inputs: Any, create_graph: bool = False) -> Any:
    """The second derivatives of a function that gives one number."""
    return _at(inputs, transforms.hessian, lambda *xs: func(*xs).reshape(()), create_graph)
