"""Showing the engine's real source in a lesson, so that the text cannot drift from the code."""

import inspect
import os
import pkgutil
import re
import textwrap
from pathlib import Path
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.engine import Op

# Where the source is that the lessons show. A learner's copy of a lesson is never updated, so
# lessons ask by these names, which stay when the code moves.
SHOWN = {
    "node": "minidl.core.node:Node.__init__",
    "ancestors": "minidl.core.node:ancestors",
    "walk": "minidl.core.backward:walk",
    "sum_to": "minidl.core.backward:sum_to",
    "saved value": "minidl.core.backward:_fetch",
    "adam": "minidl.optim.adaptive:Adam._update",
    "kaiming": "minidl.nn.init:_kaiming_std",
    "standardise": "minidl.ops.layers.layer_norm:_standardised",
    "recurrent step": "minidl.nn.cells:Rule.step",
    "tanh step": "minidl.nn.cells:tanh_step",
    "dead code": "minidl.compiler.passes.dead_code:dead_code",
    "attend": "minidl.ops.layers.attention:attend",
}


class Listing:
    """Source code that shows with colours in a notebook."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        # A little smaller than the text, so that 100 columns fit beside JupyterLab's file list.
        style = "font-size:90%; padding:6px"
        return f'<div style="{style}">\n\n`````python\n{self.text}\n`````\n\n</div>'

    def between(self, first: str, last: str) -> "Listing":
        """Only the lines from the one that holds `first` to the next that holds `last`."""
        heading, _, code = self.text.partition("\n")
        found = re.search(f"^.*{re.escape(first)}(?s:.*?){re.escape(last)}.*", code, re.MULTILINE)
        if not found:
            raise ArgumentError(f"This source has no {first!r} with {last!r} after it.")
        return Listing(f"{heading}, in part\n{textwrap.dedent(found[0])}")


def source(*things: Any) -> Listing:
    """The source of functions, classes or modules. An op gives its kernel and gradient rules.

    A part of minidl that has no public name is asked for in words, as in `source("walk")`.
    """
    parts: list[Any] = []
    for thing in map(_looked_up, things):
        is_op = isinstance(thing, Op)
        parts += [thing.kernel, *(rule.body for rule in thing.rules.values())] if is_op else [thing]
    blocks, last_file = [], None
    for part in dict.fromkeys(map(inspect.unwrap, parts)):
        file = _short_path(inspect.getfile(part))
        heading = f"# {file}\n" if file != last_file else ""
        blocks.append(heading + textwrap.dedent(inspect.getsource(part)).rstrip())
        last_file = file
    return Listing("\n\n\n".join(blocks))


def _looked_up(thing: Any) -> Any:
    if isinstance(thing, str) and thing not in SHOWN:
        raise ArgumentError(f"No source is called {thing!r}. The names are: {', '.join(SHOWN)}.")
    return pkgutil.resolve_name(SHOWN[thing]) if isinstance(thing, str) else thing


def _short_path(file: str) -> str:
    path, root = Path(file), Path(__file__).parents[2]
    return (
        path.relative_to(root).as_posix() if path.is_relative_to(root) else os.path.basename(file)
    )
