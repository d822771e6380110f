"""Looking at a function must change nothing, so all that it can reach is put back afterwards.

The engine undoes edits of tensors, gradients and its own random streams. This adds the Python
around them: the attributes of models, optimizers, schedulers and the learner's own objects, and
any variable or entry whose tensor was replaced. What is only added to a list or dict that belongs
to no such object, as a log of losses is, stays.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.features.runtime_attributes import Mode
from minidl.core.features.source import is_ours
from minidl.engine import Tensor, using

_MOST_ITEMS, _MOST_ELEMENTS = 10_000, 1_000_000  # more than that is data, and not state
Undo = Callable[[], object]


def restoring(*roots: Any) -> using:
    block = engine.leaving_no_trace()
    block.afterwards += [
        partial(random.setstate, random.getstate()),
        partial(np.random.set_state, np.random.get_state()),
        *_undoing(roots),
    ]
    return block


def _undoing(roots: tuple[Any, ...]) -> Iterator[Undo]:
    seen: dict[tuple[int, bool], Any] = {}  # it holds each, so that no id is used again
    waiting = [(root, False) for root in roots]
    homes = {getattr(roots[0], "__module__", None), "__main__"}  # of the learner's own code
    while waiting:
        x, is_owned = waiting.pop()
        if (id(x), is_owned) in seen or isinstance(x, type | str | int | float | None):
            continue
        seen[id(x), is_owned] = x
        inside: list[Any] = []
        if isinstance(x, Tensor):
            yield partial(engine.want_gradient, x, x.requires_grad)
        elif isinstance(x, dict | list | set | deque | tuple):
            if not isinstance(x, tuple):
                yield partial(_refill, x, x.copy()) if is_owned else _tensors_of(x)
            if len(x) <= _MOST_ITEMS:
                inside = list(x.values() if isinstance(x, dict) else x)
        elif isinstance(x, np.ndarray):
            if is_owned and x.flags.writeable and x.size <= _MOST_ELEMENTS:
                yield partial(np.copyto, x, x.copy())
        elif isinstance(x, np.random.Generator):
            yield partial(setattr, x.bit_generator, "state", x.bit_generator.state)
        elif isinstance(x, CellType):
            with suppress(ValueError):  # it is still empty
                inside = [x.cell_contents]
                if _is_tensor(x.cell_contents):
                    yield partial(setattr, x, "cell_contents", x.cell_contents)
        elif isinstance(x, FunctionType):
            inside, is_owned = [x.__closure__, x.__defaults__], False
            if x.__module__ in homes and not is_ours(x.__code__):
                used = {n: x.__globals__[n] for n in _names(x.__code__) if n in x.__globals__}
                yield partial(
                    x.__globals__.update, {n: v for n, v in used.items() if _is_tensor(v)}
                )
                inside += used.values()
        elif isinstance(x, MethodType):
            inside = [x.__self__, x.__func__]
        elif isinstance(x, partial):
            inside = [x.func, x.args, x.keywords]
        elif (
            hasattr(type(x), "state_dict")
            or type(x).__module__ in homes
            or type(x) in (SimpleNamespace, Mode)
        ):
            homes.add(type(x).__module__)
            methods = [f for f in vars(type(x)).values() if isinstance(f, FunctionType)]
            inside, is_owned = [getattr(x, "__dict__", None), *methods], True
        waiting += [(part, is_owned) for part in inside]


def _is_tensor(x: object) -> bool:
    return hasattr(type(x), "requires_grad")


def _names(code: CodeType) -> set[str]:
    inner = (_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)


def _tensors_of(container: Any) -> Undo:
    """A function that puts each tensor back in its place."""
    places = container.items() if isinstance(container, dict) else enumerate(container)
    held = [] if isinstance(container, set) else [(k, x) for k, x in places if _is_tensor(x)]

    def put_back() -> None:
        for key, x in held:
            with suppress(IndexError):  # the list has become shorter
                container[key] = x

    return put_back
