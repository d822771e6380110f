"""Ops written down: each expression is printed twice, as plain text and as LaTeX."""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from minidl.diagnose.why.expression import (
    ARITHMETIC,
    ATOM,
    GRADIENT,
    NEGATION,
    PHRASE,
    POWER,
    SUM,
    SUPERSCRIPTS,
)
from minidl.diagnose.why.template import Blank, Template, template_of
from minidl.engine import Node
from minidl.graph.text import call_text, infix, number

_SIGNS = {"-": "−", "<=": "≤", ">=": "≥", "!=": "≠"}
_TEX_SIGNS = {
    "+": "+",
    "-": "-",
    "−": "-",
    "*": r"\cdot",
    "×": r"\cdot",
    "@": r"\cdot",
    "%": r"\bmod",
}
_TEX_SIGNS |= {"<=": r"\le", ">=": r"\ge", "!=": r"\ne", "==": "="}
_TEX_NAMES = {
    "μ": r"\mu",
    "σ": r"\sigma",
    "Φ": r"\Phi",
    "Φ′": r"\Phi'",
    "x̂": r"\hat{x}",
    "δ": r"\delta",
    "dx̂": r"d\hat{x}",
    "…": r"\ldots",
}
_TEX_FUNCTIONS = {"exp", "log", "sin", "cos", "tan", "tanh", "sinh", "cosh", "max", "min", "sum"}
# MathJax shows a backslash inside \text as it is, so these are written outside it.
_TEX_SPECIAL = {c: "\\" + c for c in "_{}$&#%"} | {
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    "<": "<",
    ">": ">",
    "|": "|",
    "…": r"\ldots ",
}
_SLOT = "\0"  # stands for an input while the rest of a call is written


def tex_text(words: str) -> str:
    """Any text, so that LaTeX shows it and does not obey it."""
    parts = re.split(f"([{re.escape(''.join(_TEX_SPECIAL))}])", re.sub(r"[\0-\x1f]", " ", words))
    return "".join(_TEX_SPECIAL.get(part) or rf"\text{{{part}}}" for part in parts if part)


class Text(NamedTuple):
    words: str
    binding: int = ATOM
    tex: str = ""  # left out for a name

    @property
    def latex(self) -> str:
        is_letter = len(self.words) == 1 and self.words in string.ascii_letters
        return (
            self.tex
            or _TEX_NAMES.get(self.words)
            or (self.words if is_letter else tex_text(self.words))
        )

    def within(self, binding: int) -> str:
        return self.bound(binding).words

    def bound(self, binding: int) -> "Text":
        """In brackets, unless it holds together this tightly."""
        if self.binding >= binding:
            return self
        return Text(f"({self.words})", ATOM, rf"\left({self.latex}\right)")

    def followed_by(self, words: str, tex: str = "") -> "Text":
        whole = self.bound(ATOM)
        return Text(whole.words + words, ATOM, f"{{{whole.latex}}}{tex or tex_text(words)}")


def chained(texts: Sequence[Text], words: str, tex: str) -> Text:
    return Text(words.join(x.words for x in texts), PHRASE, tex.join(x.latex for x in texts))


def constant(value: Any) -> Text | None:
    if value is None:
        return None
    is_short = isinstance(value, float) and float(number(value, 6)) == value  # as 0.044715 is
    words = number(value, 6 if is_short else 4)
    tex = re.sub(r"e(-?\d+)", r" \\times 10^{\1}", words).replace("inf", r"\infty")
    tex = re.sub(r"True|False|NaN", r"\\text{\g<0>}", tex.removeprefix(r"1 \times "))
    binding = SUM if words[-1] == "j" else NEGATION if words[0] == "-" else ATOM
    return Text(re.sub("^-", "−", words), binding, tex)


def derivative(top: Text, bottom: Text, needs_brackets: bool = False) -> Text:
    words = f"({bottom.words})" if needs_brackets else bottom.words
    tex = bottom.bound(GRADIENT).latex
    fraction = rf"\frac{{\partial {top.latex}}}{{\partial {tex}}}"
    return Text(f"∂{top.words}/∂{words}", GRADIENT, fraction)


def raised(base: Text, power: int) -> Text:
    whole = base.bound(ATOM)
    return Text(whole.words + SUPERSCRIPTS[power], POWER, f"{{{whole.latex}}}^{power}")


def negated(x: Text) -> Text:
    x = x.bound(NEGATION + 1)
    return Text("−" + x.words, NEGATION, "-" + x.latex)


def root(x: Text) -> Text:
    return Text(f"√{x.within(ATOM)}", POWER, rf"\sqrt{{{x.latex}}}")


def called(name: str, inside: Text) -> Text:
    tex = "\\" + name if name in _TEX_FUNCTIONS else tex_text(name)
    return Text(f"{name}({inside.words})", ATOM, rf"{tex}\left({inside.latex}\right)")


def between(left: Text, sign: str, right: Text, binding: int, is_by_cell: bool = False) -> Text:
    """`is_by_cell` tells a product of two tensors from one of matrices."""
    a = left.bound(binding + (sign in ("**", "^", "@")))
    b = right.bound(binding + (sign != "×"))  # on paper, a × b × c needs no brackets
    middle = r"\odot" if sign == "*" and is_by_cell else _TEX_SIGNS.get(sign) or tex_text(sign)
    tex = f"{a.latex} {middle} {b.latex}"
    if sign in ("/", "÷"):
        tex = rf"\frac{{{left.latex}}}{{{right.latex}}}"
    elif sign in ("**", "^"):
        tex = f"{{{left.bound(ATOM).latex}}}^{{{right.latex}}}"
    return Text(f"{a.words} {_SIGNS.get(sign, sign)} {b.words}", binding, tex)


def spell(node: Node, inputs: Sequence[Text | None], attributes: bool = True) -> Text:
    """One op, given how its inputs are written."""
    op, given = node.op, [x for x in inputs if x]
    is_by_cell = all(isinstance(x, Node) and x.shape for x in node.inputs)
    if template := template_of(node):
        return _filled(template, inputs, is_by_cell)
    if op.symbol == "@":  # it transposes by a flag
        flips = node.attrs.get("transpose_a"), node.attrs.get("transpose_b")
        given = [
            _suffixed(text, ".mT" if len(x.shape) > 2 else ".T") if flip and x.shape[1:] else text
            for text, flip, x in zip(given, flips, node.inputs, strict=True)
        ]
    if op.symbol == "**" and node.inputs[1] in SUPERSCRIPTS:
        return raised(given[0], int(node.inputs[1]))
    if (sign := infix(op)) and len(given) == 2:
        return between(given[0], sign[0], given[1], sign[1], is_by_cell)
    if op.symbol and len(given) == 1:
        if op.symbol == "-":
            return negated(given[0])
        return chained([Text(op.symbol), given[0].bound(POWER)], "", "")._replace(binding=NEGATION)
    slots = [x and f"{_SLOT}{k}{_SLOT}" for k, x in enumerate(inputs)]
    frame = call_text(node, slots, attributes=attributes).removeprefix(op.name)[1:-1]
    parts = [
        inputs[int(part)] or Text("None") if place % 2 else Text(part)
        for place, part in enumerate(frame.split(_SLOT))
        if part
    ]
    return called(op.name, chained(parts, "", ""))


def _filled(template: Template, inputs: Sequence[Text | None], is_by_cell: bool) -> Text:
    def written(part: str | Blank) -> Text:
        if isinstance(part, str):
            return Text(part)
        text = constant(part.number) if part.position is None else inputs[part.position]
        is_among_words = template.form in ("phrase", "call") and not part.is_enclosed
        return (text or Text("None")).bound(GRADIENT if is_among_words else PHRASE)

    first, *rest = parts = list(map(written, template.parts))
    tail = chained(rest, "", "")
    match template.form:
        case "alone":
            return first
        case "root":
            return root(rest[0])
        case "sign":
            sign = rest[0].words.strip()
            return between(first, sign, rest[1], ARITHMETIC[sign][1], is_by_cell)
        case "call":
            name = first.words.partition("(")[0]
            return called(name, _inside(parts, len(name) + 1))
        case "subscript" if len(rest) > 1:
            return indexed(first, [_inside(rest, 1)])
        case "subscript":  # it binds as its tensor does, so ∂loss/∂c[:, 2:] needs no brackets
            first = first.bound(GRADIENT)
            return Text(first.words + tail.words, first.binding, first.latex + tail.latex)
        case "method":
            return _suffixed(first, tail.words)
    return chained(parts, "", "")


def _inside(parts: list[Text], opening: int) -> Text:
    """Without so many characters at the start, and the closing bracket."""
    parts = [Text(parts[0].words[opening:]), *parts[1:]]
    parts[-1] = Text(parts[-1].words[:-1])
    return chained([part for part in parts if part.words], "", "")


def _suffixed(x: Text, suffix: str) -> Text:
    return x.followed_by(suffix, r"^\top" if suffix in (".T", ".mT") else "")


def listed(items: Sequence[Text]) -> Text:
    inside = chained(items, ", ", r",\ ")
    return Text(f"[{inside.words}]", ATOM, rf"\left[{inside.latex}\right]")


def indexed(x: Text, indices: Sequence[Text]) -> Text:
    inside = chained(indices, ", ", ", ")
    return x.followed_by(f"[{inside.words}]", f"_{{{inside.latex}}}")
