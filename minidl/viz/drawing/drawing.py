"""The object that md.draw returns: it shows itself, opens and closes groups, and saves."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from minidl.core.errors import ArgumentError
from minidl.graph.recording import record
from minidl.graph.run import Run
from minidl.serialization.writing import write_whole
from minidl.viz.drawing.diagram import Diagram, opened_to_depth, opened_to_fit
from minidl.viz.drawing.dot import to_dot
from minidl.viz.drawing.outline import Group, Outline
from minidl.viz.drawing.painter import Look, Painter
from minidl.viz.drawing.svg import to_svg
from minidl.viz.drawing.tint import Tint
from minidl.viz.lettering import counted
from minidl.viz.picture import as_image
from minidl.viz.widgets.still import WithStill

if TYPE_CHECKING:
    from minidl.viz.drawing.folding import FoldingWidget

MOST_OPS, MOST_BOXES, MOST_DETOURS = 20_000, 600, 5_000


def draw(
    target: Any,
    *inputs: Any,
    depth: int | None = None,
    tint: Mapping[Any, float] | None = None,
    unit: str = "",
    direction: Literal["LR", "TB"] | None = None,
    thumbnails: bool = True,
    legend: bool = True,
    buttons: bool = True,
    **keyword_inputs: Any,
) -> "Drawing":
    """Draw a Run, a tensor's history, a Graph, or a function or Module called on `inputs`.

    depth      how many levels of layers and loops to show. By default, what fits a screen.
    tint       numbers to shade the boxes by, each under a node's name or a layer's path.
    unit       what those numbers count, such as "ms".
    direction  "LR" for left to right, or "TB" for top to bottom. By default, what fits a page.
    thumbnails, legend, buttons  False leaves them out, as for a slide.
    """
    if direction not in (None, "LR", "TB"):
        raise ArgumentError(f'direction is "LR" or "TB", not {direction!r}.')
    if depth is not None and (type(depth) is not int or depth < 0):
        raise ArgumentError(f"depth is a whole number from 0 up, not {depth!r}.")
    if tint is not None and not isinstance(tint, Mapping):
        raise ArgumentError(f"tint is a dict of numbers by name, not a {type(tint).__name__}.")
    run = recorded(target, inputs, keyword_inputs)
    shading = None if tint is None else Tint(run, tint, unit)
    return Drawing(run, depth, shading, Look(direction, thumbnails, legend, buttons))


def recorded(
    target: Any, inputs: tuple[Any, ...], keyword_inputs: Mapping[str, Any] | None = None
) -> Run:
    return record(target, *inputs, most_ops=MOST_OPS, **(keyword_inputs or {}))


class Drawing(WithStill):
    """A picture of a graph. `.svg` is the picture, and `.source` is the same graph in DOT."""

    def __init__(
        self, run: Run, depth: int | None, tint: Tint | None, look: Look | None = None
    ) -> None:
        self._outline, self._tint, self._look = Outline(run), tint, look or Look()
        self._widget: FoldingWidget | None = None
        top = self._outline.top
        if depth is None:
            self._paint(Diagram(self._outline, top, opened_to_fit(self._outline, top)))
        else:
            self._open(opened_to_depth(self._outline, depth))

    def _open(self, groups: set[Group]) -> None:
        diagram = Diagram(self._outline, self._outline.top, groups)
        advice = "Use a smaller depth, and click only the parts that you want to see."
        if (count := len(diagram.boxes)) > MOST_BOXES:
            raise ArgumentError(
                f"That makes {count:,} boxes, and a drawing takes up to {MOST_BOXES}. {advice}"
            )
        if diagram.detours > MOST_DETOURS:
            raise ArgumentError(f"That makes too many long edges to lay out. {advice}")
        self._paint(diagram)

    def _paint(self, diagram: Diagram) -> None:
        self._painter = Painter(diagram, tint=self._tint, look=self._look)
        self._sketch = self._painter.page()
        if self._widget is not None:
            self._widget.picture = to_svg(self._sketch)

    def _toggle(self, number: int) -> None:
        group, opened = self._outline.groups[number], self._painter.diagram.opened
        if group in opened:
            self._open({g for g in opened - {group} if group not in self._outline.around(g)})
            return
        # A loop opens together with its first turn.
        firsts = {g for g in group.children[:1] if isinstance(g, Group) and g.kind == "turn"}
        self._open(opened | {group} | (firsts if group.kind == "loop" else set()))

    @property
    def svg(self) -> str:
        return to_svg(self._sketch, alone=True)

    @property
    def source(self) -> str:
        return to_dot(self._painter)

    @property
    def html(self) -> str:
        """An image, which even an untrusted notebook shows."""
        return as_image(self.svg, self._summary())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the drawing to a file, in the format of its suffix: .svg, .png, .pdf or .dot."""
        match Path(path).suffix.lower():
            case ".svg":
                content = self.svg.encode()
            case ".dot" | ".gv":
                content = self.source.encode()
            case ".png" | ".pdf" as suffix:
                from minidl.viz.raster import painted  # loads matplotlib

                content = painted(self.svg, suffix[1:])
            case _:
                raise ArgumentError(
                    f"A drawing saves as .svg, .png, .pdf or .dot, not as {str(path)!r}."
                )
        write_whole(path, content)

    def _summary(self) -> str:
        return f"A graph of {counted(len(self._outline.top.ops), 'op')}"

    def __repr__(self) -> str:
        diagram, cards = self._painter.diagram, self._painter.cards
        lines = [f"{self._summary()}. To see it outside a notebook: .save('graph.svg')"]
        lines += self._outline.run.notes
        for box, card in cards.items():
            sources = (cards[edge.source] for edge in diagram.edges if edge.target is box)
            reads = ", ".join(source.name or source.label.title for source in sources)
            parts = [card.label.title, card.label.shape, *card.notes, reads and f"<- {reads}"]
            lines.append("  " + "  ".join(part for part in parts if part))
        return "\n".join(lines)

    def _still(self) -> str:
        return self.html

    def _live(self) -> "tuple[FoldingWidget, str] | None":
        diagram = self._painter.diagram
        if not self._look.buttons or not (diagram.frames or any(b.fold for b in diagram.boxes)):
            return None  # nothing to click
        from minidl.viz.drawing.folding import FoldingWidget  # loads ipywidgets

        self._widget = self._widget or FoldingWidget(self._toggle, picture=to_svg(self._sketch))
        return self._widget, "open and close its layers"
