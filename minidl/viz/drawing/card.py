"""The face of one box: its name, its shape, and thumbnails of its value and its gradient."""

from typing import NamedTuple

import numpy as np

from minidl.engine import Node
from minidl.graph.run import Run
from minidl.viz import theme
from minidl.viz.drawing.diagram import Box
from minidl.viz.drawing.labels import box_label
from minidl.viz.drawing.outline import Outline
from minidl.viz.drawing.placement import Area, Point
from minidl.viz.drawing.svg import cluster, rectangle, text_line
from minidl.viz.drawing.thumbnail import Thumbnail, thumbnail
from minidl.viz.drawing.timing import Timing
from minidl.viz.lettering import name_text, text_width

PADDING, GAP, LINE, TITLE_SIZE, WIDEST_TITLE = 7, 4, 15, 13, 100
TINT, STRONGEST_TINT = theme.hex_of(theme.scale(np.ones(1))[0]), 0.75
MOST_RUNNING_SUMS = 64  # a tensor with more uses shows its gradient once that is complete


class Shade(NamedTuple):
    share: float  # of the largest amount in the picture
    text: str


class Version(NamedTuple):
    """A thumbnail, and the steps during which it is true."""

    thumbnail: Thumbnail
    steps: dict[str, object]


class Card:
    """Without `timing`, a card shows the end of the run. A `shade` replaces its thumbnails."""

    def __init__(
        self,
        box: Box,
        outline: Outline,
        timing: Timing | None,
        shade: Shade | None,
        thumbnails: bool = True,
    ) -> None:
        self.box, self.timing, self.shade = box, timing, shade
        self.label, run = box_label(box, outline.names), outline.run
        is_many = box.fold.times > 1 if box.fold else len(box.nodes) > 1
        self._stack = 6 if is_many else 0  # how far the cards behind it stick out
        node = box.nodes[-1]
        self.name = name_text(box.fold.name if box.fold else run.names[node].text)
        # A box from outside the picture has its value from the start.
        self._once_computed: dict[str, object] = {}
        if timing and box.role == "forward" and node in timing.computed:
            self._once_computed = {"from": timing.computed[node]}
        self.slots: dict[str, list[Version]] = {}
        value = run.values[node]
        has_room = thumbnails and self.label.shape and not shade
        if has_room and not value.is_symbolic and value.spec.numel:
            self.slots["value"] = [Version(thumbnail(value, "forward"), self._once_computed)]
            if node in run.grads:
                self.slots["gradient"] = self._gradients(node, run)

    def _gradients(self, node: Node, run: Run) -> list[Version]:
        if self.timing is None:
            return [Version(thumbnail(run.grads[node], "backward"), {})]
        sums = self.timing.receives[node]
        sums = sums if len(sums) <= MOST_RUNNING_SUMS else sums[-1:]
        ends: list[dict[str, object]] = [{"until": index} for index, _ in sums[1:]]
        return [
            Version(thumbnail(total, "backward"), end | {"from": index})
            for (index, total), end in zip(sums, [*ends, {}], strict=True)
        ]

    @property
    def notes(self) -> list[str]:
        return [note for note in (self.label.detail, self.shade and self.shade.text) if note]

    def _title(self, tall: bool) -> list[tuple[str, str]]:
        """Its lines, each a bold and a plain part. In a row of cards, width is what is scarce."""
        name, rest = self.label.name, self.label.rest
        if tall and name and rest and text_width(rest, TITLE_SIZE, name) > WIDEST_TITLE:
            return [(name, ""), ("", rest.lstrip(": "))]
        return [(name, rest)]

    def _text_size(self, tall: bool) -> Point:
        widths = [text_width(rest, TITLE_SIZE, name) for name, rest in self._title(tall)]
        widths += [text_width(line) for line in (self.label.shape, *self.notes) if line]
        return max(widths), LINE * len(widths)

    def _slot_sizes(self) -> list[Point]:
        sizes = [[v.thumbnail.size for v in versions] for versions in self.slots.values()]
        return [max(versions) for versions in sizes]

    def _thumbnails_size(self) -> Point:
        sizes = self._slot_sizes()
        return sum(w + GAP for w, _ in sizes), max((h + GAP for _, h in sizes), default=0)

    def size(self, tall: bool) -> Point:
        """A tall card has its thumbnails under its text, and a flat one beside it."""
        (text_w, text_h), (thumbs_w, thumbs_h) = self._text_size(tall), self._thumbnails_size()
        around = 2 * PADDING + self._stack
        if tall:
            return max(text_w, thumbs_w, 30) + around, text_h + thumbs_h + around - 2
        return text_w + thumbs_w + around + 6, max(text_h, thumbs_h - GAP) + around - 4

    def mark(self, area: Area, tall: bool, buttons: bool = True) -> str:
        (text_w, text_h), (thumbs_w, thumbs_h) = self._text_size(tall), self._thumbnails_size()
        width, height = area.width - self._stack, area.height - self._stack
        if tall:
            text_at: Point = (width / 2, PADDING - 2)
            thumbs_at = ((width - thumbs_w + GAP) / 2, height - PADDING - (thumbs_h - GAP) / 2)
        else:
            text_at = (PADDING + text_w / 2, (height - text_h) / 2)
            thumbs_at = (width - PADDING - thumbs_w + GAP - 2, height / 2)
        marks = [
            *self._body(width, height),
            *self._lines(*text_at, tall),
            *self._thumbnails(*thumbs_at),
        ]
        marks += self._badges()
        tooltip = self.label.title
        if self.box.fold and buttons:
            marks.append(toggle((width - 3, 2), "+"))
            tooltip += "\nClick + to open it."
        data: dict[str, object] = {"name": self.name}
        if self.timing:
            is_computed = self.box.role == "forward"
            data |= (self.timing.spans if is_computed else self.timing.visits)(self.box.nodes)
        if self.box.fold:
            data["group"] = self.box.fold.number
        css = "md-box md-fold" if self.box.fold else "md-box"
        return cluster(marks, css, data, tooltip, (area.x, area.y))

    def _body(self, width: float, height: float) -> list[str]:
        role, whole = self.box.role, Area(0, 0, width, height)
        behind = [whole._replace(x=shift, y=shift) for shift in range(self._stack, 0, -3)]
        marks = [rectangle(area, role, f"{role}-fill", 10) for area in behind]
        marks.append(
            rectangle(whole, role, "page" if self.shade else f"{role}-fill", 10, 1, "body")
        )
        if self.shade:
            marks.append(rectangle(whole, None, TINT, 10, STRONGEST_TINT * self.shade.share))
        return marks

    def _lines(self, x: float, top: float, tall: bool) -> list[str]:
        label, y = self.label, top - LINE / 2
        marks: list[str] = []
        for name, rest in self._title(tall):
            y += LINE
            marks.append(text_line((x, y), rest, "text", TITLE_SIZE, True, name))
        colour = "text" if self.shade else "muted"
        if label.shape:
            y += LINE
            shape = text_line((x, y), label.shape, colour, centred=True)
            marks.append(cluster([shape], "shape", self._once_computed))
        for row, note in enumerate(self.notes, 1):
            marks.append(text_line((x, y + row * LINE), note, colour, centred=True))
        return marks

    def _thumbnails(self, x: float, middle: float) -> list[str]:
        marks: list[str] = []
        for (kind, versions), (width, _) in zip(
            self.slots.items(), self._slot_sizes(), strict=True
        ):
            for small, steps in versions:
                shift = (x + (width - small.size[0]) / 2, middle - small.size[1] / 2)
                marks.append(cluster(small.marks, kind, steps, f"{kind}: {small.summary}", shift))
            x += width + GAP
        return marks

    def _badges(self) -> list[str]:
        marks: list[str] = []
        versions = (version for versions in self.slots.values() for version in versions)
        if first := next((version for version in versions if version.thumbnail.has_nan), None):
            pill = rectangle(Area(-4, -10, 34, 15), "error", "error-fill", 7)
            since = {name: index for name, index in first.steps.items() if name == "from"}
            marks.append(
                cluster([pill, text_line((13, -2.5), "NaN", "error", centred=True)], "", since)
            )
        return marks


def toggle(centre: Point, sign: str) -> str:
    disc = rectangle(Area(-7, -7, 14, 14), "forward", "page", 7)
    return cluster([disc, text_line((0, 0), "", "forward", 13, True, sign)], "toggle", shift=centre)
