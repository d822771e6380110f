"""Exercises: try the learner's code on several inputs, and answer with a hint.

A check is a function of the learner's answer that calls `expect` or `require`. An answer that is
still `...`, returns `...` or raises NotImplementedError has not been attempted yet.
"""

import html
import importlib
import pkgutil
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, did_you_mean
from minidl.core.features.display import Printable
from minidl.core.features.source import is_ours
from minidl.course import checks
from minidl.engine import Tensor

F = TypeVar("F", bound=Callable[..., None])

_exercises: dict[str, Callable[..., None]] = {}
_LOOKS = {"passed": ("✓", "#2e9e5b"), "not yet": ("○", "#8a8f98"), "try again": ("✗", "#d64545")}


@dataclass(frozen=True)
class Verdict(Printable):
    """What a check found. It is true if the answer passed."""

    status: Literal["passed", "not yet", "try again"]
    message: str

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        return f"{self.status.capitalize()}: {self.message}"

    def _repr_html_(self) -> str:
        sign, colour = _LOOKS[self.status]
        return (
            f'<div style="border-left:4px solid {colour}; padding:4px 10px; white-space:pre-wrap">'
            f"<b>{sign} {self.status.capitalize()}:</b> {html.escape(self.message)}</div>"
        )


class _Hint(Exception):
    pass


def exercise(name: str) -> Callable[[F], F]:
    """Decorate the check of the exercise `name`. Its docstring is the message for a pass."""

    def add(body: F) -> F:
        _exercises[name] = body
        return body

    return add


def require(condition: Any, hint: str) -> None:
    """In a check: stop with this hint unless the condition holds."""
    if not condition:
        raise _Hint(hint)


def expect(got: Any, wanted: Any, hint: str, *, tolerance: float = 1e-5) -> None:
    """In a check: stop with this hint, and both values, unless `got` is as `wanted`."""
    if got is ...:
        raise NotImplementedError
    require(got is not None or wanted is None, "Your code gave None. Is a `return` missing?")
    if not isinstance(wanted, Tensor | np.ndarray | np.number | float | complex):
        is_equal = not isinstance(got, Tensor | np.ndarray) or got.ndim == 0
        require(is_equal and got == wanted, f"{hint}\nExpected {wanted!r}, but got {got!r:.300}.")
        return
    got, wanted = np.asarray(got), np.asarray(wanted)
    require(got.dtype.kind in "buifc", f"{hint}\nExpected numbers, but got {got.tolist()!r:.300}.")
    require(got.shape == wanted.shape, f"{hint}\nExpected shape {wanted.shape}, not {got.shape}.")
    wrong = np.argwhere(~np.isclose(got, wanted, tolerance, tolerance, equal_nan=True))
    if len(wrong):
        cell = tuple(wrong[0].tolist())
        place = f" at {list(cell)}" if cell else ""
        raise _Hint(f"{hint}\nExpected {wanted[cell]:.6g}{place}, but got {got[cell]:.6g}.")


def check(name: str, *answers: Any) -> Verdict:
    """Check your answer to an exercise. Your tensors and random numbers are left as they were."""
    if name not in _exercises:
        for lesson in pkgutil.iter_modules(checks.__path__):
            importlib.import_module(f"{checks.__name__}.{lesson.name}")
    if name not in _exercises:
        raise ArgumentError(f"There is no exercise {name!r}.{did_you_mean(name, _exercises)}")
    try:
        if any(answer is ... for answer in answers):
            raise NotImplementedError
        with engine.leaving_no_trace():
            _exercises[name](*answers)
    except NotImplementedError:
        return Verdict("not yet", "write your answer above, and run this cell again.")
    except _Hint as hint:
        return Verdict("try again", str(hint))
    except Exception as error:  # whatever the learner's code raises is feedback, not a crash
        return Verdict("try again", _explained(error))
    return Verdict("passed", " ".join((_exercises[name].__doc__ or "well done.").split()))


def _explained(error: Exception) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    theirs = traceback.StackSummary.extract(f for f in frames if not is_ours(f[0].f_code))
    place = f" at line {theirs[-1].lineno}, `{theirs[-1].line}`" if theirs else ""
    return f"your code raised {type(error).__name__}{place}:\n{error}"
