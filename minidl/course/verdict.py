"""What a check answers: as text, as a coloured note, and as data that a saved notebook keeps."""

import html
import itertools
import re
from dataclasses import dataclass
from typing import Any, Literal

from minidl.core.features.display import Printable

MIME_TYPE = "application/vnd.minidl.verdict+json"  # holds {"name": ..., "status": ...}
_LOOKS = {"passed": ("✓", "#2e9e5b"), "not yet": ("○", "#8a8f98"), "try again": ("✗", "#d64545")}
SIGNS = {status: sign for status, (sign, _) in _LOOKS.items()}


@dataclass(frozen=True)
class Verdict(Printable):
    """What the check of the exercise `name` found. It is true only if the answer passed."""

    status: Literal["passed", "not yet", "try again"]
    message: str
    name: str = ""

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        return f"{self.status.capitalize()}: {self.message}"

    def _repr_html_(self) -> str:
        sign, colour = _LOOKS[self.status]
        return (
            f'<div style="border-left:4px solid {colour}; padding:4px 10px; white-space:pre-wrap">'
            f'<span style="float:right; opacity:0.6; margin-left:1em">{html.escape(self.name)}'
            f"</span><b>{sign} {self.status.capitalize()}:</b> {_marked_up(self.message)}</div>"
        )

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        data = {"name": self.name, "status": self.status}
        return {"text/plain": repr(self), "text/html": self._repr_html_(), MIME_TYPE: data}


def _marked_up(message: str) -> str:
    """Backticks mark code. Lines with a run of spaces are laid out in columns, and stay so."""
    pieces = []
    for is_table, lines in itertools.groupby(message.split("\n"), lambda line: "  " in line):
        text = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", html.escape("\n".join(lines)))
        style = "margin:4px 0; white-space:pre; overflow-x:auto"
        pieces.append(f'<pre style="{style}">{text}</pre>' if is_table else text)
    return "".join(pieces)
