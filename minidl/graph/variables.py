"""What the learner's code calls each node.

The line that made a node says what it is assigned to. The lines that read it say what they call
it, which finds what was returned, unpacked or passed as an argument. A layer lends its name to its
result, unless a variable says more.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from types import CodeType
from typing import Any, NamedTuple

from minidl.core.features import source
from minidl.engine import Leaf, Node, Scope, Tensor, array_of
from minidl.graph.calls import Call, find_calls
from minidl.nn.parameter import Parameter

_LONGEST_EXPRESSION = 28  # characters, for a leaf that is called what it was written as


class Claim(IntEnum):
    """Where a word comes from. The first is the best."""

    GIVEN = 0  # by .named, a label, or a path in the model
    ASSIGNED = 1
    READ = 2
    LAYER = 3
    REUSED = 4  # as the x of `x = self.conv(x)` is
    ARGUMENT = 5
    WRITTEN = 6  # as a leaf was, such as `targets.reshape(-1)`
    KIND = 7  # of op or leaf, for want of anything better


class Word(NamedTuple):
    text: str
    claim: Claim
    layer: str = ""  # the path of the layer in whose code it has that name
    line: source.Location | None = None
    is_own: bool = True

    @property
    def path(self) -> str:
        return f"{self.layer}.{self.text}" if self.layer else self.text


def words_for(
    nodes: Sequence[Node],
    paths: Mapping[Any, str],
    given: Mapping[Node, str],
    node_of: Callable[[Tensor], Node | None],
) -> dict[Node, list[Word]]:
    """All that each node is called, the best first. Several nodes may be called the same."""
    reader = _Reader(nodes, paths)
    for node, text in given.items():
        # A Graph names every node, if only after its op.
        plain = (kind_of(node), "constant") if isinstance(node, Leaf) else (kind_of(node),)
        is_own = text.rstrip("_0123456789") not in plain
        if node in reader.words:
            reader.add(node, text, Claim.GIVEN, node.layer, is_own)
    for name, x in source.variables():
        if isinstance(x, Tensor) and (held := node_of(x)) and held in reader.words:
            reader.live.append((held, name))
    return reader.read()


def kind_of(node: Node) -> str:
    if not isinstance(node, Leaf):
        return node.op.name
    return "parameter" if isinstance(node.tensor, Parameter) else "input"


def _is_copy(node: Node) -> bool:
    return (
        node.op.keeps_values and not node.op.view and [x.spec for x in node.parents] == [node.spec]
    )


class _Reader:
    def __init__(self, nodes: Sequence[Node], paths: Mapping[Any, str]) -> None:
        self.paths, self.calls = paths, find_calls(nodes)
        self.words: dict[Node, list[Word]] = {node: [] for node in nodes}
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node in nodes:
            for x in node.parents:
                self.readers[x].append(node)
        self.in_layer: dict[Scope, list[Node]] = defaultdict(list)
        for node in (node for call in self.calls for node in call.nodes):
            for layer in node.scopes:
                self.in_layer[layer].append(node)
        self.live: list[tuple[Node, str]] = []  # what the running code's variables still hold
        self.made_inside: set[Node] = set()  # read by a call, but as none of its arguments
        # For each variable of each function, what it has held.
        self.held: dict[tuple[Scope | None, CodeType, str], dict[Node, Word]] = defaultdict(dict)

    def add(
        self, node: Node, text: str, claim: Claim, layer: Scope | None = None, is_own: bool = True
    ) -> Word:
        path = self.paths.get(layer.module, "") if layer else ""
        line = node.location or next((x.location for x in self.readers[node]), None)
        self.words[node].append(Word(text, claim, path, line, is_own))
        return self.words[node][-1]

    def read(self) -> dict[Node, list[Word]]:
        asking = source.here()  # in `view = md.step(model, x)`, no node is called view
        for call in self.calls:
            if call.location and call.nodes[0].site != asking:
                self._read_arguments(call)
                for node, name in self._assigned(call, call.location):
                    self._hold(call, node, name, Claim.ASSIGNED)
        for node, name in self.live:
            self.add(node, name, Claim.READ)
        self._demote_reused()
        self._read_layers()
        for node, words in self.words.items():
            if not words:
                self._by_kind(node)
            words.sort(key=lambda word: word.claim)
        return self.words

    def _results(self, made: Sequence[Node]) -> list[Node]:
        """Which of these nodes are handed back. The rest lead to them, or only keep books."""
        own = set(made)
        read_later = [x for x in made if not own.issuperset(self.readers[x])]
        unread = [x for x in made if not self.readers[x]]
        if any(x.wanted for x in made):
            learning = [x for x in made if x.wanted]
            unread = [x for x in unread if x.wanted] or ([] if read_later else learning[-1:])
        elif read_later and not all(x.op is read_later[0].op for x in unread):
            unread = []
        return sorted({*read_later, *unread}, key=lambda node: node.order)

    def _assigned(self, call: Call, line: source.Location) -> Iterator[tuple[Node, str]]:
        if not (line.target or line.unpacked):
            return
        made = self.in_layer[call.entered] if call.entered else call.nodes
        if made[-1] is not call.nodes[-1] and made[-1].site == call.nodes[-1].site:
            return  # a Sequential has more to do
        results = self._results(made)
        are_pieces = len(results) > 1 and len({x.op for x in results}) == 1
        if line.target and not are_pieces:
            yield results[-1], line.target
        elif are_pieces and len(line.unpacked) == len(results):
            yield from ((x, name) for x, name in zip(results, line.unpacked, strict=True) if name)

    def _read_arguments(self, call: Call) -> None:
        def is_known(x: Node, written: ast.expr) -> bool:
            name = source.variable_name(written)
            if name is None:
                return (line := x.location) is not None and line.expression is written
            return any(word.text == name for word in self.words.get(x, ()))

        if call.entered and self.in_layer[call.entered][0] is not call.nodes[0]:
            return  # the rest of a Sequential, which reads no argument
        arguments = call.written_as(is_known)
        if arguments and len(call.nodes) > 1:
            self.made_inside.update(x for x in call.inputs if x not in arguments)
        for x, written in arguments.items():
            if x not in self.words:
                continue
            if name := source.variable_name(written):
                self._hold(call, x, name, Claim.READ)
            elif isinstance(x, Leaf) and len(text := ast.unparse(written)) <= _LONGEST_EXPRESSION:
                is_whole = isinstance(written, ast.Call | ast.Attribute | ast.Subscript | ast.List)
                self.add(x, text if is_whole else f"({text})", Claim.WRITTEN, call.home)

    def _hold(self, call: Call, node: Node, name: str, claim: Claim) -> None:
        site = call.nodes[0].site
        assert site is not None
        code = site[0]
        held = self.held[call.home, code, name]
        if node in held or name == "_":
            return
        if claim is Claim.READ:
            is_parameter = name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            made_in = node.scopes
            if (is_parameter and not held) or (call.home and call.home not in made_in):
                claim = Claim.ARGUMENT
        held[node] = self.add(node, name, claim, call.home)

    def _demote_reused(self) -> None:
        """A variable that holds one thing after another says less than their layers do.

        That is not so of the h of a loop, which holds the same layer's result each time.
        """
        for held in self.held.values():
            made = [x for x in held if not isinstance(x, Leaf)]
            origins = {(x.site, x.layer and x.layer.module) for x in made}
            if len(origins) > 1 or (len(made) == 1 and len(held) > 1):
                for node, word in held.items():
                    self.words[node] = [
                        w._replace(claim=Claim.REUSED)
                        if w.path == word.path and w.claim in (Claim.ASSIGNED, Claim.READ)
                        else w
                        for w in self.words[node]
                    ]

    def _read_layers(self) -> None:
        for layer in sorted(self.in_layer, key=lambda layer: -len(layer.chain())):
            path, made = self.paths.get(layer.module), self.in_layer[layer]
            results = self._results(made)
            if not path or len(results) > 1:
                continue
            (result,) = results
            if _is_copy(result) and not self.words[result] and result.inputs[0] in made:
                result = result.inputs[0]  # the copy is what a backward hook watches
            self.add(result, path, Claim.LAYER)
            # In `qkv = self.qkv(x).reshape(...)`, the name stays with what the layer made.
            for view in (x for x in self.readers[result] if x.op.view):
                self.words[view] = [word for word in self.words[view] if word.path != path]

    def _by_kind(self, node: Node) -> None:
        if not isinstance(node, Leaf):
            called = node.op.result
            self.add(node, called or node.op.name, Claim.KIND, node.layer, called is not None)
            return
        text = kind_of(node)
        if text == "input" and self.readers[node]:
            text = self._part_played_by(node, self.readers[node][0]) or text
        self.add(node, text, Claim.KIND, is_own=False)

    def _part_played_by(self, leaf: Leaf, reader: Node) -> str | None:
        for slot, given in zip(reader.op.inputs, reader.inputs, strict=False):
            is_single = slot.kind != "list" or slot.name in reader.op.selectors
            if given is leaf and is_single and len(slot.name) > 2:  # labels or mask, but not x
                return slot.name
        x = leaf.tensor
        if x is None or x.is_symbolic or x.requires_grad:
            return None
        if not array_of(x).any():
            return "zeros"  # such as the state that a recurrent layer starts from
        return "constant" if leaf in self.made_inside else None
