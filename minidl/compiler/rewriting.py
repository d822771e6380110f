"""Writing a pass: say what should replace a node, and `rewrite` builds the new graph."""

from collections.abc import Callable
from typing import Any, TypeAlias

from minidl import engine
from minidl.compiler.graphs import altered
from minidl.compiler.passes.dead_code import dead_code
from minidl.core.errors import ArgumentError
from minidl.engine import Node, Tensor, Update
from minidl.graph.graph import Graph
from minidl.graph.naming import Unique

New: TypeAlias = Callable[[Any], Any]


def rewrite(graph: Graph, rule: Callable[[Node, New], Tensor | None]) -> Graph:
    """A copy of `graph` in which `rule` has had its say about each node, in running order.

    `rule(node, new)` returns None to keep the node, or else a tensor to use in its place. It makes
    that with ordinary ops: `new(x)` is the tensor for any earlier node x. Whatever is left unused
    is dropped.

    >>> def minus_minus(node, new):
    ...     if md.compiler.runs(node, "neg") and md.compiler.runs(node.inputs[0], "neg"):
    ...         return new(node.inputs[0].inputs[0])
    >>> graph = md.trace(lambda x: (-(-x)).exp(), md.ones(3))
    >>> [node.op.name for node in md.compiler.rewrite(graph, minus_minus).nodes]
    ['exp']
    """
    became: dict[Node, Node] = {node: node for node in (*graph.inputs, *graph.leaves)}
    unique = Unique(str(node.name) for node in (*became, *graph.nodes))

    def new(x: Any) -> Any:
        return engine.tensor_for(became[x]) if isinstance(x, Node) else x

    with engine.taping(expanding=False, differentiating=None) as tape:
        for node in graph.nodes:
            start = len(tape.nodes)
            with engine.in_place_of(node):
                replacement = rule(node, new)
            if replacement is None:
                became[node] = node.copy(node.inputs_in(became))
                tape.nodes.append(became[node])
            else:
                became[node] = _checked(replacement, node).node
                engine.annotate(became[node], name=became[node].name or node.name)
            for made in tape.nodes[start:]:
                engine.hand_to_graph(made, made.name or unique(made.op.name), node.gradient_of)
    updates = [Update(buffer, became[node]) for buffer, node in graph.updates]
    result = dead_code(altered(graph, tape.nodes, [became[x] for x in graph.outputs], updates))
    for leaf in result.leaves:
        engine.annotate(leaf, name=leaf.name or unique("constant"))
    return result


def _checked(replacement: Any, node: Node) -> Tensor:
    if not isinstance(replacement, Tensor):
        raise ArgumentError(
            f"A rule must return a tensor or None, not a {type(replacement).__name__}. "
            "For an earlier node x, return new(x)."
        )
    if replacement.spec != node.spec:
        raise ArgumentError(
            f"{node.name} is {node.spec}, so a tensor that is {replacement.spec} cannot replace it."
        )
    return replacement
