"""Shape rules, and the pieces to write them with. A rule maps its inputs' Specs to the result's.

Rules see no data, so the same rule checks eager code and works out a Graph's shapes in advance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from minidl.core.errors import ArgumentError, BoundsError, ShapeError
from minidl.core.features import sizes
from minidl.core.features.attributes import Check, at_least, between
from minidl.core.features.dtypes import as_dtype, bool_
from minidl.core.features.sizes import Size, Unknown
from minidl.core.spec import Shape, Spec

if TYPE_CHECKING:
    from minidl.core.op import Op

__all__ = [
    "Check", "at_least", "axes", "axis", "between", "broadcast", "broadcast_shapes", "comparison",
    "reduction", "same_as_input", "same_size",
]  # fmt: skip

T = TypeVar("T")


def with_assumptions(rule: Callable[[], T]) -> tuple[T, tuple[tuple[Size, Size], ...]]:
    """`rule()`, and the pairs of sizes that it took to be equal without being able to tell."""
    pairs: list[tuple[Size, Size]] = []
    context = copy_context()
    context.run(sizes.assumed.set, pairs)
    return context.run(rule), tuple(pairs)


def infer_spec(
    op: Op, specs: Sequence[Spec | None], attrs: dict[str, Any]
) -> tuple[Spec | None, tuple[tuple[Size, Size], ...]]:
    """What the op's shape rule says, if it has one, and what it assumed."""
    if op.infer is None:
        return None, ()
    spec, assumed = with_assumptions(partial(op.infer, *op.grouped(specs), **attrs))
    if not isinstance(spec, Spec):
        raise ArgumentError(f"Its shape rule must return an md.Spec, not {spec!r}.")
    return Spec(tuple(spec.shape), as_dtype(spec.dtype), spec.lod_level), assumed


def same_size(a: Size, b: Size, problem: str, clash: Sequence[tuple[int, int]] = ()) -> Any:
    """The size that both must be. If one is unknown, that is checked when data arrives."""
    if a == b:
        return a
    if isinstance(a, int) and isinstance(b, int):
        raise ShapeError(problem, clash)
    if (pairs := sizes.assumed.get()) is not None:
        pairs.append((a, b))
    return a if isinstance(b, Unknown) else b


def axis(index: int, rank: int) -> int:
    """Count an axis from the front. Negative ones count from the back."""
    if not -rank <= index < rank:
        choices = f"choose from {-rank} to {rank - 1}" if rank else "a 0-d tensor has no axes"
        raise BoundsError(f"There is no axis {index}: {choices}.")
    return index % rank


def axes(chosen: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted axes, counted from the front. As in PyTorch, None and () mean all of them, and a
    0-d tensor accepts axis 0 or -1."""
    listed = (chosen,) if isinstance(chosen, int) else tuple(chosen or range(rank))
    result = sorted(axis(index, max(rank, 1)) for index in listed)
    if len(set(result)) < len(result):
        raise ShapeError(f"The axes {listed} name one axis twice.")
    return tuple(result) if rank else ()


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Line the shapes up from the right. Sizes must match, except that a 1 stretches."""
    result = []
    for back in range(1, max(map(len, shapes), default=0) + 1):
        size, owner = 1, (0, 0)
        for index, shape in enumerate(shapes):
            if len(shape) < back or shape[-back] == 1:
                continue
            other, place = shape[-back], (index, len(shape) - back)
            problem = f"Lined up from the right, sizes {size} and {other} differ and neither is 1."
            size = other if size == 1 else same_size(size, other, problem, (owner, place))
            owner = place
        result.append(size)
    return tuple(reversed(result))


def same_as_input(x: Spec, *others: Any, **attributes: Any) -> Spec:
    """The result is like the first input."""
    return x


def broadcast(*inputs: Spec | None, **attributes: Any) -> Spec:
    """The result has the inputs' broadcast shape and the last one's dtype. Rows keep their LoD."""
    given = [spec for spec in inputs if spec is not None]
    shape = broadcast_shapes(*(spec.shape for spec in given))
    keep_rows = [s for s in given if s.lod_level and s.ndim == len(shape) and _rows_stay(s, shape)]
    if len(depths := {spec.lod_level for spec in keep_rows}) > 1:
        raise ShapeError(f"The operands' LoDs have different depths: {sorted(depths)}.")
    return Spec(shape, given[-1].dtype, max(depths, default=0))


def _rows_stay(x: Spec, shape: Shape) -> bool:
    return bool(x.shape[0] != 1 or shape[0] == 1)


def comparison(*inputs: Spec, **attributes: Any) -> Spec:
    """As `broadcast`, but the result is True or False."""
    return broadcast(*inputs)._replace(dtype=bool_)


def reduction(
    x: Spec, axis: int | Sequence[int] | None = None, keepdims: bool = False, **attributes: Any
) -> Spec:
    """The reduced axes vanish, or become 1 with `keepdims`. The LoD stays if the rows do."""
    gone = axes(axis, x.ndim)
    shape = [1 if i in gone else n for i, n in enumerate(x.shape) if keepdims or i not in gone]
    return Spec(tuple(shape), x.dtype, 0 if 0 in gone else x.lod_level)
