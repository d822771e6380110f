"""A scene as HTML: the heading, the sentence, the rule's source and the row of figures."""

import re
from html import escape
from typing import NamedTuple

import numpy as np

from minidl.core.features.describe import source_of
from minidl.diagnose.indexing import Index, largest_cell
from minidl.engine import Array, array_of
from minidl.viz.formulas.wording import WHERE
from minidl.viz.grids import heatmap
from minidl.viz.grids.grid import Grid
from minidl.viz.panel import layout, sizes
from minidl.viz.panel.scene import Figure, Scene


class Pick(NamedTuple):
    figure: Figure
    cell: Index


def telling_cell(scene: Scene) -> Pick | None:
    """The first NaN, or else the largest cell of the first slice: a 0 would teach little."""
    values = array_of(scene.result.tensor)
    if not values.size:
        return None
    if (bad := heatmap.summary(values).first_bad) is not None:
        return Pick(scene.result, bad)
    if scene.first_pick is not None:
        return Pick(scene.result, scene.first_pick)
    leading = (0,) * (values.ndim - 2)
    first = np.abs(heatmap.real(np.asarray(values[leading])).astype(float))
    return Pick(scene.result, (*leading, *largest_cell(first)))


def grid_of(scene: Scene, figure: Figure) -> Grid:
    """The figure as it is drawn before any cell is picked."""
    if figure.grid is None:
        layout.lay_out(scene)
    assert figure.grid
    return figure.grid.but()


def marked_grids(scene: Scene, marks: dict[Figure, Array], pick: Pick | None) -> dict[Figure, Grid]:
    grids = {figure: grid_of(scene, figure) for figure in scene.figures}
    for figure, grid in grids.items():
        grid.marks = marks.get(figure)
        if pick:
            is_same_cell = figure in scene.running_sum and pick.figure not in scene.operands
            grid.focus = pick.cell if figure is pick.figure or is_same_cell else None
    layout.bring_into_line(scene, grids)
    return grids


def figures(
    scene: Scene, marks: dict[Figure, Array], pick: Pick | None = None, hidden: bool = False
) -> str:
    parts, grids = [], marked_grids(scene, marks, pick)
    for figure in [*scene.operands, scene.result] if hidden else scene.figures:
        grid = grids[figure]
        if hidden:
            grid.key, grid.hidden = None, figure is scene.result
        words = layout.caption_of(figure, grid)
        sign = f'<div class="md-sign">{escape(figure.sign)}</div>' if figure.sign else ""
        breakable = escape(words).replace(".", ".<wbr/>")
        drawing, legend = grid.draw(), grid.legend()
        room = (
            f'style="max-width:{max(drawing.width, legend.width, layout.caption_width(words)):g}px"'
        )
        parts.append(
            f'<div class="md-term">{sign}<div class="md-figure">{drawing.svg}'
            f'<div class="md-caption" {room}>{breakable}</div>{legend.svg}</div></div>'
        )
    return "".join(parts)


def unbroken(words: str) -> str:
    """A browser would break 1e-4 after its minus sign, and leave a ✓ alone on a line."""
    whole = r"\S+ [✓✗]|\S*\de-\d\S*"
    return re.sub(whole, r'<span style="white-space:nowrap">\g<0></span>', escape(words))


def aside(words: str) -> str:
    return f'<div class="md-aside">{escape(words)}</div>' if words else ""


def prompt(question: str, advice: str) -> str:
    return f'<div class="md-why"><div><b>{escape(question)}</b></div>{aside(advice)}</div>'


def page(scene: Scene, table: str, hides_shape: bool = False) -> str:
    main, where, parts = map(escape, scene.heading.partition(WHERE))
    rest = f'<span class="md-where">{where}{parts}</span>' if where else ""
    return (
        '<div class="md-panel"><div class="md-heading">'
        f'<span class="md-formula">{main}{rest}</span>'
        f'<span class="md-shapes">{sizes.line(scene, hides_shape)}</span>'
        f'<div class="md-sentence">{escape(scene.sentence)}</div></div>{_rule_source(scene)}'
        f'<div class="md-table">{table}</div></div>'
    )


def _rule_source(scene: Scene) -> str:
    """The code that really ran, folded away until it is asked for."""
    node, use = scene.step.node, scene.step.handoff
    if scene.formula is None:
        return ""
    op = node.op
    if use:
        title, bodies = "this rule", [op.rules[op.slot_of(use.position)].body]
    elif scene.result.tensor.is_symbolic and op.infer:
        title, bodies = "the shape rule", [op.infer]
    else:
        title, bodies = "this op", [op.kernel, *filter(None, [op.plain])]
    code = escape("\n\n\n".join(map(source_of, bodies)))
    return f"<details><summary>source of {title}</summary><pre>{code}</pre></details>"
