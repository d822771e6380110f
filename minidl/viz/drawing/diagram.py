"""Which boxes and edges a picture has, given the groups that are open. No geometry yet."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from minidl.engine import Leaf, Node
from minidl.viz.drawing.outline import Group, Item, Outline

# What a picture opens to unasked: about one screen.
ROOM_FOR_BOXES, ROOM_FOR_EDGES = 32, 64
# More leaves than this that feed the same boxes share a box: 10,000 inputs of a concat, say.
MOST_LEAVES_OF_AN_OP, MOST_LEAVES_OF_A_FOLD = 8, 4
# A leaf with more readers is drawn again beside each, as the weights of an opened loop are.
MOST_READERS = 5


@dataclass(eq=False)
class Box:
    """An op, a folded group, or what they read: one leaf, a bundle, or a result from outside."""

    role: Literal["forward", "parameter", "input"]
    nodes: list[Node]  # the box shows the value of the last
    frames: tuple[Group, ...]  # the open groups that it is drawn inside, outermost first
    fold: Group | None = None


@dataclass(eq=False)
class Edge:
    source: Box
    target: Box
    uses: list[tuple[Node, int]] = field(default_factory=list)  # (op, position of the input)


class Diagram:
    """The inside of `root`, with the groups in `opened` unfolded."""

    def __init__(self, outline: Outline, root: Group, opened: set[Group]) -> None:
        self.outline, self.root, self.opened = outline, root, opened
        self._passed: set[Node] = set()
        computed = list(self._computed())
        self.box_of = {node: box for box in computed for node in box.nodes}
        self._source_box: dict[tuple[Node, Box], Box] = {}  # by source and reader
        self.boxes = [*self._sources(), *computed]  # in running order
        self.frames = list(dict.fromkeys(frame for box in computed for frame in box.frames))
        self.edges = self._edges()
        for op in reversed(root.ops):  # what is passed through goes with the box that reads it
            for source in filter(self._passed.__contains__, op.parents):
                self.box_of[source] = self.box_of[op]

    def _computed(self) -> Iterator[Box]:
        stack: list[tuple[Item, tuple[Group, ...]]] = [(self.root, ())] if self.root.ops else []
        read = {source for op in self.root.ops for source in op.parents}
        while stack:
            item, frames = stack.pop()
            if isinstance(item, Group) and item in self.opened:
                is_framed = item.kind in ("layer", "loop") and len(item.ops) > 1
                frames += (item,) if is_framed and item is not self.root else ()
                stack += [(child, frames) for child in reversed(item.children)]
            elif isinstance(item, Group):
                yield Box("forward", sorted(item.ops, key=lambda x: x is item.result), frames, item)
            elif item in read and self.outline.is_passed_through(item):
                self._passed.add(item)
            else:
                yield Box("forward", [item], frames)

    def _reads(self) -> Iterator[tuple[Node, int, Node]]:
        """Each op that has a box, with the position and the origin of each of its inputs."""
        for op in self.root.ops:
            for position, source in enumerate(op.inputs if op not in self._passed else ()):
                while source in self._passed:
                    source = source.inputs[0]
                if isinstance(source, Node):
                    yield op, position, source

    def _sources(self) -> Iterator[Box]:
        run = self.outline.run
        readers: dict[Node, set[Box]] = defaultdict(set)
        if self.root is self.outline.top:  # an unused Input is drawn too
            readers |= {node: set() for node in run.nodes if isinstance(node, Leaf)}
        for op, _, source in self._reads():
            if source not in self.box_of:
                readers[source].add(self.box_of[op])

        alike: dict[tuple[frozenset[Box], bool], list[Node]] = defaultdict(list)
        for source, boxes in readers.items():
            owner = next(iter(boxes)).fold if len(boxes) == 1 else None
            if owner is None or source not in self.outline.state:  # a fold hides its own weights
                alike[frozenset(boxes), source in run.parameters].append(source)
        for (users, is_parameter), nodes in alike.items():
            most = MOST_LEAVES_OF_A_FOLD if any(b.fold for b in users) else MOST_LEAVES_OF_AN_OP
            bundles = [nodes] if len(nodes) > most else [[node] for node in nodes]
            ordered = sorted(users, key=lambda box: box.nodes[0].order)
            audiences = [[box] for box in ordered] if len(users) > MOST_READERS else [ordered]
            for bundle, audience in itertools.product(bundles, audiences):
                is_inside = len(audiences) > 1 or bundle[0] in self.outline.state
                frames = _shared_frames(audience) if is_inside else ()
                box = Box("parameter" if is_parameter else "input", bundle, frames)
                self._source_box |= dict.fromkeys(itertools.product(bundle, audience), box)
                yield box

    def _edges(self) -> list[Edge]:
        edges: dict[tuple[Box, Box, int], Edge] = {}
        for op, position, source in self._reads():
            target = self.box_of[op]
            box = self.box_of.get(source) or self._source_box.get((source, target))
            if box and box is not target:
                # x * x has two edges. To or from a box of many nodes, one stands for all.
                is_single = not target.fold and len(box.nodes) == 1 and len(op.inputs) <= 8
                key = (box, target, position if is_single else -1)
                edges.setdefault(key, Edge(box, target)).uses.append((op, position))
        return list(edges.values())

    @property
    def ranks(self) -> int:
        """The number of boxes on the longest path."""
        return max(self.rank_of().values())

    @property
    def rows(self) -> int:
        """About how many boxes stand side by side, at most. A frame takes the room of two."""
        rank = self.rank_of()
        readers = {edge.target for edge in self.edges}
        for edge in reversed(self.edges):  # what reads nothing waits just before its first reader
            if edge.source not in readers:
                rank[edge.source] = rank[edge.target] - 1
        framed = {rank[box] for box in self.boxes if box.frames}
        return max(Counter([*rank.values(), *framed, *framed]).values())

    @property
    def detours(self) -> int:
        """How often an edge passes a rank without stopping. This is what makes a layout slow."""
        rank = self.rank_of()
        inner = (edge for edge in self.edges if rank[edge.source] > 1)
        return sum(rank[edge.target] - rank[edge.source] - 1 for edge in inner)

    def rank_of(self) -> dict[Box, int]:
        rank = dict.fromkeys(self.boxes, 1)
        for edge in self.edges:  # they come in the running order of their targets
            rank[edge.target] = max(rank[edge.target], rank[edge.source] + 1)
        return rank


def _shared_frames(boxes: list[Box]) -> tuple[Group, ...]:
    levels = zip(*(box.frames for box in boxes), strict=False)
    return tuple(level[0] for level in levels if len(set(level)) == 1)


def opened_to_depth(outline: Outline, depth: int) -> set[Group]:
    """Depth 1 shows the outermost layers and loops, depth 2 what is in them, and so on."""
    level = {outline.top: 0}
    for group in outline.groups[1:]:
        parent = outline.parent[group]
        level[group] = level[parent] + (group.kind != "turns")
    return {group for group in outline.groups if level[group] < depth}


def _with_first_turn(group: Group) -> set[Group]:
    """A loop is only worth opening together with its first turn."""
    first = group.children[0]
    if group.kind == "loop" and isinstance(first, Group) and not first.result:
        return {group, first}
    return {group}


def opened_to_fit(
    outline: Outline, root: Group, ranks: int = 12, rows: int = ROOM_FOR_BOXES
) -> set[Group]:
    """Open as much as fits a screen, from the outside in. Groups that are alike open together."""

    def fits(groups: set[Group]) -> bool:
        if sum(len(group.children) - 1 for group in groups) >= ROOM_FOR_BOXES:
            return False  # known without building the diagram
        trial = Diagram(outline, root, groups)
        has_room = len(trial.boxes) <= ROOM_FOR_BOXES and len(trial.edges) <= ROOM_FOR_EDGES
        return has_room and trial.ranks <= ranks and trial.rows <= rows

    opened, refused = {root}, set[Group]()
    least = Diagram(outline, root, opened)
    ranks, rows = max(ranks, least.ranks), max(rows, least.rows)
    around = (group for op in root.ops[:100] for group in outline.around(op))
    everything = opened | {group for group in around if not group.result}
    if len(root.ops) <= ROOM_FOR_BOXES and fits(everything):
        return everything
    while True:
        inside = (c for g in opened for c in g.children if isinstance(c, Group))
        tried = opened | refused
        closed = [g for g in inside if not (g in tried or g.kind == "turns" or g.result)]
        if not closed:
            return opened
        largest = max(closed, key=lambda group: (len(group.ops), -group.number))
        alike = {g for g in closed if (g.kind, g.what) == (largest.kind, largest.what)}
        wanted = opened.union(*map(_with_first_turn, alike))
        if fits(wanted):
            opened = wanted
        elif largest.kind == "layer" and largest.ops == root.ops:
            opened.add(largest)  # one box for everything would show nothing
        else:
            refused |= alike
