"""The names that a piece of code uses, each with what the code does next with its value.

In `config["k"] * len(self.data)`, the global `config` is followed by the key "k", and the attribute
`data` by `len`. So the rest of `config`, and the items of `data`, are free to change. Whatever is
not recognised here counts as a use of the whole value, which is always safe.
"""

import dis
import re
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple, TypeAlias


class Name(NamedTuple):
    kind: str  # "global", "local", "cell" (of a closure), "import", "attribute" or "key"
    word: Any


Chain: TypeAlias = tuple[list[Name], dis.Instruction]

WHOLE = Name("whole", None)
LENGTH = Name("attribute", "__len__")

_NOISE = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"}
_STORES = tuple(
    f"{verb}_{what}"
    for verb in ("STORE", "DELETE")
    for what in ("ATTR", "SUBSCR", "SLICE", "GLOBAL", "DEREF")
)
_EDITS = {
    Name("attribute", word)
    for word in ("append", "extend", "insert", "add", "update", "setdefault", "pop", "clear")
}
_BY_NAME = {Name("global", word) for word in ("getattr", "hasattr", "setattr", "delattr", "vars")}
_ANY_ATTRIBUTE = {"__dict__", "__getattribute__", "__setattr__", "attrgetter", "methodcaller"}
_FORMATS_ATTRIBUTE = re.compile(r"\{\w*\.\w")  # "{0.lr}".format(config)


class Mention(NamedTuple):
    name: Name
    then: Name
    offset: int  # of the instruction
    writes: bool  # its line changes something other than a local variable


class Mentions(NamedTuple):
    all: list[Mention]
    computes_names: bool  # as `getattr(self, f"layer{i}")` does, so any attribute may be meant


@lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _NOISE]
    storing = {_line(step) for step in steps if step.opname in _STORES or step.argval == "setattr"}
    found = []
    for chain, first in _chains(steps):
        writes = _line(first) in storing or chain[-1] in _EDITS
        found += [
            Mention(name, then, first.offset, writes)
            for name, then in pairwise([*chain, WHOLE])
            if name.kind not in ("constant", "call", "other")
        ]
    computes_names = (
        any(each.name in _BY_NAME or each.name.word in _ANY_ATTRIBUTE for each in found)
        or any(step.opname == "MATCH_CLASS" for step in steps)
        or any(_FORMATS_ATTRIBUTE.search(text) for text in code.co_consts if type(text) is str)
    )
    return Mentions(found, computes_names)


def _line(step: dis.Instruction) -> int:
    return (step.positions and step.positions.lineno) or 0


def _chains(steps: list[dis.Instruction]) -> list[Chain]:
    """Each run such as `a.b["c"]`, and where it starts. Any other instruction stands alone."""
    chains: list[Chain] = []
    for step in steps:
        name = _name(step)
        if name.kind == "attribute":
            chains[-1][0].append(name)
        elif ("SUBSCR" in step.opname or step.argrepr == "[]") and _is_constant(chains[-1][0]):
            key = chains.pop()[0][0].word
            chains[-1][0].append(Name("key", key))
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
    elif called[-1] in _BY_NAME and rest and all(map(_is_constant, rest)):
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
    kind = {"LOAD_CONST": "constant", "LOAD_SMALL_INT": "constant", "CALL": "call"}.get(op, "other")
    return Name(kind, step.argval)
