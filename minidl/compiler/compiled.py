"""md.compile: call generated code where it is sure to equal the function, and else the function."""

from __future__ import annotations

import functools
import types
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self, overload

from minidl import engine
from minidl.compiler.cache import Cache
from minidl.compiler.call import compiled, run
from minidl.compiler.capture import arrays_as_tensors
from minidl.compiler.pipeline import PASSES, Pass
from minidl.compiler.program import Program
from minidl.compiler.report import Report
from minidl.compiler.results import Place, put_together
from minidl.compiler.signature import Arguments, HoldsArrays
from minidl.compiler.timing import is_inspected, timed
from minidl.compiler.unsure import Unsure
from minidl.core.errors import ArgumentError, NoValueError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.source import here, locate, user_frame
from minidl.engine import Tensor, state
from minidl.graph.graph import Graph
from minidl.nn.module import Module


class UncompiledWarning(UserWarning):
    """A compiled function ran as it was written, since generated code might have differed."""


class Compiled:
    """A compiled function. `graph`, `source` and `report` are those of its latest call."""

    def __init__(self, fn: Callable[..., Any], passes: tuple[Pass, ...]) -> None:
        functools.update_wrapper(self, fn.forward if isinstance(fn, Module) else fn, updated=())
        self._fn, self._passes, self._cache = fn, passes, Cache(fn, passes)
        self._latest: Program | Unsure | None = None
        self._has_warned = False

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if state.recorder or ((state.tape or state.observers) and _must_see_each_op()):
            return self._fn(*args, **keywords)
        try:
            call = Arguments(args, keywords)
        except HoldsArrays:
            call = Arguments(*arrays_as_tensors(self._fn, (args, keywords)))
        entry = self._cache.find(call) or self._cache.trace(call)
        outcome = entry.outcome
        if isinstance(outcome, Program):
            self._latest = outcome
            try:
                return _run(outcome, call.tensors)
            except Unsure as unsure:
                outcome = unsure
        if not outcome.wants_arrays:
            args, keywords = call.args, call.keywords
        result = self._fn(*args, **keywords)
        is_cached = outcome is entry.outcome  # or else it concerns this call alone
        self._latest = self._cache.after_uncompiled(entry, call) if is_cached else outcome
        if isinstance(self._latest, Unsure):
            self._warn(self._latest)
        return result

    def _warn(self, why: Unsure) -> None:
        code, _ = why.where = why.where or here()
        if not self._has_warned:
            self._has_warned, line = True, locate(why.where).line
            message = f"{self._name} runs uncompiled: {why}"
            warnings.warn_explicit(message, UncompiledWarning, code.co_filename, line)

    @property
    def _name(self) -> str:
        return getattr(self._fn, "__name__", type(self._fn).__name__)

    def _outcome(self) -> Program | Unsure:
        if self._latest is None:
            raise NoValueError("Nothing is compiled until the shapes are known. Call it first.")
        return self._latest

    @property
    def graph(self) -> Graph:
        """The forward graph after the passes. It takes and returns the tensors alone, in order."""
        if isinstance(latest := self._outcome(), Unsure):
            raise NoValueError(f"{self._name} has no graph, since it ran uncompiled: {latest}")
        return latest.plain_graph

    @property
    def source(self) -> str:
        """The generated NumPy."""
        if isinstance(latest := self._outcome(), Unsure):
            return f"# {self._name!r} ran uncompiled: {' '.join(str(latest).split())}\n"
        return latest.code.writer.source

    @property
    def report(self) -> Report:
        """Why it was traced, the graph around each pass, what fused, and the bytes saved."""
        latest = self._outcome()
        report = (
            Report(uncompiled=str(latest)) if isinstance(latest, Unsure) else latest.code.report
        )
        report.traces = list(self._cache.traces)
        return report

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """As a decorator on a method, it takes `self` as any function would."""
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no programs: these read the original's parameters."""
        return Compiled, (self._fn, self._passes)

    def __repr__(self) -> str:
        return f"<compiled {self._name}>"


def _must_see_each_op() -> bool:
    """A replay, a check such as detect_anomaly, or an outer md.compile wants them as written."""
    tape = state.tape
    return (not tape.symbolic or tape.fixes_modes) if tape else is_inspected()


def _run(program: Program, xs: list[Tensor]) -> Any:
    if program.checks_arguments:
        program.check_arguments(xs)
    for position in program.switches:
        xs[position].requires_grad = position in program.wanted
    xs = xs + program.leaves
    arrays = engine.arrays_of(xs)
    if state.tape or id(None) in map(id, arrays):  # a Graph is being built, and needs each node
        packed = program.plain_graph.run(xs[: len(program.graph.inputs)])
        outputs = [packed] if isinstance(packed, Tensor) else list(packed)
    elif state.observers:
        outputs = timed(compiled, run, program, xs, arrays, here())
    else:
        frame = user_frame(skip=1)
        outputs = run(program, xs, arrays, (frame.f_code, frame.f_lasti))
    if type(program.result) is Place and not program.views:
        return outputs[0]
    return put_together(program.result, program.views, outputs, xs)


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
        type(self._original).train(self._original, mode)
        return self

    def __repr__(self) -> str:
        return f"compiled {self._original!r}"


@overload
def compile(fn: Module, *, passes: Iterable[Pass] = ...) -> CompiledModule: ...  # type: ignore[overload-overlap]
@overload
def compile(fn: Callable[..., Any], *, passes: Iterable[Pass] = ...) -> Compiled: ...
def compile(fn: Any, *, passes: Iterable[Pass] = PASSES, **unsupported: Any) -> Any:
    """A faster function, Module or Graph with the same results and the same gradients.

    A call gives what `fn` would give now. It is traced again when a shape or a Python value that it
    reads has changed. Where that cannot be ensured, `fn` itself runs, with one warning.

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
