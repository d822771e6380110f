"""md.viz.monitor: charts that follow any training loop, and hardly slow it.

It times its own drawing, and waits until the loop has run long enough to pay for the next one.
"""

import operator
import re
import shutil
import sys
from collections.abc import Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError, did_you_mean
from minidl.core.features.display import Printable
from minidl.graph.text import number
from minidl.viz.picture import Sketch, as_image, caption, in_line, on_card, stacked
from minidl.viz.tensor_view import numbers_of
from minidl.viz.training.chart import YRange, chart
from minidl.viz.training.curve import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRAWING_SHARE = 0.01  # of the run's time. Sending the pictures, and log itself, come on top.
SHORTEST_WAIT = 0.4  # seconds between drawings
MOST_METRICS = 24


def monitor(
    name: str = "", *, beside: "Monitor | Iterable[Monitor]" = (), log_scale: bool = False
) -> "Monitor":
    """Live charts of whatever a loop logs. Earlier runs `beside` it share them, each by `name`.

    >>> with md.viz.monitor() as watch:
    ...     for step in range(3):
    ...         watch.log(loss=1 / 2**step)
    step 2 | loss 0.25
    >>> watch.history
    {'loss': [1.0, 0.5, 0.25]}
    """
    if not isinstance(name, str):
        raise ArgumentError(f"A run's name is text, such as 'Adam', not {name!r:.60}.")
    others = list(beside) if isinstance(beside, Iterable) else [beside]
    if not all(isinstance(other, Monitor) for other in others):
        raise ArgumentError(f"beside takes a monitor or a list of them, not {beside!r:.60}.")
    names = [name, *(other.name for other in others)]
    if len(set(names)) < len(names):
        raise ArgumentError(
            f"Runs that share a chart need a name each, as in monitor('Adam'), not {names}."
        )
    return Monitor(log_scale, name, others)


class Monitor(Printable):
    """`history[name]` lists a metric's values, and `steps[name]` the steps they were logged at."""

    def __init__(self, log_scale: bool, name: str = "", others: "Iterable[Monitor]" = ()) -> None:
        self.name, self._log_scale, self._others = name, log_scale, list(others)
        self._curves: dict[str, Curve] = {}
        self._step = 0
        self._screen: _Notebook | _Terminal | None = None
        self._next_drawing = 0.0

    @property
    def history(self) -> dict[str, list[float]]:
        return {name: curve.values for name, curve in self._curves.items()}

    @property
    def steps(self) -> dict[str, list[int]]:
        return {name: curve.steps for name, curve in self._curves.items()}

    def log(self, /, *unnamed: Any, step: int | None = None, **metrics: Any) -> None:
        """Note some numbers. Without `step`, a new step begins when a name comes round again."""
        if unnamed:
            raise ArgumentError("Name each number, as in log(loss=loss), or log(**a_dict).")
        curves, values, latest = self._curves, [], None
        for name, value in metrics.items():  # check them all before keeping any
            values.append((name, value if type(value) is float else _as_float(name, value)))
            if name in curves and (latest is None or curves[name].steps[-1] > latest):
                latest = curves[name].steps[-1]
        if len(curves) + len(metrics) > MOST_METRICS and len(curves | metrics) > MOST_METRICS:
            raise ArgumentError(f"A monitor shows up to {MOST_METRICS} names. Use fewer.")
        step = self._step + (latest == self._step) if step is None else _checked_step(step, latest)
        if step > self._step:
            self._step = step
        for name, value in values:
            if name not in curves:
                curves[name] = Curve()
            curves[name].add(step, value)
        if perf_counter() >= self._next_drawing:
            self._redraw()

    def _redraw(self) -> None:
        started = perf_counter()
        if self._screen is None:
            shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
            self._screen = _Notebook(self, shell) if hasattr(shell, "kernel") else _Terminal(self)
        else:
            self._screen.update()
        cost = perf_counter() - started
        self._next_drawing = started + max(cost / DRAWING_SHARE, SHORTEST_WAIT)

    def close(self) -> None:
        """Show the final state. The end of a `with` block does this, as does the end of a cell."""
        screen, self._screen, self._next_drawing = self._screen, None, 0.0
        if screen is not None:
            screen.finish()

    def __enter__(self) -> Self:
        self._redraw()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def plot(self, *names: str, ax: "Axes | None" = None) -> "Axes":
        """Draw these metrics, or all of them, with matplotlib."""
        from minidl.viz.training.plotting import plot_curves  # matplotlib is slow to import

        for name in names:
            if name not in self._curves:
                hint = did_you_mean(str(name), self._curves)
                raise ArgumentError(f"Nothing was logged as {name!r}.{hint}")
        curves = {label: c for name, label, c in self._labelled() if name in names or not names}
        return plot_curves(curves, ax, self._log_scale)

    def _labelled(self) -> list[tuple[str, str, Curve]]:
        """The curves of the earlier runs and of this one, each with its metric and its label."""
        return [
            (metric, f"{run.name} {metric}" if run.name else metric, curve)
            for run in [*self._others, self]
            for metric, curve in run._curves.items()
        ]

    def __repr__(self) -> str:
        parts = [*filter(None, [self.name]), f"step {self._step:,}"]
        for name, curve in self._curves.items():
            trouble = f" ({curve.trouble()})" if curve.trouble() else ""
            parts.append(f"{name} {number(curve.values[-1], 4)}{trouble}")
        return " | ".join(parts) if self._curves else "Nothing has been logged yet."

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        picture = on_card(self._charts())
        # The room is reserved, or the page would jump while each new picture loads.
        image = as_image(picture.svg, repr(self))
        html = f'<div style="min-height:{picture.height + 6:g}px">{image}</div>'
        return {"text/html": html, "text/plain": repr(self)}

    def _charts(self) -> Sketch:
        groups: dict[str, dict[str, Curve]] = {}
        for name, label, curve in self._labelled():
            last_word = re.split(r"[\s_/]", name.lower())[-1]
            groups.setdefault(last_word, {})[label] = curve
        axis: YRange = "log" if self._log_scale else "fitted"
        width = 640 if len(groups) == 1 else 395  # two fit beside JupyterLab's file list
        last_step = max(run._step for run in [*self._others, self])
        charts = [chart(g, last_step, width, 220, axis) for g in groups.values()]
        rows = [in_line(charts[i : i + 2], share=1) for i in range(0, len(charts), 2)]
        return stacked(rows, gap=12, centred=False) if rows else caption(repr(self))


def _as_float(name: str, value: Any) -> float:
    # Not .item(), which takes time to note where the graph was cut.
    array = numbers_of(value) if hasattr(value, "detach") else np.asarray(value)
    if array.dtype.kind not in "buif":
        raise DTypeError(f"A monitor plots real numbers, but {name} is {value!r:.60}.")
    if array.size != 1:
        raise ShapeError(
            f"A monitor plots one number for each name, but {name} has shape {array.shape}. "
            "Reduce it first, for example with .mean()."
        )
    return float(array.item())


def _checked_step(step: Any, latest: int | None) -> int:
    if not hasattr(step, "__index__"):
        raise ArgumentError(f"step is a whole number, not {step!r}.")
    if latest is not None and step < latest:
        raise ArgumentError(
            f"step went back from {latest} to {step}. Count across epochs, or leave step out."
        )
    return operator.index(step)


class _Notebook:
    """One output, which each drawing replaces."""

    def __init__(self, watch: Monitor, shell: Any) -> None:
        self._watch, self._events = watch, shell.events
        self._output = sys.modules["IPython"].display.display(watch, display_id=True)
        self._events.register("post_run_cell", self._cell_ended)

    def _cell_ended(self, result: object) -> None:
        self._watch.close()

    def update(self) -> None:
        self._output.update(self._watch)

    def finish(self) -> None:
        self._events.unregister("post_run_cell", self._cell_ended)
        self.update()


class _Terminal:
    """One line, which is written over. A file or a pipe gets only the last."""

    def __init__(self, watch: Monitor) -> None:
        self._watch = watch
        self._width = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else 0

    def update(self) -> None:
        if self._width:  # cut to fit, since "\r" cannot go back over a line that has wrapped
            print(str(self._watch)[: self._width].ljust(self._width), end="\r", flush=True)

    def finish(self) -> None:
        print(str(self._watch).ljust(self._width))
