"""A diagram as DOT, for Graphviz and other tools. It has names and shapes, but no thumbnails."""

import graphviz

from minidl.viz import theme
from minidl.viz.drawing import labels
from minidl.viz.drawing.diagram import Box, Edge
from minidl.viz.drawing.painter import Painter
from minidl.viz.drawing.placement import Part, digraph


def to_dot(painter: Painter) -> str:
    def attributes(part: Part) -> dict[str, str]:
        if isinstance(part, Box):
            card = painter.cards[part]
            lines = [card.label.title, card.label.shape, *card.notes]
            line, fill = theme.LIGHT[part.role], theme.LIGHT[f"{part.role}-fill"]
            return {"label": _label(*lines), "color": line, "fillcolor": fill}
        if isinstance(part, Edge):
            marks = {"label": labels.broadcast_mark(part), "headlabel": labels.operand_mark(part)}
            return {name: _label(mark) for name, mark in marks.items() if mark}
        return {"label": _label(labels.group_label(part).title), "color": theme.LIGHT["line"]}

    graph = digraph(painter.diagram, attributes)
    graph.graph_attr.update(rankdir="LR" if painter.sideways else "TB", fontname="Helvetica")
    if notes := painter.run.notes:
        graph.graph_attr.update(label=_label(*notes), labelloc="t")
    graph.node_attr.update(shape="box", style="rounded,filled", fontname="Helvetica")
    graph.edge_attr.update(color=theme.LIGHT["forward"], fontname="Helvetica")
    return str(graph.source)


def _label(*lines: str) -> str:
    """Graphviz gives a meaning to backslashes, to &entities; and to <a label in brackets>."""
    escaped = (graphviz.escape(line.replace("&", "&amp;")) for line in lines if line)
    label: str = graphviz.nohtml(r"\n".join(escaped))
    return label
