"""The live stepper: a widget that renders each step when the browser asks for it."""

import operator
import os
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from minidl.core.errors import ArgumentError, BoundsError, MinidlError
from minidl.graph.run import Run
from minidl.viz.drawing.drawing import Drawing, recorded
from minidl.viz.stepper import shell
from minidl.viz.stepper.page import opening_keys, to_page
from minidl.viz.stepper.tour import Tour, answer


def step(target: Any, *inputs: Any) -> "Stepper":
    """Step through a tensor's history, a Graph, or a function or Module called on `inputs`.

    If the result is one number that wants a gradient, the backward pass follows the forward one.
    A Graph without data steps through its shapes. Nothing that you hold is changed.
    """
    return Stepper(recorded(target, inputs))


class Stepper(anywidget.AnyWidget):
    """`steps` lists the steps, each with its `.phase`. Set `index` to go to one of them."""

    _esm = shell.WIDGET_SCRIPT
    _css = shell.CSS
    _shell = traitlets.Unicode(shell.HTML).tag(sync=True)
    _opening: Any = traitlets.Dict().tag(sync=True)  # so that it shows while the kernel is busy
    index: Any = traitlets.Any(0).tag(sync=True)

    def __init__(self, recording: Run) -> None:
        self._tour = Tour(recording)
        self.steps = list(recording.steps)
        super().__init__(_opening={key: answer(self._tour, key) for key in opening_keys("", 0)})
        self.on_msg(lambda widget, message, buffers: self._reply(message["key"]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that steps with no kernel and no network."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ArgumentError(f"A stepper saves as .html, not as {str(path)!r}.")
        Path(path).write_text(to_page(self._tour, self.index), encoding="utf-8")

    @traitlets.validate("index")
    def _checked_index(self, proposal: Any) -> int:
        given, count = proposal["value"], len(self._tour.steps)
        if not hasattr(given, "__index__"):
            raise ArgumentError(f"A stepper's index is a whole number, not {given!r}.")
        if not -count <= operator.index(given) < count:
            raise BoundsError(f"There is no step {given}: this stepper has {count}, from 0 up.")
        return operator.index(given) % count

    def _reply(self, key: str) -> None:
        try:
            is_page = key.startswith("page|")
            value = to_page(self._tour, self.index) if is_page else answer(self._tour, key)
        except Exception as error:  # or the browser would wait for ever, and nobody would be told
            self.send({"key": key, "error": f"{type(error).__name__}: {error}"})
            if not isinstance(error, MinidlError):
                raise
        else:
            self.send({"key": key, "value": value})

    def __repr__(self) -> str:
        tour = self._tour
        backward = len(tour.steps) - tour.forward_count
        lines = [f"A stepper of {tour.forward_count} forward and {backward} backward steps."]
        lines += tour.recording.notes
        near = range(max(self.index - 10, 0), min(self.index + 20, len(tour.steps)))
        lines += [f"{'>' if i == self.index else ' '} {tour.title(i)}" for i in near]
        return "\n".join([*lines, "To step outside a notebook: .save('stepper.html')"])

    def _repr_mimebundle_(self, **options: Any) -> Any:
        live, _ = super()._repr_mimebundle_(**options) or ({}, {})
        # What an untrusted notebook and nbconvert show in place of the widget.
        still = Drawing(self._tour.recording, None, None).html
        still += "<p>Run this cell to step through the graph.</p>"
        return live | {"text/plain": repr(self), "text/html": still}
