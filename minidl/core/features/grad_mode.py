"""Switch the recording of gradients off and on, for a `with` block or a decorated function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast

from minidl.core.state import state, using

F = TypeVar("F", bound=Callable[..., Any])


class _GradMode(using):
    enabled: bool
    may_outlive_cell = True

    def __new__(cls, function: Any = None) -> Any:
        return cls()(function) if callable(function) else super().__new__(cls)  # `@no_grad` alone

    def __init__(self, function: Any = None) -> None:
        super().__init__(grad_enabled=self.enabled)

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

    def __new__(cls, mode: bool) -> Self:
        return object.__new__(cls)

    def __init__(self, mode: bool) -> None:
        self.enabled = bool(mode)
        super().__init__()
        self._before, state.grad_enabled = [state.grad_enabled], self.enabled

    def _switch_back(self) -> None:
        """It was no plain call after all."""
        if self._before:
            state.grad_enabled = self._before.pop()

    def __enter__(self) -> Self:
        self._switch_back()
        return super().__enter__()

    def __call__(self, function: F) -> F:
        self._switch_back()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """False inside `no_grad`."""
    return state.grad_enabled
