"""The outline of a graph: its ops nested in groups, any of which can be folded into one box.

A group is always a stretch of the running order. So folding it cannot make a cycle, and the
stepper passes through it in one go.
"""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from minidl.engine import Leaf, Node, Scope
from minidl.graph.calls import Call, find_calls
from minidl.graph.run import Run
from minidl.viz.drawing.repeats import find_repeats
from minidl.viz.formulas.names import Names, only_rearranges

MOST_CHILDREN = 40  # a group with more is cut into parts
FEWEST_REPEATED_OPS = 10  # a shorter loop reads better unrolled


@dataclass(eq=False)
class Group:
    """A call of a layer or a function, a loop, one or several of its turns, or just some ops."""

    kind: Literal["layer", "call", "loop", "turn", "turns", "part"]
    name: str
    what: str  # the layer's class, the function's name, or the ops that a turn runs
    children: list[Item]
    times: int = 1
    number: int = 0  # its place in `Outline.groups`
    # Set if it is one call of the learner's, whose insides they did not write. That stays one box.
    result: Node | None = None
    ops: list[Node] = field(init=False)

    def __post_init__(self) -> None:
        self.ops = [op for child in self.children for op in ops_of(child)]


Item: TypeAlias = Group | Node


def ops_of(item: Item) -> list[Node]:
    return item.ops if isinstance(item, Group) else [item]


class Outline:
    """Without `whole_calls`, the ops of a call each get a box, as in a kernel's definition."""

    def __init__(self, run: Run, whole_calls: bool = True) -> None:
        self.run, self.names = run, Names(run)
        ops = [node for node in run.nodes if not isinstance(node, Leaf)]
        self._calls = {scope: self._named_calls(scope) for scope in {op.layer for op in ops}}
        self._last_reader = {source: op for op in ops for source in op.parents}
        found = find_calls(ops) if whole_calls else []
        self._call_of = {op: call for call in found for op in call.nodes}
        items = self._nest(ops, 0)
        while len(items) == 1 and isinstance(only := items[0], Group) and _opens(only):
            items = only.children  # a box around everything would say nothing
        layers = [item for item in items if isinstance(item, Group) and _opens(item)]
        if len(run.paths) == len(layers) == 1 and len(layers[0].ops) > 1:
            place = items.index(layers[0])  # nor would one around all but the loss
            items = [*items[:place], *layers[0].children, *items[place + 1 :]]
        self.top = Group("part", "", "graph", items)
        self.groups = [self.top]
        self.parent: dict[Item, Group] = {}
        for number, group in enumerate(self.groups):  # breadth first: the list grows as we go
            group.number = number
            self.parent |= dict.fromkeys(group.children, group)
            self.groups += [child for child in group.children if isinstance(child, Group)]
        buffers = {id(x) for module in run.paths for x in module._buffers.values()}
        stored = {node for node, x in run.originals.items() if id(x) in buffers}
        self.state = run.parameters | stored  # the leaves that belong to layers
        self.state |= {x for group in self.groups if group.result for x in self._constants(group)}

    def _constants(self, call: Group) -> set[Node]:
        """What a call made for itself, such as the places that upsampling reads."""
        wanted = {op.inputs[position] for op in call.ops for position in op.wanted}
        own = set(call.ops)
        read = [x for op in call.ops for x in op.parents if x not in own and x not in self.state]
        leaves = {x for x in read if isinstance(x, Leaf) and x is not read[0]}  # first, its data
        return {x for x in leaves - wanted if not self.run.names[x].is_own}

    def is_passed_through(self, node: Node) -> bool:
        """Inside a model, a reshape that nobody has named is only a bend in an edge."""
        if not (node.layer and only_rearranges(node) and node in self._last_reader):
            return False
        is_whole = node.spec.numel == node.inputs[0].spec.numel
        return is_whole and not (
            self.names.is_named(node) or node.label or node in self.run.outputs
        )

    def around(self, item: Item) -> list[Group]:
        """The groups that hold an item, outermost first."""
        groups = []
        while item in self.parent:
            item = self.parent[item]
            groups.append(item)
        return groups[::-1]

    def _named_calls(self, scope: Scope | None) -> list[Scope]:
        """A lone model has no path, and needs no box around everything."""
        calls = scope.chain() if scope else []
        return [call for call in calls if self.run.paths.get(call.module)]

    def _nest(self, ops: list[Node], level: int) -> list[Item]:
        def call_of(op: Node) -> Scope | None:
            calls = self._calls[op.layer]
            return calls[level] if level < len(calls) else None

        items: list[Item] = []
        for call, stretch in itertools.groupby(ops, call_of):
            inside = list(stretch)
            items += self._by_call(inside) if call is None else [self._layer(call, inside, level)]
        items = _fold_loops(items, _looks)
        if len(items) > MOST_CHILDREN:  # shapes may change from turn to turn, as a sequence grows
            items = _fold_loops(items, _what)
        return _in_parts(items, MOST_CHILDREN, _part)

    def _by_call(self, ops: list[Node]) -> list[Item]:
        items: list[Item] = []
        for call, stretch in itertools.groupby(ops, self._call_of.get):
            inside = list(stretch)
            if call and not call.entered and (result := self._result_of(inside)):
                name = self.run.names[result]
                own = name.text.removesuffix(name.when) if name.is_own else ""
                items.append(Group("call", own, _function_of(call), [*inside], result=result))
            else:
                items += inside
        return items

    def _result_of(self, ops: list[Node]) -> Node | None:
        """If these are several ops of one call, with one result and no named part, that result."""
        calls = {self._call_of.get(op) for op in ops}
        if len(ops) == 1 or len(calls) > 1 or None in calls:
            return None
        own, outputs = set(ops), self.run.outputs
        used = [x for x in ops if self._last_reader.get(x, x) not in own or x in outputs]
        named = [x for x in ops if x.label and self.run.names[x].is_own and x not in used]
        if all(x.label for x in ops):  # a Graph names every node, and shows each of a function's
            named = [] if self._call_of[ops[0]].entered else ops
        return None if len(used) > 1 or named else (used or ops)[-1]

    def _layer(self, call: Scope, ops: list[Node], level: int) -> Item:
        name, children = self.run.paths[call.module], self._nest(ops, level + 1)
        only = children[0] if len(children) == 1 else None
        if isinstance(only, Group) and only.kind == "loop":
            only.name = name
            return only
        if isinstance(only, Node) and self.run.parameters.isdisjoint(only.parents):
            return only  # such as nn.ReLU: there is nothing to fold
        entered = (first := self._call_of.get(ops[0])) and first.entered
        result = self._result_of(ops) if entered and not call.module._modules else None
        return Group("layer", name, type(call.module).__name__, children, result=result)


def _opens(group: Group) -> bool:
    return group.kind == "layer" and group.result is None


def _function_of(call: Call) -> str:
    written = call.location and call.location.expression
    if isinstance(written, ast.Call) and isinstance(written.func, ast.Name | ast.Attribute):
        return ast.unparse(written.func).rpartition(".")[2]
    return call.nodes[-1].op.name


def _what(item: Item) -> str:
    return item.what if isinstance(item, Group) else item.op.name


def _looks(item: Item) -> Hashable:
    return _what(item), tuple((op.op, op.shape) for op in ops_of(item))


def _summary(items: Sequence[Item]) -> str:
    kinds = list(dict.fromkeys(map(_what, items)))
    return ", ".join(kinds if len(kinds) <= 3 else [kinds[0], "…", kinds[-1]])


def _part(items: list[Item]) -> Group:
    return Group("part", "", _summary([op for item in items for op in ops_of(item)]), items)


def _in_parts(items: list[Item], most: int, join: Callable[[list[Item]], Group]) -> list[Item]:
    """Join neighbours, over and over, until there are few enough."""
    while len(items) > most:
        size = min(math.ceil(len(items) / 10), 20)
        parts = [items[start : start + size] for start in range(0, len(items), size)]
        items = [join(part) if len(part) > 1 else part[0] for part in parts]
    return items


def _fold_loops(items: list[Item], likeness: Callable[[Item], Hashable]) -> list[Item]:
    if sum(len(ops_of(item)) for item in items) < FEWEST_REPEATED_OPS:
        return items
    folded: list[Item] = []
    done = 0
    for repeat in find_repeats([likeness(item) for item in items]):
        body = items[repeat.start : repeat.stop]
        if sum(len(ops_of(item)) for item in body) >= FEWEST_REPEATED_OPS:
            folded += [*items[done : repeat.start], _loop(body, repeat.period)]
            done = repeat.stop
    return folded + items[done:]


def _loop(body: list[Item], period: int) -> Group:
    """Opened, a loop shows its first turn, and all the others as one box."""
    what, times = _summary(body[:period]), len(body) // period

    def turn(index: int) -> Item:
        items = body[index * period : (index + 1) * period]
        if period == 1:
            return items[0]
        inside = _in_parts(_fold_loops(items, _looks), MOST_CHILDREN, _part)
        return Group("turn", f"turn {index + 1} of {times}", what, inside)

    def several(turns: list[Item]) -> Group:
        count = sum(t.times if isinstance(t, Group) and t.kind == "turns" else 1 for t in turns)
        return Group("turns", "", what, turns, count)

    first, *rest = map(turn, range(times))
    return Group(
        "loop",
        "loop" if period > 1 else "",
        what,
        [first, several(_in_parts(rest, 12, several))],
        times,
    )
