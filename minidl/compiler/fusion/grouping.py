"""Which ops can share one pass over memory, and why the others cannot.

A group is some elementwise ops, then at most one reduction, then more elementwise ops, with one
result. Only each op's family is consulted, so a learner's op fuses like any other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from minidl.compiler.graphs import readers
from minidl.engine import Family, Leaf, Node, Op, registry

if TYPE_CHECKING:
    from minidl.graph.graph import Graph


class Apart(NamedTuple):
    """A node that did not fuse with what reads it."""

    node: Node
    reason: str


class Grouping(NamedTuple):
    groups: list[list[Node]]  # each in running order, so its result is last
    apart: list[Apart]


@dataclass(eq=False)
class _Group:
    nodes: list[Node] = field(default_factory=list)  # the result first
    reduction: Node | None = None
    feeding: set[Node] = field(default_factory=set)  # the reduction, and the nodes that lead to it


def is_reduction(op: Op) -> bool:
    return op.family in (Family.REDUCTION, Family.INDEX_REDUCTION)


def why_never(op: Op) -> str | None:
    """Why this op cannot be part of any group, or None if it can."""
    if op.random:
        return f"{op.name} draws random numbers, which would change with the size of the blocks"
    if not (op.family.is_elementwise or is_reduction(op)) or op.view:
        return f"{op.name} is of the special family: it has a kernel of its own"
    if op.lod_rule or op.reads_lod:
        return f"{op.name} works on whole sequences, which blocks would cut"
    if registry.get(op.name) is not op:
        return f"{op.name} is not the op registered under that name"
    return None


def find_groups(graph: Graph) -> Grouping:
    """Walk backwards. A node joins the group of its readers, if they are all in one."""
    read_by, apart = readers(graph), []
    changing = {id(update.buffer) for update in graph.updates}
    group_of: dict[Node, _Group] = {}
    for node in reversed(graph.nodes):
        reason = why_never(node.op)
        if any(isinstance(x, Leaf) and id(x.tensor) in changing for x in node.inputs):
            reason = reason or "it reads a buffer that the graph changes, so it must keep its place"
        if reason:
            apart.append(Apart(node, reason))
            continue
        later = [reader for reader in read_by[node] if reader is not None]
        if later and len(later) < len(read_by[node]):
            reason = "it is one of the results, so it must be stored"
        elif later:
            reason = _why_not_join(node, later, group_of)
        if reason:
            apart.append(Apart(node, reason))
        group = group_of[node] = group_of[later[0]] if later and not reason else _Group()
        group.nodes.append(node)
        if is_reduction(node.op):
            group.reduction = node
        if is_reduction(node.op) or group.feeding.intersection(later):
            group.feeding.add(node)
    groups = [group.nodes[::-1] for group in dict.fromkeys(group_of.values())]
    return Grouping(groups[::-1], apart[::-1])


def _why_not_join(node: Node, later: Sequence[Node], group_of: dict[Node, _Group]) -> str | None:
    for reader in later:
        if reader not in group_of:
            return f"it is read by {reader.op.name}, which does not fuse"
    group = group_of[later[0]]
    feeds = {reader in group.feeding for reader in later}
    if len(feeds) > 1 or any(group_of[reader] is not group for reader in later):
        return "it is read in more than one pass over memory, so it must be stored"
    if node.differentiable != later[0].differentiable:
        return "no_grad begins or ends here"
    result = group.nodes[0]
    if is_reduction(node.op):
        if group.reduction:
            return (
                f"{node.op.name} and {group.reduction.op.name} are two reductions, and the second "
                "cannot start until the first has finished"
            )
        if result.shape != node.shape and result.spec.numel == node.inputs[0].spec.numel:
            return f"{node.op.name}'s result is spread over every element again, in a second pass"
    elif True in feeds and group.reduction and group.reduction.op.accumulation is None:
        return f"{group.reduction.op.name} has no accumulation, so it cannot run block by block"
    elif True in feeds and sum(bool(x.spec.lod_level) for x in set(node.parents)) > 1:
        return "its operands' LoDs must be compared before a reduction drops them"
    return None


def form_of(parts: Sequence[Node]) -> str:
    """ND4J's name for the shape of a group. A predicate is what is applied first."""
    for index, part in enumerate(parts):
        if is_reduction(part.op):
            if part is parts[-1]:
                return "reduce"
            is_fed = any(earlier in part.parents for earlier in parts[:index])
            return "reduce and postulate" if is_fed else "postulate"
    is_pairwise = any(len(part.parents) > 1 for part in parts[:-1])
    return "inverted predicate" if is_pairwise else "predicate"
