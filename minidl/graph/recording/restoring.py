"""Looking at a function must change nothing, so all that it can reach is put back afterwards.

The engine undoes edits of tensors, gradients and its own random streams. This adds the Python
around them: the attributes of models, optimizers, schedulers and the learner's own objects, and
any variable or entry whose tensor was replaced. What is only added to a list or dict that belongs
to no such object, as a log of losses is, stays.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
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
    """Go through all that the roots lead to. What an object of the learner's holds is *owned*."""
    seen: dict[tuple[int, bool], Any] = {}  # it holds each, so that no id is used again
    waiting = [(root, False) for root in roots]
    homes = {getattr(roots[0], "__module__", None), "__main__"}  # of the learner's own code
    while waiting:
        x, is_owned = waiting.pop()
        if (id(x), is_owned) in seen or isinstance(x, type | str | int | float | None):
            continue
        seen[id(x), is_owned] = x
        if undo := _undo_for(x, is_owned, homes):
            yield undo
        waiting += _inside(x, is_owned, homes)


def _undo_for(x: Any, is_owned: bool, homes: set[Any]) -> Undo | None:
    """A function that makes x itself as it is now, if there is anything to put back."""
    match x:
        case Tensor():
            return partial(engine.want_gradient, x, x.requires_grad)
        case dict() | list() | set() | deque():
            return partial(_refill, x, x.copy()) if is_owned else _tensors_of(x)
        case np.ndarray() if is_owned and x.flags.writeable and x.size <= _MOST_ELEMENTS:
            return partial(np.copyto, x, x.copy())
        case np.random.Generator():
            return partial(setattr, x.bit_generator, "state", x.bit_generator.state)
        case np.random.RandomState():
            return partial(x.set_state, x.get_state(legacy=False))
        case random.Random() if not isinstance(x, random.SystemRandom):
            return partial(x.setstate, x.getstate())
        case CellType() if _is_tensor(_contents_of(x)):
            return partial(setattr, x, "cell_contents", x.cell_contents)
        case FunctionType():
            tensors = {name: y for name, y in _globals_of(x, homes).items() if _is_tensor(y)}
            return partial(x.__globals__.update, tensors)
    return None


def _inside(x: Any, is_owned: bool, homes: set[Any]) -> list[tuple[Any, bool]]:
    """What x leads to, each with whether it is owned."""
    parts: Iterable[Any] = ()
    match x:
        case Tensor() | np.ndarray():
            pass
        case dict() | list() | set() | deque() | tuple():
            parts = () if len(x) > _MOST_ITEMS else x.values() if isinstance(x, dict) else x
        case CellType():
            parts = [_contents_of(x)]
        case FunctionType():
            parts, is_owned = (
                [x.__closure__, x.__defaults__, *_globals_of(x, homes).values()],
                False,
            )
        case MethodType():
            parts = [x.__self__, x.__func__]
        case partial():
            parts = [x.func, x.args, x.keywords]
        case _ if _has_state(type(x), homes):
            homes.add(type(x).__module__)
            methods = [f for f in vars(type(x)).values() if isinstance(f, FunctionType)]
            parts, is_owned = [getattr(x, "__dict__", None), *methods], True
    return [(part, is_owned) for part in parts]


def _has_state(kind: type, homes: set[Any]) -> bool:
    return (
        hasattr(kind, "state_dict") or kind.__module__ in homes or kind in (SimpleNamespace, Mode)
    )


def _contents_of(cell: CellType) -> Any:
    with suppress(ValueError):  # it is still empty
        return cell.cell_contents


def _globals_of(fn: FunctionType, homes: set[Any]) -> dict[str, Any]:
    """Those that a function of the learner's names."""
    if fn.__module__ not in homes or is_ours(fn.__code__):
        return {}
    return {name: fn.__globals__[name] for name in _names(fn.__code__) if name in fn.__globals__}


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
