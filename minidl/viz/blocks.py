"""A reduction block by block: each block's partial result, and how they combine into one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.core.features.attributes import checked_attributes
from minidl.core.features.convert import to_array
from minidl.diagnose.why.cells import Why
from minidl.engine import Array, Node, Op, registry
from minidl.graph.text import number
from minidl.ops.reduce.accumulation import Accumulation, Blockwise
from minidl.viz.grids import heatmap
from minidl.viz.grids.grid import Grid
from minidl.viz.lettering import text_width
from minidl.viz.picture import Picture, Sketch, box, caption, label, line, on_card, titled

MOST_BLOCKS = 16
_ROW = 32  # pixels


def accumulation(what: Any, *xs: Any, block: int | None = None, **attributes: Any) -> Picture:
    """Draw a reduction of all the elements of `xs`, `block` at a time.

    `what` is an md.Accumulation, or a reduction op or its name, as in accumulation("mean", x).
    """
    name = getattr(what, "name", getattr(what, "__name__", "an accumulation"))
    name = what if isinstance(what, str) else name
    # md.sum is a function around the op of that name.
    is_by_name = isinstance(what, str) or (not isinstance(what, Op) and name in registry)
    found = registry[name] if is_by_name else what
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
        raise ArgumentError(f"At most {MOST_BLOCKS} blocks fit. Use block={least} or more.")
    settings = checked_attributes(found, attributes) if isinstance(found, Op) else attributes
    run = steps.watch(*arrays, block=block, **settings)
    return picture_of(run, f"{name}, {block:,} elements at a time")


def picture_of(run: Blockwise, title: str = "block by block") -> Picture:
    """The picture follows one result: of several, the first."""
    if run.result.size == 0 or len(run.blocks) > MOST_BLOCKS:
        words = f"{len(run.blocks):,} blocks for each of {run.result.size:,} results"
        words += f". The picture takes 1 to {MOST_BLOCKS}."
        return Picture(on_card(caption(words)).svg, words)
    if run.result.size > 1:
        title += f" (the first of {run.result.size:,} results)"
    svg = titled(caption(title, "text", bold=True), _draw(run, cells=True))
    partials = ", ".join(_text(b.partial) for b in run.blocks)
    return Picture(svg, f"{title}: partial results {partials}; result {_text(run.result)}")


def blocks_behind(node: Node, operands: Sequence[Any], why: Why) -> Sketch | None:
    """The cell of a reduction that `why` explains, in two or three blocks."""
    steps = node.op.accumulation
    if steps is None or 0 not in why.sources:
        return None
    mask = why.sources[0].mask
    values = [np.asarray(x)[mask] for x in operands if x is not None and x.shape == mask.shape]
    if values[0].size < 4 or len(values) != len(operands):
        return None
    count = 2 if isinstance(steps.start, tuple) or values[0].size < 6 else 3  # as many as fit
    block = math.ceil(values[0].size / count)
    return _draw(steps.watch(*values, block=block, **node.attrs | {"axis": None}), cells=False)


def _text(partial: Any) -> str:
    if isinstance(partial, tuple):
        return f"({', '.join(map(_text, partial))})"
    return number(np.ravel(partial)[0])


def _chip(words: str, role: str = "forward") -> Sketch:
    width = text_width(words) + 12
    return Sketch(
        box(0, 0, width, 20, role, f"{role}-fill") + label(words, width / 2, 14, "text"), width, 20
    )


def _cells(blocks: Sequence[Array], role: str) -> list[Sketch]:
    """One row of the picture, on one colour scale."""
    rows = [block[(0,) * (block.ndim - 1)] for block in blocks]
    limit = max(heatmap.summary(row).limit for row in rows)
    return [Grid(row, role, limit=limit, room=(150, 24)).draw() for row in rows]


def _draw(run: Blockwise, cells: bool) -> Sketch:
    """One column a block. Its values go down into a partial result, and those combine across."""
    table = []  # (name, one drawing for each block)
    if cells and run.blocks:
        inputs = zip(*(b.values for b in run.blocks), strict=True)
        table += [("elements", _cells(blocks, "input")) for blocks in inputs]
        if run.blocks[0].mapped is not run.blocks[0].values[0]:
            table.append(("map", _cells([b.mapped for b in run.blocks], "forward")))
    table.append(("partial", [_chip(_text(b.partial)) for b in run.blocks]))
    table.append(("combined", [_chip(_text(b.combined)) for b in run.blocks]))
    names = [name for name, _ in table]
    columns = [("start", [_chip(_text(run.start), "input")])]
    columns += [
        (f"{b.start}:{b.stop}", [row[i] for _, row in table]) for i, b in enumerate(run.blocks)
    ]
    if cells or _text(run.result) != _text(run.blocks[-1].combined):
        columns.append(("finish", [_chip(_text(run.result))]))
    first_row, pitch = (32, _ROW + 8) if cells else (28, _ROW)

    def middle(row: int) -> float:
        return first_row + pitch * row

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
            arrow = f"M{previous + 2:g} {middle(last)}H{centre - rows[-1].width / 2 - 2:g}"
            parts.append(line(arrow + "m-3 -3l3 3l-3 3", "muted", 1.2))
        previous, x = centre + rows[-1].width / 2, x + width + 14
    return Sketch("".join(parts), x - 12, middle(last) + 12)
