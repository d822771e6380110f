"""Late broadcasting: `x.expand(n) * 2` becomes `(x * 2).expand(n)`, which multiplies only once.

The gradient of every sum and mean starts with such an expand.
"""

from minidl import engine
from minidl.compiler.codegen.kernels import ufunc_call
from minidl.compiler.graphs import readers, runs
from minidl.compiler.rewriting import New, rewrite
from minidl.engine import Node, Tensor, apply, rules
from minidl.graph.graph import Graph


def late_broadcast(graph: Graph) -> Graph:
    read_by = readers(graph)

    def postpone(node: Node, new: New) -> Tensor | None:
        if not _broadcasts_for_itself(node):
            return None
        expands = [x for x in node.parents if runs(new(x).node, "expand")]
        if not expands or any(x.differentiable != node.differentiable for x in expands):
            return None
        inputs = [
            engine.tensor_for(new(x).node.inputs[0]) if x in expands else new(x)
            for x in node.inputs
        ]
        small = apply(node.op, inputs, node.attrs)
        if small.spec == node.spec:
            return small
        # Only elementwise readers gain by it. The caller, above all, expects an ordinary array.
        is_inner = all(reader and reader.op.family.is_elementwise for reader in read_by[node])
        return small.expand(node.shape) if is_inner and small.dtype == node.dtype else None

    return rewrite(graph, postpone)


def _broadcasts_for_itself(node: Node) -> bool:
    is_plain = node.spec.is_known and not node.spec.lod_level and ufunc_call(node.op) is not None
    return is_plain and (
        len(node.inputs) == 1 or node.op.infer in (rules.broadcast, rules.comparison)
    )
