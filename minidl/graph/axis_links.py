"""What one op says about axes: which are the same axis, and what some are called.

Which are the same is asked of the op's shape rule. Each size is replaced by an unknown of its own,
and the rule reports which of them it needs to be equal, and where each one went. So two sizes that
are both 4 by chance are never linked.

Names come from the op's `axes=`, which has a pattern for any of its inputs and for "out":

    batch channel height width    one name for each axis
    ... feature                   `...` stands for any number of axes
    class | _ class ...           the first pattern that fits; a name that starts with _ is hidden
    time:query time:key           two axes of time, which this tensor calls query and key
    ... =class                    its numbers are places along the op's axis called class

Where the sizes do not tell the whole story, `axes=` is one word instead: the op "reshapes" its
input, "picks" from it with indices, or "sorts" along an axis.
"""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from minidl.core.features.sizes import Unknown
from minidl.engine import Family, Node, Op, Shape, Spec, rules

VALUES = -1  # in place of an axis: the axis that a tensor's whole numbers count along


class Place(NamedTuple):
    node: Node
    axis: int


@dataclass
class Links:
    """In `same`, `akin` and `merges`, an input's place comes before the result's."""

    same: list[list[Place]] = field(default_factory=list)  # one name, and the same labels
    akin: list[list[Place]] = field(default_factory=list)  # one name, as before and after pooling
    merges: list[tuple[Place, list[Place]]] = field(default_factory=list)  # a whole, and its parts
    cuts: list[tuple[Place, slice | Node, Place]] = field(default_factory=list)  # from, which, to
    joins: list[tuple[Place, list[Place]]] = field(default_factory=list)  # a whole, and its pieces
    names: dict[Place, str] = field(default_factory=dict)
    roles: dict[Place, str] = field(default_factory=dict)


def links_of(node: Node) -> Links:
    op, links = node.op, Links()
    if op.axes == "reshapes":
        _reshaped(node, links)
    elif op.picture == "part":
        _sliced(node, links)
    elif op.picture == "copies" or (op.family.is_elementwise and op.infer is None):
        _broadcast(node, links)
    else:
        _by_shape_rule(node, links)
    if op.axes == "picks":
        _picked(node, links)
    elif op.axes == "sorts" or op.family is Family.INDEX_REDUCTION:
        _positions(node, links)
    elif op.picture == "pieces":
        axis = node.attrs["axis"] % len(node.shape)
        links.joins.append((Place(node, axis), [Place(x, axis) for x in node.parents]))
    elif isinstance(op.axes, Mapping):
        _declared(node, op.axes, links)
    if (op.view or op.keeps_values) and node.dtype.kind in "iu":
        links.same += [[Place(x, VALUES), Place(node, VALUES)] for x in node.parents[:1]]
    return links


def _by_shape_rule(node: Node, links: Links) -> None:
    specs = tuple(
        x.spec if isinstance(x, Node) else None if x is None else Spec((), node.dtype)
        for x in node.inputs
    )
    call = node.op, specs, tuple(node.attrs.items())
    try:
        same, akin = _matching(*call)
    except TypeError:  # an attribute that cannot be hashed
        same, akin = _matching.__wrapped__(*call)
    tensors = [*node.inputs, node]
    links.akin += [[Place(tensors[k], axis) for k, axis in pair] for pair in akin]
    for group in same:
        by_size: dict[Any, list[Place]] = {}  # a 1 that is stretched is not the axis that it fills
        for k, axis in group:
            by_size.setdefault(tensors[k].shape[axis], []).append(Place(tensors[k], axis))
        links.same += [places for places in by_size.values() if len(places) > 1]


Groups = list[list[tuple[int, int]]]  # of (input, axis). The result is input -1.


@functools.lru_cache(maxsize=1024)
def _matching(
    op: Op, specs: tuple[Spec | None, ...], attrs: tuple[tuple[str, Any], ...]
) -> tuple[Groups, Groups]:
    """The axes that the shape rule makes equal, and those that it works out from just one other."""
    unknowns = {
        (k, axis): Unknown.named(f"#{k}.{axis}")
        for k, spec in enumerate(specs)
        for axis in range(spec.ndim if spec else 0)
    }

    def ask(hidden: Mapping[tuple[int, int], Unknown]) -> Any:
        given = [
            s and s._replace(shape=tuple(hidden.get((k, i), n) for i, n in enumerate(s.shape)))
            for k, s in enumerate(specs)
        ]
        try:
            return rules.infer_spec(op, given, dict(attrs))
        except Exception:  # the rule must know one of these sizes, as it must a window's
            return None

    answer = ask(unknowns) or ask({at: n for at, n in unknowns.items() if ask({at: n})})
    if answer is None or answer[0] is None:
        return [], []
    groups = {size: [at] for at, size in unknowns.items()}
    for a, b in answer[1]:
        if a in groups and b in groups and (kept := groups[a]) is not (merged := groups[b]):
            kept += merged
            groups |= {unknowns[at]: kept for at in merged}
    akin = []
    for axis, size in enumerate(answer[0].shape):
        if size in groups:
            groups[size].append((-1, axis))
        elif isinstance(size, Unknown) and len(names := set(size.names())) == 1:
            akin += [[at, (-1, axis)] for at in groups.get(Unknown.named(*names), [])[:1]]
    distinct = {id(group): group for group in groups.values()}.values()
    return [sorted(group, key=lambda at: (at[0] < 0, at)) for group in distinct], akin


def _broadcast(node: Node, links: Links) -> None:
    for x in node.parents:
        added = len(node.shape) - len(x.shape)
        for axis, size in enumerate(x.shape if added >= 0 else ()):
            if size == node.shape[added + axis]:
                links.same.append([Place(x, axis), Place(node, added + axis)])


def _sliced(node: Node, links: Links) -> None:
    x, key = node.inputs[0], node.attrs["key"]
    old, new = iter(range(len(x.shape))), iter(range(len(node.shape)))
    for part in key:
        if part is None:
            next(new)
        elif not isinstance(part, slice):
            next(old)
        else:
            source, to = Place(x, next(old)), Place(node, next(new))
            is_whole = x.shape[source.axis] == node.shape[to.axis] and part.step in (None, 1)
            (links.same if is_whole else links.akin).append([source, to])
            if not is_whole and x.spec.is_known and node.spec.is_known:
                links.cuts.append((source, part, to))
    links.same += [[Place(x, a), Place(node, b)] for a, b in zip(old, new, strict=True)]


def _reshaped(node: Node, links: Links) -> None:
    """An axis survives if as many elements come before it as did, and it has kept its size."""
    x = node.inputs[0]
    for olds, news in _runs(x.shape, node.shape):
        before, after = [Place(x, i) for i in olds], [Place(node, i) for i in news]
        if [x.shape[i] for i in olds] == [node.shape[i] for i in news]:
            links.same += map(list, zip(before, after, strict=True))
        elif len(after) == 1 < len(before) and node.shape[news[0]] != 1:
            links.merges.append((after[0], before))
        elif len(before) == 1 < len(after) and x.shape[olds[0]] != 1:
            links.merges.append((before[0], after))


def _runs(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements. Axes of size 1 make their own runs."""
    if 0 in old:
        return
    before = [[math.prod(shape[:i]) for i in range(len(shape) + 1)] for shape in (old, new)]
    shared = set(before[0]) & set(before[1])
    runs: dict[tuple[Any, bool], tuple[list[int], list[int]]] = {}
    for side, shape in enumerate((old, new)):
        start = 1
        for axis, size in enumerate(shape):
            is_border = before[side][axis] in shared
            start = before[side][axis] if is_border else start
            if size != 1 or is_border:
                runs.setdefault((start, size == 1), ([], []))[side].append(axis)
    yield from runs.values()


def _picked(node: Node, links: Links) -> None:
    x, *indices = node.inputs
    axes = node.attrs["axes"]
    for axis, chosen in zip(axes, indices, strict=True):
        links.same.append([Place(x, axis), Place(chosen, VALUES)])
    if len(indices) == 1 and len(indices[0].shape) == 1:
        source, to = Place(x, axes[0]), Place(node, axes[0])
        links.akin.append([source, to])
        links.cuts.append((source, indices[0], to))


def _positions(node: Node, links: Links) -> None:
    """The result's numbers are places along the axis. What lies along that is in a new order."""
    x, axis = node.inputs[0], node.attrs.get("axis")
    if x.shape and (isinstance(axis, int) or len(x.shape) == 1):
        along = Place(x, axis % len(x.shape) if isinstance(axis, int) else 0)
        links.same = [group for group in links.same if along not in group]
        links.akin = [pair for pair in links.akin if along not in pair]
        links.same.append([along, Place(node, VALUES)])


def _declared(node: Node, patterns: Mapping[str, str], links: Links) -> None:
    tensors = [(node.op.name_of(k), x) for k, x in enumerate(node.inputs) if isinstance(x, Node)]
    called: dict[str, Place] = {}
    counting: list[tuple[Node, str]] = []
    for slot, x in [*tensors, ("out", node)]:
        pattern, _, counts = patterns.get(slot, "").partition("=")
        counting += [(x, counts.strip())] if counts else []
        for axis, word in enumerate(_fitted(pattern, len(x.shape))):
            name, _, role = word.partition(":")
            called.setdefault(name, place := Place(x, axis))
            links.names |= {} if name.startswith("_") else {place: name}
            links.roles |= {place: role} if role else {}
    for x, name in counting:
        if name not in called:
            continue
        links.same.append([called[name], Place(x, VALUES)])
        long = [axis for axis, size in enumerate(x.shape) if size != 1]
        if len(long) == 1 and node.shape[: len(x.shape)] == x.shape and name.startswith("_"):
            links.cuts.append((called[name], x, Place(node, long[0])))  # a row for each token


def _fitted(pattern: str, rank: int) -> list[str]:
    for choice in pattern.split("|"):
        first, dots, last = (part.split() for part in choice.partition("..."))
        spare = rank - len(first) - len(last)
        if spare == 0 or (dots and spare > 0):
            return [*first, *["_"] * spare, *last]
    return []
