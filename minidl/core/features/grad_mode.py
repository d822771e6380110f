"""Switch the recording of gradients off and on, for a `with` block or a decorated function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from minidl.core.state import state, using

F = TypeVar("F", bound=Callable[..., Any])


class _GradMode:
    enabled: bool

    def __new__(cls, function: Any = None) -> Any:
        self = super().__new__(cls)
        self._before = []
        return self(function) if callable(function) else self  # `@no_grad`, without brackets

    _before: list[bool]

    def __enter__(self) -> None:
        self._before.append(state.grad_enabled)
        state.grad_enabled = self.enabled

    def __exit__(self, *error: object) -> None:
        state.grad_enabled = self._before.pop()

    def __call__(self, function: F) -> F:
        switched = using(grad_enabled=self.enabled)
        if not inspect.isgeneratorfunction(function):
            return switched(function)

        @functools.wraps(function)
        def stepwise(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            # The caller's code runs between the yields, and must keep its own mode.
            resume, sent = switched(function(*args, **keywords).send), None
            try:
                while True:
                    sent = yield resume(sent)
            except StopIteration as stop:
                return stop.value

        return cast(F, stepwise)


class no_grad(_GradMode):
    """Inside, results want no gradient and nothing is saved for backward."""

    enabled = False


class enable_grad(_GradMode):
    """Undo an enclosing `no_grad`."""

    enabled = True


class set_grad_enabled(_GradMode):
    """Switch at once, as a plain call, or for the length of a `with` block."""

    def __init__(self, mode: bool) -> None:
        self.enabled = bool(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if not self._before:
            super().__enter__()

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """False inside `no_grad`."""
    return state.grad_enabled
