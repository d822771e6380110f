"""LoD, "level of detail": how the rows of one tensor divide into sequences of unequal length.

An LoD is a list of offset levels, outermost first. Each level indexes the next, and the last
indexes rows: [[0, 2, 3], [0, 3, 5, 9]] is two documents of 2 and 1 sentences, of 3, 2 and 4 words.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence, Sized
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from minidl.core.errors import ShapeError
from minidl.core.spec import LoD, Shape, Spec
from minidl.core.tensor import Tensor, alias

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.plan import Compute, Plan

Rows = TypeVar("Rows", bound=Sized)  # a tensor or an array


def checked(levels: Iterable[Iterable[Any]], shape: Shape) -> LoD:
    """`levels` as an LoD, if they describe a tensor of this shape."""
    try:
        lod = tuple(tuple(map(operator.index, level)) for level in levels)
    except TypeError:
        raise ShapeError("An LoD is a list of lists of integers, such as [[0, 2, 3]].") from None
    if lod and not shape:
        raise ShapeError("An LoD divides rows, and a 0-d tensor has none.")
    for depth, level in enumerate(lod):
        if level[:1] != (0,):
            raise ShapeError(f"LoD level {depth} must start at 0: it holds offsets, not lengths.")
        for start, stop in pairwise(level):
            if stop < start:
                raise ShapeError(f"LoD level {depth} decreases from {start} to {stop}.")
        innermost = depth == len(lod) - 1
        count = shape[0] if innermost else len(lod[depth + 1]) - 1
        if level[-1] != count:
            what = "rows" if innermost else "sequences in the next level"
            raise ShapeError(
                f"LoD level {depth} ends at {level[-1]}, but there are {count} {what}."
            )
    return lod


def lengths(lod: LoD) -> list[list[int]]:
    return [[stop - start for start, stop in pairwise(level)] for level in lod]


def shared(lods: Iterable[LoD]) -> LoD:
    """The one LoD among operands whose rows line up. Operands without one adopt it."""
    first, *others = [lod for lod in lods if lod] or [()]
    for other in others:
        if other != first:
            raise ShapeError(
                "The operands divide their rows into different sequences: "
                f"lengths {lengths(first)} and {lengths(other)}."
            )
    return first


def lod_of(x: Any) -> LoD:
    """A tensor's LoD. A number or a bare array has none."""
    return x._lod if isinstance(x, Tensor) else ()


def with_offsets(x: Tensor, lod: LoD) -> Tensor:
    """Another tensor on the same memory, with these offsets and no history."""
    other = alias(x)
    other.spec, other._lod = x.spec._replace(lod_level=len(lod)), lod
    return other


def run_ragged(
    op: Op, run: Callable[[dict[str, Any]], Rows], inputs: Sequence[Any], attrs: Any, depth: int
) -> tuple[Rows, LoD]:
    """`run(attributes)`, and its result's LoD: from the op's rule, or from the rows it keeps."""
    given = [lod_of(x) for x in inputs]
    lod: LoD = ()
    if op.lod_rule and depth:
        arrays = [x._array if isinstance(x, Tensor) else x for x in inputs]
        sources: dict[str, Any] = {"value": arrays, "lod": given, "attribute": attrs}
        lod = op.lod_rule.body(*(sources[kind][where] for kind, where in op.lod_rule.needs))
    result = run(attrs | {name: given[where] for name, where in op.reads_lod.items()})
    if depth and not op.lod_rule:
        rows = [g for g, x in zip(given, inputs, strict=True) if g and len(x) == len(result)]
        lod = shared(g for g in rows if len(g) == depth)
    return result, lod


# What a plan chooses from.


def is_ragged(op: Op, specs: Iterable[Spec | None]) -> bool:
    return bool(op.reads_lod or any(spec and spec.lod_level for spec in specs))


def among_sequences(
    compute: Compute, op: Op, plan: Plan, inputs: Sequence[Any], attrs: dict[str, Any]
) -> Tensor:
    depth = plan.spec.lod_level if plan.spec else 0
    out, lod = run_ragged(op, partial(compute, op, plan, inputs), inputs, attrs, depth)
    out._lod = lod
    if out.spec is not plan.spec:  # some size was unknown until the kernel ran
        out.spec = out.spec._replace(lod_level=len(lod))
    return out


def note_on_node(op: Op, plan: Plan, inputs: Any, attrs: Any, out: Tensor) -> None:
    out.node.lod = out._lod
