"""md.viz.histograms: a row for each layer, of what it puts out and of the gradient that comes back.

All rows share their axes, so a signal that dies or a gradient that vanishes is seen to drift.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from minidl.core.errors import ArgumentError
from minidl.diagnose.explain import units
from minidl.diagnose.magnitude import root_mean_square
from minidl.engine import Array, Leaf, Node, Scope, array_of
from minidl.graph.run import Run
from minidl.graph.text import number
from minidl.nn.recurrent import GRU, LSTM, RNN
from minidl.viz import theme
from minidl.viz.grids.heatmap import real
from minidl.viz.training.plotting import add_notes, as_typed, run_with_data, themed

MOST_ROWS, BINS = 40, 48
WIDEST_RATIO = 100  # between the rows' sizes. Past it, a plain axis shows only the largest rows.
_ROW_INCHES = 0.17  # the height of a line of text


class Row(NamedTuple):
    values: Array  # only the finite ones
    note: str
    is_alarming: bool = False


def histograms(
    target: Any, *inputs: Any, names: Iterable[str] | None = None, ax: Any = None
) -> Axes:
    """Histograms of each layer's activations and gradients, with dead and saturated units.

    `target` is a Run, a loss, or a function or Module to call on `inputs`. `names` picks the
    tensors, by what md.draw calls them. `ax` is one Axes to split, or a pair.
    """
    if callable(target) and not inputs:
        raise ArgumentError("Activations need data: histograms(loss), or histograms(model, x).")
    run = run_with_data(target, inputs)
    found = _layer_results(run) if names is None else _picked(run, names)
    pair = _pair(ax)
    given = pair[0] if pair else ax
    room = max(2, int(_inches(given)[1] / _ROW_INCHES)) if isinstance(given, Axes) else MOST_ROWS
    places = np.linspace(0, len(found) - 1, min(len(found), room, MOST_ROWS))
    nodes = [found[round(place)] for place in places]
    labels = [_label(run, node) for node in nodes]
    channelled = units.with_channels(run.nodes)
    activations = [_activation_row(array_of(run.values[x]), x, x in channelled) for x in nodes]
    gradients = [_gradient_row(run, node) for node in nodes]

    height = 1.1 + len(nodes) * (0.55 if len(nodes) <= 8 else 0.26)
    with themed(given, (9.2, max(height, 2.2))) as host:
        left, right = pair or _halves(host)
        sample = f" ({len(nodes)} of {len(found)} layers)" if len(nodes) < len(found) else ""
        left.set(title=f"Activations{sample}")
        right.set(title="Their gradients")
        _draw_rows(left, activations, "forward", in_powers=_differ_widely(activations))
        _draw_rows(right, gradients, "backward", in_powers=True)
        left.set_yticks(np.arange(len(nodes)) - 0.3, labels, **as_typed(labels))
        if not run.grads:
            right.set_xlabel("To see gradients, pass the loss.")
        add_notes(left, run.notes if len(run.nodes) > 1 else [])
    return host


def _layer_results(run: Run) -> list[Node]:
    """The results of the activation functions; failing that of the layers; failing that of all."""
    ops = [n for n in run.nodes if not isinstance(n, Leaf) and n.dtype.kind in "fc"]
    ops = [node for node in ops if array_of(run.values[node]).size > 1]
    last = {node.layer: node for node in ops if node.layer and node.layer.module is not None}
    layers = [node for call, node in last.items() if not call.module._modules]
    bends = [node for node in ops if node.op.activation]
    # An LSTM has gates at every time step. One row for its result says more than hundreds.
    ends = {call: node for node in ops if (call := _recurrent_call(node))}
    rows = [ends[call] if (call := _recurrent_call(node)) else node for node in bends]
    found = list(dict.fromkeys(rows)) or layers or ops
    if not found:
        raise ArgumentError(" ".join(["There are no activations to show.", *run.notes]))
    return found


def _recurrent_call(node: Node) -> Scope | None:
    calls = node.scopes
    return next((call for call in calls if isinstance(call.module, RNN | GRU | LSTM)), None)


def _label(run: Run, node: Node) -> str:
    name, call = run.names[node], _recurrent_call(node)
    if call is None or name.is_own:
        return name.text
    return run.paths.get(call.module) or type(call.module).__name__.lower()


def _picked(run: Run, names: Iterable[str]) -> list[Node]:
    wanted = [names] if isinstance(names, str) else list(names)
    if not wanted:
        raise ArgumentError("names is empty. Leave it out to see every activation function.")
    return [run.find(name) for name in wanted]


def _percent(share: float) -> str:
    """Never rounded to none or to all, since those mean something else."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _not_finite(values: Array) -> str:
    share = float(np.mean(~np.isfinite(values)))
    return f"{_percent(share)} {'NaN' if np.isnan(values).any() else 'infinite'}"


def _activation_row(array: Array, node: Node, has_channels: bool) -> Row:
    values = real(array).astype(np.float64)
    finite, op = values[np.isfinite(values)], None if isinstance(node, Leaf) else node.op
    if not values.size:
        return Row(finite, "empty")
    if finite.size < values.size:
        return Row(finite, _not_finite(values), True)
    spread = f"std {number(root_mean_square(finite - finite.mean()), 2)}"
    if op and op.saturates:
        share = units.saturated_share(values, op.saturates)
        return Row(finite, f"{spread}, {_percent(share)} saturated", share >= units.SATURATED_SHARE)
    share = units.dead_share(values, has_channels)
    if (op and op.dead_at_zero) or share:
        return Row(finite, f"{spread}, {_percent(share)} dead", share >= units.DEAD_SHARE)
    return Row(finite, spread)


def _gradient_row(run: Run, node: Node) -> Row:
    if node not in run.grads:
        return Row(np.zeros(0), "no gradient")
    sizes = np.abs(array_of(run.grads[node])).astype(np.float64)
    finite = sizes[np.isfinite(sizes)]
    if finite.size < sizes.size:
        return Row(finite, _not_finite(sizes), True)
    if not sizes.any():
        return Row(sizes, "all exactly 0", True)
    zeros = "" if sizes.all() else f", {_percent(float(np.mean(sizes == 0)))} are 0"
    return Row(sizes, f"rms {number(root_mean_square(sizes), 2)}{zeros}")


def _differ_widely(rows: list[Row]) -> bool:
    sizes = [root_mean_square(row.values) for row in rows if row.values.any()]
    return bool(sizes) and max(sizes) > WIDEST_RATIO * min(sizes)


def _pair(ax: Any) -> list[Axes]:
    if not isinstance(ax, Sequence | np.ndarray):
        return []
    if len(ax) != 2 or not all(isinstance(part, Axes) for part in ax):
        raise ArgumentError("ax must be one matplotlib Axes, or a pair of them.")
    return list(ax)


def _inches(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def _halves(host: Axes) -> list[Axes]:
    host.set_axis_off()
    return [host.inset_axes((0, 0, 0.49, 1)), host.inset_axes((0.53, 0, 0.47, 1))]


def _draw_rows(ax: Axes, rows: list[Row], role: str, in_powers: bool) -> None:
    """Row i stands on the line y = i. The y axis runs downwards, so its bars reach to i - 0.85."""
    if in_powers:  # 0 has no place on a log scale
        rows = [row._replace(values=np.log10(abs(row.values[row.values != 0]))) for row in rows]
    width, height = _inches(ax)
    # Where the rows are tall, a note takes two lines and leaves more of the width to the bars.
    comma, note_inches = ("\n", 1.1) if height / len(rows) > 2 * _ROW_INCHES else (", ", 1.6)
    bars = max(1 - note_inches / width, 0.3)
    ends = [end(row.values) for row in rows if row.values.size for end in (np.min, np.max)]
    low, high = (float(min(ends)), float(max(ends))) if ends else (0.0, 1.0)
    if in_powers:
        low, high = np.floor(low), np.floor(high) + 1
    elif high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) / 2 or 1), high + (abs(high) / 2 or 1)
    for i, row in enumerate(rows):
        counts, edges = np.histogram(row.values, BINS, (low, high))
        # relu's zeros would flatten every other bar, so their bar is cut off just above the rest.
        others = counts if in_powers else np.histogram(row.values[row.values != 0], edges)[0]
        tallest = max(min(counts.max(), 1.25 * others.max()), 1)
        tops = i - 0.85 * np.minimum(counts / tallest, 1)
        ax.stairs(tops, edges, baseline=i, fill=True, color=theme.LIGHT[role], linewidth=0)
        ax.hlines(i, low, high, color=theme.LIGHT["line"], linewidth=0.8, zorder=0.9)
        colour = theme.LIGHT["error" if row.is_alarming else "muted"]
        words: dict[str, Any] = {"color": colour, "weight": "bold" if row.is_alarming else "normal"}
        place, note = ax.get_yaxis_transform(), row.note.replace(", ", comma)
        ax.text(bars + 0.02, i - 0.3, note, transform=place, va="center", size=9, **words)
    gaps = max(2, int(width * bars / 0.42))
    locator = MaxNLocator(gaps, steps=[1, 2, 5, 10], integer=in_powers)
    candidates = locator.tick_values(low, high)
    margin = 0.02 * (high - low)
    ticks = [tick for tick in candidates if ends and low - margin <= tick <= high + margin]
    ax.set_xticks(ticks, [f"$10^{{{t:.0f}}}$" if in_powers else number(t, 4) for t in ticks])
    ax.set(xlim=(low - margin, low + (high - low) / bars), ylim=(len(rows) - 0.9, -1), yticks=[])
    ax.set_xlabel("size (log scale)" if in_powers else "value", x=bars / 2)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    ax.set_facecolor("none")  # so as not to cover a long note of its neighbour's
    ax.spines[["left", "top", "right", "bottom"]].set_visible(False)
