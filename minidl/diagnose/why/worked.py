"""One cell of a tuned kernel, worked out by its plain definition with the numbers filled in.

A cell of softmax reads `exp(1 - 3) / 1.5`. Elementwise ops are written out, views are followed
back to the cell that they show, and anything else stands as its number.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.diagnose.why.arithmetic import factor, sign_of
from minidl.diagnose.why.probe import Index, aside, holding
from minidl.engine import Node, Tensor, apply, array_of
from minidl.graph.text import call_text, infix
from minidl.ops.compare import keep_where

_DEEPEST = 4  # elementwise ops within one another


class Definition(NamedTuple):
    """A run of an op's definition, with the value of every node."""

    root: Node
    values: dict[Node, Tensor]

    def operands(self, node: Node) -> list[Any]:
        return [self.values[x] if isinstance(x, Node) else x for x in node.inputs]

    def source(self, node: Node, index: Index) -> tuple[Node, Index]:
        """The computed cell that this one is only a view of."""
        while node.inputs and node.op.view:
            x = self.values[node.inputs[0]]
            places = apply(
                node.op, [holding(np.arange(x.spec.numel).reshape(x.shape), x)], node.attrs
            )
            index = tuple(map(int, np.unravel_index(array_of(places)[index], x.shape)))
            node = node.inputs[0]
        return node, index

    def written(self, x: Any, index: Index, depth: int = _DEEPEST, binding: int = 0) -> str:
        """The arithmetic for the cell of `x` that broadcasting puts at `index`."""
        if not isinstance(x, Node):
            return factor(x)
        shape = self.values[x].shape
        own = tuple(i % n for i, n in zip(index[len(index) - len(shape) :], shape, strict=True))
        node, own = self.source(x, own)
        if node.inputs and node.op is keep_where and self.written(node.inputs[1], own) == "True":
            return self.written(node.inputs[0], own, depth, binding)
        is_tuned = depth == _DEEPEST and node.inputs and not node.op.family.is_elementwise
        if is_tuned and (inner := run_definition(node, self.operands(node))):
            return inner.written(inner.root, own)
        if not (depth and node.inputs and node.op.family.is_elementwise) or node.dtype.kind == "b":
            return factor(array_of(self.values[node])[own])
        if not (between := infix(node.op)):
            inputs = [None if i is None else self.written(i, own, depth - 1) for i in node.inputs]
            return call_text(node, inputs, attributes=False)
        tightness = between[1]
        sides = [self.written(i, own, depth - 1, tightness + k) for k, i in enumerate(node.inputs)]
        text = f" {sign_of(node.op)} ".join(sides)
        return text if tightness >= binding else f"({text})"


def run_definition(node: Node, operands: Sequence[Any]) -> Definition | None:
    if node.op.plain is None:
        return None
    given = [holding(array_of(x), x) if isinstance(x, Tensor) else x for x in operands]
    seen: list[Any] = []

    def keep(op: Any, inputs: Sequence[Any], attrs: Any, out: Tensor, seconds: float) -> None:
        seen.extend([*inputs, out])

    with aside(observers=(keep,), grad_enabled=False), engine.taping(False):
        out = node.op.plain(*node.op.grouped(given), **node.attrs)
    return Definition(out.node, {x.node: x for x in [*seen, out] if isinstance(x, Tensor)})
