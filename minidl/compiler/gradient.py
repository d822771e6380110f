"""The gradient program: the engine's own backward walk, run without data and kept as a Graph.

Its inputs are the gradients of the outputs, and then the forward values that the rules asked for.
Those are all that a call has to save.
"""

from collections.abc import Sequence
from typing import NamedTuple

from minidl import engine
from minidl.compiler.graphs import altered, arguments, size_sources
from minidl.core.errors import GradientError
from minidl.core.features.source import is_ours
from minidl.engine import Leaf, Node, Tensor
from minidl.graph.gradient import both_passes
from minidl.graph.graph import Graph, Traced
from minidl.graph.input import Input
from minidl.graph.interpreter import Interpreter, between
from minidl.graph.naming import Unique


class Gradient(NamedTuple):
    graph: Graph
    reads: dict[Node, Node]  # for each input after the gradients, the forward node that gives it
    targets: list[Node]  # for each output, the forward graph's argument that it is the gradient of


def gradient_program(
    forward: Graph, outputs: Sequence[int], wanted: Sequence[Node]
) -> Gradient | None:
    """From gradients for these outputs to the wanted arguments. None if none of them gets one."""
    for node in forward.nodes:
        rules = node.op.rules.values()
        if node.wanted and node.op.random and any(("attribute", "seed") in r.needs for r in rules):
            raise GradientError(f"A gradient rule of {node.op.name} needs the seed of each run.")
    given = {node: Input.like(node.spec, node.name, node in wanted) for node in arguments(forward)}
    unique = Unique(str(node.name) for node in (*forward.inputs, *forward.leaves, *forward.nodes))
    ends = [forward.outputs[index] for index in outputs]
    seeds: list[Input] = []

    def seed(end: Node, value: Tensor) -> Tensor:
        seeds.append(Input.like(value.spec, unique(f"{end.name}@GRAD")))
        return seeds[-1]

    passes = both_passes(forward, given, ends, seed, [given[node] for node in wanted])
    targets = [node for node in wanted if given[node].node in passes.found]
    if not targets:
        return None

    # The forward nodes will have run in another function. Repeat the rest, on an Input for each.
    reads = [*given, *forward.nodes]
    stand_ins = [Input.like(passes.values[node].spec, node.name) for node in reads]
    run = Interpreter(
        {passes.values[node].node: x for node, x in zip(reads, stand_ins, strict=True)}
    )
    grads = [passes.found[given[target].node].node for target in targets]
    with engine.taping(layer=None, grad_enabled=True, expanding=False) as tape:
        run.run(between(run.values, grads), symbolic=True)
    for target, node in zip(targets, grads, strict=True):
        if not isinstance(made := run.values[node].node, Leaf):
            engine.annotate(made, name=made.name or unique(f"{target.name}@GRAD"))
    results = [run.values[node] for node in grads]
    graph = Graph([*seeds, *stand_ins], results, _traced=Traced(nodes=tape.nodes))
    return Gradient(graph, dict(zip(graph.inputs[len(seeds) :], reads, strict=True)), targets)


def has_learners_rules(graph: Graph) -> bool:
    """Whether working out the gradient runs any code that is not minidl's own."""
    ops = {node.op for node in graph.nodes if node.wanted}
    bodies = [rule.body for op in ops for rule in op.rules.values()]
    return not (all(op.builtin for op in ops) and all(is_ours(body.__code__) for body in bodies))


def with_inputs_that_it_reads(gradient: Gradient, graph: Graph) -> Gradient:
    """`graph`, which is the gradient's after some passes, less the inputs that it never reads."""
    seeds = graph.inputs[: len(graph.inputs) - len(gradient.reads)]
    reads = dict(zip(graph.inputs[len(seeds) :], gradient.reads.values(), strict=True))
    used = {*graph.outputs, *(x for node in graph.nodes for x in node.parents)}
    used.update(size_sources(reads).values())  # a size that depends on the data is read off one
    trimmed = altered(graph, graph.nodes)
    reads = {leaf: node for leaf, node in reads.items() if leaf in used}
    vars(trimmed).update(inputs=[*seeds, *reads])
    return Gradient(trimmed, reads, gradient.targets)
