"""Warnings about code that runs, but very likely does not do what was meant."""

import warnings
from typing import Any

from minidl.core.errors import MistakeWarning
from minidl.core.features.source import user_frame
from minidl.core.state import state

_MOST_LINES = 1000
_lines: dict[tuple[int, int], tuple[Any, str, dict[Any, Any]]] = {}


def warn(message: str) -> None:
    """Warn at the learner's line: once, unless Python's warning filters say otherwise."""
    if state.repeating or state.differentiating:  # the line has had its warning when it first ran
        return
    frame = user_frame()
    code, line = frame.f_code, frame.f_lineno
    if len(_lines) > _MOST_LINES:
        _lines.clear()
    # Python shows each text once for each registry. So a line keeps its first text, and has a
    # registry of its own, which a cell that is run again does not share.
    _, first, registry = _lines.setdefault((id(code), line), (code, message, {}))
    module = frame.f_globals.get("__name__", "<unknown>")
    warnings.warn_explicit(first, MistakeWarning, code.co_filename, line, module, registry)
