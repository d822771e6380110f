"""What each axis of each tensor is: its name, and the labels along it.

A few are known, from `md.label`, a data set or an op. The rest is handed along the links that
axis_links.py finds. It goes forwards first, so that a result takes after its own inputs, and then
backwards, as from the loss's classes to the last layer's weight. An axis keeps what it hears first.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any

from minidl import engine
from minidl.engine import Leaf, Node, Tensor, ancestors, array_of
from minidl.graph.axis_links import VALUES, Links, Place, links_of
from minidl.ops.labelling import Axis, Labelling, Labels, labelling_of, remember

__all__ = ["Axis", "AxisTable", "labelling_for"]

_MOST_SWEEPS = 3  # each way
_MOST_MERGED_LABELS = 4096
_LONGEST_HISTORY = 3000  # nodes that are read to show one tensor


class AxisTable:
    """The axes of some nodes, which are in running order. They are worked out when first asked for.

    `values` lets labels follow indices, as in x[order].
    """

    def __init__(
        self,
        nodes: Sequence[Node] = (),
        given: Mapping[Node, Labelling] | None = None,
        values: Mapping[Node, Tensor] | None = None,
    ) -> None:
        self._nodes, self._given, self._values = nodes, given or {}, values or {}
        self._names: dict[Place, str] = {}
        self._kinds: dict[Place, str] = {}  # the ops' names, for where the learner gave none
        self._labels: dict[Place, Labels] = {}
        self._parts: dict[Place, tuple[Place, ...]] = {}  # of an axis that is several merged

    @staticmethod
    def of_copies(
        nodes: Sequence[Node], values: Mapping[Node, Tensor], pairs: Iterable[tuple[Any, Node]]
    ) -> AxisTable:
        """For nodes that stand for the learner's tensors or nodes, as those are labelled now."""
        given = {}
        for original, node in pairs:
            is_part = isinstance(node, Leaf) and isinstance(original, Tensor)
            found = labelling_for(original) if is_part else labelling_of(original)
            if found and tuple(original.shape) == node.shape:
                given[node] = found
        return AxisTable(nodes, given, values)

    def __getitem__(self, node: Node) -> Labelling:
        roles, axes = self._roles, []  # the first use of `_roles` works everything out
        for at in (Place(node, axis) for axis in range(len(node.shape))):
            name = roles.get(at) or self._name(at)
            axes.append(Axis(name, self._labels.get(at), self._kinds.get(at, name)))
        return Labelling(tuple(axes), self._labels.get(Place(node, VALUES)))

    def _name(self, place: Place) -> str | None:
        return self._names.get(place) or self._kinds.get(place)

    def put_on(self, x: Tensor, node: Node) -> Tensor:
        """Label a copy of a node's value or gradient, so that it shows as in the stepper."""
        remember(x, self[node])
        return x

    @cached_property
    def _roles(self) -> dict[Place, str]:
        """Such as query and key, which go before any other name. Fills the other tables too."""
        steps = [(node, links_of(node)) for node in self._nodes if node.inputs]
        for node, (axes, values) in self._given.items():
            for axis, (name, labels, kind) in [*enumerate(axes), (VALUES, Axis(None, values))]:
                place = Place(node, axis)
                self._names |= {place: name} if name else {}
                self._kinds |= {place: kind} if kind and kind != name else {}
                self._labels |= {place: labels} if labels is not None else {}
        own = set(self._names)
        for _, links in reversed(steps):  # so the op that made a tensor has the last word
            self._kinds |= links.names
        self._spread(steps)
        for _, links in steps:
            self._name_merged(links)
        self._spread(steps)
        return {at: role for at, role in _roles_in(steps).items() if at not in own}

    def _spread(self, steps: list[tuple[Node, Links]]) -> None:
        tables: list[Sized] = [self._names, self._kinds, self._labels, self._parts]
        for _ in range(_MOST_SWEEPS):
            known = sum(map(len, tables))
            for node, links in steps:
                self._hand_on(links, only_to=node)
            for _, links in reversed(steps):
                self._hand_on(links)
            if known == sum(map(len, tables)):
                return

    def _hand_on(self, links: Links, only_to: Node | None = None) -> None:
        def share(group: Sequence[Place], *tables: dict[Place, Any]) -> None:
            for table in filter(None, (self._names, self._kinds, *tables)):
                source = next((place for place in group if place in table), None)
                for place in group:
                    if source and (only_to is None or place.node is only_to):
                        table.setdefault(place, table[source])

        for group in links.same:
            share(group, self._labels, self._parts)
        for pair in links.akin:
            share(pair)
        for whole, parts in links.merges:  # (batch, time) merged, and later split the same way
            earlier = self._parts.setdefault(whole, tuple(parts))
            if list(map(_size, earlier)) == list(map(_size, parts)):
                for pair_of_parts in zip(earlier, parts, strict=True):
                    share(pair_of_parts, self._labels)
        for whole, pieces in links.joins:
            self._join(whole, pieces)
        for source, which, to in links.cuts:
            if to not in self._labels and source in self._labels:
                self._cut(self._labels[source], which, to)

    def _join(self, whole: Place, pieces: list[Place]) -> None:
        for table in (self._names, self._kinds):
            if len(names := {table.get(piece) for piece in pieces}) == 1 and (name := names.pop()):
                table.setdefault(whole, name)
        if whole not in self._labels and all(piece in self._labels for piece in pieces):
            self._labels[whole] = tuple(word for piece in pieces for word in self._labels[piece])

    def _cut(self, labels: Labels, which: slice | Node, to: Place) -> None:
        if isinstance(which, slice):
            self._labels[to] = labels[which]
        elif (indices := self._values.get(which)) is not None and not indices.is_symbolic:
            self._labels[to] = tuple(labels[i] for i in array_of(indices).ravel().tolist())

    def _name_merged(self, links: Links) -> None:
        """Such as batch·time, with labels such as "0 the"."""
        for whole, parts in links.merges:
            names = [name for part in parts if (name := self._name(part))]
            if len(names) == len(parts) and not self._name(whole):
                self._names[whole] = "·".join(names)
            sizes = list(map(_size, parts))
            is_small = whole.node.spec.is_known and math.prod(sizes) <= _MOST_MERGED_LABELS
            if is_small and any(part in self._labels for part in parts):
                words = [self._labels.get(p) or tuple(map(str, range(_size(p)))) for p in parts]
                self._labels.setdefault(whole, tuple(map(" ".join, itertools.product(*words))))


def _size(place: Place) -> Any:
    return place.node.shape[place.axis]


def _roles_in(steps: list[tuple[Node, Links]]) -> dict[Place, str]:
    """Query and key tell two axes of time apart, so they last while a tensor has both."""
    roles = {place: role for _, links in steps for place, role in links.roles.items()}
    for order in (steps, steps[::-1]) if roles else ():
        for _, links in order:
            offered: dict[Node, dict[Place, str]] = {}
            for group in links.same:
                role = next((roles[place] for place in group if place in roles), None)
                for place in group if role else ():
                    offered.setdefault(place.node, {})[place] = str(role)
            for found in offered.values():
                if len(set(found.values())) > 1:
                    roles.update({at: role for at, role in found.items() if at not in roles})
    return roles


def labelling_for(x: Any, with_history: bool = False) -> Labelling | None:
    """The axes of a tensor outside a Run: its own, or what it has from those that it is a view of
    or, `with_history`, was computed from."""
    if (own := labelling_of(x)) or not isinstance(x, Tensor):
        return own
    last = engine.history_of(x) if with_history else None
    if last is not None and len(nodes := ancestors([last])) <= _LONGEST_HISTORY:
        leaves: dict[Node, Tensor] = {
            n: n.tensor for n in nodes if isinstance(n, Leaf) and n.tensor is not None
        }
        pairs = [*((node, node) for node in nodes), *((y, leaf) for leaf, y in leaves.items())]
        return AxisTable.of_copies(nodes, leaves, pairs)[last]
    origin = engine.origin_of(x)
    if origin is None or (found := labelling_for(origin.base, with_history)) is None:
        return None
    base = Leaf(engine.wrap(None, origin.base.spec))
    view = Node(origin.op, (base,), origin.attrs, x.spec)
    return AxisTable([base, view], {base: found})[view]
