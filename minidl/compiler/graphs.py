"""Small tools for reading a Graph and making an altered copy. No pass edits a graph in place."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from minidl.engine import Leaf, Node, Tensor, Update
from minidl.graph.graph import Graph
from minidl.graph.interpreter import unknown_names


class Constant(Tensor):
    """A tensor that only the compiler holds. Unlike a parameter, it will never change."""


def is_constant(x: Any) -> bool:
    return isinstance(x, Leaf) and isinstance(x.tensor, Constant)


def runs(x: Any, *op_names: str) -> bool:
    """Whether `x`, an input of some node, is the result of one of these ops."""
    return isinstance(x, Node) and not isinstance(x, Leaf) and x.op.name in op_names


def results(graph: Graph) -> list[Node]:
    """The nodes whose values leave the graph: its outputs, then the state that it stores."""
    return [*graph.outputs, *(update.node for update in graph.updates)]


def arguments(graph: Graph) -> list[Node]:
    """The nodes whose values come from outside on each run: its inputs, then its parameters."""
    return [*graph.inputs, *(leaf for leaf in graph.leaves if not is_constant(leaf))]


def tensors_of(leaves: Iterable[Node]) -> list[Tensor]:
    return [leaf.tensor for leaf in leaves if isinstance(leaf, Leaf) and leaf.tensor is not None]


def readers(graph: Graph) -> dict[Node, list[Node | None]]:
    """For each node, the nodes that read it, in running order. None is the graph's caller."""
    found: dict[Node, list[Node | None]] = {
        node: [] for node in (*graph.inputs, *graph.leaves, *graph.nodes)
    }
    for node in graph.nodes:
        for parent in dict.fromkeys(node.parents):
            found[parent].append(node)
    for node in results(graph):
        found[node].append(None)
    return found


def outputs_read_by(graph: Graph, chosen: Sequence[int]) -> dict[int, list[int]]:
    """For each chosen output, in running order, the nearest others that its gradient reaches."""
    index_of = {graph.outputs[index]: index for index in chosen}
    nearest: dict[Node, set[int]] = {}
    for node in graph.nodes:
        sources = [x for i in node.wanted if (x := node.inputs[i]) in nearest]
        nearest[node] = {
            i for x in sources for i in ([index_of[x]] if x in index_of else nearest[x])
        }
    place = {node: number for number, node in enumerate(graph.nodes)}
    in_order = sorted(chosen, key=lambda index: place.get(graph.outputs[index], -1))
    return {index: sorted(nearest.get(graph.outputs[index], ())) for index in in_order}


def size_sources(nodes: Iterable[Node]) -> dict[str, Node]:
    """For each size that depends on the data, the first node whose shape tells it."""
    sources: dict[str, Node] = {}
    for node in nodes:
        for size in node.shape:
            if name := getattr(size, "name", None):
                sources.setdefault(name, node)
    return sources


def sizes_needed(node: Node) -> set[str]:
    return unknown_names((*node.attrs.values(), node.assumes))


def memory_of(graph: Graph) -> dict[Node, Node]:
    """For each node, the one that owns its memory: itself, unless it is a view."""
    owners: dict[Node, Node] = {node: node for node in (*graph.inputs, *graph.leaves)}
    for node in graph.nodes:
        owners[node] = owners[node.inputs[0]] if node.op.view else node
    return owners


def bytes_of(node: Node) -> int:
    """The size of a node's value, or 0 if that depends on the data."""
    return int(node.spec.numel * node.dtype.itemsize) if node.spec.is_known else 0


def altered(
    graph: Graph,
    nodes: Sequence[Node],
    outputs: Sequence[Node] | None = None,
    updates: Sequence[Update] | None = None,
) -> Graph:
    """A graph with the same inputs and layers, but other nodes."""
    new = copy.copy(graph)
    vars(new).pop("overwrites", None)  # a buffer plan holds only for the nodes that it was made for
    vars(new).update(
        nodes=list(nodes),
        outputs=list(graph.outputs if outputs is None else outputs),
        updates=list(graph.updates if updates is None else updates),
    )
    inputs = set(graph.inputs)
    used = dict.fromkeys([*(parent for node in nodes for parent in node.parents), *results(new)])
    leaves = (node for node in used if isinstance(node, Leaf) and node not in inputs)
    new.leaves = sorted(leaves, key=lambda leaf: leaf.order)
    return new
