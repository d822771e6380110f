"""Constant folding: what would come out the same on every run is computed once, now.

The op's own kernel does the computing, so NaN, inf, -0.0 and dtypes are as in eager code. There is
no algebra here: `x * 0` is not 0 if x is inf, and `x + 0` is not x if x is -0.0.
"""

from typing import Any

from minidl import engine
from minidl.compiler.graphs import Constant, bytes_of, is_constant
from minidl.compiler.rewriting import New, rewrite
from minidl.engine import Node, Tensor, apply, array_of, using, wrap
from minidl.graph.graph import Graph

MOST_BYTES = 4 << 20  # a constant is kept as long as its program, so a large one is made each run


def constant_folding(graph: Graph) -> Graph:
    return rewrite(graph, _fold)


def _fold(node: Node, new: New) -> Tensor | None:
    if (
        node.op.random
        or not node.op.builtin  # a learner's kernel may read a global that changes later
        or node.has_runtime_attrs
        or not node.spec.is_known
        or bytes_of(node) > MOST_BYTES
    ):
        return None
    if not all(is_constant(new(parent).node) for parent in node.parents):
        return None
    values: list[Any] = [new(x).node.tensor if isinstance(x, Node) else x for x in node.inputs]
    with using(tape=None, grad_enabled=False, observers=()):
        value = apply(node.op, values, node.attrs)
    return wrap(array_of(value), value.spec, engine.lod_of(value), kind=Constant)
