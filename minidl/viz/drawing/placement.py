"""Graphviz decides where things go, and nothing else.

It is handed empty boxes of the right sizes. So it never sees a name, loads no font, and has
nothing to warn about. Lengths are pixels, with y running down.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeAlias

import graphviz

from minidl.viz.drawing.diagram import Box, Diagram, Edge
from minidl.viz.drawing.outline import Group

Point: TypeAlias = tuple[float, float]
Part: TypeAlias = Box | Edge | Group
_INCH, _SHORTEST_EDGE = 72, 22


class Area(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Layout(NamedTuple):
    width: float
    height: float
    areas: dict[Box | Group, Area]
    curves: dict[Edge, list[Point]]  # a start, then three points for each cubic piece
    labels: dict[Part, Point]  # the centres of the labels of edges and frames


def digraph(
    diagram: Diagram, attributes: Callable[[Part], dict[str, str]], flipped: Container[Edge] = ()
) -> graphviz.Digraph:
    """The diagram in DOT, with a cluster for each frame."""
    graph = graphviz.Digraph()
    ids = _ids(diagram)
    clusters = {
        frame: graphviz.Digraph(f"cluster{frame.number}", graph_attr=attributes(frame))
        for frame in diagram.frames
    }
    for box, name in ids.items():
        (clusters[box.frames[-1]] if box.frames else graph).node(name, **attributes(box))
    for frame in reversed(diagram.frames):  # inner ones first, since a subgraph is copied in
        outer = [group for group in diagram.outline.around(frame) if group in clusters]
        (clusters[outer[-1]] if outer else graph).subgraph(clusters[frame])
    for number, edge in enumerate(diagram.edges):
        ends = [ids[edge.source], ids[edge.target]]
        graph.edge(
            *(ends[::-1] if edge in flipped else ends), id=f"edge{number}", **attributes(edge)
        )
    return graph


def lay_out(diagram: Diagram, sizes: dict[Part, Point], sideways: bool, room: float) -> Layout:
    """Place every box. `sizes` also has the room that each label of an edge or frame needs.

    A sideways graph that is only a little wider than `room` gets shorter edges.
    """
    left, right = _beside(diagram)

    def attributes(part: Part) -> dict[str, str]:
        width, height = sizes.get(part, (0, 0))
        if isinstance(part, Box):
            return {"width": f"{width / _INCH:.3f}", "height": f"{height / _INCH:.3f}"}
        room = f'fixedsize="true" width="{width:.0f}" height="{height:.0f}"'
        found = {"label": f'<<table border="0" {room}><tr><td></td></tr></table>>'} if width else {}
        if not sideways and (part in left or part in right):
            return found | {"minlen": "0", "weight": "20"}
        if isinstance(part, Edge):  # a heavier edge is kept straighter
            return found | {"weight": "3" if part.source.role == "forward" else "1"}
        return found | {"labeljust": "l", "margin": "10"}

    flipped = set() if sideways else right  # within one rank, an edge runs rightwards
    graph = digraph(diagram, attributes, flipped)
    gap = 64 if diagram.ranks <= 5 else 33  # with room to spare, edges cross more clearly
    if sideways:
        _straddle(graph, diagram, left, right)
        graph.graph_attr.update(rankdir="LR", nodesep="0.15", ranksep=str(gap / _INCH))
    else:
        graph.graph_attr.update(rankdir="TB", nodesep="0.46", ranksep="0.4")
    if len(diagram.edges) > 100:  # settle for more crossings, or a dense graph takes minutes
        graph.graph_attr.update(nslimit="1", mclimit="0.1", splines="line")
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(dir="none")
    layout = _read(json.loads(_run_dot(graph)), diagram)
    tighter = gap - math.ceil((layout.width - room) / max(diagram.ranks - 1, 1))
    if sideways and _SHORTEST_EDGE <= tighter < gap:
        graph.graph_attr.update(ranksep=str(tighter / _INCH))
        layout = _read(json.loads(_run_dot(graph)), diagram)
    for edge in flipped:
        layout.curves[edge].reverse()
    return layout


def _beside(diagram: Diagram) -> tuple[set[Edge], set[Edge]]:
    """A weight goes to one side of its only reader, and a bias to the other: these edges."""
    readers = Counter(edge.source for edge in diagram.edges)
    downstream = {edge.target for edge in diagram.edges if edge.source.role == "forward"}
    own: dict[Box, list[Edge]] = defaultdict(list)
    for edge in diagram.edges:
        source, target = edge.source, edge.target
        # Data enters from the top, unless it joins on the way, as labels do.
        joins = source.role == "parameter" or (source.role == "input" and target in downstream)
        if joins and readers[source] == 1 and source.frames == target.frames:
            own[target].append(edge)
    return {edges[0] for edges in own.values()}, {edge for es in own.values() for edge in es[1:2]}


def _straddle(
    graph: graphviz.Digraph, diagram: Diagram, above: set[Edge], below: set[Edge]
) -> None:
    """Unseen edges within a rank keep the main path between a weight and a bias."""
    ids, rank = _ids(diagram), diagram.rank_of()
    weights = {edge.target: edge.source for edge in above}
    biases = {edge.target: edge.source for edge in below}
    for edge in diagram.edges:
        path, reader = edge.source, edge.target
        is_next_to = rank[path] + 1 == rank[reader] and path.frames == reader.frames
        if reader in biases and path.role == "forward" and is_next_to:
            for pair in ((weights[reader], path), (path, biases[reader])):
                graph.edge(*(ids[box] for box in pair), style="invis", minlen="0")
            del biases[reader]


def _ids(diagram: Diagram) -> dict[Box, str]:
    return {box: f"box{number}" for number, box in enumerate(diagram.boxes)}


def _run_dot(graph: graphviz.Digraph) -> bytes:
    try:
        import pygraphviz
    except ImportError as missing:
        try:
            return bytes(graph.pipe(format="json0"))
        except graphviz.ExecutableNotFound:
            raise ImportError(
                f"Drawing a graph needs Graphviz, and pygraphviz did not load ({missing}). Run "
                '`pip install "pygraphviz>=2.0.4"`, or install Graphviz so that `dot` is on PATH.'
            ) from None
    return bytes(pygraphviz.AGraph(string=graph.source).draw(format="json0", prog="dot"))


def _read(placed: dict[str, Any], diagram: Diagram) -> Layout:
    def numbers(text: str) -> list[float]:
        return [float(number) for number in text.split(",")]

    def point(text: str) -> Point:
        x, y = numbers(text)
        return x - left, top - y

    left, bottom, right, top = numbers(placed["bb"])
    layout = Layout(right - left, top - bottom, {}, {}, {})
    objects = {found["name"]: found for found in placed["objects"]}
    for box, name in _ids(diagram).items():
        found = objects[name]
        x, y = point(found["pos"])
        width, height = float(found["width"]) * _INCH, float(found["height"]) * _INCH
        layout.areas[box] = Area(x - width / 2, y - height / 2, width, height)
    for frame in diagram.frames:
        found = objects[f"cluster{frame.number}"]
        x0, y0, x1, y1 = numbers(found["bb"])
        layout.areas[frame] = Area(x0 - left, top - y1, x1 - x0, y1 - y0)
        layout.labels[frame] = point(found["lp"])
    for found in (found for found in placed.get("edges", ()) if "id" in found):
        edge = diagram.edges[int(found["id"].removeprefix("edge"))]
        layout.curves[edge] = [point(text) for text in found["pos"].split()]
        if "lp" in found:
            layout.labels[edge] = point(found["lp"])
    return layout
