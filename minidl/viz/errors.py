"""An error in a notebook: a picture of the clash, and a traceback that ends in the cell."""

from types import TracebackType
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from minidl.core.errors import MinidlError, ShapeError
from minidl.core.features.source import is_ours
from minidl.viz.shape_view import shapes


def learner_frames(first: TracebackType | None) -> TracebackType | None:
    """The same traceback, without the engine's frames or IPython's own."""
    entries = []
    while first is not None:
        package = first.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if not is_ours(first.tb_frame.f_code) and package != "IPython":
            entries.append(first)
        first = first.tb_next
    for entry in reversed(entries):
        first = TracebackType(first, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return first


def traceback_lines(error: MinidlError) -> list[str]:
    shell: Any = get_ipython()
    if isinstance(error, ShapeError) and error.operands and hasattr(shell, "kernel"):
        display(shapes(error))
    frames = learner_frames(error.__traceback__)
    # A cause inside the engine would bring the engine's frames back.
    error.__cause__, error.__suppress_context__, error.__traceback__ = None, True, frames
    lines: list[str] = shell.InteractiveTB.structured_traceback(type(error), error, frames, 0)
    return lines
