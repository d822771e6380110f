"""md.fuse: ask for a meta-op by hand. The fusion pass makes the same ones unasked."""

import inspect
from collections.abc import Callable
from typing import Any, cast

from minidl.compiler.capture import arrays_as_tensors, capture
from minidl.compiler.fusion.grouping import find_groups, form_of, why_never
from minidl.compiler.fusion.meta_op import as_meta_op
from minidl.compiler.passes.dead_code import dead_code, without_checks
from minidl.compiler.passes.fusion import opened
from minidl.core.errors import ArgumentError, MinidlError
from minidl.engine import Node, Op, Tensor
from minidl.graph.graph import Graph
from minidl.graph.input import Input


class MetaOp:
    """A chain of functions that runs as one node. `parts` and `form` say what it is made of."""

    def __init__(self, functions: tuple[Callable[..., Any], ...]) -> None:
        self.functions = functions
        self._latest: list[Node] | None = None

    def _chain(self, *args: Any, **keywords: Any) -> Tensor:
        result: Any = None
        for step, function in enumerate(self.functions):
            result = function(*args, **keywords)
            if not isinstance(result, Tensor):
                raise ArgumentError(
                    f"This chain cannot fuse: its function {step + 1} returns a "
                    f"{type(result).__name__}, where one tensor is needed."
                )
            args, keywords = (result,), {}
        return cast(Tensor, result)

    def __call__(self, *args: Any, **keywords: Any) -> Tensor:
        # Traced afresh each time, so that the numbers which the functions close over are current.
        trace = capture(self._chain, *arrays_as_tensors(None, (args, keywords)))
        graph = _needed(trace.graph)
        self._latest = parts = _one_group(graph)
        given = dict(zip(graph.inputs, trace.tensors, strict=True))
        given |= {leaf: leaf.tensor for leaf in graph.leaves if leaf.tensor is not None}
        return as_meta_op(parts, given.__getitem__)

    def _nodes(self) -> list[Node]:
        """The parts of the latest call or, before any, of a call on square matrices."""
        if self._latest is not None:
            return self._latest
        examples = [Input(("n", "n")) for _ in range(_tensors_taken(self.functions[0]))]
        return _one_group(_needed(capture(self._chain, examples, {}).graph))

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(node.op.name for node in self._nodes())

    @property
    def form(self) -> str:
        return form_of(self._nodes())

    def __repr__(self) -> str:
        try:
            return f"<meta-op, {self.form}: {' -> '.join(self.parts)}>"
        except (MinidlError, TypeError):  # the guess at its arguments was wrong
            names = (getattr(f, "__name__", type(f).__name__) for f in self.functions)
            return f"<meta-op of {' -> '.join(names)}, not yet run>"


def fuse(*functions: Callable[..., Any]) -> MetaOp:
    """`g(f(x))`, for any number of functions, as one node and one pass over memory.

    The first function takes the arguments, and each later one takes the result before it. Together
    they may hold elementwise ops and one reduction.

    >>> shifted_size = md.fuse(lambda x: x + 10, md.abs)
    >>> shifted_size(md.tensor([-11]))
    tensor([1])
    >>> shifted_size
    <meta-op, predicate: add -> abs>
    """
    if not functions:
        raise ArgumentError("fuse needs functions to chain, as in md.fuse(md.abs, md.sum).")
    for function in functions:
        if not callable(function):
            raise ArgumentError(f"fuse takes functions and ops, not a {type(function).__name__}.")
        if isinstance(function, Op) and (reason := why_never(function)):
            raise ArgumentError(f"This chain cannot fuse: {reason}.")
    return MetaOp(functions)


def _needed(graph: Graph) -> Graph:
    return opened(dead_code(without_checks(graph)))


def _one_group(graph: Graph) -> list[Node]:
    if not graph.nodes:
        raise ArgumentError("This chain cannot fuse: it runs no op.")
    if graph.updates:
        raise ArgumentError("This chain cannot fuse: it changes a buffer, and a meta-op is pure.")
    groups, apart = find_groups(graph)
    if apart:
        # An op that never fuses is the cause, and its neighbours only the effect.
        node, reason = max(apart, key=lambda each: why_never(each.node.op) is not None)
        raise ArgumentError(f"This chain cannot fuse at {node.op.name}: {reason}.")
    return groups[0]


def _tensors_taken(function: Callable[..., Any]) -> int:
    if isinstance(function, Op):
        return sum(slot.kind == "single" for slot in function.inputs)
    parameters = inspect.signature(function).parameters.values()
    required = [p for p in parameters if p.kind < p.VAR_POSITIONAL and p.default is p.empty]
    return len(required) or 1
