"""What a function can get at without being handed it: outer variables, attributes, list items.

A trace keeps the tensors that it found there. If one is swapped for another, the trace is stale.
"""

import dis
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from minidl import engine
from minidl.core.features.source import is_ours
from minidl.engine import Tensor
from minidl.nn.module import Module

MOST_STEPS = 5  # from the function to a value; going from a Module to its layers is free
MOST_ITEMS = 1000  # a longer list or dict is data, and is not looked into

Read: TypeAlias = Callable[[], Any]


class Link(NamedTuple):
    """`holder` refers to `value`."""

    holder: Any
    value: Any
    read: Read | None  # what it refers to now, if that is checked link by link


def links_from(roots: Iterable[Any]) -> list[Link]:
    """The references that lead on from these values, nearest first."""
    waiting = deque((root, 0) for root in roots)
    seen, links = set(), []
    while waiting:
        holder, steps = waiting.popleft()
        if id(holder) in seen or steps >= MOST_STEPS:
            continue
        seen.add(id(holder))
        for value, read in _references(holder):
            links.append(Link(holder, value, read))
            is_layer = isinstance(holder, Module) and isinstance(value, Module)
            waiting.append((value, steps if is_layer else steps + 1))
    return links


def _references(holder: Any) -> Iterator[tuple[Any, Read | None]]:
    if isinstance(holder, FunctionType):
        yield from _outer_variables(holder)
    elif inspect.ismethod(holder):
        yield from ((holder.__self__, None), (holder.__func__, None))
    elif isinstance(holder, partial):
        yield from ((part, None) for part in (holder.func, holder.args, holder.keywords))
    elif isinstance(holder, Tensor):
        yield engine.grad_of(holder), partial(engine.grad_of, holder)
    elif isinstance(holder, list | tuple):
        if len(holder) <= MOST_ITEMS:
            yield from ((item, None) for item in holder)
    elif isinstance(holder, dict):
        if len(holder) <= MOST_ITEMS:
            yield from ((value, partial(holder.get, key)) for key, value in holder.items())
    elif isinstance(holder, Module):
        yield from _attributes_of_module(holder)
    elif type(holder).__module__.startswith("minidl."):
        # Of a compiled function, follow the code that it wraps, and not its ever-changing cache.
        if hasattr(holder, "__wrapped__"):
            yield holder.__wrapped__, None
    elif hasattr(holder, "__dict__") and not isinstance(holder, type | ModuleType):
        attributes = vars(holder)
        yield from ((value, partial(attributes.get, name)) for name, value in attributes.items())


def _attributes_of_module(module: Module) -> Iterator[tuple[Any, Read | None]]:
    members = module._parameters | module._buffers | module._modules
    yield from ((member, None) for member in members.values())
    attributes, bookkeeping = vars(module), vars(Module())
    for name, value in attributes.items():
        is_cache = value is None and name.startswith("_")  # it will be filled on first use
        if name not in members and name not in bookkeeping and not is_cache:
            yield value, partial(attributes.get, name)
    yield inspect.getattr_static(type(module), "forward"), None


def _outer_variables(fn: FunctionType) -> Iterator[tuple[Any, Read | None]]:
    if not is_ours(fn.__code__):
        for name in _global_names(fn.__code__) & fn.__globals__.keys():
            yield fn.__globals__[name], partial(fn.__globals__.get, name)
    for cell in fn.__closure__ or ():
        try:
            value = cell.cell_contents
        except ValueError:  # a variable that has no value yet
            continue
        yield value, partial(getattr, cell, "cell_contents")


@lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> set[str]:
    """The globals that some code reads, also in its lambdas and comprehensions."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _global_names(constant)
    return names
