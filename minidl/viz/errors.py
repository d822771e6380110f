"""An error in a notebook: a picture of the clash, and a traceback that ends in the cell."""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def _as_the_learner_sees(error: BaseException) -> Iterator[None]:
    """For the block, the error and those that led to it have only the learner's frames."""
    before: dict[BaseException, Any] = {}
    link: BaseException | None = error
    while link is not None and link not in before:
        before[link] = link.__traceback__, link.__cause__, link.__suppress_context__
        link.__traceback__ = learner_frames(link.__traceback__)
        earlier = link.__cause__ if link.__suppress_context__ else link.__context__
        if earlier and earlier.__traceback__ and not learner_frames(earlier.__traceback__):
            link.__cause__ = earlier = None  # it began and ended inside the engine
        link = earlier
    try:
        yield
    finally:
        for link, fields in before.items():
            link.__traceback__, link.__cause__, link.__suppress_context__ = fields


def traceback_lines(error: MinidlError) -> list[str]:
    shell: Any = get_ipython()
    # IPython asks twice: once to show the error, and once to keep it in its history.
    if (
        isinstance(error, ShapeError)
        and error.operands
        and hasattr(shell, "kernel")
        and not error.is_drawn
    ):
        error.is_drawn = True
        display(shapes(error))
    with _as_the_learner_sees(error):
        frames = error.__traceback__
        lines: list[str] = shell.InteractiveTB.structured_traceback(type(error), error, frames, 0)
    return lines
