"""Was a reshape used for a transpose? Both give the shape, but a reshape keeps the numbers' order.

Merging axes or splitting one is safe. A reshape that deals several axes out into several others,
so that a size turns up in a new place, has put other numbers along it.
"""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from minidl.diagnose.explain.case import Case
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Node

TRANSPOSE = "A reshape never reorders numbers. To swap axes, use .transpose(a, b) or .permute(...)."


def _differing(node: Node) -> tuple[list[int], list[int]]:
    """The old and the new sizes, without the 1s and without those that both start or end with."""
    old, new = ([n for n in x.shape if n != 1] for x in (node.parents[0], node))
    for end in (0, -1):
        while old and new and old[end] == new[end]:
            del old[end], new[end]
    return old, new


def _starts(sizes: list[int]) -> list[int]:
    return [math.prod(sizes[:k]) for k in range(1, len(sizes))]


def regroups(node: Node) -> bool:
    """Whether it is a reshape in the learner's own line that neither just merges nor splits."""
    if not node.inputs or node.op.axes != "reshapes" or not node.spec.numel:
        return False
    old, new = (set(_starts(sizes)) for sizes in _differing(node))
    if old <= new or new <= old or not (place := node.location):
        return False
    return not place.text or bool(re.search("reshape|view", place.text[slice(*place.span)]))


def reshapes(case: Case) -> Iterator[Finding | str]:
    for node in filter(regroups, case.nodes):
        old, new = _differing(node)
        if set(old).isdisjoint(new) or node in case.weights:
            continue
        # If the borders nest, it may be a split and a merge in one, as for (batch * heads, width).
        borders = sorted({*_starts(old), *_starts(new)})
        nests = all(b % a == 0 for a, b in pairwise(borders))
        shapes = f"from {node.parents[0].shape} to {node.shape}"
        if nests and (node in case.learned or sorted(old) != sorted(new)):
            yield f"The reshape {shapes} at {node.location} swaps no axes, if that was its purpose."
        elif sorted(old) == sorted(new) or node in case.hidden:
            size = next(n for n in old if n in new)
            origin = np.indices(old)[old.index(size)].reshape(new)
            origin = np.moveaxis(origin, new.index(size), 0).reshape(size, -1)[:8, :8]
            wrong = origin != np.arange(len(origin))[:, None]
            caption = f"old places along the axis of {size}: a transpose has only k in row k"
            what = f"reshape goes {shapes}. The axis of {size} has moved, but its numbers have not."
            evidence = Evidence(caption, origin, wrong=wrong)
            yield case.finding("scrambled axes", what, TRANSPOSE, node, evidence)
            return
