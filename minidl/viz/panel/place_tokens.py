"""Where a link in a why leads: to one cell of a value, or of a gradient.

A target is written as a short token, such as "v:12:0,1" for cell [0, 1] of the value of node 12.
"g" is a node's whole gradient, and "s" the share of one that the step with that number hands on.
"""

import functools
from html import escape

from minidl.diagnose.why.expression import Place
from minidl.engine import Node
from minidl.graph.run import Run


class PlaceTokens:
    """Writes and reads the targets of one run."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @functools.cached_property
    def _nodes(self) -> dict[Node, int]:
        return {node: number for number, node in enumerate(self.run.nodes)}

    @functools.cached_property
    def _uses(self) -> dict[int, int]:
        return {id(s.handoff): number for number, s in enumerate(self.run.steps) if s.handoff}

    def link(self, html: str, target: Place) -> str:
        """A term that can be followed. One that is no node of the run stays as it is."""
        if target.node not in self._nodes:
            return html
        return f'<a class="md-follow" href="#" data-follow="{self.token(target)}">{html}</a>'

    def about(self, name: str, target: Place | None) -> str:
        """The attributes of a why box, which say what it explains to the trail and the curve."""
        is_known = target is not None and target.node in self._nodes
        token = f' data-cell="{self.token(target)}"' if target and is_known else ""
        return f' data-name="{escape(name)}"{token}'

    def token(self, target: Place) -> str:
        cell = ",".join(map(str, target.cell))
        if target.use is not None:
            return f"s:{self._uses[id(target.use)]}:{cell}"
        return f"{'g' if target.grad else 'v'}:{self._nodes[target.node]}:{cell}"

    def read(self, token: str) -> Place:
        kind, number, listed = token.split(":")
        cell = tuple(int(i) for i in listed.split(",") if i)
        if kind == "s" and (use := self.run.steps[int(number)].handoff):
            return Place(use.source, cell, True, use)
        return Place(self.run.nodes[int(number)], cell, kind == "g")
