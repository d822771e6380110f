"""From symbolic tensors to a graph's own nodes: find what the outputs need, name it, copy it."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.nested import map_leaves
from minidl.core.features.runtime_attributes import Mode
from minidl.core.features.sizes import Unknown
from minidl.engine import Leaf, Node, Tensor, Update, ancestors
from minidl.graph.input import Input
from minidl.graph.interpreter import last_uses_in, unknown_names
from minidl.graph.naming import Unique, identifiers
from minidl.nn.module import Module


@dataclass
class Traced:
    """What a trace saw besides its outputs."""

    module: Module | None = None  # the model whose members the graph takes as its own
    nodes: list[Node] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    pins: dict[Mode, bool] = field(default_factory=dict)
    examples: Sequence[Sequence[Tensor]] = ()  # for each Input, the tensors that it stands for
    # From a graph that is being rebuilt: the names of its tensors, by id, and of its layers.
    tensor_names: dict[int, str] = field(default_factory=dict)
    paths: dict[Module, str] | None = None
    keeps_unused: bool = False  # also keep the nodes that no output needs


def checked_inputs(inputs: Any) -> list[Input]:
    listed = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    for position, x in enumerate(listed):
        if not isinstance(x, Input):
            refuse_pytorch(x)
            raise ArgumentError(
                f"A Graph's inputs must be made with md.Input, but input {position} is a "
                f"{type(x).__name__}. To start from example tensors, use md.trace."
            )
    if len(set(map(id, listed))) < len(listed):
        raise ArgumentError("The same Input is listed twice. Make one for each argument.")
    return listed


def flattened(result: Any) -> tuple[list[Tensor], Any]:
    """A result's tensors, and its layout: `(y, (h, c))` has the layout `(0, (1, 2))`."""
    tensors: list[Tensor] = []

    def position(x: Any) -> int | None:
        if x is None:
            return None
        if not isinstance(x, Tensor):
            refuse_pytorch(x)
            raise ArgumentError(f"A Graph's outputs must be tensors, not {type(x).__name__}.")
        engine.refresh(x)
        tensors.append(x)
        return len(tensors) - 1

    return tensors, map_leaves(position, result, lists_as_tuples=True)


def pack(layout: Any, values: Sequence[Any]) -> Any:
    """Undo `flattened`."""
    return map_leaves(lambda position: None if position is None else values[position], layout)


def gather(
    arguments: list[Node], ends: list[Node], traced: Traced
) -> tuple[list[Node], list[Update]]:
    """All that the outputs need: their ancestors, state updates, and the sources of their sizes.

    The arguments come first, then the other leaves, and then the ops in running order.
    """
    sources: dict[str, Node] = {}  # the first node to have each size, such as a mask's count
    for node in reversed(traced.nodes):
        sources |= dict.fromkeys(unknown_names(node.shape), node)
    given = {name for node in arguments for name in unknown_names(node.shape)}
    updates = _distinct([*traced.updates, *(u for node in traced.nodes for u in node.updates)])
    roots = [*ends, *(update.node for update in updates)]
    if traced.keeps_unused:
        roots += traced.nodes
    while True:  # an update or a size may need nodes that bring more of either
        nodes = ancestors(roots)
        updates = _distinct([*updates, *(update for node in nodes for update in node.updates)])
        needed = {name for node in nodes for name in _sizes_read_by(node)} - given
        missing = {sources[name] for name in needed & sources.keys()} | {u.node for u in updates}
        missing -= set(nodes)
        if not missing:
            break
        roots += missing
    leaves = (node for node in nodes if isinstance(node, Leaf))
    ordered = list(dict.fromkeys([*arguments, *leaves, *nodes]))
    return ordered, sorted(updates, key=lambda update: update.node.order)


def _distinct(updates: Iterable[Update]) -> list[Update]:
    return list({(id(update.buffer), update.node): update for update in updates}.values())


def _sizes_read_by(node: Node) -> set[str]:
    if not node.has_runtime_attrs and not node.assumes:
        return set()
    return unknown_names((*node.attrs.values(), *node.assumes))


def name_all(nodes: list[Node], paths: dict[Module, str], traced: Traced | None) -> dict[Node, str]:
    _refuse_duplicate_names(nodes, traced is not None)
    known = traced.tensor_names if traced else {}
    leaves = [node for node in nodes if isinstance(node, Leaf)]
    labels: dict[Node, str] = {x: known[id(x.tensor)] for x in leaves if id(x.tensor) in known}
    found = identifiers(nodes, paths, labels)
    names = {node: name.text for node, name in found.items()}
    unique = Unique(names.values())
    for leaf in leaves:  # in a graph, only an argument is called "input"
        is_data = leaf.tensor is not None and not leaf.tensor.is_symbolic
        if is_data and not found[leaf].is_own and names[leaf].startswith("input"):
            names[leaf] = leaf.name or labels.get(leaf) or unique("constant")
    return names


def _refuse_duplicate_names(nodes: list[Node], is_traced: bool) -> None:
    """One line may name many nodes, if it is in a layer or a traced loop. They get numbers."""
    groups: dict[Any, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.name and not (is_traced and isinstance(node, Leaf)):
            in_layer = node.site and node.site[0].co_name == "forward"
            groups[node.name, node.site[0] if node.site and in_layer else None].append(node)
    for (name, forward), group in groups.items():
        may_repeat = (is_traced or forward) and len({node.site for node in group}) == 1
        if len(group) > 1 and not may_repeat:
            places = "".join(f"\n  at {node.location}" for node in group[:4] if node.site)
            raise ArgumentError(
                f"Duplicate name: {len(group)} nodes are named {name!r}, and the names in a graph "
                f"must be unique.{places}"
            )


def check_leaves(leaves: Iterable[Leaf], names: dict[Node, str]) -> None:
    """Whatever is not an argument must hold data."""
    for leaf in leaves:
        if leaf.tensor is None:
            raise ArgumentError(
                f"An output was computed from {names[leaf]!r}, whose data is gone: backward() "
                "lets go of a batch. Use .detach() on what was computed from it."
            )
        if leaf.tensor.is_symbolic:
            raise ArgumentError(
                f"An output needs the Input {names[leaf]!r}, which is not declared as one of this "
                "graph's inputs. Add it to them."
            )


def copy_nodes(
    nodes: list[Node], updates: list[Update], names: dict[Node, str]
) -> dict[Node, Node]:
    """The graph's own nodes: free of saved values, and named without touching another graph's.

    Buffers are only written when a run ends, so a read after an update takes the update's node.
    """
    written: dict[Node, list[int]] = defaultdict(list)
    for buffer, node in updates:
        written[node].append(id(buffer))
    sizes = {size.name for node in nodes for size in node.shape if isinstance(size, Unknown)}
    copies: dict[Node, Node] = {}
    latest: dict[int, Node] = {}  # by id of the buffer
    seen_by: dict[Node | None, dict[int, Node]] = {}

    def source(x: Any, updated: dict[int, Node]) -> Any:
        if isinstance(x, Leaf) and id(x.tensor) in updated:
            return updated[id(x.tensor)]
        return copies[x] if isinstance(x, Node) else x

    for node in nodes:
        # A gradient rule reads a buffer as it was when the forward op read it.
        updated = seen_by[node] = seen_by.get(node.gradient_of, latest)
        copies[node] = node.copy(
            [source(x, updated) for x in node.inputs],
            name=names[node],
            gradient_of=node.gradient_of and copies.get(node.gradient_of, node.gradient_of),
            # A nested graph may compare a size with that of an argument which nothing here reads.
            assumes=tuple(pair for pair in node.assumes if unknown_names(pair) <= sizes),
        )
        if node in written:
            latest = latest | dict.fromkeys(written[node], copies[node])
    return copies


class Index(NamedTuple):
    made_from: tuple[Any, ...]
    by_name: dict[str, Node]
    last_uses: dict[Node, list[Node]]  # the values that nothing needs once this node has run


def index(
    inputs: list[Node],
    leaves: list[Leaf],
    nodes: list[Node],
    outputs: list[Node],
    updates: list[Update],
) -> Index:
    last_uses = last_uses_in(nodes, kept=[*outputs, *(update.node for update in updates)])
    by_name = {str(node.name): node for node in (*inputs, *leaves, *nodes)}
    return Index((inputs, leaves, nodes, outputs, updates), by_name, last_uses)


def deep_copy(node: Node, memo: dict[int, Any]) -> Node:
    """A node for a copy of its graph. The nodes that it reads must have been copied already."""
    inputs = [memo[id(x)] if isinstance(x, Node) else x for x in node.inputs]
    attrs, layer = copy.deepcopy((node.attrs, node.layer), memo)
    served = memo.get(id(node.gradient_of), node.gradient_of)
    new = node.copy(inputs, attrs=attrs, layer=layer, gradient_of=served)
    if isinstance(new, Leaf) and new.tensor is not None:
        new.hold(copy.deepcopy(new.tensor, memo))
    return new
