"""Finding one's way in a run: its layers, its names, and where its numbers first go wrong.

The layers are listed when a stepper opens. What has to read the numbers is asked for afterwards.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from minidl.diagnose.magnitude import pooled, root_mean_square
from minidl.engine import Leaf, Node, Tensor, array_of
from minidl.graph.run import Run
from minidl.viz.drawing.timing import Timing
from minidl.viz.formulas.names import Names
from minidl.viz.lettering import name_text


class Contents:
    def __init__(self, run: Run, timing: Timing, names: Names) -> None:
        self.run, self.timing, self._names = run, timing, names
        self._ops: dict[str, list[Node]] = defaultdict(list)  # by layer, in the order of first use
        self._parent: dict[str, str] = {}
        self._layer: dict[Node, str] = {}  # the innermost
        chains: dict[Any, list[str]] = {None: []}
        for op in run.nodes:
            if isinstance(op, Leaf):
                continue
            if op.layer and op.layer not in chains:
                paths = (run.paths.get(call.module) for call in op.layer.chain())
                chains[op.layer] = list(dict.fromkeys(filter(None, paths)))
            for outer, path in zip(["", *chains[op.layer]], chains[op.layer], strict=False):
                self._parent.setdefault(path, outer)
                self._ops[path].append(op)
                self._layer[op] = path
        self._drop_lists()
        self._rows = {path: row for row, path in enumerate(self._in_tree_order())}

    def _drop_lists(self) -> None:
        """A layer that only numbers others gets no row: they stand as blocks.0, blocks.1."""
        numbered = {
            outer for path, outer in self._parent.items() if path.rpartition(".")[2].isdigit()
        }
        lists = numbered - set(self._layer.values()) - {""}
        for path in self._parent:  # outer ones come first
            if self._parent[path] in lists:
                self._parent[path] = self._parent[self._parent[path]]
        self._parent = {path: outer for path, outer in self._parent.items() if path not in lists}

    def _in_tree_order(self) -> list[str]:
        children = defaultdict(list)
        for path, outer in self._parent.items():
            children[outer].append(path)
        order, stack = [], children[""][::-1]
        while stack:
            order.append(stack.pop())
            stack += children[order[-1]][::-1]
        return order

    def layers(self) -> list[dict[str, Any]]:
        """The rows of the outline. `parent` is a row, and `steps` has the first of each phase."""
        return [
            {
                "name": name_text(self._short(path)),
                "path": name_text(path),
                "parent": self._rows.get(self._parent[path]),
                "steps": self.timing.firsts(self._ops[path]),
            }
            for path in self._rows
        ]

    def _short(self, path: str) -> str:
        """What a layer is called inside the one whose row it stands under."""
        calls = layer.chain() if (layer := self._ops[path][0].layer) else []
        outer = (call for call in calls if self.run.paths.get(call.module) == self._parent[path])
        return self._names.inside(path, next(outer, None)) if self._parent[path] else path

    def row_of(self, op: Node) -> int | None:
        return self._rows.get(self._layer.get(op, ""))

    def names(self) -> list[dict[str, Any]]:
        """What a search can find, besides the layers. An op answers to its own name too."""
        found = []
        for node in self.run.nodes:
            name = self.run.names[node]
            if steps := self.timing.steps_about(node):
                kind = "" if isinstance(node, Leaf) else node.op.name
                text = name.text if name.is_own or not kind else self._layer.get(node, "")
                found.append({"path": name_text(text), "op": name_text(kind), "steps": steps})
        return found

    def gradient_sizes(self) -> list[float | str | None]:
        """For each row, the root mean square of its parameters' gradients, if it has any."""
        learned = self.run.parameters & self.run.grads.keys()
        typical = {x: root_mean_square(array_of(self.run.grads[x])) for x in learned}
        sizes: list[float | str | None] = []
        for path in self._rows:
            own = {x for op in self._ops[path] for x in op.parents if x in learned}
            parts = [(typical[x], x.spec.numel) for x in own if x.spec.numel]
            size = pooled(parts) if parts else None
            # JSON has no such numbers.
            sizes.append(
                size if size is None or np.isfinite(size) else "NaN" if np.isnan(size) else "inf"
            )
        return sizes

    def first_trouble(self) -> dict[str, Any] | None:
        """The first step that makes a NaN. Or else an infinity, if one reaches a result."""
        run = self.run
        made = [s.handoff.total if s.handoff else run.values[s.node] for s in run.steps]
        suspects = [(i, array_of(x)) for i, x in enumerate(made) if _may_hold_trouble(x)]
        for index, values in suspects:
            if np.isnan(values).any():
                return {"step": index, "name": "First NaN"}
        first = next((index for index, values in suspects if np.isinf(values).any()), None)
        results = [*(run.values[node] for node in run.outputs), *run.grads.values()]
        if first is not None and any(np.isinf(array_of(x)).any() for x in results):
            return {"step": first, "name": "First inf"}
        return None


def _may_hold_trouble(x: Tensor) -> bool:
    return not x.is_symbolic and x.dtype.kind in "fc" and not np.isfinite(array_of(x)).all()
