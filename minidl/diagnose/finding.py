"""One mistake that `explain` found, and the way that reports show in a notebook."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple, Self

from minidl.core.errors import ArgumentError
from minidl.core.features.display import Printable, printable, view
from minidl.core.features.source import Location
from minidl.engine import Array, Node
from minidl.graph.run import Run


def prose_html(text: str) -> str:
    """Sentences, with their line breaks. As plain text, Jupyter would break them in mid-word."""
    return f'<pre style="white-space:pre-wrap;word-break:normal;margin:4px 0">{escape(text)}</pre>'


def report_html(text: str) -> str:
    """The same for a report, which has code between backticks."""
    code = r'<code style="font:inherit;font-weight:600;background:none;padding:0">\1</code>'
    return re.sub(r"`([^`\n]+)`", code, prose_html(text))


class Prose(Printable):
    """A report whose repr is sentences."""

    def _repr_html_(self) -> str:
        return report_html(repr(self))


class Evidence(NamedTuple):
    """Numbers to draw: a bar for each if they have one axis, and otherwise a grid."""

    caption: str
    values: Array
    labels: Sequence[str] = ()  # one for each bar
    wrong: Array | None = None  # true for the bars or cells that show the mistake


class _Words(NamedTuple):
    kind: str
    what: str
    advice: str
    cell: tuple[int, ...] | None = None
    location: Location | None = None


class Finding(_Words):
    """A tuple of what is wrong, where, and what to change. It may also know its op and evidence."""

    run: Run | None = None
    node: Node | None = None
    evidence: Evidence | None = None

    def about(self, run: Run, node: Node | None, evidence: Evidence | None = None) -> Self:
        self.run, self.node, self.evidence = run, node, evidence
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self)  # a copy or a pickle leaves the Run behind

    def step(self) -> Any:
        """The stepper, opened at the op that this is about."""
        if self.run is None:
            raise ArgumentError("This finding is about no op, so there is nothing to step to.")
        return view("stepper").step(self.run, at=self.node)

    def __str__(self) -> str:
        place = [f"  at {self.location}"] if self.location else []
        lines = [f"✗ {self.kind.capitalize()}: {self.what}", *place, f"  {self.advice}"]
        return printable("\n".join(lines).rstrip())
