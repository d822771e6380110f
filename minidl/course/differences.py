"""Whether a result is the one that was wanted and, if not, the facts: where and how they differ."""

import inspect
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.engine import Spec, Tensor

_Numbers = Tensor | np.ndarray | np.number | np.bool_ | float | complex | int
_SHOWN_WHOLE = 36  # larger arrays are told by their shape
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 600


class Words(str):
    """An outcome that is told in words, and so shown without quotes."""

    def __repr__(self) -> str:
        return str(self)


def labelled(text: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, which as an input of an exercise will be shown as `text`."""
    function.__doc__ = text
    return function


def shown(value: Any) -> str:
    """A value as a learner would type it. A function goes by its docstring, if it has one."""
    if isinstance(value, Spec):
        return f"Spec({value.shape}, {value.dtype})"
    if isinstance(value, Tensor | np.ndarray | np.generic) and _has_numbers(value):
        array = np.asarray(value)
        return shown(array.tolist()) if array.size <= _SHOWN_WHOLE else f"<shape {array.shape}>"
    if isinstance(value, float | complex):
        return f"{value + 0:.6g}"  # + 0 turns -0.0 into 0.0
    if isinstance(value, dict | list | tuple) and len(value) > _SHOWN_WHOLE:
        return f"<{type(value).__name__} of {len(value):,}>"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {shown(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list | tuple):
        parts = ", ".join(map(shown, value))
        return f"[{parts}]" if isinstance(value, list) else f"({parts}{',' * (len(value) == 1)})"
    if inspect.isfunction(value):
        return value.__doc__ or f"the function {value.__name__}"
    return _brief.repr(value)


def difference(got: Any, wanted: Any, tolerance: float, place: str = "") -> str:
    """The first way in which `got` is not as `wanted`, or "" if there is none.

    Lists, tuples and arrays are alike if what they hold is, and only floats need not be exact.
    """
    if isinstance(wanted, Spec):
        is_alike = isinstance(got, Spec) and (tuple(got.shape), *got[1:]) == wanted
    elif isinstance(wanted, dict | list | tuple):
        if isinstance(wanted, dict):
            is_alike = isinstance(got, dict) and got.keys() == wanted.keys()
            labels = {key: str(key) for key in wanted}
        else:
            is_array = isinstance(got, Tensor | np.ndarray) and got.ndim > 0
            is_alike = (is_array or isinstance(got, list | tuple)) and len(got) == len(wanted)
            labels = {i: f"item {i}" for i in range(len(wanted))}
        for key, label in labels.items() if is_alike else ():
            inner = f"{label} of {place}" if place else label
            if found := difference(got[key], wanted[key], tolerance, inner):
                if isinstance(wanted, dict) or not all(map(np.isscalar, wanted)):
                    return found
                is_alike = False  # a list of plain numbers is best seen whole
    elif isinstance(wanted, _Numbers):
        return _in_numbers(got, wanted, tolerance, place)
    else:
        is_alike = not isinstance(got, Tensor | np.ndarray) and got == wanted
    return "" if is_alike else _side_by_side(shown(wanted), shown(got), place)


def _in_numbers(got: Any, wanted: Any, tolerance: float, place: str) -> str:
    if not _has_numbers(got):
        heading = "" if isinstance(got, Words) else "Expected numbers"
        return _side_by_side(shown(wanted), shown(got), place, heading)
    got, wanted = np.asarray(got), np.asarray(wanted)
    if got.shape != wanted.shape:
        heading = f"Expected shape {wanted.shape}, not {got.shape}"
        heading = heading if wanted.ndim else "Expected a single number"
        return _side_by_side(shown(wanted), shown(got), place, heading)
    relative = tolerance if wanted.dtype.kind in "fc" else 0
    wrong = np.argwhere(~np.isclose(got, wanted, relative, tolerance, equal_nan=True))
    if not len(wrong):
        return ""
    if wanted.size > _SHOWN_WHOLE or shown(got) == shown(wanted):
        cell = tuple(wrong[0].tolist())
        heading = f"They first differ at {list(cell)}" if cell else ""
        return _side_by_side(str(wanted[cell]), str(got[cell]), place, heading)
    return _side_by_side(shown(wanted), shown(got), place)


def _has_numbers(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "buifc"
    except Exception:  # rows of unequal lengths, or a tensor with no data
        return False


def _side_by_side(wanted: str, got: str, place: str, heading: str = "") -> str:
    if place:
        heading = f"{heading}, in {place}" if heading else f"In {place}"
    return f"{heading}:\n" * bool(heading) + f"  Expected  {wanted}\n  but got   {got}"
