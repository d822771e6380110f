"""Pooling before ReLU: `max_pool(relu(x))` is `relu(max_pool(x))`, on a quarter of the elements.

ReLU never changes which of two numbers is larger. Where it makes a tie, at 0, no gradient passes.
"""

from minidl.compiler.graphs import readers, runs
from minidl.compiler.rewriting import New, rewrite
from minidl.engine import Node, Tensor
from minidl.graph.graph import Graph


def pool_before_relu(graph: Graph) -> Graph:
    read_by = readers(graph)

    def swap(pool: Node, new: New) -> Tensor | None:
        if not runs(pool, "max_pool2d") or not runs(relu := pool.inputs[0], "relu"):
            return None
        if read_by[relu] != [pool] or relu.differentiable != pool.differentiable:
            return None
        # A dilated window can lie wholly in the padding, and its -inf must stay.
        if pool.attrs["dilation"] != (1, 1):
            return None
        swapped: Tensor = relu.op(pool.op(new(relu.inputs[0]), **pool.attrs))
        return swapped

    return rewrite(graph, swap)
