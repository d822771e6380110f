"""The answer of md.why as a picture: the stepper's grids, with the cells used outlined."""

from minidl.diagnose.finding import prose_html
from minidl.diagnose.indexing import Index
from minidl.engine import Node
from minidl.graph.run import Run, Step
from minidl.viz.lettering import text_width
from minidl.viz.panel import layout, markup
from minidl.viz.panel.illustrations import illustrate
from minidl.viz.panel.scene import Scene
from minidl.viz.panel.stage import Stage
from minidl.viz.picture import Sketch, as_image, caption, in_line, label, on_card, stacked

_MOST_USES = 3


def why_html(words: str, run: Run, node: Node, index: Index, grad: bool) -> str:
    """A value has one row of grids. A gradient has one for each use of its tensor."""
    stage, rows, steps = Stage(run), [], [Step("forward", node)]
    if grad:
        uses = stage.explainer.received[node]
        steps = [Step("backward", use.node, use) for use in uses] or [Step("backward", node)]
    if len(steps) > _MOST_USES:
        rows.append(caption(f"The last {_MOST_USES} of {len(steps):,} uses:"))
    for step in steps[-_MOST_USES:]:
        scene = stage.scene(step)
        illustrate(scene, stage.names)
        rows += [caption(scene.heading, "text", bold=True), _row(scene, index)]
    image = as_image(on_card(stacked(rows, 6, centred=False)).svg, "The cells that took part")
    return image + prose_html(words)


def _row(scene: Scene, index: Index) -> Sketch:
    pick = markup.Pick(scene.result, index)
    marks = scene.marks(*pick, scene.result.explain(index, False))
    parts, grids = [], markup.marked_grids(scene, marks, pick)
    for figure in [*scene.operands, scene.result]:
        grid = grids[figure]
        grid.key = None  # nothing to click
        if figure.sign:
            width = text_width(figure.sign, 17)
            sign = label(figure.sign, width / 2, 16, "text", "font-size:17px")
            parts.append(Sketch(sign, width, 56))  # as if it had a caption and a scale below
        parts.append(
            stacked([grid.draw(), caption(layout.caption_of(figure, grid)), grid.legend()])
        )
    return in_line(parts)
