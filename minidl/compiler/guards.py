"""Guards: what a trace assumed besides its arguments, checked before each call."""

import dis
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from minidl.compiler.graphs import arguments, tensors_of
from minidl.core.tensor import Tensor
from minidl.graph.graph import Graph
from minidl.nn.module import Module


def variables_of(fn: Any) -> list[tuple[Callable[[], Any], Any]]:
    """The outer variables that a function names: a way to read each, and what it holds now."""
    if not inspect.isfunction(fn):
        return []
    names = {step.argval for step in dis.get_instructions(fn) if step.opname == "LOAD_GLOBAL"}
    reads: list[Callable[[], Any]] = [partial(fn.__globals__.get, name) for name in names]
    reads += [partial(getattr, cell, "cell_contents") for cell in fn.__closure__ or ()]
    found = []
    for read in reads:
        with suppress(ValueError):  # a variable that has no value yet
            found.append((read, read()))
    return found


class Guards:
    def __init__(self, fn: Any, graph: Graph) -> None:
        self._modes = list(graph.pins.items())
        leaves = tensors_of(arguments(graph)[len(graph.inputs) :])
        self._leaves = [(x, x.spec, x.requires_grad) for x in leaves]
        scopes = dict.fromkeys(node.layer for node in graph.nodes if node.layer)
        called = [call.module for scope in scopes for call in scope.chain()]
        modules = dict.fromkeys([*called, *(fn.modules() if isinstance(fn, Module) else ())])
        self._bound: list[tuple[Callable[[], Any], Any]] = [
            (read, value)
            for read, value in variables_of(fn)
            if isinstance(value, Module) or (isinstance(value, Tensor) and not value.is_symbolic)
        ]
        # stop_gradient gives a Graph a new list of nodes.
        self._bound += [
            (partial(getattr, m, "nodes"), m.nodes) for m in modules if isinstance(m, Graph)
        ]
        tables = ((m._parameters, m._buffers, m._modules) for m in modules)
        self._tables = [table.values() for table in chain(*tables) if table]
        self._members = list(chain(*self._tables))  # held, so that their ids stay their own
        self._member_ids = list(map(id, self._members))

    def hold(self) -> bool:
        """False once a mode is switched, or a tensor is frozen, converted or replaced."""
        for mode, training in self._modes:
            if mode.training != training:
                return False
        for x, spec, requires_grad in self._leaves:
            if x._requires_grad != requires_grad or (x.spec is not spec and x.spec != spec):
                return False
        for read, value in self._bound:
            if read() is not value:
                return False
        return list(map(id, chain(*self._tables))) == self._member_ids
