"""A scene as HTML: the heading, the sentence, the rule's source and the row of figures."""

import re
from html import escape
from typing import NamedTuple

import numpy as np

from minidl.core.describe import source_of
from minidl.core.dtypes import Array
from minidl.diagnose.probe import Index, one_cell
from minidl.viz import heatmap
from minidl.viz.grid import Grid
from minidl.viz.panel import sizes
from minidl.viz.panel.scene import Figure, Scene
from minidl.viz.picture import text_width

_WIDTH, _BESIDE_WHY, _HEIGHT = 910, 690, 140  # pixels for all of a step's grids


class Pick(NamedTuple):
    figure: Figure
    cell: Index


def telling_cell(scene: Scene) -> Pick | None:
    """The first NaN, or else the largest cell of the first slice: a 0 would teach little."""
    values = scene.result.tensor._values()
    if not values.size:
        return None
    if (bad := heatmap.summary(values).first_bad) is not None:
        return Pick(scene.result, bad)
    if scene.first_pick is not None:
        return Pick(scene.result, scene.first_pick)
    leading = (0,) * (values.ndim - 2)
    first = np.abs(heatmap.real(np.asarray(values[leading])).astype(float))
    return Pick(scene.result, (*leading, *map(int, np.unravel_index(first.argmax(), first.shape))))


def grid_of(scene: Scene, figure: Figure) -> Grid:
    if figure.style is None:
        _fit(scene)
    share = max(_BESIDE_WHY / max(sum(f.tensor.spec.numel > 1 for f in scene.figures), 1) - 25, 110)
    return Grid(
        figure.tensor._values(),
        figure.role,
        bands=figure.bands,
        faded=figure.faded,
        key=str(scene.figures.index(figure)),
        style=figure.style or "digits",
        saturates=True,
        room=(min(share, 300), _HEIGHT),
    )


def _fit(scene: Scene) -> None:
    """Keep a step on one row: first with shorter digits, then with the widest as heat maps."""

    def width(figure: Figure) -> float:
        return max(grid_of(scene, figure).slice_width(), 110) + 28

    for style in ("digits", "short"):
        for figure in scene.figures:
            figure.style = style
        if sum(map(width, scene.figures)) <= _BESIDE_WHY:
            return
    for figure in sorted(scene.figures, key=lambda f: (f is scene.result, -width(f))):
        if sum(map(width, scene.figures)) > _WIDTH and width(figure) > 200:
            figure.style = "heat"


def figures(
    scene: Scene, marks: dict[Figure, Array], pick: Pick | None = None, hidden: bool = False
) -> str:
    parts = []
    for figure in [*scene.operands, scene.result] if hidden else scene.figures:
        grid = grid_of(scene, figure)
        grid.marks = marks.get(figure)
        if pick and (
            figure is pick.figure
            or (figure in scene.running_sum and pick.figure not in scene.operands)
        ):
            grid.focus = pick.cell
        if hidden:
            grid.key, grid.hidden = None, figure is scene.result
            grid.marks = (
                one_cell(grid.values.shape, pick.cell) if pick and grid.hidden else grid.marks
            )
        words = figure.caption
        if not grid.shows_digits or grid.values.ndim > 2 or not grid.values.size:
            words += f" {str(grid.values.shape).replace(' ', chr(0xA0))}"
        sign = f'<div class="md-sign">{escape(figure.sign)}</div>' * bool(figure.sign)
        drawing = grid.draw()
        longest_word = min(max(map(text_width, words.split(" "))), 240)
        room = f'style="max-width:{max(drawing.width, longest_word, 140):g}px"'
        parts.append(
            f'<div class="md-term">{sign}<div class="md-figure">{drawing.svg}'
            f'<div class="md-caption" {room}>{escape(words)}</div>{grid.legend().svg}</div></div>'
        )
    return "".join(parts)


def unbroken(words: str) -> str:
    """Text whose numbers stay whole. A browser would break 1e-4 after its minus sign."""
    return re.sub(r"\S*\de-\d\S*", r'<span style="white-space:nowrap">\g<0></span>', escape(words))


def aside(words: str) -> str:
    return f'<div class="md-aside">{escape(words)}</div>' * bool(words)


def prompt(question: str, advice: str) -> str:
    return f'<div class="md-why"><div><b>{escape(question)}</b></div>{aside(advice)}</div>'


def page(scene: Scene, table: str, hides_shape: bool = False) -> str:
    return (
        '<div class="md-panel"><div class="md-heading">'
        f'<span class="md-formula">{escape(scene.heading)}</span>'
        f'<span class="md-shapes">{sizes.line(scene, hides_shape)}</span></div>'
        f'<div class="md-sentence">{escape(scene.sentence)}</div>{_rule_source(scene)}'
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
