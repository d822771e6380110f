"""A step's shapes: as one line beside its formula, and as linked boxes where there is no data."""

from collections.abc import Sequence
from html import escape
from typing import Any

from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.diagnose.arithmetic import INFIX
from minidl.viz.links import Place, matching_sizes
from minidl.viz.panel.scene import Figure, Scene
from minidl.viz.shape_view import Box, draw_boxes


def _spec(figure: Figure) -> Spec:
    """A broadcast operand is drawn stretched, but its shape is its own."""
    return figure.part.spec if figure.part and figure.faded is not None else figure.tensor.spec


def _links(scene: Scene) -> list[list[Place]]:
    formula, parts = scene.formula, [figure.part for figure in scene.operands]
    if formula is None:
        return []

    def run(operands: Sequence[Any]) -> Tensor:
        return formula.evaluate(
            formula.result, {p: x for p, x in zip(parts, operands, strict=True) if p}
        )

    if scene.links is None:
        is_whole = "more" not in scene.result.sign
        scene.links = matching_sizes(run, list(map(_spec, scene.operands))) if is_whole else []
    return scene.links


def line(scene: Scene, hidden: bool) -> str:
    """Sizes that must match are marked: only those that the op uses up, if there are any."""
    if scene.formula is None:
        return ""
    last = len(scene.operands)
    shared = [group for group in _links(scene) if len({k for k, _ in group} - {last}) > 1]
    used_up = [group for group in shared if all(k != last for k, _ in group)]
    are_alike = len({_spec(figure).shape for figure in scene.operands}) == 1
    marked = {place for group in used_up or shared * (not are_alike) for place in group}
    words = []
    for k, figure in enumerate([*scene.operands, scene.result]):
        shape = _spec(figure).shape
        sizes = [
            f"<mark>{escape(str(n))}</mark>" if (k, axis) in marked else escape(str(n))
            for axis, n in enumerate(shape)
        ]
        text = "?" if hidden and k == last else f"({', '.join(sizes)}{',' * (len(shape) == 1)})"
        signs = [sign for sign, _ in INFIX.values()]
        sign = figure.sign.replace("×", "*")
        words.append(("→" if k == last else sign if sign in signs else "," * (k > 0), text))
    return "".join(
        f"{' ' * (sign not in ',')}{escape(sign)} {text}" for sign, text in words
    ).strip()


def boxes(scene: Scene, hidden: bool = False) -> str:
    drawn = [
        Box(f.caption.partition(", copied to ")[0], _spec(f), f.role, f.sign)
        for f in [*scene.operands, scene.result]
    ]
    links = _links(scene)
    if hidden:
        drawn[-1] = drawn[-1]._replace(spec=None)
        links = [[place for place in group if place[0] < len(drawn) - 1] for group in links]
    note = "Lines join the sizes that the shape rule makes equal. It needs no data to do so."
    aside = f'<div class="md-why md-aside">{note}</div>' * (bool(links) and not hidden)
    return f'<div class="md-term">{draw_boxes(drawn, links).svg}</div>{aside}'
