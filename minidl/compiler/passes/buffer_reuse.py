"""Buffer reuse by liveness: a result is written over an input that nothing will read again.

Only memory made during the same run is ever reused, and never that of a result. So no call can
overwrite an argument, or anything that an earlier call returned or saved for backward.
"""

from minidl.compiler.codegen.blocks import runs_in_blocks
from minidl.compiler.codegen.kernels import ufunc_call
from minidl.compiler.fusion.grouping import is_reduction
from minidl.compiler.fusion.meta_op import fused, ops_of
from minidl.compiler.graphs import altered, memory_of, results
from minidl.engine import Leaf, Node
from minidl.graph.graph import Graph


def buffer_reuse(graph: Graph) -> Graph:
    """The same nodes, with `graph.overwrites`: for some of them, the input to write into."""
    owner, last = memory_of(graph), last_readers(graph)
    planned = altered(graph, graph.nodes)
    planned.overwrites = {}
    for node in filter(_can_write_in_place, graph.nodes):
        for x in node.parents:
            # Through another view, the node could read an element that it has already written.
            has_other_view = any(owner[y] is x and y is not x for y in node.parents)
            if last.get(x) is node and x.spec == node.spec and _is_ours(x) and not has_other_view:
                planned.overwrites[node] = x
                break
    return planned


def last_readers(graph: Graph) -> dict[Node, Node]:
    """For each piece of memory, the last node to read it. Results live on, and are left out."""
    owner = memory_of(graph)
    last = {owner[x]: node for node in graph.nodes for x in node.parents}
    for node in results(graph):
        last.pop(owner[node], None)
    return last


def _can_write_in_place(node: Node) -> bool:
    if not node.shape or any(x.spec.lod_level for x in node.parents):
        return False
    if node.op is fused:
        return runs_in_blocks(node) and not any(map(is_reduction, ops_of(node)))
    return ufunc_call(node.op) is not None


def _is_ours(x: Node) -> bool:
    """Whether x is certainly fresh memory. A learner's kernel may return an array that it keeps."""
    return not isinstance(x, Leaf) and (x.op.builtin or ufunc_call(x.op) is not None)
