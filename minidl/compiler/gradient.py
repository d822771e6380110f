"""The gradient program: the engine's own backward walk, run without data and kept as a Graph.

Its inputs are the gradients of the outputs, and then the forward values that the rules asked for.
Those are all that a call has to save.
"""

from collections.abc import Sequence
from typing import NamedTuple

from minidl.compiler.graphs import altered, arguments, handle, size_sources
from minidl.core.autodiff import walk
from minidl.core.errors import GradientError
from minidl.core.node import Node
from minidl.core.state import Tape, using
from minidl.graph.graph import Graph, Traced
from minidl.graph.input import Input
from minidl.graph.naming import Unique


class Gradient(NamedTuple):
    graph: Graph
    reads: dict[Node, Node]  # for each input after the gradients, the forward node that gives it
    targets: list[Node]  # for each output, the forward graph's argument that it is the gradient of


def gradient_program(
    forward: Graph, outputs: Sequence[int], wanted: Sequence[Node]
) -> Gradient | None:
    """From gradients for these outputs to the wanted arguments. None if none of them gets one."""
    given = arguments(forward)
    unique = Unique(str(node.name) for node in (*forward.inputs, *forward.leaves, *forward.nodes))
    ends = [forward.outputs[index] for index in outputs]
    seeds = [Input.like(end.spec, unique(f"{end.name}@GRAD")) for end in ends]
    stand_ins = {node: Input.like(node.spec, node.name) for node in (*given, *forward.nodes)}
    # These nodes are made now, to be older than any reader.
    leaves = {node: x.node for node, x in stand_ins.items()}
    starts = [seed.node for seed in seeds]
    twins, tape = _ready_to_walk(forward), Tape(symbolic=True)
    with using(tape=tape, layer=None, expanding=True):
        start = [(twins[end], seed) for end, seed in zip(ends, map(handle, starts), strict=True)]
        found = walk(start, {twins[node] for node in wanted})
    targets = [node for node in wanted if twins[node] in found]
    if not targets:
        return None

    # Cut the new nodes loose from the forward ones, which will have run in another function.
    cut = {twins[node]: leaf for node, leaf in leaves.items()}
    for node in tape.nodes:
        node.inputs = tuple(cut.get(x, x) if isinstance(x, Node) else x for x in node.inputs)
        node.differentiable, node.wanted = True, ()
    grads = [found[twins[target]].node for target in targets]
    for target, node in zip(targets, grads, strict=True):
        if node not in cut:
            node.name = node.name or unique(f"{target.name}@GRAD")
    traced = Traced(nodes=tape.nodes)
    graph = Graph(
        [*seeds, *stand_ins.values()], [handle(cut.get(x, x)) for x in grads], _traced=traced
    )
    return Gradient(graph, dict(zip(graph.inputs[len(seeds) :], stand_ins, strict=True)), targets)


def _ready_to_walk(graph: Graph) -> dict[Node, Node]:
    """Copies of the nodes, each with symbolic tensors where a run would have saved real ones."""
    twins: dict[Node, Node] = {leaf: leaf.twin(()) for leaf in (*graph.inputs, *graph.leaves)}
    for node in graph.nodes:
        rules = node.op.rules.values()
        if node.wanted and node.op.random and any(("attribute", "seed") in r.needs for r in rules):
            raise GradientError(f"A gradient rule of {node.op.name} needs the seed of each run.")
        inputs = tuple(twins[x] if isinstance(x, Node) else x for x in node.inputs)
        twin = twins[node] = node.twin(inputs)
        twin.saved = [handle(x) if isinstance(x, Node) else x for x in (*inputs, twin)]
    return twins


def with_inputs_that_it_reads(gradient: Gradient, graph: Graph) -> Gradient:
    """`graph`, which is the gradient's after some passes, less the inputs that it never reads."""
    seeds = graph.inputs[: len(graph.inputs) - len(gradient.reads)]
    reads = dict(zip(graph.inputs[len(seeds) :], gradient.reads.values(), strict=True))
    used = {*graph.outputs, *(x for node in graph.nodes for x in node.parents)}
    used.update(size_sources(reads).values())  # a size that depends on the data is read off one
    trimmed = altered(graph, graph.nodes)
    reads = {leaf: node for leaf, node in reads.items() if leaf in used}
    trimmed.inputs = [*seeds, *reads]
    return Gradient(trimmed, reads, gradient.targets)
