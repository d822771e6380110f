"""A matrix product and its bias: `x @ W + b` becomes one `linear`, which adds b in place."""

from typing import Any

from minidl.compiler.graphs import readers, runs
from minidl.compiler.rewriting import New, rewrite
from minidl.engine import Node, Tensor
from minidl.graph.graph import Graph
from minidl.ops.layers.linear import linear


def matmul_bias(graph: Graph) -> Graph:
    read_by = readers(graph)

    def merge(node: Node, new: New) -> Tensor | None:
        if not runs(node, "add", "rowwise_add"):
            return None
        for product, bias in (node.inputs, node.inputs[::-1]):
            if _is_layer(product, bias, node) and read_by[product] == [node]:
                x, weight = map(new, product.inputs)
                # `linear` takes its weight as (outputs, inputs).
                return linear(x, weight if product.attrs["transpose_b"] else weight.T, new(bias))
        return None

    return rewrite(graph, merge)


def _is_layer(product: Any, bias: Any, total: Node) -> bool:
    """Whether `total` is rows times a matrix, plus one number for each column."""
    return (
        runs(product, "mmul")
        and isinstance(bias, Node)
        and bias is not product
        and not product.attrs["transpose_a"]
        and product.inputs[1].spec.ndim == 2
        and bias.shape == product.shape[-1:]
        and product.spec == total.spec
        and product.differentiable == total.differentiable
    )
