"""Fusion: each group of ops that can share one pass over memory becomes one meta-op."""

from minidl.compiler.fusion.grouping import find_groups
from minidl.compiler.fusion.meta_op import as_meta_op, fused, run_parts
from minidl.compiler.rewriting import New, rewrite
from minidl.engine import Node, Tensor
from minidl.graph.graph import Graph


def fusion(graph: Graph) -> Graph:
    graph = opened(graph)  # what md.fuse made may be part of a larger group
    groups = {group[-1]: group for group in find_groups(graph).groups if len(group) > 1}
    return rewrite(
        graph, lambda node, new: as_meta_op(groups[node], new) if node in groups else None
    )


def opened(graph: Graph) -> Graph:
    """The graph with each meta-op replaced by its parts."""
    return rewrite(graph, _open) if any(node.op is fused for node in graph.nodes) else graph


def _open(node: Node, new: New) -> Tensor | None:
    return run_parts([new(x) for x in node.inputs], **node.attrs) if node.op is fused else None
