"""A diagram laid out and turned into marks, with its banners and its legend."""

import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from minidl.engine import Array
from minidl.viz import theme
from minidl.viz.drawing import labels
from minidl.viz.drawing.card import STRONGEST_TINT, Card, Shade, toggle
from minidl.viz.drawing.curves import ARROW, along, arrowhead, back_from_end, nearest
from minidl.viz.drawing.diagram import Box, Diagram, Edge
from minidl.viz.drawing.outline import Group
from minidl.viz.drawing.placement import Area, Layout, Part, Point, lay_out
from minidl.viz.drawing.svg import bezier, cluster, pixels, rectangle, text_line
from minidl.viz.drawing.timing import Timing
from minidl.viz.drawing.tint import Tint
from minidl.viz.lettering import name_text, text_width
from minidl.viz.picture import Sketch, beside, stacked

MARGIN = 12
PAGE_WIDTH = 820  # of an output in JupyterLab, at 1280 pixels with the file list open
STAGE_HEIGHT = 290  # beyond which stepper.css scrolls
_NOTHING = Sketch("", 0, 0)


class Look(NamedTuple):
    """Which way a picture runs, if that is not left to its size, and the parts that it has."""

    direction: Literal["LR", "TB"] | None = None
    thumbnails: bool = True
    legend: bool = True
    buttons: bool = True


class Painter:
    """With `timing`, marks say at which steps they apply, and the graph always runs sideways."""

    def __init__(
        self,
        diagram: Diagram,
        timing: Timing | None = None,
        tint: Tint | None = None,
        look: Look | None = None,
    ) -> None:
        self.diagram, self.timing, self.tint, self.look = diagram, timing, tint, look or Look()
        self.run = diagram.outline.run
        amounts = {box: tint.of(box) for box in diagram.boxes} if tint else {}
        self.largest = max((amount or 0 for amount in amounts.values()), default=0)
        self.cards = {
            box: Card(
                box, diagram.outline, timing, self._shade(amounts.get(box)), self.look.thumbnails
            )
            for box in diagram.boxes
        }
        self.sideways = self.look.direction != "TB"
        self._flat = set() if self.sideways else set(diagram.boxes)  # with thumbnails at the side
        self.layout = self._lay_out(self.sideways, self._flat)
        if timing and self.layout.height + 2 * MARGIN > STAGE_HEIGHT:
            self._flat = {box for box in diagram.boxes if box.role != "forward"}
            self.layout = self._lay_out(self.sideways, self._flat)
        if timing is None and self.look.direction is None and self.layout.width > PAGE_WIDTH:
            upright = self._lay_out(sideways=False, flat=set(diagram.boxes))
            if upright.width < self.layout.width:
                self.sideways, self._flat, self.layout = False, set(diagram.boxes), upright

    def _shade(self, amount: float | None) -> Shade | None:
        if self.tint is None:
            return None
        text = "" if amount is None else name_text(self.tint.text(amount))
        return Shade((amount or 0) / (self.largest or 1), text)

    def _lay_out(self, sideways: bool, flat: set[Box]) -> Layout:
        sizes: dict[Part, Point] = {box: c.size(box not in flat) for box, c in self.cards.items()}
        for edge in self.diagram.edges:
            if mark := labels.broadcast_mark(edge):
                sizes[edge] = (text_width(mark) + 4, 16)
        for frame in self.diagram.frames:
            label = labels.group_label(frame)
            sizes[frame] = (text_width(label.rest, bold=label.name) + 8, 14)
        return lay_out(self.diagram, sizes, sideways, PAGE_WIDTH - 2 * MARGIN - 2)

    def graph(self) -> Sketch:
        marks = [
            *map(self._frame, self.diagram.frames),
            *map(self._edge, self.diagram.edges),
            *map(self._frame_title, self.diagram.frames),  # over any edge that crosses it
            *map(self._box, self.diagram.boxes),
        ]
        width, height = self.layout.width + 2 * MARGIN, self.layout.height + 2 * MARGIN
        return Sketch(cluster(marks, shift=(MARGIN, MARGIN)), width, height)

    def _box(self, box: Box) -> str:
        area, is_tall = self.layout.areas[box], box not in self._flat
        return self.cards[box].mark(area, is_tall, self.look.buttons)

    def _frame(self, frame: Group) -> str:
        border = rectangle(self.layout.areas[frame], "line", "card", 8)
        return cluster([border], "md-frame", self.timing.spans(frame.ops) if self.timing else {})

    def _frame_title(self, frame: Group) -> str:
        (x, y, width, _), label = self.layout.areas[frame], labels.group_label(frame)
        backing = Area(x + 6, y + 4, text_width(label.rest, bold=label.name), 14)
        title = text_line((x + 8, y + 11), label.rest, "muted", bold=label.name)
        closer = (
            [] if self.timing or not self.look.buttons else [toggle((x + width - 3, y + 2), "−")]
        )
        return cluster(
            [rectangle(backing, None, "card"), title, *closer], "", {"group": frame.number}
        )

    def _edge(self, edge: Edge) -> str:
        points = self.layout.curves[edge]
        grads = self.run.grads
        carries_gradient = any(op in grads and position in op.wanted for op, position in edge.uses)
        line = [*points[:-1], back_from_end(points, ARROW / 2)]  # or it would blunt the arrow
        heads = [arrowhead(points, "forward")]
        if carries_gradient:
            line[0] = back_from_end(points[::-1], ARROW / 2)
            heads.append(arrowhead(points[::-1], "backward"))
        marks = [bezier(line, "forward"), *heads]
        if edge in self.layout.labels:
            # Graphviz leaves it above its edge, where it could be taken for the next one's.
            at = self.layout.labels[edge]
            at = nearest(points, at) if self.sideways else at
            marks += _on_edge(edge, at, labels.broadcast_mark(edge), "text")
        if number := labels.operand_mark(edge):
            marks += _on_edge(edge, along(points[::-1], ARROW + 7), number, "muted")
        return cluster(marks, "md-edge", self._steps_of(edge))

    def _steps_of(self, edge: Edge) -> dict[str, object]:
        if self.timing is None:
            return {}
        computed, handoff = self.timing.computed, self.timing.handoff
        used = sorted({computed[op] for op, _ in edge.uses if op in computed})
        returned = sorted(handoff[use] for use in edge.uses if use in handoff)
        return {"used": " ".join(map(str, used)), "returned": " ".join(map(str, returned))}

    def legend(self) -> Sketch:
        """One line that says what the colours and the numbers on edges mean."""
        if self.tint:
            shades = np.linspace(0, STRONGEST_TINT, 32)
            return _in_a_row(["0", _bar(shades), name_text(self.tint.text(self.largest))])
        slots = {kind for card in self.cards.values() for kind in card.slots}
        is_numbered = any(map(labels.operand_mark, self.diagram.edges))
        items: list[str | Sketch] = ["1, 2: operand order  "] if is_numbered else []
        for kind, role, side in (("value", "forward", "left"), ("gradient", "backward", "right")):
            if kind in slots:
                words = f"{kind} ({side})" if len(slots) > 1 and not self.timing else kind
                items += [Sketch(rectangle(Area(0, 4, 12, 12), role, "page"), 12, 22), words + "  "]
        if any(card.slots and card.box.nodes[-1].spec.numel > 1 for card in self.cards.values()):
            items += [
                "−max",
                _bar(np.linspace(-1, 1, 33)),
                "+max" if self.timing else "+max of each thumbnail",
            ]
        return _in_a_row(items)

    def page(self) -> Sketch:
        """Banners, the graph and the legend, one above the other."""
        graph, legend = self.graph(), self.legend() if self.look.legend else _NOTHING
        width = max(graph.width, legend.width, 520)
        return stacked([*(_banner(note, width) for note in self.run.notes), graph, legend])


def _on_edge(edge: Edge, at: Point, words: str, colour: str) -> list[str]:
    """Words on a patch of the background, so that the line does not strike them out."""
    (x, y), width = at, text_width(words) + 4
    background = "card" if edge.target.frames else "page"
    patch = rectangle(Area(x - width / 2, y - 6, width, 12), None, background, 6)
    return [patch, text_line(at, words, colour, centred=True)]


def _bar(values: Array) -> Sketch:
    return Sketch(pixels(Area(0, 5, 66, 10), theme.scale(values[None], 1.0)), 66, 22)


def _in_a_row(items: Sequence[str | Sketch]) -> Sketch:
    def words(text: str) -> Sketch:
        width = text_width(text)
        return Sketch(text_line((width / 2, 10), text, "muted", centred=True), width, 22)

    row = beside([words(x) if isinstance(x, str) else x for x in items], 4) if items else _NOTHING
    return row.padded(MARGIN, right=MARGIN + 4)


def _banner(note: str, width: float) -> Sketch:
    per_character = text_width(note) / len(note)
    lines = textwrap.wrap(note, int(0.9 * (width - 4 * MARGIN) / per_character))
    height = 16 * len(lines) + 12
    marks = [rectangle(Area(MARGIN, 8, width - 2 * MARGIN, height), "line", "card", 6)]
    marks += [text_line((2 * MARGIN, 22 + 16 * i), name_text(s, None)) for i, s in enumerate(lines)]
    return Sketch("".join(marks), width, height + 8)
