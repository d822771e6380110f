"""A reduction block by block: each block's partial result, and how they combine into one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl.core.accumulation import Accumulation, Blockwise
from minidl.core.convert import to_array
from minidl.core.errors import ArgumentError
from minidl.core.node import Node
from minidl.core.op import Op
from minidl.core.registry import registry
from minidl.diagnose.arithmetic import number
from minidl.diagnose.cells import Why
from minidl.viz.grid import Grid
from minidl.viz.picture import (
    Drawing,
    Picture,
    box,
    caption,
    label,
    line,
    on_card,
    stacked,
    text_width,
)

MOST_BLOCKS = 16
_ROW = 32  # pixels


def accumulation(what: Any, *xs: Any, block: int | None = None, **attributes: Any) -> Picture:
    """Draw a reduction of all the elements of `xs`, `block` at a time.

    `what` is an md.Accumulation, or a reduction op or its name, as in accumulation("mean", x).
    """
    name = (
        what
        if isinstance(what, str)
        else getattr(what, "name", getattr(what, "__name__", "an accumulation"))
    )
    found = (
        registry[name]
        if isinstance(what, str) or (not isinstance(what, Op) and name in registry)
        else what
    )
    steps = found.accumulation if isinstance(found, Op) else found
    if not isinstance(steps, Accumulation):
        known = ", ".join(key for key, op in registry.items() if op.accumulation)
        raise ArgumentError(f"{what!r:.60} is not an accumulation. These ops have one: {known}.")
    if "axis" in attributes or "dim" in attributes:
        raise ArgumentError("The picture follows one result. Pass the row or column that makes it.")
    arrays = [to_array(x) for x in xs]
    count = arrays[0].size if arrays else 0
    block = max(math.ceil(count / 4), 2) if block is None else block
    if isinstance(block, int) and 0 < block < count / MOST_BLOCKS:
        least = math.ceil(count / MOST_BLOCKS)
        raise ArgumentError(
            f"At most {MOST_BLOCKS} blocks fit in the picture. Use block={least} or more."
        )
    settings = found.checked_attributes(attributes) if isinstance(found, Op) else attributes
    run = steps.watch(*arrays, block=block, **settings)
    title = f"{name}, {block:,} elements at a time"
    drawing = stacked(
        [caption(title, "text", bold=True), _draw(steps, run, cells=True)], 6, centred=False
    )
    partials = ", ".join(_text(b.partial) for b in run.blocks)
    return Picture(
        on_card(drawing).svg, f"{title}: partial results {partials}; result {_text(run.result)}"
    )


def blocks_behind(node: Node, operands: Sequence[Any], why: Why) -> Drawing | None:
    """The cell of a reduction that `why` explains, in two or three blocks."""
    steps = node.op.accumulation
    if steps is None or 0 not in why.sources:
        return None
    mask = why.sources[0].mask
    values = [np.asarray(x)[mask] for x in operands if x is not None and x.shape == mask.shape]
    if values[0].size < 4 or len(values) != len(operands):
        return None
    block = math.ceil(
        values[0].size / (2 if isinstance(steps.start, tuple) or values[0].size < 6 else 3)
    )
    return _draw(
        steps, steps.watch(*values, block=block, **node.attrs | {"axis": None}), cells=False
    )


def _text(partial: Any) -> str:
    if isinstance(partial, tuple):
        return f"({', '.join(map(_text, partial))})"
    return number(partial)


def _chip(words: str, role: str = "forward") -> Drawing:
    width = text_width(words) + 12
    return Drawing(
        box(0, 0, width, 20, role, f"{role}-fill") + label(words, width / 2, 14, "text"), width, 20
    )


def _cells(values: Any, role: str) -> Drawing:
    return Grid(np.asarray(values), role, room=(150, 24)).draw()


def _draw(steps: Accumulation, run: Blockwise, cells: bool) -> Drawing:
    """One column a block. Its values go down into a partial result, and those combine across."""
    names = [*["elements"] * cells, *["map"] * (cells and bool(steps.map)), "block", "combined"]
    if cells and run.blocks:
        names[:1] *= len(run.blocks[0].values)
    columns = [("start", [_chip(_text(run.start), "input")])]
    for b in run.blocks:
        rows = [_cells(values, "input") for values in b.values] * cells
        rows += [_cells(b.mapped, "forward")] * (cells and bool(steps.map))
        columns.append(
            (f"{b.start}:{b.stop}", [*rows, _chip(_text(b.partial)), _chip(_text(b.combined))])
        )
    if steps.finish:
        columns.append(("finish", [_chip(_text(run.result))]))
    pitch = _ROW + 8 * cells

    def middle(row: int) -> float:
        return 28 + 4 * cells + pitch * row

    x, last = text_width("combined") + 4.0, len(names) - 1
    parts = [
        label(name, 0, middle(row) + 4, style="text-anchor:start") for row, name in enumerate(names)
    ]
    previous = None
    for title, rows in columns:
        width = max(text_width(title), *(drawing.width for drawing in rows))
        centre, first = x + width / 2, len(names) - len(rows)
        parts.append(label(title, centre, 11 if len(rows) > 1 else middle(last) - 15))
        for row, drawing in enumerate(rows, first):
            top = middle(row) - drawing.height / 2
            parts.append(drawing.at(centre - drawing.width / 2, top))
            if row > max(first, names.count("elements") - 1):
                parts.append(line(f"M{centre:g} {top - 10:g}v8m-3 -3l3 3l3 -3", "muted", 1.2))
        if previous is not None:
            parts.append(
                line(
                    f"M{previous + 2:g} {middle(last)}H{centre - rows[-1].width / 2 - 2:g}m-3 -3l3 3l-3 3",
                    "muted",
                    1.2,
                )
            )
        previous, x = centre + rows[-1].width / 2, x + width + 14
    return Drawing("".join(parts), x - 12, middle(last) + 12)
