"""Two ways to hold back learning. Freezing keeps some weights still while gradients flow past
them. Stopping lets those weights learn, and sends no gradient to what comes before.

Both first turn a name into parts of the graph: a layer's calls, or one node.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.engine import Leaf, Node, Scope, Tensor, Update, dt, registry
from minidl.graph.downstream import descendants
from minidl.graph.naming import Unique
from minidl.nn.module import Module

if TYPE_CHECKING:
    from minidl.graph.graph import Graph

Edge = tuple[str, int]  # a node's name, and the position of one of its inputs

# When a graph is nested, the outer one gets copies of its nodes. This says whose each copy is, so
# that a gradient stopped later in the inner graph stops in the outer one too.
copied_from: WeakKeyDictionary[Node, tuple[Graph, str]] = WeakKeyDictionary()


class Part(NamedTuple):
    calls: list[set[Node]]  # a layer that is used twice has two
    parameters: list[Tensor]


def freeze(graph: Graph, names: tuple[str, ...], frozen: bool) -> None:
    chosen: list[Tensor] = [] if names else list(graph.parameters())
    for name in names:  # every name is checked before anything changes
        if not (found := part_named(graph, name).parameters):
            learners = ", ".join(key for key, _ in list(graph.named_parameters())[:8]) or "none"
            raise ArgumentError(f"{name!r} has no parameters. This graph's are: {learners}.")
        chosen += found
    for parameter in chosen:
        if parameter.dtype in dt.INEXACT:
            parameter.requires_grad = not frozen
        if frozen:
            parameter.grad = None  # or an optimizer would keep applying the last one


def part_named(graph: Graph, name: str) -> Part:
    """A layer by its path, or else a node with the layer or the weights that go into it."""
    if not isinstance(name, str):
        raise ArgumentError(f"Give the name of a node or a layer, not a {type(name).__name__}.")
    calls: dict[Scope, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for call in node.scopes:
            calls[call].append(node)
    if layer := [module for path, module in graph._layers() if path == name]:
        own = [set(nodes) for call, nodes in calls.items() if call.module._mode is layer[0]._mode]
        if name not in graph or any(graph[name] in nodes for nodes in own):
            return Part(own, list(Module.parameters(layer[0])))
    parameters = dict(graph.named_parameters(remove_duplicate=False))
    if name in parameters and name not in graph:
        return Part([], [parameters[name]])
    node = graph[name]
    if ended := _call_ended_by(node, calls, graph):
        return Part([set(calls[ended])], list(Module.parameters(ended.module)))
    nodes = _with_its_weights(node, graph)
    sources = [node, *(source for member in nodes for source in member.parents)]
    read = {id(source.tensor) for source in sources if isinstance(source, Leaf)}
    found: list[Tensor] = [x for x in parameters.values() if id(x) in read]
    return Part([] if isinstance(node, Leaf) else [nodes], found)


def _call_ended_by(node: Node, calls: dict[Scope, list[Node]], graph: Module) -> Scope | None:
    """In `h = layer(x)`, the node h stands for the whole call, also of a Sequential or a Graph."""
    ended = None
    for call in reversed(node.scopes):
        is_container = type(call.module).__name__ in ("Sequential", "Graph")
        if calls[call][-1] is not node or call.module._mode is graph._mode:
            break
        if ended is None or is_container:
            ended = call
    return ended


def _with_its_weights(node: Node, graph: Graph) -> set[Node]:
    """The node, and the steps that only prepare weights for it, such as the `.T` in `x @ W.T`."""
    from_inputs = descendants(graph.inputs, graph.nodes)
    members, stack = {node}, [node]
    while stack:
        for source in stack.pop().parents:
            is_step = not isinstance(source, Leaf) and source.layer is node.layer
            if is_step and source not in from_inputs and source not in members:
                members.add(source)
                stack.append(source)
    return members


def stop_gradient(graph: Graph, names: tuple[str, ...]) -> None:
    if not names:
        raise ArgumentError("stop_gradient needs the name of a node or a layer.")
    edges = {edge for name in names for edge in _edges_into(graph, name)}
    _cut(graph, edges, {str(node.name) for node in graph.inputs if node.name in names})


def _edges_into(graph: Graph, name: str) -> Iterator[Edge]:
    """The edges along which gradients would leave this part of the graph."""
    part = part_named(graph, name)
    if not part.calls and name in graph and graph[name] in graph.inputs:
        for node in graph.nodes:
            yield from ((str(node.name), i) for i, x in enumerate(node.inputs) if x is graph[name])
    elif not part.calls:
        raise ArgumentError(
            f"{name!r} computes nothing in this graph. To keep it still, freeze it."
        )
    others = set(map(id, graph.parameters())) - set(map(id, part.parameters))
    stays = {leaf for leaf in graph.leaves if id(leaf.tensor) not in others}
    for nodes in part.calls:
        for node in nodes:
            for position, source in enumerate(node.inputs):
                if isinstance(source, Node) and source not in nodes and source not in stays:
                    yield str(node.name), position


def _cut(graph: Graph, edges: set[Edge], outputs: set[str]) -> None:
    """Put a `detach` node on each edge. Being an op, it holds wherever the graph goes next."""
    detach, unique = registry["detach"], Unique(graph._index.by_name)
    copies: dict[Node | None, Node] = {}  # nodes never change, so the graph gets new ones
    stops: dict[Node, Node] = {}
    nodes: list[Node] = []

    def source(x: Any, is_cut: bool, reader: Node) -> Any:
        if not isinstance(x, Node):
            return x
        x = copies.get(x, x)
        if not is_cut or x.dtype not in dt.INEXACT or (x.inputs and x.op is detach):
            return x
        if x not in stops:
            place = {"site": reader.site, "layer": reader.layer, "is_copy": True}
            stops[x] = engine.new_node(
                detach, [x], {}, x.spec, name=unique(f"{x.name}_stopped"), **place
            )
            nodes.append(stops[x])
        return stops[x]

    for node in graph.nodes:
        cuts = [(node.name, position) in edges for position in range(len(node.inputs))]
        inputs = tuple(source(x, cut, node) for x, cut in zip(node.inputs, cuts, strict=True))
        wanted = tuple(position for position in node.wanted if not cuts[position])
        served = copies.get(node.gradient_of, node.gradient_of)
        copies[node] = node.copy(inputs, wanted=wanted, gradient_of=served)
        nodes.append(copies[node])
    vars(graph).update(
        nodes=nodes,
        outputs=[source(node, node.name in outputs, node) for node in graph.outputs],
        updates=[Update(buffer, copies.get(node, node)) for buffer, node in graph.updates],
    )
    positions: dict[str, list[int]] = defaultdict(list)
    for name, position in edges:
        positions[name].append(position)
    for outer in list(graph._nested_in):
        ours = ((own, name) for own, (inner, name) in outer._nested.items() if inner is graph)
        _cut(outer, {(own, position) for own, name in ours for position in positions[name]}, set())
