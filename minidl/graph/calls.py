"""The learner's calls: which ops each one made, and which of its arguments they read.

`F.interpolate(x, 8)` is one call and a dozen ops. A node knows only its line and its layer, so a
call is found as a stretch of nodes that share them.
"""

import ast
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from minidl.core.features import source
from minidl.engine import Leaf, Node, Scope

_MOST_PAIRS = 1000  # of an input and an argument, that are tried against each other


@dataclass(eq=False)
class Call:
    nodes: list[Node]
    home: Scope | None  # the learner's own layer, in whose code the call is written
    entered: Scope | None  # the library's layer that it calls, such as a Linear

    @cached_property
    def location(self) -> source.Location | None:
        return self.nodes[0].location

    @cached_property
    def inputs(self) -> list[Node]:
        """What it reads from outside, in the order in which it first does."""
        own = set(self.nodes)
        return list(dict.fromkeys(x for n in self.nodes for x in n.parents if x not in own))

    @cached_property
    def operands(self) -> list[ast.expr]:
        """How the inputs of its last op are written, if it calls that op directly."""
        if self.entered or self.location is None:
            return []
        return source.operands(self.location, self.nodes[-1].op.name)

    def written_as(self, is_known: Callable[[Node, ast.expr], bool]) -> dict[Node, ast.expr]:
        """The argument that each input was given as, where that is certain.

        `is_known(input, argument)` says that the two are one, from what else the caller knows.
        """
        if self.operands:
            return self._by_position()
        if self.location is None:
            return {}
        given = source.arguments(self.location)
        call = self.location.expression
        if self.entered and isinstance(call, ast.Call):  # what precedes the dot holds the layer
            given = [x for x in given if x is not getattr(call.func, "value", None)]
        return self._by_elimination(given, is_known)

    def _by_position(self) -> dict[Node, ast.expr]:
        last, found = self.nodes[-1], {}
        is_turned = isinstance(self.location and self.location.expression, ast.Compare)
        if is_turned and len(last.parents) < len(last.inputs):  # Python runs 0 < x as x > 0
            return {}
        for x, written in zip(last.inputs, self.operands, strict=False):
            if isinstance(written, ast.Starred) or (last.op.takes_list and len(self.operands) == 1):
                break
            if last.op.takes_list and isinstance(written, ast.Constant):
                return {}  # concat(parts, 1): one argument stands for all
            while x in self.nodes and len(x.parents) == 1:  # a cast, say
                x = x.parents[0]
            if x in self.inputs:
                found[x] = written
        return found

    def _by_elimination(
        self, given: list[ast.expr], is_known: Callable[[Node, ast.expr], bool]
    ) -> dict[Node, ast.expr]:
        if len(given) * len(self.inputs) > _MOST_PAIRS:
            return {}
        pairs = [(x, written) for x in self.inputs for written in given if is_known(x, written)]
        found = dict(pairs)
        open_ = [w for w in given if w not in found.values() and not isinstance(w, ast.Constant)]
        weights = _weights_of(self.entered)
        left = [
            x for x in self.inputs if x not in found and id(getattr(x, "tensor", x)) not in weights
        ]
        # A leaf that wants no gradient may be a constant that the call made for itself.
        wanted = {n.inputs[position] for n in self.nodes for position in n.wanted}
        sure = [x for x in left if x in wanted or not isinstance(x, Leaf)]
        if not open_ or any(isinstance(written, ast.Starred) for written in open_):
            return found
        is_first = open_[0] is given[0]
        if len(sure) == 1 and (is_first or len(open_) == 1):
            return found | {sure[0]: open_[0]}
        if not sure:  # a function reads its first argument before any constant
            return found | dict(zip(left[:1], open_, strict=False)) if is_first else found
        # The pieces of one tensor, such as q, k and v, if they are read in their own order.
        are_pieces = len({x.site for x in sure}) == 1 and sure[0].site is not None
        if are_pieces and len(open_) == len(sure) and sure == sorted(sure, key=lambda x: x.order):
            return found | dict(zip(sure, open_, strict=True))
        return found


def _weights_of(layer: Scope | None) -> set[int]:
    if layer is None:
        return set()
    kind = type(layer.module)
    return set(map(id, [*kind.parameters(layer.module), *kind.buffers(layer.module)]))


def is_learners(module: object) -> bool:
    """Is this layer's `forward` the learner's code, or a model's, and not the library's?"""
    forward = inspect.unwrap(getattr(type(module), "forward", type))
    return hasattr(forward, "__code__") and not source.is_ours(forward.__code__)


def find_calls(nodes: Sequence[Node]) -> list[Call]:
    """The calls that made these nodes, in running order. A backward program's belong to none."""
    ops = [node for node in nodes if not isinstance(node, Leaf) and not node.gradient_of]

    @cache
    def layers(scope: Scope | None) -> tuple[Scope | None, Scope | None]:
        entered = None
        for call in reversed(scope.chain() if scope else []):
            if is_learners(call.module):
                return call, entered
            entered = call
        return None, entered

    stretches = itertools.groupby(ops, lambda node: (node.site, layers(node.layer)))
    return [call for (_, key), ops in stretches for call in _apart(Call(list(ops), *key))]


def _apart(stretch: Call) -> Iterator[Call]:
    """A loop may run `h = h.tanh()` again and again, with nothing in between."""
    last, start = stretch.nodes[-1], 0
    is_unknown = last.site is None or (stretch.location and not stretch.location.expression)
    for stop, node in enumerate(stretch.nodes, 1):
        if (
            node is last
            or (is_unknown and not stretch.entered)
            or (stretch.operands and node.op is last.op)
        ):
            yield Call(stretch.nodes[start:stop], stretch.home, stretch.entered)
            start = stop
