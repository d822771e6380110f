"""How things show: as text that any terminal can print, and through the one door from the engine
to its pictures, which opens only when a notebook asks.
"""

import importlib
import sys
from typing import Any

_IN_ASCII = {"✓": "[ok]", "✗": "[X]", "→": "->", "×": "x", "·": "*", "−": "-", "…": "..."}
_IN_ASCII |= {
    "∂": "d",
    "Σ": "sum",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "²": "^2",
    "○": "[ ]",
}


def printable(text: str) -> str:
    """The text, with plain signs for those that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for sign, plain in _IN_ASCII.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, plain)
    return text.encode(encoding, "backslashreplace").decode(encoding)


class Printable:
    """`print` gives its repr, whatever the encoding."""

    def __str__(self) -> str:
        return printable(repr(self))


def view(name: str) -> Any:
    return importlib.import_module(f"minidl.viz.{name}")


class Displayable(Printable):
    """Shows as a picture when it is the last line of a cell, and as its repr elsewhere."""

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        bundle: dict[str, str] = view("inline").mimebundle(self)
        return bundle
