"""The backward program. It needs no machinery of its own: run the graph on tensors without data,
walk backward as `backward()` does, and keep the nodes that the gradient rules make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from minidl import engine
from minidl.core.errors import ArgumentError, GradientError
from minidl.engine import Handoff, Leaf, Node, Scope, Tensor, ancestors, dt, using, walk
from minidl.graph.building import Traced
from minidl.graph.input import Input
from minidl.graph.interpreter import Interpreter, unknown_names
from minidl.graph.naming import Unique

if TYPE_CHECKING:
    from minidl.graph.graph import Graph


class Passes(NamedTuple):
    """A graph's forward and backward pass, both run without data."""

    values: dict[Node, Tensor]  # for each of the graph's nodes
    forward: list[Node]  # the nodes that the forward pass made
    nodes: list[Node]  # those that both made
    seeds: list[tuple[Node, Tensor]]
    handoffs: list[Handoff]
    found: dict[Node, Tensor]  # the gradient for the node of each wanted tensor that gets one


def both_passes(
    graph: Graph,
    given: Mapping[Node, Tensor],
    ends: Sequence[Node],
    seed: Callable[[Node, Tensor], Tensor],
    wanted: Sequence[Tensor],
) -> Passes:
    """Run the graph on `given`, and walk back from `seed(end, its value)` at each of the ends."""
    handoffs: list[Handoff] = []
    switches: dict[str, Any] = {"grad_enabled": True, "repeating": None, "differentiating": None}
    with engine.taping(layer=Scope(None, None), expanding=True, **switches) as tape:
        values = Interpreter(given).run([*graph.leaves, *graph.nodes], symbolic=True).values
        forward = list(tape.nodes)
        # A tuned gradient kernel stays one node. Only the next derivative needs its definition.
        with using(expanding=False, differentiating=values[ends[0]].node):
            seeds = [(values[end].node, seed(end, values[end])) for end in ends]
            targets = {x.node for x in wanted}
            found = walk(seeds, targets, create_graph=True, watch=handoffs.append)
    return Passes(values, forward, tape.nodes, seeds, handoffs, found)


def backward_program(graph: Graph, wrt: Any) -> tuple[list[Input], list[Tensor], Traced]:
    """The Inputs and the outputs of `graph.gradient(wrt)`, and what else that Graph is made of."""
    _require_scalar_output(graph)
    graph.check_ready()
    inputs = [Input.like(node.spec, node.name) for node in graph.inputs]
    names = {id(x): key for key, x in graph.named_parameters()}
    names |= {id(leaf.tensor): str(leaf.name) for leaf in graph.leaves}
    names |= {id(x): str(x.name) for x in inputs}
    chosen = _chosen(graph, wrt, inputs, names)
    with using() as block:
        for x in chosen:  # what is asked for by name gets its gradient, even if it is frozen
            block.afterwards.append(partial(engine.want_gradient, x, x.requires_grad))
            engine.want_gradient(x)
        given = dict(zip(graph.inputs, inputs, strict=True))
        passes = both_passes(graph, given, graph.outputs, lambda _, loss: _filled(loss, 1), chosen)
        _label(passes, names)
        gradients = _named_gradients(passes, passes.values[graph.outputs[0]], chosen, names)
    _keep_size_checks(passes.forward, gradients, inputs)
    examples = [[kept for ref in refs if (kept := ref()) is not None] for refs in graph._examples]
    # No updates: asking for a gradient does not move a running statistic.
    traced = Traced(graph, passes.nodes, [], dict(graph.pins), examples, names, graph._paths)
    return inputs, gradients, traced


def _require_scalar_output(graph: Graph) -> None:
    first, *others = graph.outputs
    start = "gradient() needs a graph with one scalar output"
    if others:
        raise GradientError(f"{start}, and this one has {len(graph.outputs)} outputs.")
    if first.spec.numel != 1 or first.dtype.kind != "f":
        raise GradientError(
            f"{start}, a real number, but {first.name!r} is {first.spec}. "
            "End the graph with a loss, .sum() or .mean()."
        )


def _chosen(graph: Graph, wrt: Any, inputs: list[Input], names: dict[int, str]) -> list[Tensor]:
    """The tensors to differentiate for, with the graph's Inputs replaced by the program's."""
    if wrt is None:
        trainable: list[Tensor] = [x for x in graph.parameters() if x.requires_grad]
        if not trainable:
            raise GradientError(
                "This graph has no trainable parameters. Unfreeze some, or list Inputs in wrt."
            )
        return trainable
    parameters = dict(graph.named_parameters(remove_duplicate=False))
    by_name: dict[Any, Any] = parameters | {leaf.name: leaf.tensor for leaf in graph.leaves}
    by_name |= {x.name: x for x in inputs}
    by_id: dict[int, Any] = {id(leaf): leaf.tensor for leaf in graph.leaves}
    by_id |= {id(x): x for x in by_name.values() if x is not None}
    for node, x, refs in zip(graph.inputs, inputs, graph._examples, strict=True):
        by_id |= {
            id(example): x for example in (node, *(ref() for ref in refs)) if example is not None
        }
    chosen: list[Tensor] = []
    for item in [wrt] if isinstance(wrt, str | Tensor | Node) else wrt:
        if isinstance(item, str) and item not in by_name:
            item = graph[item]  # raises if the name is unknown
        found = by_name[item] if isinstance(item, str) else by_id.get(id(item))
        if found is None:
            shown = getattr(item, "name", None) or f"this {type(item).__name__}"
            raise ArgumentError(
                f"wrt takes this graph's Inputs and parameters. {shown} is neither."
            )
        if found.dtype not in dt.INEXACT:
            raise GradientError(f"{names[id(found)]!r} is {found.dtype}, so it has no gradient.")
        chosen.append(found)
    if not chosen:
        raise ArgumentError("wrt is empty. Leave it out to mean every trainable parameter.")
    return chosen


def _filled(x: Tensor, value: int) -> Tensor:
    return engine.match_type(x.new_full(x.shape, value), x.node)


def _named_gradients(
    passes: Passes, loss: Tensor, chosen: list[Tensor], names: dict[int, str]
) -> list[Tensor]:
    gradients, unique = [], Unique()
    with engine.taping(grad_enabled=True, repeating=None, differentiating=loss.node):
        for x in chosen:
            is_used = x.node in passes.found
            gradient = passes.found[x.node] if is_used else _filled(x, 0)
            if gradient.node.name or not gradient.node.gradient_of:
                gradient = gradient.clone()  # `a + b` hands one gradient to both: each needs a name
            gradients.append(gradient.named(unique(f"{names[id(x)]}@GRAD")))
    return gradients


def _label(passes: Passes, names: dict[int, str]) -> None:
    """The gradient of h is h@GRAD. If h was used twice, that is h@GRAD@1 + h@GRAD@2."""
    received: dict[Node, list[Handoff]] = defaultdict(list)
    for handoff in passes.handoffs:
        received[handoff.node.inputs[handoff.position]].append(handoff)

    def label(gradient: Tensor, of: Node, suffix: str = "") -> None:
        name = names.get(id(of.tensor)) if isinstance(of, Leaf) else of.label
        engine.annotate(
            gradient.node, label=gradient.node.label or f"{name or of.op.name}@GRAD{suffix}"
        )

    for loss, seed in passes.seeds:
        if loss.wanted:
            label(seed, loss)
    for node in sorted(received, key=lambda node: -node.order):
        label(received[node][-1].total, node)
    for node, pieces in received.items():
        for number, handoff in enumerate(pieces, 1):
            label(handoff.piece, node, f"@{number}")


def _keep_size_checks(forward: list[Node], gradients: list[Tensor], inputs: list[Input]) -> None:
    """A forward node that no gradient reads is dropped. What it required of the sizes is not."""
    kept = ancestors(gradient.node for gradient in gradients)
    given, running = unknown_names([x.shape for x in inputs]), set(kept)
    dropped = (pair for node in forward if node not in running for pair in node.assumes)
    first = next(node for node in kept if not isinstance(node, Leaf))
    checks = (pair for pair in dropped if unknown_names(pair) <= given)
    engine.require_equal(first, checks)
