"""A Run: every value and every gradient of some code, for the views and diagnoses to show."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from minidl import engine
from minidl.engine import Handoff, Node, Tensor, array_of, dt, using, wrap
from minidl.graph.interpreter import Interpreter
from minidl.graph.naming import Name


class Step(NamedTuple):
    """Forward, `node` is computed. Backward, it is seeded, or it makes a `handoff`."""

    phase: Literal["forward", "backward"]
    node: Node
    handoff: Handoff | None = None


@dataclass
class Run:
    nodes: list[Node]  # leaves and ops, in running order
    outputs: list[Node]
    names: dict[Node, Name]
    paths: dict[Any, str]  # of the layers, by Module
    values: dict[Node, Tensor]  # symbolic where there is no data
    parameters: set[Node]
    originals: dict[Node, Tensor]  # the learner's own tensor behind each leaf that still has one
    notes: list[str]  # what a view must say in a banner
    grads: dict[Node, Tensor] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    @property
    def is_symbolic(self) -> bool:
        return any(self.values[node].is_symbolic for node in self.outputs)

    def replay(
        self, changed: Mapping[Node, Tensor] | None = None, *, double: bool = False
    ) -> dict[Node, Tensor]:
        """All values again, with some nodes given other values, and in float64 if `double`."""
        wide = {dt.float32: dt.float64, dt.complex64: dt.complex128} if double else {}

        def widened(x: Tensor) -> Tensor:
            return (
                wrap(array_of(x).astype(wide[x.dtype]), lod=engine.lod_of(x))
                if x.dtype in wide
                else x
            )

        def step(node: Node) -> None:
            dtypes = {k: wide.get(v, v) for k, v in node.attrs.items() if isinstance(v, np.dtype)}
            run.values[node] = widened(node.op.apply(run.inputs_of(node), node.attrs | dtypes))

        # Without inputs, a node is its own value: in float64, a seed draws other numbers.
        given = {node: self.values[node] for node in self.nodes if not node.inputs} | {
            **(changed or {})
        }
        run = Interpreter({node: widened(x) for node, x in given.items()})
        with using(grad_enabled=False, tape=None, observers=()):
            run.run(self.nodes, step)
        return run.values
