"""A line chart as SVG. A long curve is drawn as its blocks' means, over a band of their range."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from minidl.engine import Array
from minidl.graph.text import number
from minidl.viz.lettering import shortened
from minidl.viz.picture import Sketch, caption, colour, label, line, stacked
from minidl.viz.training.curve import FEW, Curve

_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 22, 12, 36
_ROLES = ["forward", "backward", "parameter", "input", "text"]
_DASHES = ["none", "6 3", "2 3", "8 3 2 3"]

YRange = Literal["fitted", "from zero", "log"]
Scale = Callable[[Any], Any]  # from data to pixels


def chart(
    curves: dict[str, Curve], last_step: int, width: int, height: int, axis: YRange = "fitted"
) -> Sketch:
    """Curves on shared axes, under a key that gives the latest value of each."""
    blocks = [curve.blocks() for curve in curves.values()]
    known = np.concatenate([b[end][b["finite"] > 0] for b in blocks for end in ("low", "high")])
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    low = min(low, 0) if axis == "from zero" else low
    is_log = axis == "log" and low > 0
    y_ticks = _powers_of_ten(low, high) if is_log else round_ticks(low, high)
    first_step = min(0, *(curve.steps[0] for curve in curves.values()))
    last_step = max(last_step, first_step + 1)
    right, bottom = width - _RIGHT, height - _BOTTOM
    x = _scale(first_step, last_step, _LEFT, right)
    y = _scale(y_ticks[0], y_ticks[-1], bottom, _TOP, is_log)

    has_band = any((b["high"] > b["low"]).any() for b in blocks)
    title = "step (line: local mean, band: range)" if has_band else "step"
    parts = [label(title, (_LEFT + right) / 2, height - 4)]
    for tick, text in zip(y_ticks, tick_texts(y_ticks), strict=True):
        parts += [line(f"M{_LEFT},{y(tick):.1f}H{right}", "line", 1)]
        parts += [label(text, _LEFT - 6, y(tick) + 4, style="text-anchor:end")]
    for tick in round_ticks(first_step, last_step):
        if first_step <= tick <= last_step and tick.is_integer():
            parts += [line(f"M{x(tick):.1f},{bottom}v4", "muted", 1)]
            parts += [label(f"{tick:,.0f}", x(tick), bottom + 17)]
    parts += [_plotted(b, i, x, y) for i, b in enumerate(blocks)]
    room = width - _LEFT - 110  # beside the line's sample and the latest value
    keys = [_key(shortened(name, room), curve, i) for i, (name, curve) in enumerate(curves.items())]
    return stacked([*keys, Sketch("".join(parts), width, height)], centred=False)


def _scale(low: float, high: float, start: float, end: float, is_log: bool = False) -> Scale:
    bend: Scale = np.log10 if is_log else np.asarray
    return lambda value: (
        start + (bend(value) - bend(low)) / (bend(high) - bend(low)) * (end - start)
    )


def round_ticks(low: float, high: float) -> list[float]:
    """A few round numbers that reach from `low` or below to `high` or above."""
    if high - low <= max(1e-6 * abs(high), 1e-290):  # a flat curve runs through the middle
        room = abs(high) / 10 if abs(high) > 1e-280 else 1.0
        low, high = low - room, high + room
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    gap = next(unit * k for k in (1, 2, 5, 10, 20) if (high - low) / (unit * k) <= 5)
    return [i * gap for i in range(math.floor(low / gap), math.ceil(high / gap) + 1)]


def _powers_of_ten(low: float, high: float) -> list[float]:
    top = math.ceil(math.log10(high))
    bottom = min(math.floor(math.log10(low)), top - 1)
    stride = math.ceil((top - bottom) / 5)
    return [max(10.0**power, 5e-324) for power in range(top, bottom - stride, -stride)][::-1]


def tick_texts(ticks: list[float]) -> list[str]:
    """With as many digits as it takes to tell them apart."""
    tries = ([f"{tick:.{digits}g}" for tick in ticks] for digits in (5, 8, 17))
    return next(texts for texts in tries if len(set(texts)) == len(texts))


def _stroke(path: str, index: int) -> str:
    dashes = f"stroke-linejoin:round;stroke-dasharray:{_DASHES[index % len(_DASHES)]}"
    return line(path, _ROLES[index % len(_ROLES)], 1.8, dashes)


def _plotted(blocks: Array, index: int, x: Scale, y: Scale) -> str:
    across, role = x(blocks["step_sum"] / blocks["count"]), _ROLES[index % len(_ROLES)]
    known, parts = np.flatnonzero(blocks["finite"]), []
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):  # a NaN breaks the line
        xs, part = across[run], blocks[run]
        means = y(part["sum"] / part["finite"])
        if len(run) and blocks["count"][0] > 1:
            band = _points(np.r_[xs, xs[::-1]], y(np.r_[part["high"], part["low"][::-1]]))
            parts += [
                f'<polygon points="{" ".join(band)}" style="fill:{colour(role)};opacity:.2"/>'
            ]
        points = _points(xs, means)
        parts += [_stroke("M" + " ".join(points), index)] if len(run) > 1 else []
        if len(run) == 1 or 0 < len(run) <= len(blocks) <= FEW:
            parts += [line("".join(f"M{p}h0" for p in points), role, 5, "stroke-linecap:round")]
    bad = np.unique(across[blocks["finite"] < blocks["count"]] // 9 * 9)  # crosses do not overlap
    parts += [line(f"M{at + 1:g},{_TOP - 9}l6,6m0,-6l-6,6", "error") for at in bad]
    return "".join(parts)


def _points(xs: Array, ys: Array) -> list[str]:
    return [f"{a:.1f},{b:.1f}" for a, b in zip(xs.tolist(), ys.tolist(), strict=True)]


def _key(name: str, curve: Curve, index: int) -> Sketch:
    lines = [caption(f"{name}: {number(curve.values[-1], 4)}", "text", bold=True)]
    lines += [caption(f"× {curve.trouble()}", "error")] if curve.trouble() else []
    words = stacked(lines, centred=False)
    body = _stroke(f"M{_LEFT},9h22", index) + words.at(_LEFT + 28, 0)
    return Sketch(body, _LEFT + 28 + words.width, words.height)
