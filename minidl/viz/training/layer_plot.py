"""One number for each layer, on a log scale. A second run lines up with the first."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from minidl.viz import theme
from minidl.viz.training.plotting import (
    as_typed,
    legend,
    mark_edge,
    series_style,
)

MOST_LABELS = 40
Sizes = dict[str, float | None]  # by layer. None: it has no gradient.


@dataclass
class _Shown:
    """What is on some axes already, for the next run to line up with."""

    columns: list[list[str]] = field(default_factory=list)  # the names of the layers at each x
    runs: int = 0
    keys: list[tuple[Artist, str]] = field(default_factory=list)
    guides: list[tuple[Artist, str]] = field(default_factory=list)


def shown_on(ax: Axes) -> _Shown:
    if not ax.lines or "_minidl_shown" not in vars(ax):  # new axes, or ones that were cleared
        vars(ax)["_minidl_shown"] = _Shown()
    shown: _Shown = vars(ax)["_minidl_shown"]
    return shown


def figure_size(sizes: Sizes) -> tuple[float, float]:
    return 8.5, 3.6 + 0.05 * min(max(map(len, sizes), default=0), 60)  # long names take room


def _places(columns: list[list[str]], names: list[str]) -> list[int]:
    """Where these layers go: under their own names if all are there, or else in order."""
    known = {column[0]: x for x, column in enumerate(columns)}
    if all(name in known for name in names):
        return [known[name] for name in names]
    columns += [[] for _ in names[len(columns) :]]
    for column, name in zip(columns, names, strict=False):
        column += [name] * (name not in column)
    return list(range(len(names)))


def add_run(ax: Axes, sizes: Sizes, label: str | None, infinite: str = "infinite") -> None:
    shown = shown_on(ax)
    xs, style = np.array(_places(shown.columns, list(sizes))), series_style(shown.runs)
    missing = np.array([size is None for size in sizes.values()])
    values = np.array(list(sizes.values()), np.float64)
    plottable = np.isfinite(values) & (values > 0)
    ax.set_ylim(1e-6, 1)  # for now: a log axis cannot find limits if there is no number
    ax.set_yscale("log")
    heights = np.where(plottable, values, np.nan)
    (line,) = ax.plot(xs, heights, label=label, gid="run", markersize=5, **style)
    shown.keys += [(line, str(label))] * (label is not None)

    lift, error = 0.045 * shown.runs, theme.LIGHT["error"]
    absent = "no gradient: call\nbackward() first" if missing.all() else "no gradient"
    for where, words, height, marker, colour in [
        (values == 0, "exactly 0", lift, "v", style["color"]),
        (missing, absent, lift, "o", style["color"]),
        (np.isnan(values) & ~missing, "NaN", 1 - lift, "X", error),
        (np.isinf(values), infinite, 1 - lift, "^", error),
    ]:
        if where.any():
            fill = "white" if marker == "o" else colour
            marks = mark_edge(ax, xs[where], height, marker=marker, color=colour, mfc=fill, ms=8)
            marks.set_gid(words)
            shown.keys.append((marks, words if label is None else f"{label}: {words}"))
    shown.runs += 1
    _label_axes(ax, [" / ".join(column) for column in shown.columns])
    legend(ax, shown.keys + shown.guides)


def _label_axes(ax: Axes, names: list[str]) -> None:
    ticks = range(0, len(names), math.ceil(len(names) / MOST_LABELS))
    is_crowded = len(names) * max(map(len, names)) > 55
    slant = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}
    turn: dict[str, Any] = slant if is_crowded else {"rotation": 0, "ha": "center"}
    ax.set_xticks(ticks, [names[x] for x in ticks], **turn, **as_typed(names))
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.set_xlabel("layer, from input to output")
    # Whole powers of ten, so that a healthy net's small differences do not look like a cliff.
    heights = np.concatenate(
        [np.asarray(x.get_ydata(), float) for x in ax.lines if x.get_gid() in ("run", "guide")]
    )
    powers = np.log10(heights[np.isfinite(heights)])
    low, high = (powers.min(), powers.max()) if powers.size else (-5, -1)
    room = 0.2 + 0.06 * (high - low)
    ax.set_ylim(10.0 ** max(math.floor(low - room), -320), 10.0 ** min(math.ceil(high + room), 308))
