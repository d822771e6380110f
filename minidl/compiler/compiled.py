"""md.compile: trace once for each signature, and from then on call the generated code."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from typing import Any, Self, overload

from minidl import engine
from minidl.compiler import call
from minidl.compiler.capture import Place, arrays_as_tensors, capture
from minidl.compiler.pipeline import PASSES, Pass
from minidl.compiler.program import Program
from minidl.compiler.report import Report
from minidl.compiler.signature import HoldsArrays, signature
from minidl.compiler.timing import is_inspected, timed
from minidl.core.errors import ArgumentError, NoValueError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.nested import map_leaves
from minidl.engine import Tensor, state
from minidl.graph.graph import Graph
from minidl.nn.module import Module

MOST_PROGRAMS = 64  # for each compiled function; the one that was used longest ago makes way


class Compiled:
    """A compiled function. `graph`, `source` and `report` are those of its latest call."""

    def __init__(self, fn: Callable[..., Any], passes: tuple[Pass, ...]) -> None:
        functools.update_wrapper(self, fn.forward if isinstance(fn, Module) else fn, updated=())
        self._fn, self._passes = fn, passes
        self._programs: list[tuple[Any, Program]] = []  # with their signatures, the latest first

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        xs: list[Tensor] = []
        try:
            key = state.grad_enabled, signature(args, xs), keywords and signature(keywords, xs)
        except HoldsArrays:
            args, keywords = arrays_as_tensors(self._fn, (args, keywords))
            return self(*args, **keywords)
        program = self._cached(key) or self._compile(key, args, keywords, xs)
        if program.buffers and program.edits_any(xs):  # the trace took them for separate tensors
            return self._fn(*args, **keywords)
        xs += program.leaves
        arrays = engine.arrays_of(xs)
        if (
            state.tape or state.recorder or id(None) in map(id, arrays)
        ):  # a trace or a picture needs each node
            outputs = _node_by_node(program.graph, xs)
        elif not state.observers:
            outputs = call.run(program, xs, arrays)
        elif is_inspected():  # a check needs each op as it was written, with its line
            outputs = _node_by_node(program.traced, xs)
        else:
            outputs = timed(call.compiled, call.run, program, xs, arrays)
        if type(program.result) is Place:
            return outputs[0]
        return map_leaves(lambda x: outputs[x.index] if type(x) is Place else x, program.result)

    def _cached(self, key: Any) -> Program | None:
        for index, (known, program) in enumerate(self._programs):
            if known == key and program.guards.hold():
                if index:
                    self._programs.insert(0, self._programs.pop(index))
                return program
        return None

    def _compile(self, key: Any, args: Any, keywords: dict[str, Any], xs: list[Tensor]) -> Program:
        trace = capture(self._fn, args, keywords)
        program = Program(trace, self._passes)
        if len(trace.tensors) > len(xs):
            # It closes over an enclosing trace, so it serves only once.
            xs[:], key = trace.tensors, None
        self._programs.insert(0, (key, program))
        del self._programs[MOST_PROGRAMS:]
        return program

    def _latest(self) -> Program:
        if not self._programs:
            raise NoValueError("Nothing is compiled until the shapes are known. Call it first.")
        return self._programs[0][1]

    @property
    def graph(self) -> Graph:
        """The forward graph after the passes. It takes and returns the tensors alone, in order."""
        return self._latest().graph

    @property
    def source(self) -> str:
        """The generated NumPy."""
        return self._latest().code.writer.source

    @property
    def report(self) -> Report:
        """The graph before and after each pass, what fused, what did not, and the bytes saved."""
        return self._latest().code.report

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """As a decorator on a method, it takes `self` as any function would."""
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no programs: these read the original's parameters."""
        return Compiled, (self._fn, self._passes)

    def __repr__(self) -> str:
        return f"<compiled {getattr(self._fn, '__name__', type(self._fn).__name__)}>"


def _node_by_node(graph: Graph, xs: list[Tensor]) -> list[Tensor]:
    packed = graph.run(xs[: len(graph.inputs)])
    return [packed] if isinstance(packed, Tensor) else list(packed)


class CompiledModule(Module):
    """A compiled Module. It shares the original's parameters, buffers, layers and mode."""

    def __init__(self, module: Module, passes: tuple[Pass, ...]) -> None:
        super().__init__()
        own = ("_before_forward", "_after_forward", "_in_backward")
        shared = {name: vars(module)[name] for name in vars(self) if name not in own}
        vars(self).update(shared, _original=module, forward=Compiled(module, passes))

    def __getattr__(self, name: str) -> Any:
        if name in ("graph", "source", "report"):
            return getattr(self.forward, name)
        if name.startswith("__") or "_original" not in vars(self):
            raise AttributeError(name)
        return getattr(self._original, name)

    def __getitem__(self, key: Any) -> Any:
        return self._original[key]

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

    def train(self, mode: bool = True) -> Self:
        self._original.train(mode)
        return self

    def __repr__(self) -> str:
        return f"compiled {self._original!r}"


@overload
def compile(fn: Module, *, passes: Iterable[Pass] = ...) -> CompiledModule: ...  # type: ignore[overload-overlap]
@overload
def compile(fn: Callable[..., Any], *, passes: Iterable[Pass] = ...) -> Compiled: ...
def compile(fn: Any, *, passes: Iterable[Pass] = PASSES, **unsupported: Any) -> Any:
    """A faster function, Module or Graph with the same results and the same gradients.

    Tensors are read afresh on every call. Python values, and the path taken through `if` and `for`,
    are fixed when it is traced, which is once for each signature.

    >>> f = md.compile(lambda x: (x + 10).abs())
    >>> f(md.tensor([-11.0]))
    tensor([1.])
    >>> f.report.fused[0].parts
    ('add', 'abs')
    """
    refuse_pytorch(fn)
    if unsupported:
        raise ArgumentError(f"compile has no option {min(unsupported)!r}. It takes only passes=.")
    if not callable(fn):
        raise ArgumentError(f"compile takes a function, Module or Graph, not {type(fn).__name__}.")
    if callable(passes) or not all(map(callable, chosen := tuple(passes))):
        raise ArgumentError("passes must be a list of functions, each from a Graph to a Graph.")
    return CompiledModule(fn, chosen) if isinstance(fn, Module) else Compiled(fn, chosen)
