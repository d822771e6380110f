"""The one way to write a number, and a call of an op, as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl.engine import Node, Op

# How tightly Python's operators bind. An op says which one stands for it, with `symbol=`.
_BINDING = {"+": 2, "-": 2, "*": 3, "/": 3, "//": 3, "%": 3, "@": 3, "**": 5}
_PLUMBING = ("seed", "seeds", "wiring", "program")  # attributes that mean nothing to a reader
_MOST_LISTED, _LONGEST_ATTRIBUTE = 4, 40


def number(value: Any, digits: int = 3) -> str:
    """A number to so many significant digits. Whole numbers stay exact."""
    value = np.asarray(value).item()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, complex):
        imaginary = number(value.imag, digits)
        return f"{number(value.real, digits)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"
    if not np.isfinite(value):
        return "NaN" if np.isnan(value) else str(value)
    if value == 0 or 10 ** (digits - 1) <= abs(value) < 100_000:
        return str(round(value))
    if 0.001 <= abs(value) < 100_000:
        return f"{value:.{digits}g}"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def infix(op: Op) -> tuple[str, int] | None:
    """The sign that Python writes between the op's operands, and how tightly it binds."""
    return (op.symbol, _BINDING.get(op.symbol, 1)) if op.symbol and len(op.inputs) == 2 else None


def call_text(
    node: Node, inputs: Sequence[str | None], *, exact: bool = False, attributes: bool = True
) -> str:
    """`concat([a, b], axis=1)`, given how the inputs are written. Defaults are left out.

    Unless it must be `exact`, as in a program, what is long or of no interest is cut short.
    """
    arguments: list[Any] = list(node.op.grouped(inputs))
    if node.op.takes_list:
        many = arguments[-1]
        listed = many if exact or len(many) <= _MOST_LISTED else [*many[:2], "…", many[-1]]
        arguments[-1] = f"[{', '.join(listed)}]"
    while arguments and arguments[-1] is None:
        arguments.pop()
    for name, value in node.attrs.items() if attributes else ():
        is_default = repr(value) == repr(node.op.attributes[name].default)
        if not is_default and (exact or (name not in _PLUMBING and value is not None)):
            arguments.append(f"{name}={literal(value) if exact else _briefly(name, value)}")
    return f"{node.op.name}({', '.join(map(str, arguments))})"


def literal(value: Any) -> str:
    """An attribute as Python would take it, but for a slice, which is written as in brackets."""
    if isinstance(value, tuple):
        items = ", ".join(map(literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, slice):
        bounds = (value.start, value.stop, value.step)[: 2 if value.step is None else 3]
        return ":".join("" if bound is None else repr(bound) for bound in bounds)
    return value.name if isinstance(value, np.dtype) else repr(value)


def key_text(key: tuple[Any, ...]) -> str:
    """What stands between the brackets of `x[key]`."""
    return ", ".join(map(literal, key)) or "..."


def _briefly(name: str, value: Any) -> str:
    if isinstance(value, tuple) and any(isinstance(part, slice) for part in value):
        return f"[{key_text(value)}]"
    if isinstance(value, tuple) and len(value) == 1 and name == "axis":
        return str(value[0])
    if isinstance(value, str):
        return f'"{value}"'
    text = number(value, 4) if isinstance(value, float) else literal(value)
    return text if len(text) <= _LONGEST_ATTRIBUTE else text[: _LONGEST_ATTRIBUTE - 1] + "…"
