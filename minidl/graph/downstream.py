"""Looking forwards in a graph. A node knows only what it read, so this takes a list of nodes."""

from collections.abc import Iterable

from minidl.engine import Node


def descendants(starts: Iterable[Node], nodes: Iterable[Node]) -> set[Node]:
    """The starts, and all that is computed from them. `nodes` are in running order."""
    found = set(starts)
    for node in nodes:
        if not found.isdisjoint(node.parents):
            found.add(node)
    return found
