"""Places on an edge. Its curve is a start, and then three points for each cubic Bézier piece."""

import math
from collections.abc import Sequence

import numpy as np

from minidl.engine import Array
from minidl.viz.drawing.placement import Point
from minidl.viz.drawing.svg import polygon

ARROW = 8  # the length of its head, in pixels


def back_from_end(points: Sequence[Point], distance: float) -> Point:
    end = points[-1]
    before = next((p for p in reversed(points) if math.dist(p, end) > 1), (end[0] - 1, end[1]))
    share = distance / math.dist(before, end)
    return end[0] + share * (before[0] - end[0]), end[1] + share * (before[1] - end[1])


def along(points: Sequence[Point], distance: float) -> Point:
    """The point of a curve that is this far from its start."""
    curve = _sampled(points)
    x, y = curve[np.argmax(np.linalg.norm(curve - points[0], axis=1) >= distance)]
    return float(x), float(y)


def nearest(points: Sequence[Point], to: Point) -> Point:
    curve = _sampled(points)
    x, y = curve[np.linalg.norm(curve - to, axis=1).argmin()]
    return float(x), float(y)


def _sampled(points: Sequence[Point]) -> Array:
    t = np.linspace(0, 1, 65)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack([weights @ points[i : i + 4] for i in range(0, len(points) - 1, 3)])


def arrowhead(points: Sequence[Point], role: str) -> str:
    (x, y), (base_x, base_y) = points[-1], back_from_end(points, ARROW)
    across_x, across_y = 0.45 * (y - base_y), 0.45 * (base_x - x)
    corners = [(base_x + across_x, base_y + across_y), (base_x - across_x, base_y - across_y)]
    return polygon([(x, y), *corners], role, f"{role}-arrow")
