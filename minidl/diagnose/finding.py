"""One mistake that `explain` found, and the way that reports show in a notebook."""

import html
from typing import NamedTuple

from minidl.core.features.display import Printable, printable
from minidl.core.features.source import Location


class Prose(Printable):
    """A report whose repr is sentences. As plain text, Jupyter would break them in mid-word."""

    def _repr_html_(self) -> str:
        style = "white-space: pre-wrap; word-break: normal; margin: 0"
        return f'<pre style="{style}">{html.escape(repr(self))}</pre>'


class Finding(NamedTuple):
    kind: str
    what: str
    advice: str
    cell: tuple[int, ...] | None = None
    location: Location | None = None

    def __str__(self) -> str:
        place = [f"  at {self.location}"] if self.location else []
        lines = [f"✗ {self.kind.capitalize()}: {self.what}", *place, f"  {self.advice}"]
        return printable("\n".join(lines))
