"""Common subexpressions: the same op on the same inputs is computed only once."""

from typing import Any

from minidl.compiler.rewriting import New, rewrite
from minidl.core.features.attributes import attribute_key
from minidl.engine import Node, Tensor
from minidl.graph.graph import Graph


def common_subexpressions(graph: Graph) -> Graph:
    first: dict[Any, Node] = {}

    def share(node: Node, new: New) -> Tensor | None:
        if node.op.random or not node.op.builtin:  # two draws look alike, and yours may draw
            return None
        # attribute_key tells 1 from 1.0 and 0.0 from -0.0, which Python's == does not.
        inputs = tuple(
            new(x).node if isinstance(x, Node) else attribute_key(x) for x in node.inputs
        )
        attrs = attribute_key(list(node.attrs.values()))
        try:
            earlier = first.setdefault(
                (node.op, inputs, attrs, node.spec, node.differentiable), node
            )
        except TypeError:  # an attribute that cannot be hashed
            return None
        return None if earlier is node else new(earlier)

    return rewrite(graph, share)
