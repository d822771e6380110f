"""One step as HTML. The live widget and the saved page show the same strings.

A clickable cell carries a token: the figure's place and the cell's index, as in "2:0,1". A heat
map has one token for the whole slice, and the click adds where it fell: "2:@0.25,0.5".
"""

import re
import textwrap
from html import escape

import numpy as np

from minidl.core.node import Leaf
from minidl.diagnose import arithmetic
from minidl.diagnose.cells import Why
from minidl.graph.recording import Recording, Step
from minidl.viz import heatmap
from minidl.viz.blocks import blocks_behind
from minidl.viz.panel import layout, quiz, sizes
from minidl.viz.panel.layout import Pick
from minidl.viz.panel.pictures import illustrate
from minidl.viz.panel.quiz import Question
from minidl.viz.panel.scene import Scene, Stage

# Before any click, a cell is explained only in a step this small, and checked only in a run this
# small, so that stepping stays quick.
_STEP_CELLS, _RUN_CELLS, _RUN_NODES = 1_000_000, 200_000, 300
_MOST_SAVED_CELLS = 200  # of one tensor
_FRACTION = r"(-?\d+(?:\.\d+)?(?:e-\d+)?)"
_TOKEN = re.compile(rf"(\d+):([\d,]*)(?:@{_FRACTION},{_FRACTION})?")


class Panel:
    """Renders the steps of one recording."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self._stage = recording, Stage(recording)
        self._latest: Scene | None = None
        cells = sum(node.spec.numel for node in recording.nodes if node.spec.is_known)
        self._checks_unasked = cells <= _RUN_CELLS and len(recording.nodes) <= _RUN_NODES

    def source(self, step: Step) -> str:
        """The learner's line, with the expression of this step marked."""
        node = step.node
        location = node.location
        if location is None or not location.text:
            name = self.recording.names[node].text if isinstance(node, Leaf) else node.op.name
            number, code = "", f"<mark>{escape(name)}</mark> (no source to read)"
        else:
            (start, stop), text = location.span, location.text
            marked = f"<mark>{escape(text[start:stop])}</mark>" * (stop > start)
            code = textwrap.dedent(escape(text[:start]) + marked + escape(text[stop:]))
            number = f"<span>{location.line}</span>"
        code = f'<span class="md-code">{code}</span>'
        return f'<div class="md-source md-{step.phase}">{number}{code}</div>'

    def body(self, step: Step, pick: str | None = None) -> str:
        """The formula and the numbers. With a cell's token, also why that cell is what it is."""
        scene = self._scene(step)
        if scene.result.tensor.is_symbolic:
            return layout.page(scene, sizes.boxes(scene))
        clicked = _parse(scene, pick) if pick else None
        chosen = clicked or (
            _telling_cell(scene) if scene.picks_itself and _is_small(scene) else None
        )
        if chosen is None:
            hint = "Click any number to see why it is what it is."
            notes = f"<div>{escape(scene.note)}</div>" * bool(scene.note) + layout.aside(hint)
            marks = {f: f.marks for f in scene.figures if f.marks is not None}
            return layout.page(
                scene, layout.figures(scene, marks) + f'<div class="md-why">{notes}</div>'
            )
        is_checked = bool(clicked) or self._checks_unasked
        why = chosen.figure.explain(chosen.cell, is_checked)
        box = self._why_box(scene, chosen, why, bool(clicked))
        return layout.page(scene, layout.figures(scene, scene.marks(*chosen, why), chosen) + box)

    def picks(self, step: Step) -> list[str]:
        """The tokens of the cells that show as digits, the result's first."""
        scene, tokens = self._scene(step), list[str]()
        if scene.result.tensor.is_symbolic:
            return tokens
        for figure in [scene.result, *reversed(scene.running_sum), *scene.operands]:
            grid = layout.grid_of(scene, figure)
            if grid.shows_digits and grid.values.size <= _MOST_SAVED_CELLS:
                tokens += map(grid.token, np.ndindex(grid.values.shape))
        return tokens

    def question(self, step: Step) -> Question:
        """Backward, ask for one cell if the screen is enough to work it out. Else the shape."""
        scene = self._scene(step)
        result, is_backward = scene.result, step.phase == "backward"
        shown = not result.tensor.is_symbolic and all(
            layout.grid_of(scene, f).shows_digits for f in scene.figures
        )
        if (
            is_backward
            and shown
            and quiz.shows_its_slopes(scene)
            and (chosen := _telling_cell(scene))
        ):
            why = result.explain(chosen.cell, False)
            if step.handoff is None or quiz.can_be_predicted(why):
                figures = layout.figures(scene, scene.marks(*chosen, why), chosen, hidden=True)
                html = layout.page(
                    scene,
                    figures
                    + layout.prompt(f"What is {why.cell}?", "Work it out from the outlined cells."),
                )
                hint = (
                    "Multiply each outlined incoming gradient by its slope, and add them up."
                    if step.handoff
                    else "How fast does a number rise when it is itself raised?"
                )
                return Question(html, quiz.number_answer(why), hint)
        prompt = layout.prompt(
            f"What is the shape of {result.caption}?", "Write it like (2, 5), or () for one number."
        )
        html = layout.page(scene, sizes.boxes(scene, hidden=True) + prompt, hides_shape=True)
        hint = (
            "A gradient has the shape of the tensor that it is for."
            if is_backward
            else "Which of the operands' axes are kept, and which are used up?"
        )
        return Question(html, quiz.shape_answer(result.tensor.shape), hint)

    def _scene(self, step: Step) -> Scene:
        latest = self._latest
        if (
            latest is None
            or latest.step.node is not step.node
            or latest.step.phase != step.phase
            or latest.step.handoff is not step.handoff
        ):
            latest = self._latest = self._stage.scene(step)
            illustrate(latest, lambda node: self._stage.names.of(node).words)
        return latest

    def _why_box(self, scene: Scene, pick: Pick, why: Why, was_clicked: bool) -> str:
        is_result, text = pick.figure is scene.result, why.arithmetic
        asides, blocks, room = [scene.note] * (is_result and bool(scene.note)), "", ""
        if why.nudged and why.terms is not None and len(why.terms):
            order = ["incoming gradient", "slope"]
            # Write each product in the order in which its factors stand on the screen.
            if is_result and scene.operands and scene.operands[0].role != "backward":
                order.reverse()
                text = arithmetic.sum_of_products(why.terms[:, ::-1])
                text += f" = {arithmetic.number(why.value, 4)}"
            if "×" in text and not asides:
                asides.append(f"Each term is {' × '.join(order)}.")
        if is_result and scene.step.phase == "forward" and not isinstance(scene.step.node, Leaf):
            operands = self._stage.explainer.operands(scene.step.node)
            if drawing := blocks_behind(scene.step.node, operands, why):
                blocks = layout.aside("The same, one block of elements at a time:")
                blocks += f'<div class="md-blocks">{drawing.svg}</div>'
                room = f' style="flex-basis:{drawing.width + 24:g}px"'
        lines = [
            f"<div><b>{layout.unbroken(why.question)}</b></div>",
            f'<div class="md-arithmetic">{layout.unbroken(text)}</div>',
        ]
        if why.check:
            wrong = " md-wrong" * (why.check.verdict == "differs")
            lines.append(f'<div class="md-check{wrong}">{layout.unbroken(why.check_text)}</div>')
        if not was_clicked:
            is_unchecked = why.nudged and not why.check
            asides.append("Click a number to check it." if is_unchecked else "Click any number.")
        lines += [blocks, layout.aside(" ".join(asides))]
        return f'<div class="md-why"{room}>{"".join(lines)}</div>'


def _is_small(scene: Scene) -> bool:
    return bool(sum(figure.tensor.spec.numel for figure in scene.figures) <= _STEP_CELLS)


def _telling_cell(scene: Scene) -> Pick | None:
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


def _parse(scene: Scene, token: str) -> Pick | None:
    """The cell that a token names. One left over from another step names none."""
    found = _TOKEN.fullmatch(token)
    if not found or int(found[1]) >= len(scene.figures):
        return None
    figure = scene.figures[int(found[1])]
    shape, index = figure.tensor.shape, tuple(int(i) for i in found[2].split(",") if i)
    expected = shape[:-2] if found[3] else shape
    if (
        0 in shape
        or len(index) != len(expected)
        or any(i >= n for i, n in zip(index, expected, strict=True))
    ):
        return None
    if found[3]:
        x, y = np.clip([float(found[3]), float(found[4])], 0, 1)
        index = layout.grid_of(scene, figure).cell_at(index, x, y)
    return Pick(figure, index)
