"""profile: where the time and the memory go, by op and by layer, forward and backward."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from minidl import engine
from minidl.compiler.call import compiled_call
from minidl.compiler.timing import Stopwatch
from minidl.core.errors import ArgumentError
from minidl.core.features.display import view
from minidl.core.features.source import here
from minidl.engine import Leaf, Node, Op, Tensor, array_of, state
from minidl.graph.naming import paths_of
from minidl.graph.text import number


class OpAt(NamedTuple):
    """One op at one place in a model. Backward work counts towards the op that it is for."""

    op: str
    layers: tuple[Any, ...]  # the Modules that it ran in, outermost first
    site: Any

    @staticmethod
    def of(node: Node) -> OpAt:
        name = "compiled" if node.op is compiled_call else node.op.name
        return OpAt(name, _modules(node.layer), node.site)


def _modules(scope: Any) -> tuple[Any, ...]:
    return tuple(call.module for call in scope.chain()) if scope else ()


class Row(NamedTuple):
    name: str
    calls: int = 0
    forward_ms: float = 0.0
    backward_ms: float = 0.0
    forward_bytes: int = 0  # of the results made; a view makes none
    backward_bytes: int = 0


class profile(Stopwatch):
    """`with md.profile() as p:` times every kernel that runs inside. Then show `p`, or `p.draw`."""

    def __init__(self) -> None:
        self._costs: defaultdict[OpAt, Counter[str]] = defaultdict(Counter)
        self.elapsed_ms = 0.0

    def __enter__(self) -> profile:
        self._block, self._started = engine.observing(self), perf_counter()
        self._block.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.elapsed_ms += (perf_counter() - self._started) * 1e3
        self._block.__exit__()

    def count(self, op: Op, results: list[Tensor], seconds: float) -> None:
        if state.differentiating is not None:
            phase, place = "backward", OpAt.of(state.differentiating)
        else:
            site = state.repeating.site if state.repeating else here()
            phase, place = "forward", OpAt(op.name, _modules(state.layer), site)
        cost: Any = self._costs[place]
        if phase == "forward":
            cost["calls"] += 1
        cost[f"{phase}_ms"] += seconds * 1e3
        for out in results:
            if not op.view or array_of(out).base is None:
                cost[f"{phase}_bytes"] += array_of(out).nbytes

    def _rows(self, name_of: Callable[[OpAt], str]) -> list[Row]:
        totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for place, cost in self._costs.items():
            totals[name_of(place)].update(cost)
        rows = [Row(name, **total) for name, total in totals.items()]
        return sorted(rows, key=lambda row: -row.forward_ms - row.backward_ms)

    @property
    def by_op(self) -> list[Row]:
        """A row for each kind of op, slowest first."""
        return self._rows(lambda place: place.op)

    @property
    def by_layer(self) -> list[Row]:
        """A row for each layer, slowest first. Each op counts once, in its innermost layer."""
        paths = paths_of(module for place in self._costs for module in place.layers)

        def name(place: OpAt) -> str:
            if not place.layers:
                return "(outside any layer)"
            return paths.get(place.layers[-1]) or type(place.layers[-1]).__name__

        return self._rows(name)

    def draw(self, target: Any, *inputs: Any, by: str = "time", **options: Any) -> Any:
        """`md.draw` of something computed inside the profile, tinted by "time" or "memory"."""
        if by not in ("time", "memory"):
            raise ArgumentError(f'by is "time" or "memory", not {by!r}.')
        field, scale, unit = ("ms", 1, "ms") if by == "time" else ("bytes", 1e-3, "kB")

        def heat(node: Node) -> float:
            cost = self._costs.get(OpAt.of(node), Counter())
            total = cost[f"forward_{field}"] + cost[f"backward_{field}"]
            return total * scale / (cost["calls"] or 1)

        run = view("drawing.drawing").recorded(target, inputs)
        ops = [node for node in run.nodes if not isinstance(node, Leaf)]
        tint = {run.names[node].text: heat(node) for node in ops}
        return view("drawing").draw(run, tint=tint, unit=unit, **options)

    def __repr__(self) -> str:
        in_kernels = sum(row.forward_ms + row.backward_ms for row in self.by_op)
        total = f"{number(in_kernels)} ms in kernels, of {number(self.elapsed_ms)} ms in all"
        has_layers = any(place.layers for place in self._costs)
        layers = [_table("layer", self.by_layer)] if has_layers else []
        return "\n\n".join([total, _table("op", self.by_op), *layers])


def _table(heading: str, rows: Sequence[Row]) -> str:
    width = max(map(len, [heading, *(row.name for row in rows)]))
    columns = ("calls", "forward ms", "backward ms", "forward kB", "backward kB")
    lines = [f"{heading:<{width}}" + "".join(f"{column:>13}" for column in columns)]
    for name, calls, forward, backward, made, made_backward in rows:
        lines.append(
            f"{name:<{width}}{calls:>13}{forward:>13.3f}{backward:>13.3f}"
            f"{made / 1e3:>13,.1f}{made_backward / 1e3:>13,.1f}"
        )
    return "\n".join(lines)
