"""What a traced function returned, and how to make the same from what generated code returns.

Generated code gives each output memory of its own. Eager code may return an argument, a weight, or
a view of one of those or of another result, so that an edit of one shows in both. Such a result is
taken again after each call, by the same views.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.compiler.guards.values import PLAIN
from minidl.compiler.unsure import Unsure
from minidl.core.errors import ArgumentError
from minidl.core.features.nested import map_leaves
from minidl.core.features.runtime_attributes import has_runtime_parts
from minidl.engine import Origin, Tensor, array_of, using, wrap


class Place:
    """Where in the function's result a tensor was: it is the graph's output of this index."""

    def __init__(self, index: int) -> None:
        self.index = index


class View(NamedTuple):
    """An output that shares the memory of a tensor which the caller has as well."""

    output: int
    base: Place | int | Tensor  # another output, the position of an argument, or an outer tensor
    steps: list[Origin]


def take_apart(returned: Any) -> tuple[list[Tensor], Any]:
    """The distinct tensors in a result, and the result with a Place where each of them was."""
    outputs: list[Tensor] = []
    places: dict[int, Place] = {}

    def replace(x: Any) -> Any:
        if isinstance(x, PLAIN):
            return x
        if not isinstance(x, Tensor):
            raise ArgumentError(
                f"The function returns a {type(x).__name__}, which a graph cannot compute. Return "
                "tensors and plain values, in tuples, lists, dicts or dataclasses."
            )
        if id(x) not in places:
            places[id(x)] = Place(len(outputs))
            outputs.append(x)
        return places[id(x)]

    result = map_leaves(replace, returned)
    if not outputs:
        raise ArgumentError("The function returns no tensor, so there is nothing to compile.")
    return outputs, result


def put_together(result: Any, views: list[View], outputs: list[Tensor], xs: list[Tensor]) -> Any:
    """One call's result, from its outputs and its arguments."""
    for output, base, steps in views:
        if not isinstance(base, Tensor):
            base = outputs[base.index] if isinstance(base, Place) else xs[base]
        outputs[output] = _taken(base, steps)
    return map_leaves(lambda x: outputs[x.index] if type(x) is Place else x, result)


def views_among(outputs: list[Tensor], inputs: list[Tensor], started: int) -> list[View]:
    """`started` is when the trace began. Whatever is older, the caller has too."""
    places = {id(x): Place(index) for index, x in enumerate(outputs)}
    arguments = {id(x): position for position, x in enumerate(inputs)}
    views: list[View] = []
    siblings: dict[int, list[list[Tensor]]] = {}  # views of a tensor that only the function had
    for index, x in enumerate(outputs):
        chain = engine.views_up_from(x)
        older = [n for n, y in enumerate(chain) if engine.made_at(y) < started]
        returned = [n for n, y in enumerate(chain) if id(y) in places]
        if older:
            base = chain[older[0]]
            views.append(View(index, arguments.get(id(base), base), _steps(chain[: older[0]])))
        elif depth := returned[-1]:
            views.append(View(index, places[id(chain[depth])], _steps(chain[:depth])))
        else:
            siblings.setdefault(id(chain[-1]), []).append(chain)
    if any(len(chains) > 1 and _overlap(chains) for chains in siblings.values()):
        raise Unsure("it returns two views of the same numbers, but not what they are views of")
    return views


def _steps(chain: Sequence[Tensor]) -> list[Origin]:
    steps = [origin for x in reversed(chain) if (origin := engine.origin_of(x))]
    if any(has_runtime_parts(step.attrs) for step in steps):
        raise Unsure("it returns a view whose shape depends on the data")
    return steps


def _taken(x: Tensor, steps: list[Origin]) -> Tensor:
    for step in steps:
        with using(grad_enabled=step.grad_enabled):
            x = step.op(x, **step.attrs)
    return x


def _overlap(chains: list[list[Tensor]]) -> bool:
    """Try these views out on a real array. The pieces of a `split` do not overlap."""
    spec = chains[0][-1].spec
    whole = wrap(np.empty([n if isinstance(n, int) else 2 for n in spec.shape], spec.dtype))
    with using(tape=None, observers=()):
        parts = [array_of(_taken(whole, _steps(chain))) for chain in chains]
    return any(np.shares_memory(a, b) for a, b in combinations(parts, 2))
