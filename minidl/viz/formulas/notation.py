"""Ops written down: each expression is printed twice, as plain text and as LaTeX."""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from minidl.engine import Node, registry
from minidl.graph.text import call_text, infix, key_text, number

PRODUCT, NEGATION, POWER, GRADIENT, ATOM = 3, 4, 5, 6, 7  # how tightly they bind, as in `infix`

_SIGNS = {"-": "−", "<=": "≤", ">=": "≥", "!=": "≠"}
_TEX_SIGNS = {"+": "+", "-": "-", "*": r"\cdot", "@": r"\cdot", "%": r"\bmod"}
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
_TEX_FUNCTIONS = {"exp", "log", "sin", "cos", "tan", "tanh", "sinh", "cosh", "max", "min"}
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
_SHORT = {"maximum": "max", "minimum": "min"}
_SUPERSCRIPTS = {2: "²", 3: "³"}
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
    return Text(words.join(x.words for x in texts), 0, tex.join(x.latex for x in texts))


def constant(value: Any) -> Text | None:
    if value is None:
        return None
    is_short = isinstance(value, float) and float(number(value, 6)) == value  # as 0.044715 is
    words = number(value, 6 if is_short else 4)
    tex = re.sub(r"e(-?\d+)", r" \\times 10^{\1}", words).replace("inf", r"\infty")
    tex = re.sub(r"True|False|NaN", r"\\text{\g<0>}", tex.removeprefix(r"1 \times "))
    binding = 2 if words[-1] == "j" else NEGATION if words[0] == "-" else ATOM
    return Text(re.sub("^-", "−", words), binding, tex)


def derivative(top: Text, bottom: Text, needs_brackets: bool = False) -> Text:
    words = f"({bottom.words})" if needs_brackets else bottom.words
    tex = bottom.bound(GRADIENT).latex
    fraction = rf"\frac{{\partial {top.latex}}}{{\partial {tex}}}"
    return Text(f"∂{top.words}/∂{words}", GRADIENT, fraction)


def raised(base: Text, power: int) -> Text:
    whole = base.bound(ATOM)
    return Text(whole.words + _SUPERSCRIPTS[power], POWER, f"{{{whole.latex}}}^{power}")


def spell(node: Node, inputs: Sequence[Text | None], attributes: bool = True) -> Text:
    """One op, given how its inputs are written."""
    op, attrs, given = node.op, node.attrs, [x for x in inputs if x]
    if op.notation:
        return _by_notation(node, inputs, op.notation)
    if op is registry["mmul"]:
        flips = attrs["transpose_a"], attrs["transpose_b"]
        sides = zip(given, flips, node.inputs, strict=True)
        given = [_transposed(text, len(x.shape)) if flip else text for text, flip, x in sides]
    if (
        op.symbol == "**"
        and not isinstance(power := node.inputs[1], Node)
        and power in _SUPERSCRIPTS
    ):
        return raised(given[0], int(power))
    if (between := infix(op)) and len(given) == 2:
        return _between(node, given[0], given[1], *between)
    if op.symbol and len(given) == 1:
        x, is_minus = given[0].bound(NEGATION + 1), op.symbol == "-"
        tex = "-" if is_minus else tex_text(op.symbol)
        return Text(("−" if is_minus else op.symbol) + x.words, NEGATION, tex + x.latex)
    return _by_custom(node, given) or _call(node, inputs, attributes)


def _between(node: Node, left: Text, right: Text, sign: str, binding: int) -> Text:
    a, b = left.bound(binding + (sign in ("**", "@"))), right.bound(binding + 1)
    are_tensors = all(isinstance(x, Node) and x.shape for x in node.inputs)
    between = r"\odot" if sign == "*" and are_tensors else _TEX_SIGNS.get(sign) or tex_text(sign)
    tex = f"{a.latex} {between} {b.latex}"
    if sign == "/":
        tex = rf"\frac{{{left.latex}}}{{{right.latex}}}"
    elif sign == "**":
        tex = f"{{{left.bound(ATOM).latex}}}^{{{right.latex}}}"
    return Text(f"{a.words} {_SIGNS.get(sign, sign)} {b.words}", binding, tex)


def _by_custom(node: Node, given: list[Text]) -> Text | None:
    """The ops that Python or mathematics does not write as a call."""
    attrs = node.attrs
    match node.op.name if node.op.builtin else None:
        case "keep_where":
            return _between(node, given[0], given[1], "*", PRODUCT)
        case "sqrt":
            return Text(f"√{given[0].within(ATOM)}", POWER, rf"\sqrt{{{given[0].latex}}}")
        case "slice":
            x, key = given[0].bound(GRADIENT), f"[{key_text(attrs['key'])}]"
            return Text(x.words + key, x.binding, x.latex + tex_text(key))
        case "unslice":
            x, where = given[0], f" at [{key_text(attrs['key'])}], 0 elsewhere"
            return Text(x.words + where, 0, x.latex + tex_text(where))
        case "index" if list(attrs["axes"]) == sorted(attrs["axes"]) and min(attrs["axes"]) >= 0:
            picks = dict(zip(attrs["axes"], given[1:], strict=True))
            if len(picks) == 1 or max(picks) == len(picks) - 1:  # else NumPy may move the axes
                return indexed(given[0], [picks.get(k, Text(":")) for k in range(max(picks) + 1)])
        case "transpose":
            moved = [axis for axis, source in enumerate(attrs["axes"]) if axis != source]
            if not moved:
                return given[0]
            if moved == [len(node.shape) - 2, len(node.shape) - 1]:
                return _transposed(given[0], len(node.shape))
            is_swap = len(moved) == 2
            return _method(
                given[0], *(("transpose", moved) if is_swap else ("permute", attrs["axes"]))
            )
        case "reshape" | "expand" if attrs["shape"]:
            return _method(given[0], node.op.name, attrs["shape"])
        case "arange" if attrs["start"] == 0 and attrs["step"] == 1:
            return Text(f"arange({attrs['end']})")
        case "bitwise_not" if node.dtype.kind == "b":
            return chained([Text("not "), given[0].bound(ATOM)], "", "")._replace(binding=1)
        case "bitwise_and" | "bitwise_or" if node.dtype.kind == "b":
            word = f" {node.op.name.removeprefix('bitwise_')} "
            return chained([x.bound(1) for x in given], word, tex_text(word))
        case "full":
            name = {0: "zeros", 1: "ones"}.get(attrs["value"]) if node.shape else None
            return Text(name) if name else constant(attrs["value"])
    return None


def listed(items: Sequence[Text]) -> Text:
    inside = chained(items, ", ", r",\ ")
    return Text(f"[{inside.words}]", ATOM, rf"\left[{inside.latex}\right]")


def indexed(x: Text, indices: Sequence[Text]) -> Text:
    inside = chained(indices, ", ", ", ")
    return x.followed_by(f"[{inside.words}]", f"_{{{inside.latex}}}")


def _method(x: Text, name: str, arguments: Sequence[Any]) -> Text:
    return x.followed_by(f".{name}({', '.join(map(str, arguments))})")


def _transposed(x: Text, rank: int) -> Text:
    return x if rank < 2 else x.followed_by(".T" if rank == 2 else ".mT", r"^\top")


def _call(node: Node, inputs: Sequence[Text | None], attributes: bool) -> Text:
    slots = [x and f"{_SLOT}{k}{_SLOT}" for k, x in enumerate(inputs)]
    frame = call_text(node, slots, attributes=attributes).removeprefix(node.op.name)[1:-1]
    parts = [
        inputs[int(part)] or Text("None") if place % 2 else Text(part)
        for place, part in enumerate(frame.split(_SLOT))
        if part
    ]
    name, inside = _SHORT.get(node.op.name, node.op.name), chained(parts, "", "")
    tex = "\\" + name if name in _TEX_FUNCTIONS else tex_text(name)
    tex = r"\sum" if name == "sum" else tex
    return Text(f"{name}({inside.words})", ATOM, rf"{tex}\left({inside.latex}\right)")


def _by_notation(node: Node, inputs: Sequence[Text | None], notation: str) -> Text:
    """`{x}` is an input or an attribute by its name, and `{0}` an input by its position."""
    known = {name: Text(str(value)) for name, value in node.attrs.items()}
    known |= {str(k): x for k, x in enumerate(inputs) if x}
    for slot, x in zip(node.op.inputs, node.op.grouped(inputs), strict=True):
        known[slot.name] = (
            chained(x, ", ", ", ")._replace(binding=ATOM) if slot.kind == "list" else x
        )
    is_call = re.fullmatch(r"\w+\([^()]*\)", notation) is not None
    parts = []
    for words, name, _, _ in string.Formatter().parse(notation):
        parts += [Text(words)] if words else []
        parts += [(known[name] or Text("None")).bound(0 if is_call else GRADIENT)] if name else []
    return chained(parts, "", "")._replace(binding=ATOM if is_call else 0)
