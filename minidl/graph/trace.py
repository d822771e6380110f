"""Tracing: call a function on Inputs, and keep the nodes that it makes."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from minidl.core.errors import ArgumentError, NoValueError
from minidl.core.features import dtypes as dt
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.sizes import Unknown
from minidl.core.node import Leaf, Scope
from minidl.core.spec import Spec
from minidl.core.state import Tape, using
from minidl.core.tensor import Tensor
from minidl.graph.building import Traced
from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.naming import Unique
from minidl.nn.module import Module

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def trace(fn: Callable[..., Any], *examples: Any) -> Graph:
    """The Graph of `fn`, for arguments like these tensors or Inputs. Nothing is computed.

    Parameters and buffers are read afresh on every run. Python values, and the path taken through
    `if` and `for`, are fixed as they are now.
    """
    refuse_pytorch(fn)
    if isinstance(fn, Tensor):
        raise ArgumentError("trace makes a Graph. For a matrix's trace, use .diagonal().sum().")
    if not callable(fn):
        raise ArgumentError(f"trace takes a function or a Module, not a {type(fn).__name__}.")
    tensors, unique = [_example(x) for x in examples], Unique()
    inputs = [
        Input.like(spec, unique(x.name or name), x.requires_grad)
        for x, spec, name in zip(tensors, _specs(tensors), argument_names(fn, tensors), strict=True)
    ]
    model = fn if isinstance(fn, Module) else None
    tape, root = Tape(symbolic=True), Scope(None, None)
    switches = {"grad_enabled": True, "repeating": None, "differentiating": None}
    with attributes_kept(model, tape), using(tape=tape, layer=root, **switches):
        outputs = fn(*inputs)
    traced = Traced(model, tape.nodes, tape.updates, root.pins, [[x] for x in tensors])
    return Graph(inputs, outputs, _traced=traced)


def _example(x: Any) -> Tensor:
    """A float array counts as float32, as it does beside a float32 tensor."""
    if isinstance(x, Tensor):
        return x
    array = to_array(x)
    return Tensor._of(array.astype(dt.float32) if array.dtype.kind == "f" else array)


def _specs(examples: list[Tensor]) -> list[Spec]:
    """A size such as `2*n` becomes an unknown of its own, unless some example gives n."""
    unknown = dict.fromkeys(size for x in examples for size in x.shape if isinstance(size, Unknown))
    given = {size.name for size in unknown}
    own = {size: Unknown.fresh() for size in unknown if not given.issuperset(size.names())}
    return [x.spec._replace(shape=tuple(own.get(n, n) for n in x.shape)) for x in examples]


@contextmanager
def attributes_kept(model: Module | None, tape: Tape) -> Iterator[None]:
    """Undo each `self.last = h`, which would leave the model holding a tensor without data."""
    before = [(module, dict(vars(module))) for module in (model.modules() if model else ())]
    replaced = {}
    try:
        yield
    finally:
        for module, old in before:
            for name, value in list(vars(module).items()):
                if isinstance(value, Tensor) and value.is_symbolic and value is not old.get(name):
                    del vars(module)[name]
                    if name in old:
                        vars(module)[name] = old[name]
                        replaced[id(old[name])] = name
    if not replaced:
        return
    for source in (x for node in tape.nodes for x in node.inputs):
        if isinstance(source, Leaf) and (name := replaced.get(id(source.tensor), "")):
            raise NoValueError(
                f"forward reads self.{name} and then replaces it, which a graph cannot repeat. "
                f"Register it as a buffer, and write self.{name}.copy_(...)."
            )


def argument_names(fn: Callable[..., Any], args: Sequence[Any]) -> list[str]:
    """What `fn` calls each of its positional arguments."""
    if isinstance(fn, Graph):
        names = [str(node.name) for node in fn.inputs]
    else:
        parameters = inspect.signature(fn.forward if isinstance(fn, Module) else fn).parameters
        names = [name for name, p in parameters.items() if p.kind in _POSITIONAL]
    return [*names, *(f"x{i}" for i in range(len(names), len(args)))][: len(args)]
