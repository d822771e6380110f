"""Which sizes must match? Ask the shape rules themselves.

Give every axis of every operand an unknown size of its own, and run the op. The rules then report
which unknowns they need to be equal, and the result's shape shows where each one went. Two sizes
that are both 4 only by chance are never linked.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from minidl import engine
from minidl.core.features.sizes import Unknown
from minidl.diagnose.why.probe import Function, aside
from minidl.engine import Spec, wrap

# (operand, axis). The result comes after the last operand.
OperandAxis: TypeAlias = tuple[int, int]


def matching_sizes(f: Function, specs: Sequence[Spec]) -> list[list[OperandAxis]]:
    """The groups of axes that `f(operands)` needs, or makes, equal in size."""
    # A rule may need to know some sizes, such as a window's. Those are rarely the first operand's.
    for count in dict.fromkeys([len(specs), 1]):
        shapes = [
            tuple(
                n if n == 1 or k >= count else Unknown.named(f"{k}.{axis}")
                for axis, n in enumerate(spec.shape)
            )
            for k, spec in enumerate(specs)
        ]
        operands = [
            wrap(None, s._replace(shape=shape)) for s, shape in zip(specs, shapes, strict=True)
        ]
        try:
            with aside(grad_enabled=False), engine.taping() as tape:
                shapes.append(f(operands).shape)
        except Exception:  # also a missing shape rule, or a learner's that counts with its sizes
            continue
        return _groups(shapes, [pair for node in tape.nodes for pair in node.assumes])
    return []


def _groups(
    shapes: Sequence[tuple[Any, ...]], equal: Sequence[tuple[Any, Any]]
) -> list[list[OperandAxis]]:
    groups: dict[Unknown, list[OperandAxis]] = {}
    for k, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            if isinstance(size, Unknown):
                groups.setdefault(size, []).append((k, axis))
    for a, b in equal:
        if a in groups and b in groups and groups[a] is not groups[b]:
            kept, merged = groups[a], groups[b]
            kept += merged
            groups = {size: kept if group is merged else group for size, group in groups.items()}
    distinct = {id(group): sorted(group) for group in groups.values() if len(group) > 1}
    return sorted(distinct.values())
