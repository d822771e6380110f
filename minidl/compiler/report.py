"""What the compiler did, as plain data that prints well."""

from dataclasses import dataclass, field
from typing import NamedTuple

from minidl.compiler.fusion.grouping import find_groups
from minidl.compiler.fusion.meta_op import fused
from minidl.compiler.graphs import bytes_of
from minidl.engine import Node
from minidl.graph.graph import Graph

_MOST_LINES = 12  # of any one list, in print


class Stage(NamedTuple):
    """One pass, on the "forward" or the "backward" program."""

    program: str
    name: str
    before: Graph
    after: Graph


class Fused(NamedTuple):
    program: str
    name: str
    form: str
    parts: tuple[str, ...]


class NotFused(NamedTuple):
    program: str
    name: str
    reason: str


class Trace(NamedTuple):
    """One trace of the function: what called for it, and what kept it from compiling, if any."""

    reason: str
    obstacle: str | None = None


@dataclass(repr=False)
class Report:
    """`bytes_before` and `bytes_after` count the memory that one call's nodes allocate."""

    passes: list[Stage] = field(default_factory=list)
    fused: list[Fused] = field(default_factory=list)
    not_fused: list[NotFused] = field(default_factory=list)
    bytes_before: int = 0
    bytes_after: int = 0
    notes: list[str] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)  # of all calls so far, the oldest first
    uncompiled: str | None = None  # why the latest call ran the function itself, if it did

    @property
    def bytes_saved(self) -> int:
        return self.bytes_before - self.bytes_after

    def note_fusion(self, program: str, graph: Graph) -> None:
        """List the meta-ops of a graph that has been through its passes, and what stayed apart."""
        for node in graph.nodes:
            if node.op is fused:
                form, parts = node.attrs["form"], node.attrs["parts"]
                self.fused.append(Fused(program, str(node.name), form, parts))
        # The reasons are those of the graph that fusion saw.
        stages = (s for s in self.passes if (s.program, s.name) == (program, "fusion"))
        for stage in stages:
            self.not_fused += [
                NotFused(program, str(node.name), reason)
                for node, reason in find_groups(stage.before).apart
                if node.op is not fused and not node.op.view
            ]

    def __repr__(self) -> str:
        traces = [
            f"{number}. {reason}" + (f". Not compiled: {obstacle}" if obstacle else "")
            for number, (reason, obstacle) in enumerate(self.traces, 1)
        ]
        lines = ["Traced because of:", *(f"  {line}" for line in traces[-_MOST_LINES:]), ""]
        if self.uncompiled:
            return "\n".join([*lines, f"The latest call ran uncompiled: {self.uncompiled}"])
        for program in dict.fromkeys(stage.program for stage in self.passes):
            stages = [stage for stage in self.passes if stage.program == program]
            lines += [f"The {program} program, as traced:", *_some(_listing(stages[0].before))]
            for _, name, before, after in stages:
                old, new = _listing(before), _listing(after)
                change = f"{len(old)} -> {len(new)} nodes" if old != new else "no change"
                lines.append(f"{name}: {change}")
                lines += _some([f"- {line}" for line in _missing(old, new)])
                lines += _some([f"+ {line}" for line in _missing(new, old)])
            lines.append("")
        groups = [f"{g.name} ({g.program}), {g.form}: {_chain(g.parts)}" for g in self.fused]
        lines += ["Fused:", *_some(groups or ["nothing"])]
        if self.not_fused:
            reasons = [f"{each.name} ({each.program}): {each.reason}" for each in self.not_fused]
            lines += ["Not fused with what reads it:", *_some(reasons)]
        lines.append(
            f"Bytes saved: {self.bytes_saved:,} "
            f"({self.bytes_before:,} allocated before, {self.bytes_after:,} after)"
        )
        return "\n".join([*lines, *self.notes])


def bytes_allocated(graph: Graph) -> int:
    reusing = getattr(graph, "overwrites", {})
    return sum(bytes_of(node) for node in graph.nodes if not node.op.view and node not in reusing)


def _listing(graph: Graph) -> list[str]:
    overwrites = getattr(graph, "overwrites", {})
    lines = []
    for node in graph.nodes:
        what = f"fused[{_chain(node.attrs['parts'])}]" if node.op is fused else node.op.name
        inputs = ", ".join(str(x.name) if isinstance(x, Node) else repr(x) for x in node.inputs)
        place = f", written over {overwrites[node].name}" if node in overwrites else ""
        lines.append(f"{node.name} = {what}({inputs})  {node.shape}{place}")
    return lines


def _chain(parts: tuple[str, ...]) -> str:
    if len(parts) > _MOST_LINES:
        parts = (*parts[: _MOST_LINES - 2], f"{len(parts) - _MOST_LINES + 1} more", parts[-1])
    return " -> ".join(parts)


def _missing(lines: list[str], others: list[str]) -> list[str]:
    present = set(others)
    return [line for line in lines if line not in present]


def _some(lines: list[str]) -> list[str]:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"... and {len(lines) - _MOST_LINES} more"]
    return ["  " + line for line in lines]
