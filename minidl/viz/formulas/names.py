"""What to call a node in a formula or on a box: its name, or else what it is, such as `keys.mT`."""

import math
import re
from collections import Counter
from functools import cached_property
from itertools import takewhile
from typing import Any

from minidl.diagnose.why.expression import ATOM
from minidl.engine import Leaf, Node, Scope, Shape
from minidl.graph.calls import is_learners
from minidl.graph.run import Run
from minidl.viz.formulas.notation import Text, constant, derivative, spell

_LONGEST_DESCRIPTION = 40  # characters
_DEEPEST, _MOST_VIEWS, _MOST_LISTED = 4, 3, 4
_LAID_OUT = re.compile(r"\.(reshape|view|flatten|contiguous)\([^()]*\)$")


def copies(small: Shape, large: Shape) -> tuple[Any, str]:
    """How many copies broadcasting makes, and whether they are "rows" or "columns" (or else "")."""
    padded = (1,) * (len(large) - len(small)) + small
    axes = [axis for axis, size in enumerate(large) if padded[axis] == 1 and size != 1]
    is_line = len(large) == 2 and len(axes) == 1
    return math.prod(large[axis] for axis in axes), ("rows", "columns")[axes[0]] if is_line else ""


def only_rearranges(node: Node) -> bool:
    """A reshape, a slice, a transpose or a copy. Cutting the gradient off is more than that."""
    if isinstance(node, Leaf) or not node.op.rules:
        return False
    is_copy = node.op.keeps_values and len(node.inputs) == 1 and node.spec == node.inputs[0].spec
    return node.op.view or is_copy


def _length(text: Text) -> int:
    """A long name, or a view of one, is no harder to take in than a short one."""
    return len(re.sub(r"[\w.]{7,}(\([\d, -]*\))?|\[[\d:, -]*\]", "a name", text.words))


def has_inside(module: Any) -> bool:
    """Is there more to this layer than one call of the library's?"""
    return bool(module._modules) or is_learners(module)


class Names:
    """What to call the nodes of a run. `unique` has their full names."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.unique, self._paths = run.names, run.paths
        self.root = run.outputs[0] if run.grads else None
        root = self.unique[run.outputs[0]] if run.outputs else None
        is_taken = any(name.text == "loss" for name in self.unique.values())
        self.loss = (
            root.text.removesuffix(root.when) if root and (root.is_own or is_taken) else "loss"
        )
        self._short: dict[Node, str] = {}

    def look_from(self, node: Node) -> None:
        """From now on, call what is near this node as its own layer's code would.

        So `blocks.0.attention.keys` is `keys`, unless something else near it is `keys` too.
        """
        near = self._named_near(node)
        forms = {x: self._forms(x, node.layer) for x in near}
        # Two that are alike in every short form need only the part of their paths that differs.
        paths = [self._whole(self.unique[x].text) for x in near]
        self._short = {}
        for x, path in zip(near, paths, strict=True):
            alike = [p.split(".") for y, p in zip(near, paths, strict=True) if forms[y] == forms[x]]
            layers = zip(*(parts[:-1] for parts in alike), strict=False)
            shared = list(takewhile(lambda level: len(set(level)) == 1, layers))
            rest = ".".join(path.split(".")[len(shared) :])
            self._short[x] = path if rest[:1].isdigit() else rest
        for level in (1, 0):
            counts = Counter(options[level] for options in forms.values())
            self._short |= {x: f[level] for x, f in forms.items() if counts[f[level]] == 1}

    def _named_near(self, node: Node) -> set[Node]:
        named, edge = {node} if self.is_named(node) else set(), node.parents[: 2 * _MOST_LISTED]
        for _ in range(_DEEPEST + _MOST_VIEWS + 1):
            named.update(filter(self.is_named, edge))
            unnamed = (x for x in edge if not self.is_named(x) and len(x.inputs) <= _MOST_LISTED)
            edge = list(dict.fromkeys(source for x in unnamed for source in x.parents))[:50]
        return named

    def _forms(self, node: Node, layer: Scope | None) -> tuple[str, str]:
        name = self.unique[node]
        stem = self.inside(name.text.removesuffix(name.when), layer)
        return stem, stem + name.when

    def inside(self, path: str, layer: Scope | None) -> str:
        """A path less the layers that hold this one, unless that leaves only `0.weight`."""
        modules = [call.module for call in layer.chain()] if layer else []
        holders = {self._whole(self._paths.get(m, "")) for m in modules if has_inside(m)}
        holders |= {self._whole(self._paths.get(m, "")).rpartition(".")[0] for m in modules}
        path = self._whole(path)
        for prefix in sorted(holders, key=len, reverse=True):
            rest = path.removeprefix(f"{prefix}.")
            if prefix and rest != path and not rest[:1].isdigit():
                return rest
        return path

    def _whole(self, path: str) -> str:
        """In a Sequential, the parts of `block0` have paths like `0.conv`, for `block0.conv`."""
        numbers = re.match(r"(\d+\.)+", path)
        block = numbers and self._blocks.get(numbers[0])
        return f"{block}.{path[numbers.end() :]}" if numbers and block else path

    @cached_property
    def _blocks(self) -> dict[str, str]:
        parts = ((path, part) for m, path in self._paths.items() for part in m._modules.values())
        return {self._paths.get(part, "").rpartition(".")[0] + ".": path for path, part in parts}

    def layer_of(self, node: Node) -> str:
        """The name of the layer that made it, if that has no weights, as a pool has none."""
        module = node.layer.module if node.layer else None
        is_simple = module is not None and not has_inside(module) and not module._parameters
        return self.inside(self._paths.get(module, ""), node.layer) if is_simple else ""

    def is_named(self, node: Node) -> bool:
        return node is self.root or self.unique[node].is_own or isinstance(node, Leaf)

    def of(self, node: Node) -> Text:
        """Its own name, or else a short expression in the learner's names."""
        for depth in range(_DEEPEST, 0, -1):
            for attributes in (True, False):
                text = self._described(node, depth, _MOST_VIEWS, attributes)
                core = self._described(self._viewed(node), depth, _MOST_VIEWS, attributes)
                if self.is_named(self._viewed(node)) or _length(core) <= _LONGEST_DESCRIPTION:
                    return text
        return text

    def as_read_by(self, node: Node, reader: Node) -> Text:
        """To a loss, the layout of the rows is nothing: `scores.reshape(-1, 6)` is `scores`."""
        while not self.is_named(node) and only_rearranges(node) and not node.op.view:
            node = node.inputs[0]  # a copy
        if reader.shape or not reader.op.selectors:
            return self.of(node)
        while not self.is_named(node) and node.op.axes == "reshapes":
            if node.dtype.kind == "f" and node.shape[-1:] != node.inputs[0].shape[-1:]:
                break
            node = node.inputs[0]
        text = self.of(node)
        return Text(_LAID_OUT.sub("", text.words)) if isinstance(node, Leaf) else text

    def call(self, node: Node) -> str:
        """The op of a node on the names of its inputs, as in `x * 2`."""
        inputs = [self.of(x) if isinstance(x, Node) else constant(x) for x in node.inputs]
        return spell(node, inputs).words

    def _viewed(self, node: Node) -> Node:
        while not self.is_named(node) and only_rearranges(node):
            node = node.inputs[0]
        return node

    def _described(self, x: Node, depth: int, views: int, attributes: bool) -> Text:
        if self.is_named(x):
            return Text(
                self.loss
                if x is self.root
                else self._short.get(x) or self._whole(self.unique[x].text)
            )
        is_view = views > 0 and only_rearranges(x)
        if not depth and not is_view:
            return Text("…")
        if is_view and not x.op.view and views < _MOST_VIEWS:  # a copy on the way changes nothing
            return self._described(x.inputs[0], depth, views, attributes)
        depth, views = (depth, views - 1) if is_view else (depth - 1, views)
        inputs = [
            self._described(y, depth, views, attributes) if isinstance(y, Node) else constant(y)
            for y in x.inputs[: _MOST_LISTED + 4]
        ]
        if rest := x.inputs[len(inputs) :]:  # of a long list, only the ends are written
            inputs += [y and Text("…") for y in rest]
        return spell(x, inputs, attributes)

    def gradient(self, node: Node, name: Text | None = None) -> Text:
        name = name or self.of(node)
        # Without brackets, ∂loss/∂x.T would read as the transpose of ∂loss/∂x.
        is_clear = not name.tex or (re.fullmatch(r"\w+\(.*\)", name.words) and name.binding == ATOM)
        return derivative(Text(self.loss), name, needs_brackets=not is_clear)
