"""One step as HTML. The live widget and the saved page show the same strings.

A clickable cell carries a token: the figure's place and the cell's index, as in "2:0,1". A heat
map has one token for the whole slice, and the click adds where it fell: "2:@0.25,0.5".
"""

import re
import textwrap
from html import escape

import numpy as np

from minidl.core.features.source import locate
from minidl.diagnose.why.cells import Why
from minidl.diagnose.why.expression import Piece
from minidl.engine import Leaf
from minidl.graph.run import Run, Step
from minidl.viz.blocks import blocks_behind
from minidl.viz.formulas.updates import site_of
from minidl.viz.panel import markup, quiz, sizes
from minidl.viz.panel.illustrations import illustrate
from minidl.viz.panel.markup import Pick
from minidl.viz.panel.place_tokens import PlaceTokens
from minidl.viz.panel.quiz import Question
from minidl.viz.panel.scene import Scene
from minidl.viz.panel.stage import Stage
from minidl.viz.panel.update import scene_of

# Before any click, a cell is explained only in a step this small, and checked only in a run this
# small, so that stepping stays quick.
_STEP_CELLS, _RUN_CELLS, _RUN_NODES = 1_000_000, 200_000, 300
_MOST_SAVED_CELLS = 200  # of one tensor
_FRACTION = r"(-?\d+(?:\.\d+)?(?:e-\d+)?)"
_TOKEN = re.compile(rf"(\d+):([\d,]*)(?:@{_FRACTION},{_FRACTION})?")


class Panel:
    """Renders the steps of one run."""

    def __init__(self, run: Run) -> None:
        self.run, self.stage = run, Stage(run)
        self.wording, self.targets = self.stage.wording, PlaceTokens(run)
        self._latest: Scene | None = None
        cells = sum(node.spec.numel for node in run.nodes if node.spec.is_known)
        self._checks_unasked = cells <= _RUN_CELLS and len(run.nodes) <= _RUN_NODES

    def source(self, step: Step) -> str:
        """The learner's line, with the expression of this step marked."""
        node = step.node
        location = locate(site) if (site := site_of(step)) else None
        if location is None or not location.text:
            name = self.run.names[node].text if isinstance(node, Leaf) else node.op.name
            number, code = "", f"<mark>{escape(name)}</mark> (no source to read)"
        else:
            (start, stop), text = location.span, location.text
            marked = f"<mark>{escape(text[start:stop])}</mark>" if stop > start else ""
            code = textwrap.dedent(escape(text[:start]) + marked + escape(text[stop:]))
            number = f"<span>{escape(location.place)}</span>"
        code = f'<span class="md-code">{code}</span>'
        return f'<div class="md-source md-{step.phase}">{number}{code}</div>'

    def body(self, step: Step, pick: str | None = None) -> str:
        """The formula and the numbers. With a cell's token, also why that cell is what it is."""
        scene = self.scene(step)
        if scene.result.tensor.is_symbolic:
            return markup.page(scene, sizes.boxes(scene))
        clicked = _parse(scene, pick) if pick else None
        chosen = clicked
        if chosen is None and scene.picks_itself and _is_small(scene):
            chosen = markup.telling_cell(scene)
        if chosen is None:
            notes = f"<div>{escape(scene.note)}</div>" if scene.note else ""
            notes += _invitation("Click any number to see why it is what it is.")
            marks = {f: f.marks for f in scene.figures if f.marks is not None}
            return markup.page(
                scene, markup.figures(scene, marks) + f'<div class="md-why">{notes}</div>'
            )
        is_checked = bool(clicked) or self._checks_unasked
        why = chosen.figure.explain(chosen.cell, is_checked)
        box = self._why_box(scene, chosen, why, bool(clicked))
        return markup.page(scene, markup.figures(scene, scene.marks(*chosen, why), chosen) + box)

    def why(self, step: Step, pick: str) -> tuple[str, list[str]] | None:
        """Only the why of a cell, unchecked, and the tokens of the cells to outline if they are
        few. That is far quicker than a body, so a saved page can hold many."""
        scene = self.scene(step)
        if (chosen := _parse(scene, pick)) is None:
            return None
        why = chosen.figure.explain(chosen.cell, False)
        tokens = [
            scene.token(figure, cell)
            for figure, mask in scene.marks(*chosen, why).items()
            if np.count_nonzero(mask) <= _MOST_SAVED_CELLS
            for cell in np.argwhere(mask).tolist()
        ]
        return self._why_box(scene, chosen, why, True), tokens

    def question(self, step: Step) -> Question:
        """This step with its shape, or one cell of its gradient, hidden."""
        return quiz.question(self.scene(step))

    def scene(self, step: Step) -> Scene:
        """The latest is kept, since clicks come many to a step."""
        if self._latest is None or self._latest.step is not step:
            self._latest = scene_of(step, self.stage)
            illustrate(self._latest, self.stage.names)
        return self._latest

    def _why_box(self, scene: Scene, pick: Pick, why: Why, was_clicked: bool) -> str:
        is_result, pieces = pick.figure is scene.result, why.pieces or [Piece(why.arithmetic)]
        asides = [scene.note if is_result else "", why.legend]
        blocks = room = ""
        if why.turned:
            order = ["incoming gradient", "slope"]
            # Write each product in the order in which its factors stand on the screen.
            if is_result and scene.operands and scene.operands[0].role != "backward":
                order, pieces = order[::-1], why.turned
            if "×" in why.arithmetic and not any(asides):
                asides.append(f"Each term is {' × '.join(order)}.")
        if is_result and scene.step.phase == "forward" and not isinstance(scene.step.node, Leaf):
            operands = self.stage.explainer.operands(scene.step.node)
            if drawing := blocks_behind(scene.step.node, operands, why):
                blocks = markup.aside("The same, one block of elements at a time:")
                blocks += f'<div class="md-blocks">{drawing.svg}</div>'
                room = f' style="flex-basis:{drawing.width + 24:g}px"'
        lines = [
            f"<div><b>{markup.unbroken(why.question)}</b></div>",
            f'<div class="md-arithmetic">{"".join(map(self._linked, pieces))}</div>',
        ]
        if why.seed:
            seed = self._linked(Piece(f"{self.stage.explainer.name(why.seed.node)}.grad", why.seed))
            lines.append(f'<div class="md-aside">The incoming gradient, {seed}, is 1.</div>')
        if why.check:
            wrong = " md-wrong" if why.check.verdict == "differs" else ""
            lines.append(f'<div class="md-check{wrong}">{markup.unbroken(why.check_text)}</div>')
        lines += [blocks, markup.aside(" ".join(filter(None, asides)))]
        if not was_clicked:
            is_unchecked = why.nudged and not why.check
            lines.append(
                _invitation("Click a number to check it." if is_unchecked else "Click any number.")
            )
        about = self.targets.about(why.cell, why.place)
        return f'<div class="md-why"{about}{room}>{"".join(lines)}</div>'

    def _linked(self, piece: Piece) -> str:
        html = markup.unbroken(piece.text)
        return self.targets.link(html, piece.place) if piece.place else html


def _invitation(words: str) -> str:
    """A saved page hides this where it cannot answer."""
    return f'<div class="md-aside md-invite">{words}</div>'


def _is_small(scene: Scene) -> bool:
    return bool(sum(figure.tensor.spec.numel for figure in scene.figures) <= _STEP_CELLS)


def _parse(scene: Scene, token: str) -> Pick | None:
    """The cell that a token names. One left over from another step names none."""
    found = _TOKEN.fullmatch(token)
    if not found or int(found[1]) >= len(scene.figures):
        return None
    figure = scene.figures[int(found[1])]
    shape, index = figure.tensor.shape, tuple(int(i) for i in found[2].split(",") if i)
    expected = shape[:-2] if found[3] else shape
    if 0 in shape or len(index) != len(expected):
        return None
    if any(i >= n for i, n in zip(index, expected, strict=True)):
        return None
    if found[3]:
        x, y = np.clip([float(found[3]), float(found[4])], 0, 1)
        index = markup.grid_of(scene, figure).cell_at(index, x, y)
    return Pick(figure, index)
