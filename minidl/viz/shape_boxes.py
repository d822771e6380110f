"""Tensors as boxes with their sizes underneath, and lines between the sizes that must match."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from minidl.engine import Spec
from minidl.viz.lettering import text_width
from minidl.viz.matching_sizes import OperandAxis
from minidl.viz.picture import Sketch, box, label, line

_LAYER, _LANE = 4, 9  # pixels between the sheets of a stack, and between two links


class ShapeBox(NamedTuple):
    name: str
    spec: Spec | None  # None while it is the answer to a question
    role: str = "input"
    sign: str = ""  # what is written before it


def _side(size: Any) -> int:
    """Sides grow with the logarithm of the size, so that 3 and 3,000 fit in one picture."""
    return min(round(14 + 13 * math.log2(max(size, 1))), 90) if isinstance(size, int) else 56


def _sheets(b: ShapeBox) -> Sketch:
    """The last two axes as a rectangle. Each further axis adds a sheet behind it."""
    if b.spec is None:
        blank = box(0, 0, 44, 44, b.role, style="stroke-dasharray:4 3")
        return Sketch(blank + label("?", 22, 28, "text", "font-size:18px"), 44, 44)
    rows, columns = (1, 1, *b.spec.shape)[-2:]
    width, height, behind = _side(columns), _side(rows), min(max(b.spec.ndim - 2, 0), 3)
    dashes = "" if b.spec.is_known else "stroke-dasharray:4 3"
    sheets = [
        box(_LAYER * i, _LAYER * (behind - i), width, height, b.role, f"{b.role}-fill", dashes)
        for i in range(behind, -1, -1)
    ]
    return Sketch("".join(sheets), width + _LAYER * behind, height + _LAYER * behind)


def draw_boxes(
    boxes: Sequence[ShapeBox],
    links: Sequence[Sequence[OperandAxis]],
    clash: Collection[OperandAxis] = (),
) -> Sketch:
    """Boxes in a row. Each has its sizes underneath, and links run below those."""
    sheets = list(map(_sheets, boxes))
    tallest = max(sheet.height for sheet in sheets)
    middle, sizes_top = 20 + tallest / 2, 28 + tallest
    links = [group for group in links if len(group) > 1]
    linked = {place for group in links for place in group}
    parts, x, centres = [], 1.0, {}
    for k, (b, sheet) in enumerate(zip(boxes, sheets, strict=True)):
        if b.sign:
            room = text_width(b.sign, 17) + 24
            parts.append(label(b.sign, x + room / 2, middle + 6, "text", "font-size:17px"))
            x += room
        name = f"{b.name}, ragged" if b.spec and b.spec.lod_level else b.name
        sizes = [str(size) for size in b.spec.shape] if b.spec else []
        widths = [text_width(size, 13) + 12 for size in sizes]
        row = sum(widths) + 4 * (len(widths) - 1)
        width = max(sheet.width, text_width(name, 13), row, 20)
        parts.append(label(name, x + width / 2, 12, "text", "font-weight:600"))
        parts.append(sheet.at(x + (width - sheet.width) / 2, middle - sheet.height / 2))
        if b.spec and not sizes:
            parts.append(label("()", x + width / 2, sizes_top + 14))
        left = x + (width - row) / 2
        for axis, (size, chip) in enumerate(zip(sizes, widths, strict=True)):
            role = "error" if (k, axis) in clash else "forward" if (k, axis) in linked else "line"
            fill = "card" if role == "line" else f"{role}-fill"
            parts.append(box(left, sizes_top, chip, 20, role, fill))
            parts.append(label(size, left + chip / 2, sizes_top + 15, "text", "font-size:13px"))
            centres[k, axis] = left + chip / 2
            left += chip + 4
        x += width
    lines, bottom = _lines(links, clash, centres, sizes_top + 20)
    return Sketch("".join(parts) + lines, x + 2, bottom + 3)


def _lines(
    links: Sequence[Sequence[OperandAxis]],
    clash: Collection[OperandAxis],
    xs: dict[OperandAxis, float],
    top: float,
) -> tuple[str, float]:
    """Each link in a lane of its own, the shortest first. Also, how far down they reach."""
    shortest_first = sorted(links, key=lambda group: xs[group[-1]] - xs[group[0]])
    groups = [*((group, "forward") for group in shortest_first), (list(clash), "error")]
    parts, lane = [], top
    for group, role in groups:
        stops = sorted(xs[place] for place in group if place in xs)
        if not stops:
            continue
        lane += _LANE + 4 if role == "error" else _LANE
        # A halo first, so that lines that cross do not seem to join.
        parts += [line(_comb(stops, top + 2, lane), "page", 5), line(_comb(stops, top, lane), role)]
        if role == "error":
            lane += 17
            sign, middle = "≠" if len(stops) > 1 else "✗", (stops[0] + stops[-1]) / 2
            parts.append(label(sign, middle, lane - 1, role, "font-size:17px"))
    return "".join(parts), lane


def _comb(stops: Sequence[float], top: float, bottom: float) -> str:
    teeth = "".join(f"M{x:g} {top:g}V{bottom:g}" for x in stops)
    return f"{teeth}M{stops[0]:g} {bottom:g}H{stops[-1]:g}"
