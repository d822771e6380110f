"""Needless views: gradient rules are written for any shape, so many of their views do nothing.

A view costs almost no time, but it stands between ops that could otherwise fuse.
"""

from minidl.compiler.graphs import readers, runs
from minidl.compiler.rewriting import New, rewrite
from minidl.engine import Node, Tensor
from minidl.graph.graph import Graph
from minidl.ops.linalg import mmul


def needless_views(graph: Graph) -> Graph:
    read_by = readers(graph)

    def drop(node: Node, new: New) -> Tensor | None:
        if not runs(node, "reshape", "expand", "transpose"):
            return None
        x = node.inputs[0]
        if x.spec == node.spec and not runs(node, "transpose") and _cuts_no_gradient(node, new):
            same: Tensor = new(x)
            return same
        if _is_transposed_product(node) and read_by[x] == [node]:
            # (A B)' is B' A', which comes out row by row, as a weight's .grad must be laid out.
            a, b = map(new, x.inputs)
            flip_a, flip_b = not x.attrs["transpose_a"], not x.attrs["transpose_b"]
            return mmul(b, a, transpose_a=flip_b, transpose_b=flip_a)
        return None

    return rewrite(graph, drop)


def _cuts_no_gradient(node: Node, new: New) -> bool:
    return node.differentiable or not new(node.inputs[0]).requires_grad


def _is_transposed_product(node: Node) -> bool:
    product = node.inputs[0]
    return (
        runs(node, "transpose")
        and runs(product, "mmul")
        and product.differentiable == node.differentiable
        and node.attrs["axes"] == (1, 0)
        and all(x.spec.ndim == 2 and not x.spec.lod_level for x in product.inputs)
    )
