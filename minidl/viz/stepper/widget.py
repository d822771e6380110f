"""The live stepper: a widget that renders each step when the browser asks for it."""

import numbers
import operator
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import traitlets

from minidl.core.errors import ArgumentError, BoundsError
from minidl.graph.run import Run
from minidl.serialization.writing import refuse_folder, write_whole
from minidl.viz.drawing.drawing import Drawing, recorded
from minidl.viz.drawing.painter import Look
from minidl.viz.stepper import shell
from minidl.viz.stepper.page import SECONDS, to_page
from minidl.viz.stepper.slides import to_slides
from minidl.viz.stepper.tour import Tour, answer, opening_keys
from minidl.viz.widgets.live import LiveWidget, script, style
from minidl.viz.widgets.still import WithStill


def step(target: Any, *inputs: Any, at: Any = None, **keyword_inputs: Any) -> "Stepper":
    """Step through a Run, a tensor's history, a Graph, or a function or Module on `inputs`.

    If the result is one number that wants a gradient, the backward pass follows the forward one.
    A Graph without data steps through its shapes. Nothing that you hold is changed.
    `at` is where to open: a name, tensor, node or step of the run, or a step's number.
    """
    return Stepper(recorded(target, inputs, keyword_inputs), at)


class Stepper(WithStill, LiveWidget):
    """`steps` lists the steps, each with its `.phase`. Set `index` to go to one of them."""

    _esm = script(shell.WIDGET_SCRIPT)
    _css = style(shell.CSS)
    _shell = traitlets.Unicode(shell.HTML).tag(sync=True)
    _opening: Any = traitlets.Dict().tag(sync=True)  # so that it shows while the kernel is busy
    _opens_inside = traitlets.Bool().tag(sync=True)  # the layer that holds the first step
    index: Any = traitlets.Any(0).tag(sync=True)

    def __init__(self, run: Run, at: Any = None) -> None:
        tour = self._tour = Tour(run)
        self.steps = list(tour.worded)
        index = 0
        if at is not None:
            index = self._checked(at) if isinstance(at, numbers.Integral) else tour.find(at)
        opening = {key: answer(tour, key) for key in opening_keys("", index)}
        super().__init__(self._reply, _opening=opening, _opens_inside=at is not None)
        if index:
            self.index = index

    def save(
        self,
        path: str | os.PathLike[str],
        steps: int | Iterable[int] | slice | None = None,
        *,
        seconds: float = SECONDS,
    ) -> None:
        """Write a file, in the format of its suffix.

        .html        one page that steps with no kernel and no network. It spends `seconds` on
                     working out the answers to clicks.
        .png         one step: by default, the one on screen.
        .pdf, .gif   `steps`, one to a page or a frame: by default, all that Next stops at.
        """
        refuse_folder(path)
        match Path(path).suffix.lower():
            case ".html" | ".htm":
                if steps is not None:
                    raise ArgumentError(
                        "A page holds every step. steps= is for .png, .pdf or .gif."
                    )
                if not isinstance(seconds, numbers.Real) or not float(seconds) >= 0:
                    raise ArgumentError(f"seconds is a number, 0 or more, not {seconds!r}.")
                write_whole(path, to_page(self._tour, self.index, seconds))
            case ".png" | ".pdf" | ".gif" as suffix:
                chosen = self._chosen(self.index if steps is None and suffix == ".png" else steps)
                write_whole(path, to_slides(self._tour, chosen, suffix[1:]))
            case _:
                raise ArgumentError(
                    f"A stepper saves as .html, .png, .pdf or .gif, not as {str(path)!r}."
                )

    def _chosen(self, steps: int | Iterable[int] | slice | None) -> list[int]:
        if steps is None:
            return [index for index, step in enumerate(self._tour.worded) if not step.is_minor]
        if isinstance(steps, slice):
            return list(range(len(self._tour.steps))[steps])
        return [self._checked(i) for i in (steps if isinstance(steps, Iterable) else [steps])]

    @traitlets.validate("index")
    def _checked_index(self, proposal: Any) -> int:
        return self._checked(proposal["value"])

    def _checked(self, given: Any) -> int:
        count = len(self._tour.steps)
        if not hasattr(given, "__index__"):
            raise ArgumentError(f"A stepper's index is a whole number, not {given!r}.")
        if not -count <= operator.index(given) < count:
            raise BoundsError(f"There is no step {given}: this stepper has {count}, from 0 up.")
        return operator.index(given) % count

    def _reply(self, key: str) -> Any:
        if key.startswith("page|"):
            return to_page(self._tour, self.index, report=self._report)
        return answer(self._tour, key)

    def __repr__(self) -> str:
        tour = self._tour
        counts = [f"{count:,} {phase}" for phase, count in tour.counts.items()]
        lines = [f"A stepper of {', '.join(counts[:-1])} and {counts[-1]} steps."]
        lines += tour.run.notes
        near = range(max(self.index - 10, 0), min(self.index + 20, len(tour.steps)))
        lines += [f"{'>' if i == self.index else ' '} {tour.title(i)}" for i in near]
        return "\n".join([*lines, "To step outside a notebook: .save('stepper.html')"])

    def _still(self) -> str:
        return Drawing(self._tour.run, None, None, Look(buttons=False)).html

    def _live(self) -> tuple[LiveWidget, str]:
        return self, "step through the graph"
