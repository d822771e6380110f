"""Lowering: the last changes to a graph, which suit it to NumPy rather than to a reader."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from minidl import engine
from minidl.compiler.codegen import blocks
from minidl.compiler.codegen.emit import Writer
from minidl.compiler.fusion.grouping import is_reduction
from minidl.compiler.fusion.meta_op import as_meta_op, fused, run_parts
from minidl.compiler.graphs import altered, memory_of
from minidl.compiler.passes.buffer_reuse import buffer_reuse
from minidl.compiler.rewriting import New, rewrite
from minidl.core.features.attributes import attribute_key
from minidl.engine import Array, Leaf, Node, Spec, Tensor, registry, rules, state
from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.naming import Unique
from minidl.graph.trace import trace
from minidl.ops.casts import clone

_MOST_KERNELS = 256
_kernels: dict[Any, Callable[..., Any]] = {}


def open_small_groups(graph: Graph) -> Graph:
    """Keep a meta-op only where blocks pay. On small arrays its parts run in place, one by one.

    A large one is cut after its reduction, since what follows works on another shape.
    """
    return rewrite(graph, _open)


def _open(node: Node, new: New) -> Tensor | None:
    if node.op is not fused or not blocks.runs_in_blocks(node) or state.tape is None:
        return None
    start = len(state.tape.nodes)
    run_parts([new(x) for x in node.inputs], **node.attrs)
    parts = state.tape.nodes[start:]
    first = {part for part in parts if is_reduction(part.op)}
    for part in reversed(parts):
        if part in first:
            first.update(part.parents)
    head, tail = [p for p in parts if p in first], [p for p in parts if p not in first]
    if head and _is_worth_blocks(head):
        reduced = as_meta_op(head, engine.tensor_for)
        if not tail:
            return reduced
        return _again(tail, lambda x: reduced if x is head[-1] else engine.tensor_for(x))
    return (
        as_meta_op(tail, engine.tensor_for)
        if tail and _is_worth_blocks(tail)
        else engine.tensor_for(parts[-1])
    )


def _again(parts: Sequence[Node], value_of: Callable[[Node], Tensor]) -> Tensor:
    """The same parts on other values: as a meta-op if that pays, and otherwise one by one."""
    result = as_meta_op(parts, value_of)
    if _is_worth_blocks(parts):
        return result
    return run_parts([engine.tensor_for(x) for x in result.node.inputs], **result.node.attrs)


def _is_worth_blocks(parts: Sequence[Node]) -> bool:
    last = parts[-1]
    shape = last.inputs[0].shape if is_reduction(last.op) else last.shape
    if len(parts) < 2 or math.prod(shape) <= blocks.LARGE:
        return False
    # Blocks are cut as NumPy broadcasts, and reduced along the attribute `axis`. An op that lines
    # its inputs up in a way of its own runs whole.
    if is_reduction(last.op):
        kept = rules.reduction(Spec(shape), last.attrs.get("axis")).numel
        if kept != last.spec.numel or any(x.shape != shape for x in last.parents):
            return False
    elementwise = [part for part in parts if not is_reduction(part.op)]
    return all(_broadcasts(x.shape, part.shape) for part in elementwise for x in part.parents)


def _broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(size in (1, other) for size, other in pairs)


def own_outputs(graph: Graph) -> Graph:
    """Copy each output that would share memory with an argument, a constant or another output."""
    owner, taken, outputs = memory_of(graph), set(), []
    unique = Unique(str(node.name) for node in (*graph.inputs, *graph.leaves, *graph.nodes))
    copies: list[Node] = []
    for node in graph.outputs:
        if isinstance(owner[node], Leaf) or owner[node] in taken:
            with engine.taping(repeating=node, layer=node.layer, grad_enabled=True):
                copies.append(
                    clone(engine.tensor_for(node)).named(unique(f"{node.name}_copy")).node
                )
            outputs.append(copies[-1])
        else:
            taken.add(owner[node])
            outputs.append(node)
    return altered(graph, [*graph.nodes, *copies], outputs)


def kernel_for(xs: Sequence[Array], form: Any, parts: Any, wiring: Any) -> Callable[..., Any]:
    """The code of one meta-op for arrays like these: a graph of one node, compiled."""
    specs = tuple(Spec(x.shape, x.dtype) for x in xs)
    ops = tuple((registry[name], registry[name].kernel.__code__) for name in parts)
    key = (specs, ops, attribute_key(wiring))
    kernel = _kernels.get(key)
    if kernel is None:
        if len(_kernels) >= _MOST_KERNELS:
            _kernels.clear()
        inputs = [Input.like(spec) for spec in specs]
        graph = trace(lambda *own: fused(list(own), form, parts, wiring), *inputs)
        kernel = Writer().function("meta_op", buffer_reuse(open_small_groups(graph)))
        _kernels[key] = kernel
    return kernel
