"""A compiled call, a meta-op or a loop over time is one node. To find a mistake inside, put its
ops in its place."""

from typing import Any

from minidl import engine
from minidl.compiler.call import compiled, compiled_call
from minidl.compiler.fusion.meta_op import fused, run_parts
from minidl.compiler.graphs import tensors_of
from minidl.compiler.program import Program
from minidl.engine import Leaf, Node, Tensor, ancestors
from minidl.graph.recording import record
from minidl.graph.run import Run


def opened(loss: Tensor, loops: bool = False) -> Tensor:
    """A tensor with the history that `loss` would have had in eager code, to be replayed."""
    nodes = ancestors([loss.node])
    if not any(not isinstance(node, Leaf) and _hides_ops(node, loops) for node in nodes):
        return loss
    became: dict[Node, Node] = {}
    calls: dict[Node, list[Node]] = {}  # the outputs of each compiled call
    for node in nodes:
        inputs = node.inputs_in(became)
        if isinstance(node, Leaf) or node.op is not compiled or not _can_open(node):
            became[node] = _copy(node, inputs, loops)
            continue
        last = node.inputs[-1]  # the outputs of one call all end in the same `compiled_call`
        call = last if not isinstance(last, Leaf) and last.op is compiled_call else node
        if call not in calls:
            calls[call] = _as_traced(node.attrs["program"], inputs, node.attrs["seeds"])
        became[node] = calls[call][node.attrs["output"]]
    return engine.tensor_for(became[loss.node])


def unrolled(run: Run, loss: Node) -> Run:
    """A Run of one loss in which each repeat of a loop is there to be looked at."""
    value = run.values[loss]
    if (whole := opened(value, loops=True)) is value:
        return run
    inner, leaves = record(whole), {id(x): node for node, x in run.values.items()}
    for leaf, x in inner.originals.items():
        if (outer := leaves.get(id(x))) is not None:
            inner.names[leaf] = run.names[outer]
            inner.parameters |= {leaf} if outer in run.parameters else set()
    inner.is_replay = run.is_replay
    return inner


def _hides_ops(node: Node, loops: bool) -> bool:
    return node.op in (compiled, fused) or (loops and node.op.loops)


def _copy(node: Node, inputs: list[Any], loops: bool = False, **changes: Any) -> Node:
    if isinstance(node, Leaf) or node.op is compiled or not _hides_ops(node, loops):
        return node.copy(inputs, **changes)
    parts: Any = run_parts if node.op is fused else node.op.plain
    tensors = [engine.tensor_for(x) if isinstance(x, Node) else x for x in inputs]
    with engine.taping(), engine.in_place_of(node):
        result: Tensor = parts(*node.op.grouped(tensors), **node.attrs)
    return result.node


def _can_open(call: Node) -> bool:
    """Not if two calls could give one size two values, or if a learner's pass changed the draws."""
    program: Program = call.attrs["program"]
    nodes = program.traced.nodes
    draws = sum(node.op.random for node in nodes)
    return draws == len(program.random) and all(node.spec.is_known for node in nodes)


def _as_traced(program: Program, inputs: list[Node], seeds: tuple[int, ...]) -> list[Node]:
    """The outputs of a copy of the traced graph, on a call's arguments and then its parameters."""
    graph = program.traced
    became: dict[Node, Node] = dict(zip(graph.inputs, inputs, strict=False))
    given = dict(zip(map(id, program.leaves), inputs[len(graph.inputs) :], strict=False))
    for leaf, x in zip(graph.leaves, tensors_of(graph.leaves), strict=True):
        became[leaf] = given.get(id(x)) or leaf.copy()
    drawn = iter(seeds)
    for node in graph.nodes:
        attrs = node.attrs | {"seed": next(drawn)} if node.op.random else node.attrs
        became[node] = _copy(node, node.inputs_in(became), attrs=attrs)
    return [became[node] for node in graph.outputs]
