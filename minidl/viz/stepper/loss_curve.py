"""What a gradient means: the loss as a curve against that one number, and its tangent.

Every point is a real replay of the run. The dot that is dragged stops only on those points, so
the loss that it shows is never a guess.
"""

from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np

from minidl.diagnose.why.expression import Place
from minidl.diagnose.why.nudge import Nudger
from minidl.engine import Array, array_of
from minidl.graph.text import number
from minidl.viz.picture import Sketch, colour, line

WIDTH, HEIGHT, _MARGIN = 190, 76, 7


def loss_curve(nudger: Nudger, target: Place, name: str, steps: int) -> dict[str, Any] | None:
    """The picture, and its points: `steps` on each side of the cell's own value."""
    run, (node, cell, _, use) = nudger.run, target
    values = array_of(run.values[node])
    value = values[cell].item()
    slope = array_of(use.piece if use else run.grads[node])[cell].item()
    if not (isinstance(value, float) and np.isfinite([value, slope]).all()):
        return None
    if (loss_at := nudger.loss_against(node, cell, use)) is None:
        return None
    offsets = np.arange(-steps, steps + 1) / steps
    size = max(1.0, abs(value), 2 * float(np.abs(values[np.isfinite(values)]).mean()))
    reach = _reach(loss_at, value, slope, size)
    xs = value + reach * offsets
    losses = np.array([loss_at(x) for x in xs.tolist()])
    if not np.isfinite(losses[steps]):
        return None

    tangent = losses[steps] + slope * reach * offsets
    near = tangent[steps // 2 : -(steps // 2)]
    known = np.r_[losses[np.isfinite(losses)], near]
    middle, spread = (known.max() + known.min()) / 2, np.ptp(known)
    is_flat = spread <= 1e-12 * abs(middle)  # or rounding errors would be drawn as hills

    def down(heights: Array) -> Array:
        share = np.zeros_like(heights) if is_flat else (heights - middle) / spread
        return np.asarray(HEIGHT / 2 - share * (HEIGHT - 2 * _MARGIN))

    across = WIDTH / 2 + offsets * (WIDTH / 2 - _MARGIN)
    # Enough digits to see the loss move.
    digits = 4 if is_flat else int(np.clip(3 + np.log10(max(abs(middle) / spread, 1)), 4, 10))
    points = [
        {"x": round(x, 1), "y": round(y, 1) if np.isfinite(y) else None}
        | {"value": number(at, 4), "loss": number(loss, digits)}
        for x, y, at, loss in zip(
            *(a.tolist() for a in (across, down(losses), xs, losses)), strict=True
        )
    ]
    parts = [
        line(f"M0.5,0V{HEIGHT - 0.5}H{WIDTH}", "line", 1),
        line(_path(across, down(losses)), "forward", 2, "stroke-linejoin:round"),
        line(_path(across, down(tangent)), "backward", 1.8, "stroke-dasharray:5 3"),
        f'<circle r="5" style="fill:{colour("text")}"/>',
    ]
    html = (
        '<div class="md-curve" title="The solid line is the loss, and the dashed line the slope'
        ' that the gradient gives."><div>loss <b class="md-curve-loss"></b> '
        "<i>drag the dot</i></div>"
        f'<div class="md-plot">{Sketch("".join(parts), WIDTH, HEIGHT).svg}<input type="range" '
        f'max="{2 * steps}" value="{steps}" aria-label="{escape(name)}"></div>'
        f'<div>{escape(name)} = <b class="md-curve-value"></b></div></div>'
    )
    return {"html": html, "points": points}


def _reach(loss_at: Callable[[float], float], value: float, slope: float, size: float) -> float:
    """How far to go each way: until the curve leaves its tangent, but not to where it is NaN."""
    here, reach = loss_at(value), 0.9 * abs(value) or size  # under a log, it must keep its sign
    for wider in (size, 3 * size):
        below, above = loss_at(value - wider), loss_at(value + wider)
        if not np.isfinite([below, above]).all():
            break
        reach = wider
        if abs(below + above - 2 * here) > 0.5 * abs(slope) * wider:
            break
    return reach


def _path(xs: Array, ys: Array) -> str:
    """The line breaks where the loss is not a number."""
    is_drawn = np.isfinite(ys)
    starts = np.r_[True, ~is_drawn[:-1]]
    points = zip(xs[is_drawn], ys[is_drawn], starts[is_drawn], strict=True)
    return "".join(f"{'M' if start else 'L'}{x:.1f},{y:.1f}" for x, y, start in points)
