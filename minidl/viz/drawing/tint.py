"""Shading boxes by a number, such as the time that each took."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from minidl.core.errors import ArgumentError, did_you_mean
from minidl.engine import Node
from minidl.graph.naming import by_name
from minidl.graph.run import Run
from minidl.graph.text import number
from minidl.viz.drawing.diagram import Box


class Tint:
    """Amounts by the name of a node or the path of a layer. A folded box adds up what it holds."""

    def __init__(self, run: Run, amounts: Mapping[Any, float], unit: str) -> None:
        self.unit = unit
        nodes = by_name(run.names) | run.aliases
        layers = {path: module for module, path in run.paths.items()}
        self._of_node: dict[Node, float] = {}
        self._of_layer: dict[Any, float] = {}
        for key, amount in amounts.items():
            if not isinstance(amount, numbers.Real) or not 0 <= float(amount) < math.inf:
                raise ArgumentError(f"A tint is a number from 0 up, but {key!r} has {amount!r}.")
            if key in layers or key in run.paths:
                self._of_layer[layers.get(key, key)] = float(amount)
            elif key in nodes or key in run.names:
                self._of_node[nodes.get(key, key)] = float(amount)
            else:
                hint = did_you_mean(str(key), [*nodes, *layers])
                raise ArgumentError(f"This graph has no node or layer {key!r} to tint.{hint}")
        self._ops_of: dict[Any, set[Node]] = {module: set() for module in self._of_layer}
        for node in run.nodes:
            for call in node.scopes:
                self._ops_of.get(call.module, set()).add(node)

    def of(self, box: Box) -> float | None:
        """A layer's own amount stands for all that is in it, once the box holds the whole layer."""
        left, found = set(box.nodes), []
        for module, ops in sorted(self._ops_of.items(), key=lambda pair: -len(pair[1])):
            if ops and ops <= left:
                found.append(self._of_layer[module])
                left -= ops
        found += [self._of_node[node] for node in left if node in self._of_node]
        return math.fsum(found) if found else None

    def text(self, amount: float) -> str:
        written = f"{amount:,.0f}" if amount >= 100 else number(amount)
        return f"{written} {self.unit}".strip()
