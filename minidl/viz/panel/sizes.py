"""A step's shapes: as one line beside its formula, and as linked boxes where there is no data."""

from collections.abc import Sequence
from html import escape
from typing import Any

from minidl.engine import Shape, Spec, Tensor, registry
from minidl.viz.matching_sizes import OperandAxis, matching_sizes
from minidl.viz.panel.scene import Figure, Scene
from minidl.viz.shape_boxes import ShapeBox, draw_boxes

_SIGNS = {op.symbol for op in registry.values()}


def _spec(figure: Figure) -> Spec:
    """A broadcast operand is drawn stretched, but its shape is its own."""
    return figure.part.spec if figure.part and figure.faded is not None else figure.tensor.spec


def _links(scene: Scene) -> list[list[OperandAxis]]:
    formula, parts = scene.formula, [figure.part for figure in scene.operands]
    if formula is None:
        return []

    def run(operands: Sequence[Any]) -> Tensor:
        given = {part: x for part, x in zip(parts, operands, strict=True) if part}
        return formula.evaluate(formula.result, given)

    if scene.links is None:
        is_whole = "more" not in scene.result.sign
        scene.links = matching_sizes(run, list(map(_spec, scene.operands))) if is_whole else []
    return scene.links


def line(scene: Scene, hidden: bool) -> str:
    """Such as (5, 4) @ (4, 3) → (5, 3). Arithmetic on single numbers has no shapes to tell."""
    shapes = [_spec(figure).shape for figure in [*scene.operands, scene.result]]
    if scene.formula is None or not any(shapes):
        return ""
    marked, text = _worth_marking(scene), ""
    for k, figure in enumerate(scene.operands):
        if k:
            sign = figure.sign.replace("×", "*")
            text += f" {escape(sign)} " if sign in _SIGNS else ", "
        text += _written(shapes[k], {axis for operand, axis in marked if operand == k})
    last = {axis for operand, axis in marked if operand == len(scene.operands)}
    return f"{text} → {'?' if hidden else _written(shapes[-1], last)}".strip()


def _worth_marking(scene: Scene) -> set[OperandAxis]:
    """The sizes that two operands must share: only those that the op uses up, if there are any."""
    last = len(scene.operands)
    shared = [group for group in _links(scene) if len({k for k, _ in group} - {last}) > 1]
    used_up = [group for group in shared if all(k != last for k, _ in group)]
    if not used_up and len({_spec(figure).shape for figure in scene.operands}) == 1:
        return set()  # all of them match, as anyone can see
    return {place for group in used_up or shared for place in group}


def _written(shape: Shape, marked: set[int]) -> str:
    sizes = [escape(str(size)) for size in shape]
    sizes = [f"<mark>{size}</mark>" if axis in marked else size for axis, size in enumerate(sizes)]
    return f"({sizes[0]},)" if len(sizes) == 1 else f"({', '.join(sizes)})"


def boxes(scene: Scene, hidden: bool = False) -> str:
    drawn = [
        ShapeBox(f.caption.partition(", copied to ")[0], _spec(f), f.role, f.sign)
        for f in [*scene.operands, scene.result]
    ]
    links = _links(scene)
    if hidden:
        drawn[-1] = drawn[-1]._replace(spec=None)
        links = [[place for place in group if place[0] < len(drawn) - 1] for group in links]
    note = "Lines join the sizes that the shape rule makes equal. It needs no data to do so."
    aside = f'<div class="md-why md-aside">{note}</div>' if links and not hidden else ""
    return f'<div class="md-term">{draw_boxes(drawn, links).svg}</div>{aside}'
