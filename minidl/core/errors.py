"""What minidl raises. Each error is also the built-in kind that PyTorch raises in its place."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from minidl.core.features.display import view

if TYPE_CHECKING:
    from minidl.core.spec import Spec


class MinidlError(Exception):
    """A mistake that minidl can explain. An op's error also says what the op was given."""

    op_name: str | None = None
    operands: tuple[tuple[str, Spec], ...] = ()  # (the learner's name for it, its spec)

    def _render_traceback_(self) -> list[str]:
        """IPython calls this in place of printing its own traceback."""
        lines: list[str] = view("errors").traceback_lines(self)
        return lines


class ShapeError(MinidlError, ValueError, RuntimeError):
    """Shapes that do not fit. `clash` lists the sizes at fault as (operand, axis) pairs."""

    is_drawn = False  # a notebook has shown its picture

    def __init__(self, message: str = "", clash: Iterable[tuple[int, int]] = ()) -> None:
        super().__init__(message)
        self.clash = tuple(clash)


class BoundsError(ShapeError, IndexError):
    """An axis or an index that the tensor does not have."""


class DTypeError(MinidlError, TypeError, RuntimeError):
    """Numbers of the wrong kind, such as float labels."""


class ArgumentError(MinidlError, TypeError, ValueError, RuntimeError):
    """An argument that is missing, unknown or out of range."""


class GradientError(MinidlError, RuntimeError):
    """A gradient that cannot be computed, or an edit that would make one wrong."""


class NoValueError(MinidlError, RuntimeError):
    """Python asked for a number that will only exist once data arrives."""


class UnknownOpError(MinidlError, KeyError):
    """A name that is not in the registry."""

    __str__ = Exception.__str__  # KeyError would show the sentence in quotes


class MistakeWarning(UserWarning):
    """Code that runs, but very likely does not do what was meant."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no known name is close."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
