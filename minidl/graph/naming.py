"""Unique, readable names for nodes: the learner's own, wherever there are any to find.

In order of preference: a name set with `.named`, a parameter's path in its model, the variable in
the source line, the layer that made the node, and last the op's name.

A Graph prints as a program, so it numbers a name that is used again: `x_2`. A view says which one
it is: `blocks.1.x`, `x (line 12)` or `h (turn 3)`.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from minidl.core.features import source
from minidl.engine import Leaf, Node, Scope, Tensor, history_of
from minidl.graph.variables import Word, kind_of, words_for
from minidl.nn.module import Module

_READS_AS_A_NAME = re.compile(r"\w+(\.\w+)*")  # x, or keys.T
_LONGEST_LIST = 1000  # that is searched for layers


class Name(NamedTuple):
    text: str  # unique among the nodes named together
    is_own: bool  # false if it is only the op's name, for want of a better one
    when: str = ""  # the end of `text` that tells it from its namesakes, such as " (line 12)"
    aliases: tuple[str, ...] = ()  # what else it may be asked for by


class Unique:
    """Hands out names, with a number added to those already taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._repeats: Counter[str] = Counter()

    def __call__(self, wish: str) -> str:
        name = wish
        while name in self.taken:
            self._repeats[wish] += 1
            name = f"{wish}_{self._repeats[wish] + 1}"
        self.taken.add(name)
        return name


def variable_names() -> dict[int, str]:
    """What the learner's running code calls each tensor and module that it can see, by id."""
    names: dict[int, str] = {}
    for name, value in source.variables():
        if isinstance(value, Tensor | Module):
            names.setdefault(id(value), name)
    return names


def _called(nodes: Iterable[Node]) -> list[Module]:
    scopes = dict.fromkeys(node.layer for node in nodes if node.layer is not None)
    return [call.module for scope in scopes for call in scope.chain()]


def outermost_modules(nodes: Iterable[Node]) -> list[Module]:
    """The modules that made these nodes, less those that are part of another one."""
    return _outermost(_called(nodes))


def _outermost(modules: Iterable[Module]) -> list[Module]:
    called = dict.fromkeys(modules)
    inner = {_identity(part) for m in called for _, part in _parts(m) if part is not m}
    roots: dict[object, Module] = {}
    for module in called:
        if _identity(module) not in inner:
            roots.setdefault(_identity(module), module)
    return list(roots.values())


def _identity(module: Module) -> object:
    """A traced Graph shares its model's mode and members, so the two count as one."""
    return module._mode if isinstance(module, Module) else module


def _parts(module: Module, prefix: str = "") -> Iterable[tuple[str, Module]]:
    """Asked of the class, since an attribute of the learner's may hide the method."""
    return type(module).named_modules(module, prefix=prefix)


def layer_paths(nodes: Iterable[Node], numbered: bool = False) -> dict[Module, str]:
    return paths_of(_called(nodes), numbered)


def paths_of(modules: Iterable[Module], numbered: bool = True) -> dict[Module, str]:
    """The path of every layer, such as `blocks.0.qkv`. A lone model's own name is left out.

    Layers that belong to no model and no variable are `numbered` for a Graph: relu, relu_2.
    """
    roots, variables, unique = _outermost(modules), variable_names(), Unique()
    models = [root for root in roots if root._modules]
    listed, kinds = {} if numbered else _listed_layers(), Counter[str]()
    paths: dict[Module, str] = {}
    for root in roots:
        own = variables.get(id(root)) or listed.get(id(root)) or type(root).__name__.lower()
        if numbered:
            own = unique(own)
        elif root._modules or root._parameters:  # one without weights is as good as another
            kinds[own] += 1
            own += f" (no. {kinds[own]})" if kinds[own] > 1 else ""
        for path, module in _parts(root, "" if models == [root] else own):
            # In a Sequential, the class says more than a bare number: linear2, not 2 or 1.2.
            outer, dot, number = path.rpartition(".")
            if path.replace(".", "").isdigit():
                path = f"{outer}{dot}{type(module).__name__.lower()}{number}"
            paths.setdefault(module, path)
    return paths


def _listed_layers() -> dict[int, str]:
    """Such as `layers[1]`, by id."""
    lists = ((name, x) for name, x in source.variables() if isinstance(x, list | tuple))
    return {
        id(layer): f"{name}[{place}]"
        for name, layers in lists
        for place, layer in enumerate(layers[:_LONGEST_LIST])
        if isinstance(layer, Module)
    }


def name_nodes(
    nodes: Sequence[Node],
    paths: dict[Any, str] | None = None,
    labels: dict[Node, str] | None = None,
    node_of: Callable[[Tensor], Node | None] = history_of,
) -> dict[Node, Name]:
    """What the views call nodes, which are given in running order.

    `node_of` finds the one that stands for a tensor in the learner's variables.
    """
    paths = layer_paths(nodes) if paths is None else paths
    in_program = identifiers(nodes, layer_paths(nodes, numbered=True), labels)
    given = _leaf_names(nodes, paths) | {node: node.label for node in nodes if node.label}
    given |= (labels or {}) | {node: node.name for node in nodes if node.name}
    words = words_for(nodes, paths, given, node_of)
    told_apart = _told_apart({node: found[0] for node, found in words.items()})
    return {
        node: name._replace(aliases=(in_program[node].text, *(w.text for w in words[node])))
        for node, name in told_apart.items()
    }


def by_name(names: Mapping[Node, Name]) -> dict[str, Node]:
    """The node that each name means. A name that several have had means the first."""
    found = {name.text: node for node, name in names.items()}
    for aliases in (slice(1), slice(1, None)):
        for node, name in names.items():
            for alias in name.aliases[aliases]:
                found.setdefault(alias, node)
    return found


def _told_apart(words: dict[Node, Word]) -> dict[Node, Name]:
    """Add to each word as little as makes it unique: its layer, its line, and last its turn."""
    stems = {node: word.text for node, word in words.items()}
    ends: dict[Node, list[str]] = defaultdict(list)

    def namesakes() -> list[list[Node]]:
        groups = defaultdict(list)
        for node, stem in stems.items():
            groups[stem, *ends[node]].append(node)
        return [group for group in groups.values() if len(group) > 1]

    stems |= {node: words[node].path for group in namesakes() for node in group}
    for group in namesakes():
        for node, line in _lines_of(group, words):
            ends[node].append(line)
    for group in namesakes():
        given = [x for x in group if isinstance(x, Leaf)]
        for turn, node in enumerate(x for x in group if given != [x]):
            ends[node].append(f"{'no.' if len(given) > 1 else 'turn'} {turn + 1}")
    whens = {node: f" ({', '.join(ends[node])})" if ends[node] else "" for node in words}
    return {x: Name(stems[x] + when, words[x].is_own, when) for x, when in whens.items()}


def _lines_of(namesakes: list[Node], words: dict[Node, Word]) -> Iterable[tuple[Node, str]]:
    """Where each was made, if that tells them apart. One that was chosen or given needs no line."""
    kept = [x for x in namesakes if x.name] or [x for x in namesakes if isinstance(x, Leaf)]
    lines = {x: words[x].line for x in namesakes if kept != [x]}
    places = {(line.file, line.line) for line in lines.values() if line}
    is_one_file = len({file for file, _ in places}) == 1
    for node, line in lines.items():
        if line and (len(places) > 1 or len(lines) == 1):
            yield node, f"line {line.line}" if is_one_file else line.place


def identifiers(
    nodes: Sequence[Node], paths: dict[Any, str], labels: dict[Node, str] | None = None
) -> dict[Node, Name]:
    """What a Graph calls nodes. Programs look nodes up by these, so the rules must stay."""
    wishes = _layer_names(nodes, paths) | _source_names(nodes) | _leaf_names(nodes, paths)
    wishes |= {node: node.label for node in nodes if node.label} | (labels or {})
    chosen = Counter(node.name for node in nodes if node.name)
    unique = Unique(name for name, count in chosen.items() if count == 1)
    names = {}
    for node in nodes:
        wish = node.name or wishes.get(node)
        fallback = kind_of(node)
        is_reserved = node.name is not None and chosen[node.name] == 1
        text = node.name if is_reserved and node.name else unique(wish or fallback)
        names[node] = Name(text, wish is not None and wish.rstrip("_0123456789") != fallback)
    return names


def _layer_names(nodes: Sequence[Node], paths: dict[Any, str]) -> dict[Node, str]:
    """The last node of each call of a layer is that layer's result."""
    last: dict[Scope, Node] = {n.layer: n for n in nodes if n.layer and not n.gradient_of}
    innermost = ((call.module, node) for call, node in last.items() if call.module is not None)
    return {node: paths[m] for m, node in innermost if paths.get(m) and not m._modules}


def _source_names(nodes: Sequence[Node]) -> dict[Node, str]:
    """`h = x.relu()` names its node, and the variables on its right name the leaves."""
    asking = source.here()  # in `view = md.step(model, x)`, no node is called view
    ops = [node for node in nodes if node.site not in (None, asking) and not node.gradient_of]
    names: dict[Node, str] = {}
    for node, following in zip(ops, [*ops[1:], None], strict=False):
        location = node.location
        if location is None:
            continue
        # One call, such as x.std(), can make several nodes. The variable holds the last.
        is_inner = following and following.site == node.site and following.op is not node.op
        in_layer = node.layer is not None and node.layer.module is not None
        if location.target and not is_inner and not (in_layer and _is_reused(location)):
            names[node] = location.target
        if any(isinstance(x, Leaf) and x not in names for x in node.inputs):
            written = source.operands(location, node.op.name)
            if in_layer and not written:  # in `self.embed(tokens)`, the layer's op reads tokens
                written = _only_argument(location)
            for x, expression in zip(node.inputs, written, strict=False):
                name = source.variable_name(expression) or ast.unparse(expression)
                if isinstance(x, Leaf) and _READS_AS_A_NAME.fullmatch(name):
                    names.setdefault(x, name)
    return names


def _only_argument(location: source.Location) -> list[ast.expr]:
    call = location.expression
    return call.args if isinstance(call, ast.Call) and len(call.args) == 1 else []


def _is_reused(location: source.Location) -> bool:
    """In `x = self.fc(x)`, the layer's name says more than the variable's."""
    written = getattr(location.expression, "args", ())
    return any(source.variable_name(argument) == location.target for argument in written)


def _leaf_names(nodes: Sequence[Node], paths: dict[Any, str]) -> dict[Node, str]:
    known = variable_names()
    for module, path in reversed(paths.items()):
        for name, tensor in (module._parameters | module._buffers).items():
            known[id(tensor)] = f"{path}.{name}" if path else name
    leaves = ((node, node.tensor) for node in nodes if isinstance(node, Leaf))
    found = ((n, known.get(id(x)) or getattr(x, "variable", None)) for n, x in leaves)
    return {node: name for node, name in found if name}
