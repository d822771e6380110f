"""An op's `notation`, taken apart. Formulas fill it with names, and arithmetic with numbers.

`{x}` is an input or an attribute by its name, `{0}` an input by its position, and `{*shape}` the
items of an attribute.
"""

import re
import string
from typing import Any, Literal, NamedTuple

from minidl.engine import Node
from minidl.graph.text import key_text

# □ is a blank. Anything else is a phrase, such as "□ at the maxima of □".
_FORMS: dict[Any, str] = {
    "alone": r"□|\w+",
    "root": r"√□",
    "sign": r"□ [-+*/] □",
    "call": r"\w+\([^()]*\)",
    "subscript": r"□\[[^]]*\]",
    "method": r"□\.\w+(\([^()]*\))?",
}


class Blank(NamedTuple):
    """Where an input goes, by its position, or else a number among the attributes."""

    position: int | None
    number: Any = None
    is_enclosed: bool = False  # between brackets and commas, so it needs no brackets of its own


class Template(NamedTuple):
    form: Literal["alone", "root", "sign", "call", "subscript", "method", "phrase"]
    parts: list[str | Blank]


def template_of(node: Node) -> Template | None:
    notation = node.op.notation(node) if callable(node.op.notation) else node.op.notation
    if notation is None:
        return None
    parts: list[str | Blank] = []
    for words, name, _, _ in string.Formatter().parse(notation):
        for part in [words, *(_filling(node, name) if name else [])]:
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            elif part != "":
                parts.append(part)
    texts = [part if isinstance(part, str) else "□" for part in parts]
    for k, part in enumerate(parts[1:-1], 1):
        if isinstance(part, Blank) and texts[k - 1].endswith(("(", "[", ", ")):
            parts[k] = part._replace(is_enclosed=texts[k + 1][0] in ")],")
    forms = (form for form, pattern in _FORMS.items() if re.fullmatch(pattern, "".join(texts)))
    return Template(next(forms, "phrase"), parts)


def _filling(node: Node, name: str) -> list[str | Blank]:
    if name.startswith("*"):
        return [key_text(node.attrs[name[1:]])]
    if name in node.attrs:
        value = node.attrs[name]
        return [Blank(None, value) if isinstance(value, int | float | complex) else str(value)]
    positions = [k for k in range(len(node.inputs)) if name in (str(k), node.op.name_of(k))]
    blanks = ("None" if node.inputs[k] is None else Blank(k) for k in positions)
    return [part for blank in blanks for part in (", ", blank)][1:]
