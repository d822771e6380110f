"""LoD, "level of detail": how the rows of one tensor divide into sequences of unequal length.

An LoD is a list of offset levels, outermost first. Each level indexes the next, and the last
indexes rows: [[0, 2, 3], [0, 3, 5, 9]] is two documents of 2 and 1 sentences, of 3, 2 and 4 words.
"""

import operator
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, TypeAlias

from minidl.core.errors import ShapeError
from minidl.core.spec import Shape

LoD: TypeAlias = tuple[tuple[int, ...], ...]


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
