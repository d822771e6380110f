"""Dead code: drop every node that no result needs."""

from minidl.compiler.graphs import altered, results, size_sources, sizes_needed
from minidl.graph.graph import Graph
from minidl.ops.checks import check


def dead_code(graph: Graph) -> Graph:
    """Walk backwards from the results, and keep what is reached."""
    tells = size_sources([*graph.inputs, *graph.nodes])
    live = set(results(graph))
    for node in reversed(graph.nodes):
        # An unused random op still takes a seed. Without it, every later draw would differ.
        # A check has no result, and is there to raise.
        if node in live or node.op.random or node.op is check:
            live.update([node, *node.parents])
            # `zeros(len(x[mask]))` reads no values of x[mask], but needs it all the same.
            live.update(tells[name] for name in sizes_needed(node) if name in tells)
    return altered(graph, [node for node in graph.nodes if node in live])


def without_checks(graph: Graph) -> Graph:
    """Only generated code repeats the checks of values that eager code makes."""
    nodes = [node for node in graph.nodes if node.op is not check]
    return graph if nodes == graph.nodes else dead_code(altered(graph, nodes))
