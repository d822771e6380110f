"""A diagram laid out and turned into marks, with its banners and its legend."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np

from minidl.viz import theme
from minidl.viz.drawing import labels
from minidl.viz.drawing.card import STRONGEST_TINT, Card, Shade, toggle
from minidl.viz.drawing.diagram import Box, Diagram, Edge
from minidl.viz.drawing.layout import Area, Layout, Part, Point, lay_out
from minidl.viz.drawing.marks import (
    Arrowhead,
    Cluster,
    Curve,
    Mark,
    Pixels,
    Rectangle,
    Scene,
    Text,
    text_width,
)
from minidl.viz.drawing.outline import Group
from minidl.viz.drawing.timing import Timing
from minidl.viz.drawing.tint import Tint

MARGIN, ARROW, PAGE_WIDTH = 12, 8, 920


class Painter:
    """With `timing`, marks say at which steps they apply, and the graph always runs sideways."""

    def __init__(self, diagram: Diagram, timing: Timing | None = None, tint: Tint | None = None):
        self.diagram, self.timing, self.tint = diagram, timing, tint
        self.recording = diagram.outline.recording
        amounts = {box: tint.of(box) for box in diagram.boxes} if tint else {}
        self.largest = max((amount or 0 for amount in amounts.values()), default=0)
        self.cards = {
            box: Card(box, self.recording, timing, self._shade(amounts.get(box)))
            for box in diagram.boxes
        }
        self.sideways = True
        self.layout = self._lay_out(sideways=True)
        if timing is None and self.layout.width > PAGE_WIDTH:
            upright = self._lay_out(sideways=False)
            if upright.width < self.layout.width:
                self.sideways, self.layout = False, upright

    def _shade(self, amount: float | None) -> Shade | None:
        if self.tint is None:
            return None
        text = "" if amount is None else labels.printable(self.tint.text(amount))
        return Shade((amount or 0) / (self.largest or 1), text)

    def _lay_out(self, sideways: bool) -> Layout:
        sizes: dict[Part, Point] = {box: card.size(sideways) for box, card in self.cards.items()}
        for edge in self.diagram.edges:
            if mark := labels.broadcast_mark(edge):
                sizes[edge] = (text_width(mark) + 4, 16)
        for frame in self.diagram.frames:
            label = labels.group_label(frame)
            sizes[frame] = (text_width(label.rest, bold=label.name) + 8, 14)
        return lay_out(self.diagram, sizes, sideways)

    def graph(self) -> Scene:
        marks = [
            *map(self._frame, self.diagram.frames),
            *map(self._edge, self.diagram.edges),
            *map(self._frame_title, self.diagram.frames),  # over any edge that crosses it
            *map(self._box, self.diagram.boxes),
        ]
        width, height = self.layout.width + 2 * MARGIN, self.layout.height + 2 * MARGIN
        return Scene(width, height, [Cluster(marks, shift=(MARGIN, MARGIN))])

    def _box(self, box: Box) -> Cluster:
        return self.cards[box].mark(self.layout.areas[box], tall=self.sideways)

    def _frame(self, frame: Group) -> Cluster:
        border = Rectangle(self.layout.areas[frame], "line", "card", 8)
        return Cluster([border], "md-frame", self.timing.spans(frame.ops) if self.timing else {})

    def _frame_title(self, frame: Group) -> Cluster:
        (x, y, width, _), label = self.layout.areas[frame], labels.group_label(frame)
        backing = Area(x + 6, y + 4, text_width(label.rest, bold=label.name), 14)
        title = Text((x + 8, y + 11), label.rest, "muted", bold=label.name)
        closer = [] if self.timing else [toggle((x + width - 3, y + 2), "−")]
        return Cluster(
            [Rectangle(backing, None, "card"), title, *closer], "", {"group": frame.number}
        )

    def _edge(self, edge: Edge) -> Cluster:
        points = self.layout.curves[edge]
        grads = self.recording.grads
        carries_gradient = any(op in grads and position in op.wanted for op, position in edge.uses)
        line = [*points[:-1], _back_from_end(points, ARROW / 2)]  # or it would blunt the arrow
        heads = [_arrowhead(points, "forward")]
        if carries_gradient:
            line[0] = _back_from_end(points[::-1], ARROW / 2)
            heads.append(_arrowhead(points[::-1], "backward"))
        marks: list[Mark] = [Curve(line, "forward"), *heads]
        if edge in self.layout.labels:
            marks.append(Text(self.layout.labels[edge], labels.broadcast_mark(edge), centred=True))
        if number := labels.operand_mark(edge):
            x, y = _along(points[::-1], ARROW + 7)
            disc = Rectangle(
                Area(x - 6, y - 6, 12, 12), None, "card" if edge.target.frames else "page", 6
            )
            marks += [disc, Text((x, y), number, "muted", centred=True)]
        return Cluster(marks, "md-edge", self._steps_of(edge))

    def _steps_of(self, edge: Edge) -> dict[str, object]:
        if self.timing is None:
            return {}
        computed, handoff = self.timing.computed, self.timing.handoff
        used = sorted({computed[op] for op, _ in edge.uses if op in computed})
        returned = sorted(handoff[use] for use in edge.uses if use in handoff)
        return {"used": " ".join(map(str, used)), "returned": " ".join(map(str, returned))}

    def legend(self) -> Scene:
        """One line that says what the colours and the numbers on edges mean."""
        if self.tint:
            shades = np.linspace(0, STRONGEST_TINT, 32)
            return _in_a_row(["0", _bar(shades), labels.printable(self.tint.text(self.largest))])
        slots = {kind for card in self.cards.values() for kind in card.slots}
        is_numbered = any(map(labels.operand_mark, self.diagram.edges))
        items: list[str | Rectangle | Pixels] = ["1, 2: operand order  "] if is_numbered else []
        for kind, role, side in (("value", "forward", "left"), ("gradient", "backward", "right")):
            if kind in slots:
                words = f"{kind} ({side})" if len(slots) > 1 else kind
                items += [Rectangle(Area(0, 4, 12, 12), role, "page"), words + "  "]
        if any(card.slots and card.box.nodes[-1].spec.numel > 1 for card in self.cards.values()):
            items += ["−max", _bar(np.linspace(-1, 1, 33)), "+max of each thumbnail"]
        return _in_a_row(items)

    def page(self) -> Scene:
        """Banners, the graph and the legend, one above the other."""
        graph, legend = self.graph(), self.legend()
        width = max(graph.width, legend.width, 520 if self.recording.notes else 0)
        marks: list[Mark] = []
        y = 0.0
        for part in [*(_banner(note, width) for note in self.recording.notes), graph, legend]:
            marks.append(Cluster(part.marks, shift=((width - part.width) / 2, y)))
            y += part.height
        return Scene(width, y, marks)


def _back_from_end(points: Sequence[Point], distance: float) -> Point:
    end = points[-1]
    before = next((p for p in reversed(points) if math.dist(p, end) > 1), (end[0] - 1, end[1]))
    share = distance / math.dist(before, end)
    return end[0] + share * (before[0] - end[0]), end[1] + share * (before[1] - end[1])


def _along(points: Sequence[Point], distance: float) -> Point:
    """The point of a curve that is this far from its start."""
    t = np.linspace(0, 1, 65)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    curve = np.vstack([weights @ points[i : i + 4] for i in range(0, len(points) - 1, 3)])
    x, y = curve[np.argmax(np.hypot(*(curve - points[0]).T) >= distance)]
    return float(x), float(y)


def _arrowhead(points: Sequence[Point], role: str) -> Arrowhead:
    (x, y), (base_x, base_y) = points[-1], _back_from_end(points, ARROW)
    across_x, across_y = 0.45 * (y - base_y), 0.45 * (base_x - x)
    corners = [(base_x + across_x, base_y + across_y), (base_x - across_x, base_y - across_y)]
    return Arrowhead([(x, y), *corners], role, f"{role}-arrow")


def _bar(values: Sequence[float] | np.ndarray) -> Pixels:
    return Pixels(Area(0, 5, 66, 10), theme.scale(np.array([values]), 1.0))


def _in_a_row(items: Sequence[str | Rectangle | Pixels]) -> Scene:
    marks: list[Mark] = []
    x = float(MARGIN)
    for item in items:
        if isinstance(item, str):
            marks.append(Text((x + text_width(item) / 2, 10), item, "muted", centred=True))
            x += text_width(item) + 4
        else:
            marks.append(Cluster([item], shift=(x, 0)))
            x += item.area.width + 4
    return Scene(x + MARGIN, 22 if items else 0, marks)


def _banner(note: str, width: float) -> Scene:
    per_character = text_width(note) / len(note)
    lines = textwrap.wrap(note, int(0.9 * (width - 4 * MARGIN) / per_character))
    height = 16 * len(lines) + 12
    marks: list[Mark] = [Rectangle(Area(MARGIN, 8, width - 2 * MARGIN, height), "line", "card", 6)]
    marks += [
        Text((2 * MARGIN, 22 + 16 * i), labels.printable(s, None)) for i, s in enumerate(lines)
    ]
    return Scene(width, height + 8, marks)
