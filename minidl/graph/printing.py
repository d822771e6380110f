"""A graph as text: one assignment a node, which reads like the code that would do the same."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minidl.engine import Node
from minidl.graph.text import call_text

if TYPE_CHECKING:
    from minidl.graph.graph import Graph

MOST_LINES = 2000  # of a longer program or table, only the two ends are shown
_WIDEST_ALIGNED = 64


def program(graph: Graph) -> str:
    parameters, buffers = set(map(id, graph.parameters())), set(map(id, graph.buffers()))
    lines: list[tuple[str, Any]] = []
    for leaf in graph.leaves:
        kind = "buffer" if id(leaf.tensor) in buffers else "constant"
        if leaf.tensor is not None and id(leaf.tensor) in parameters:
            kind = "parameter" if leaf.tensor.requires_grad else "frozen parameter"
        lines.append((f"{leaf.name} = {kind}", leaf.spec))
    lines += [(f"{node.name} = {_call(node)}", node.spec) for node in graph.nodes]
    width = min(max((len(code) for code, _ in lines), default=0), _WIDEST_ALIGNED)
    body = shortened([f"{code:{width}}  # {spec}" for code, spec in lines])
    names = {id(x): key for key, x in (*graph.named_parameters(), *graph.named_buffers())}
    names |= {id(leaf.tensor): str(leaf.name) for leaf in graph.leaves}
    body += [f"store {node.name} in {names[id(buffer)]}" for buffer, node in graph.updates]
    body.append(f"return {', '.join(str(node.name) for node in graph.outputs)}")
    arguments = ", ".join(f"{node.name}: {node.spec}" for node in graph.inputs)
    return "\n    ".join([f"Graph({arguments}):", *body])


def _call(node: Node) -> str:
    inputs = [
        x.name if isinstance(x, Node) else None if x is None else repr(x) for x in node.inputs
    ]
    return call_text(node, inputs, exact=True)


def shortened(lines: list[str], gap: str = "... {:,} more ...") -> list[str]:
    if len(lines) <= MOST_LINES:
        return lines
    half = MOST_LINES // 2
    return [*lines[:half], gap.format(len(lines) - 2 * half), *lines[-half:]]
