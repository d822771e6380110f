"""What the matplotlib plots share: the theme, axes that show once, and names shown as typed."""

import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from minidl.core.errors import ArgumentError, NoValueError
from minidl.graph.recording import record
from minidl.graph.run import Run
from minidl.viz import theme
from minidl.viz.raster import fonts_for
from minidl.viz.training.curve import FEW, Curve

# Each run or metric has its own colour, dashes and marker.
_CYCLE = list(matplotlib.rcsetup.validate_cycler(theme.PLOT_STYLE["axes.prop_cycle"]))
_MARKERS = "osD^v"


class Plot(Axes):
    """Axes that a notebook shows exactly once when they are a cell's last line."""

    def _ipython_display_(self) -> None:
        from IPython.display import display

        # A figure that is still open is about to be shown by pyplot, as the cell ends.
        if not any(plt.figure(n) is self.figure for n in plt.get_fignums()):
            display(self.figure)


@contextmanager
def themed(ax: Axes | None, size: tuple[float, float]) -> Iterator[Axes]:
    """The given axes, or new ones of this size in inches, with the theme on for the while."""
    if ax is not None and not isinstance(ax, Axes):
        raise ArgumentError(f"ax must be one matplotlib Axes, not {ax!r:.60}.")
    # The first figure starts the backend, and rc_context would undo what that sets.
    figure = ax.figure if ax else plt.figure(None, size, facecolor=theme.LIGHT["page"])
    style: Any = theme.PLOT_STYLE
    with matplotlib.rc_context(style):
        if ax is None:
            figure.set_layout_engine("constrained")  # type: ignore[union-attr]
            ax = figure.add_subplot(axes_class=Plot)
        yield ax


def add_notes(ax: Axes, notes: Iterable[str]) -> None:
    """What a Run says of its numbers goes at the foot of the figure, which grows to hold it."""
    figure: Any = ax.get_figure()
    figure = figure.figure  # the whole, if that was a part
    width = int(12 * figure.get_figwidth())
    lines = [line for note in notes for line in textwrap.wrap(note, width)]
    if lines and (text := "\n".join(lines)) not in (earlier := figure.get_supxlabel()):
        figure.supxlabel(f"{earlier}\n{text}".strip(), fontsize=9.5, **as_typed(lines))
        figure.set_figheight(figure.get_figheight() + 0.17 * len(lines))


def series_style(index: int) -> dict[str, Any]:
    return {**_CYCLE[index % len(_CYCLE)], "marker": _MARKERS[index % len(_MARKERS)]}


def as_typed(names: Iterable[str]) -> dict[str, Any]:
    """Text settings under which `$` is not mathematics, and every letter has a font if any can."""
    fonts = fonts_for("".join(letter for name in names for letter in name if not letter.isascii()))
    return {"parse_math": False, "fontfamily": [*plt.rcParams["font.family"], *fonts]}


def legend(ax: Axes, entries: list[tuple[Artist, str]]) -> None:
    """A legend beside the plot. Left to itself, matplotlib drops names that start with `_`."""
    if entries:
        handles, names = zip(*entries, strict=True)
        box = ax.legend(handles, [" "] * len(names), loc="upper left", bbox_to_anchor=(1, 1))
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set(text=name, **as_typed([name]))


def mark_edge(ax: Axes, xs: Any, height: float, **style: Any) -> Artist:
    """Marks for what has no place on the y axis. `height` is a share of the plot's own."""
    heights = np.full(len(xs), height)
    place: dict[str, Any] = {
        "transform": ax.get_xaxis_transform(),
        "clip_on": False,
        "linestyle": "none",
    }
    return ax.plot(xs, heights, **place, **style)[0]


def plot_curves(curves: dict[str, Curve], ax: Axes | None, log_scale: bool) -> Axes:
    with themed(ax, (7.5, 3.2)) as ax:
        entries: list[tuple[Artist, str]] = [(x, x.get_label()) for x in _curves_on(ax)]
        for name, curve in curves.items():
            steps, values = np.array(curve.steps), np.array(curve.values)
            style = series_style(len(_curves_on(ax)))
            style["marker"] = style["marker"] if len(steps) <= FEW else ""
            entries += [(ax.plot(steps, values, label=name, gid="curve", ms=4, **style)[0], name)]
            if curve.trouble():
                bad = steps[~np.isfinite(values)]
                crosses = mark_edge(ax, bad, 1, marker="x", color=theme.LIGHT["error"])
                entries += [(crosses, f"{name}: {curve.trouble()}")]
        if log_scale and not any(v <= 0 for curve in curves.values() for v in curve.values):
            ax.set_yscale("log")
        ax.set_xlabel("step")
        legend(ax, entries)
    return ax


def _curves_on(ax: Axes) -> list[Any]:
    return [line for line in ax.lines if line.get_gid() == "curve"]


def run_with_data(target: Any, inputs: tuple[Any, ...]) -> Run:
    run = record(target, *inputs)
    if run.is_symbolic:
        reason = " ".join(run.notes) or "Pass real inputs too."
        raise NoValueError(f"This plot needs numbers. {reason}")
    return run
