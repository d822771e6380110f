"""The names that a piece of code uses, each with what the code does next with its value.

In `config["k"] * len(self.data)`, the global `config` is followed by the key "k", and the attribute
`data` by `len`. So the rest of `config`, and the items of `data`, are free to change. Whatever is
not recognised here counts as a use of the whole value, which is always safe.
"""

import dis
from collections import ChainMap, defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from minidl.compiler.guards.values import same, same_objects
from minidl.core.features.source import Site


class Name(NamedTuple):
    kind: str  # "global", "local", "cell" (of a closure), "import", "attribute" or "key"
    word: Any


WHOLE, LENGTH = Name("whole", None), Name("length", None)  # two more things to do with a value
# Two things that code may do to any value, as in `getattr(self, f"layer{i}")` and `a is b`.
ANY_ATTRIBUTE, IDENTITY = Name("any attribute", None), Name("identity", None)

_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")
_AMOUNTS_TO = {
    **{Name("global", word): ANY_ATTRIBUTE for word in (*_BY_NAME, "vars", "dir", "attrgetter")},
    **{Name("attribute", word): ANY_ATTRIBUTE for word in ("attrgetter", "methodcaller", "format")},
    **{Name("attribute", f"__{w}__"): ANY_ATTRIBUTE for w in ("dict", "getattribute", "setattr")},
    **dict.fromkeys([Name("global", "methodcaller"), Name("other", "MATCH_CLASS")], ANY_ATTRIBUTE),
    **dict.fromkeys([Name("global", "id"), Name("other", "IS_OP")], IDENTITY),
}
_NOISE = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"}
_EDITS = ("append", "extend", "insert", "add", "update", "setdefault", "pop", "clear", "setattr")

Chain: TypeAlias = tuple[list[Name], dis.Instruction]


class Mention(NamedTuple):
    name: Name
    then: Name
    offset: int  # of the instruction
    writes: bool  # its line seems to change something other than a local variable


class Names:
    """What all the code that has run in one trace mentions."""

    def __init__(self) -> None:
        self.ran: dict[int, CodeType] = {}  # by id
        self.uses: dict[Name, set[Name]] = defaultdict(set)  # what is done with a name's value
        # What Python reads to call an object, and where compiled functions and meta-ops keep code.
        self.attributes = {"__call__", "_fn", "_original", "functions"}
        self.sites = ChainMap[Name, Site]({}, {})  # the learner's lines: one that writes, or any

    def add(self, code: CodeType, is_learners: bool) -> None:
        for name, then, offset, writes in mentions(code):
            self.uses[name].add(then)
            if name.kind == "attribute":
                self.attributes.add(name.word)
            if is_learners:
                self.sites.maps[0 if writes else 1].setdefault(name, (code, offset))

    @property
    def same(self) -> Callable[[Any, Any], bool]:
        """How to tell whether this code would do the same with either of two values."""
        return same_objects if IDENTITY in self.sites else same


@lru_cache(maxsize=1024)
def mentions(code: CodeType) -> list[Mention]:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _NOISE]
    writing = {_line(step) for step in steps if _writes(step)}
    return [
        Mention(each, then, first.offset, _line(first) in writing)
        for chain, first in _chains(steps)
        for name, then in pairwise([*chain, WHOLE])
        if name.kind not in ("constant", "call")
        for each in (name, _AMOUNTS_TO.get(name))
        if each and each.kind != "other"
    ]


def _line(step: dis.Instruction) -> int:
    return (step.positions and step.positions.lineno) or 0


def _writes(step: dis.Instruction) -> bool:
    is_store = step.opname.startswith(("STORE", "DELETE")) and "FAST" not in step.opname
    return is_store or (step.opcode in dis.hasname and step.argval in _EDITS)


def _chains(steps: list[dis.Instruction]) -> list[Chain]:
    """Each run such as `a.b["c"]`, and where it starts. Any other instruction stands alone."""
    chains: list[Chain] = []
    for step in steps:
        name, after_constant = _name(step), bool(chains) and _is_constant(chains[-1][0])
        if name.kind == "attribute":
            chains[-1][0].append(name)
        elif after_constant and ("SUBSCR" in step.opname or step.argrepr == "[]"):
            key = chains.pop()[0][0].word
            chains[-1][0].append(Name("key", key))
        elif after_constant and step.opname == "IS_OP":  # `x is None` goes by value
            chains.append(([Name("other", None)], step))
        elif not (name.kind == "call" and _joined(chains, name.word)):
            chains.append(([name], step))
    return chains


def _joined(chains: list[Chain], count: int) -> bool:
    """At a call with `count` arguments, turn `len(a)` or `getattr(a, "b")` into one more step."""
    if not 0 < count < len(chains):
        return False
    called, subject, *rest = (chain for chain, _ in chains[-count - 1 :])
    if called == [Name("global", "len")] and not rest:
        subject.append(LENGTH)
    elif (
        called in ([Name("global", w)] for w in _BY_NAME) and rest and all(map(_is_constant, rest))
    ):
        subject.append(Name("attribute", rest[0][0].word))
    else:
        return False
    chains[-count - 1 :] = [chains[-count]]
    return True


def _is_constant(chain: list[Name]) -> bool:
    return len(chain) == 1 and chain[0].kind == "constant"


def _name(step: dis.Instruction) -> Name:
    """What an instruction refers to. Their exact names differ between versions of Python."""
    op = step.opname
    if op == "IMPORT_NAME":
        return Name("import", step.argval)
    if op.endswith("_ATTR") or op in ("LOAD_METHOD", "IMPORT_FROM"):
        return Name("attribute", step.argval)
    if "GLOBAL" in op or op.endswith("_NAME"):
        return Name("global", step.argval)
    if op.startswith("LOAD_FAST"):
        return Name("local", step.argval)
    if "DEREF" in op:
        return Name("cell", step.argval)
    kind = {"LOAD_CONST": "constant", "LOAD_SMALL_INT": "constant", "CALL": "call"}.get(op)
    return Name(kind, step.argval) if kind else Name("other", op)
