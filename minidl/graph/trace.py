"""Tracing: call a function on Inputs, and keep the nodes that it makes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from minidl.core.convert import to_array
from minidl.core.errors import ArgumentError
from minidl.core.node import Scope
from minidl.core.state import Tape, using
from minidl.core.tensor import Tensor
from minidl.graph.graph import Graph, Traced
from minidl.graph.input import Input
from minidl.graph.naming import Unique
from minidl.nn.module import Module


def trace(fn: Callable[..., Any], *examples: Any) -> Graph:
    """The Graph of `fn`, for arguments like these tensors or Inputs. Nothing is computed.

    Parameters and buffers are read afresh on every run. Python values, and the path taken through
    `if` and `for`, are fixed as they are now.
    """
    if not callable(fn):
        raise ArgumentError(f"trace takes a function or a Module, not a {type(fn).__name__}.")
    tensors = [x if isinstance(x, Tensor) else Tensor._of(to_array(x)) for x in examples]
    unique = Unique()
    inputs = [
        Input.like(x.spec, unique(x.name or name), x.requires_grad)
        for x, name in zip(tensors, argument_names(fn, tensors), strict=True)
    ]
    tape, root = Tape(symbolic=True), Scope(None, None)
    with using(tape=tape, layer=root, grad_enabled=True, repeating=None, differentiating=None):
        outputs = fn(*inputs)
    traced = Traced(fn if isinstance(fn, Module) else None)
    traced.nodes, traced.updates, traced.pins = tape.nodes, tape.updates, root.pins
    return Graph(inputs, outputs, _traced=traced)


def argument_names(fn: Callable[..., Any], args: Sequence[Any]) -> list[str]:
    """What `fn` calls each of its positional arguments."""
    if isinstance(fn, Graph):
        names = [str(node.name) for node in fn.inputs]
    else:
        parameters = inspect.signature(fn.forward if isinstance(fn, Module) else fn).parameters
        names = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]
    return [*names, *(f"x{i}" for i in range(len(names), len(args)))][: len(args)]
