"""Ops written as Python would write them, and what to call a node in a formula."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from minidl.engine import Leaf, Node, Shape
from minidl.graph.run import Run
from minidl.graph.text import call_text, infix, key_text, number
from minidl.ops.casts import clone
from minidl.ops.index import index, take_slice
from minidl.ops.linalg import mmul
from minidl.ops.shape import expansion, permutation, reshaping

NEGATION, GRADIENT, ATOM = 4, 6, 7  # how tightly they bind, on the scale of `infix`
_LONGEST_NAME = 20  # characters
_MOST_LISTED = 4


class Text(NamedTuple):
    words: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.words if self.binding >= binding else f"({self.words})"


def spell(node: Node, inputs: Sequence[Text | None]) -> Text:
    """One op as Python would write it, given how its inputs are written."""
    op, attrs, given = node.op, node.attrs, [x for x in inputs if x]
    if op is mmul:
        flips = attrs["transpose_a"], attrs["transpose_b"]
        sides = zip(given, flips, node.inputs, strict=True)
        given = [_transposed(text, len(x.shape)) if flip else text for text, flip, x in sides]
    if (between := infix(op)) and len(given) == 2:
        sign, binding = between
        left = given[0].within(binding + 1 if sign in ("**", "@") else binding)
        right = given[1].within(binding + 1)
        return Text(f"{left} {sign} {right}", binding)
    if op.symbol and len(given) == 1:
        return Text(f"{op.symbol}{given[0].within(NEGATION + 1)}", NEGATION)
    if op is take_slice:
        binding = GRADIENT if given[0].binding == GRADIENT else ATOM
        return Text(f"{given[0].within(GRADIENT)}[{key_text(attrs['key'])}]", binding)
    if op is index and attrs["axes"] == tuple(range(len(given) - 1)):
        return Text(f"{given[0].within(ATOM)}[{', '.join(x.words for x in given[1:])}]")
    if op is permutation and tuple(attrs["axes"]) == _last_two_swapped(len(node.shape)):
        return _transposed(given[0], len(node.shape))
    if op in (expansion, clone) and node.gradient_of and node.shape == node.inputs[0].shape:
        return given[0]  # a rule's, that changes no number
    if op in (reshaping, expansion) and attrs["shape"]:
        return Text(f"{given[0].within(ATOM)}.{op.name}({', '.join(map(str, attrs['shape']))})")
    return Text(call_text(node, [x and x.words for x in inputs]))


def _last_two_swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _transposed(x: Text, rank: int) -> Text:
    return x if rank < 2 else Text(x.within(ATOM) + (".T" if rank == 2 else ".mT"))


def constant(value: Any) -> Text | None:
    if value is None:
        return None
    words = number(value, 4)
    return Text(words, 2 if words[-1] == "j" else NEGATION if words[0] == "-" else ATOM)


def copies(small: Shape, large: Shape) -> tuple[Any, str]:
    """How many copies broadcasting makes, and whether they are "rows" or "columns" (or else "")."""
    padded = (1,) * (len(large) - len(small)) + small
    axes = [axis for axis, size in enumerate(large) if padded[axis] == 1 and size != 1]
    is_line = len(large) == 2 and len(axes) == 1
    return math.prod(large[axis] for axis in axes), ("rows", "columns")[axes[0]] if is_line else ""


class Names:
    """What to call the nodes of a recording in a formula. `unique` has their plain names."""

    def __init__(self, recording: Run) -> None:
        self.unique = recording.names
        root = self.unique[recording.outputs[0]]
        is_taken = any(name.text == "loss" for name in self.unique.values())
        self.loss = root.text if root.is_own or is_taken else "loss"
        self.root = recording.outputs[0] if recording.grads else None

    def of(self, node: Node) -> Text:
        """Its own name, or else a short expression in the learner's names, or else the op's."""
        return self._in_own_names(node, depth=2) or Text(self.unique[node].text)

    def call(self, node: Node) -> str:
        """The op of a node on the names of its inputs, as in `x * 2`."""
        inputs = [self.of(x) if isinstance(x, Node) else constant(x) for x in node.inputs]
        return spell(node, inputs).words

    def _in_own_names(self, x: Any, depth: int) -> Text | None:
        if not isinstance(x, Node):
            return constant(x)
        if x is self.root:
            return Text(self.loss)
        if self.unique[x].is_own or isinstance(x, Leaf):
            return Text(self.unique[x].text)
        if not depth or not 0 < len(x.inputs) <= _MOST_LISTED:
            return None
        inputs = [self._in_own_names(source, depth - 1) for source in x.inputs]
        if inputs.count(None) > sum(source is None for source in x.inputs):
            return None
        text = spell(x, inputs)
        return text if len(text.words) <= _LONGEST_NAME else None

    def gradient(self, node: Node) -> Text:
        name = self.of(node)
        # Without brackets, ∂loss/∂x.T would read as the transpose of ∂loss/∂x.
        is_name = name.words in (self.unique[node].text, self.loss)
        is_clear = is_name or name.words.startswith(f"{node.op.name}(")
        return Text(f"∂{self.loss}/∂{name.words if is_clear else f'({name.words})'}", GRADIENT)
