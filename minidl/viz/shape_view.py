"""Operands and result as labelled boxes, with lines between the sizes that must match."""

import inspect
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from minidl.core.apply import apply, as_operands
from minidl.core.convert import refuse_pytorch
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.node import Leaf, Node, ancestors
from minidl.core.op import Op
from minidl.core.source import is_ours
from minidl.core.spec import Spec
from minidl.core.state import Tape
from minidl.core.tensor import Tensor
from minidl.diagnose.arithmetic import INFIX
from minidl.diagnose.probe import aside
from minidl.graph.input import Input
from minidl.graph.naming import name_nodes, variable_names
from minidl.graph.trace import argument_names
from minidl.nn.parameter import Parameter
from minidl.viz.links import Place, matching_sizes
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

_MOST_BOXES = 8
_LAYER, _LANE = 4, 9  # pixels between the sheets of a stack, and between two links


class Box(NamedTuple):
    name: str
    spec: Spec | None  # None while it is the answer to a question
    role: str = "input"
    sign: str = ""  # what is written before it


def shapes(what: Any, *operands: Any, **attributes: Any) -> Picture:
    """Draw what an op does to shapes. No data is needed.

        md.viz.shapes(x @ W)                          # the op that made a tensor
        md.viz.shapes(md.mmul, ("batch", 5), (5, 3))  # an op, function or layer, on shapes or data
        md.viz.shapes(error)                          # a ShapeError, with the clash in red

    If the shapes do not fit, the picture shows the clash and nothing is raised.
    """
    refuse_pytorch(what)
    if isinstance(what, ShapeError | Tensor) and (operands or attributes):
        raise ArgumentError("Give the op first and then its operands, as in shapes(md.mmul, x, W).")
    if isinstance(what, ShapeError):
        return _of_error(what)
    if isinstance(what, Tensor):
        return _of_result(what)
    if not callable(what):
        raise ArgumentError(f"Expected a tensor, op, function or ShapeError, not {what!r:.60}.")
    try:
        return _of_call(what, operands, attributes)
    except ShapeError as error:
        if not error.operands:
            raise
        return _of_error(error)


def _of_error(error: ShapeError) -> Picture:
    if not error.operands:
        raise ArgumentError("This error did not come from an op, so it has no operands to draw.")
    at_fault = sorted({k for k, _ in error.clash})
    is_many = len(error.operands) > _MOST_BOXES
    shown = (at_fault or range(_MOST_BOXES)) if is_many else range(len(error.operands))
    boxes = _signed(
        [Box(*error.operands[k]) for k in shown if k < len(error.operands)], error.op_name or ""
    )
    clash = [(list(shown).index(k), axis) for k, axis in error.clash if k in shown]
    return _picture(f"{error.op_name}: these shapes do not fit", boxes, [], clash)


def _of_result(result: Tensor) -> Picture:
    node = result.node
    own = result.name or variable_names().get(id(result))
    if isinstance(node, Leaf):
        advice = "No op is recorded for it. Try shapes(op, *operands)."
        return _picture(advice, [Box(own or "tensor", result.spec)], [])
    names = name_nodes(ancestors([node]))

    def run(given: Sequence[Any]) -> Tensor:
        rest = iter(given)
        return apply(
            node.op, [next(rest) if isinstance(x, Node) else x for x in node.inputs], node.attrs
        )

    boxes = [
        Box(names[x].text, x.spec, _role(x.tensor) if isinstance(x, Leaf) else "forward")
        for x in node.parents
    ]
    return _with_result(node.op.name, boxes, Box(own or names[node].text, node.spec), run)


def _of_call(f: Any, arguments: Sequence[Any], attributes: dict[str, Any]) -> Picture:
    variables, found = (
        variable_names(),
        list[tuple[int, int | None]](),
    )  # (argument, place in a list)
    boxes, given = [], []
    for k, (argument, (wish, takes_tensors)) in enumerate(
        zip(arguments, _parameters(f, arguments), strict=True)
    ):
        is_list = isinstance(argument, list)
        for place, x in enumerate(argument if is_list else [argument]):
            if isinstance(x, Tensor | np.ndarray) or (isinstance(x, tuple) and takes_tensors):
                name = (
                    getattr(x, "name", None)
                    or variables.get(id(x))
                    or wish + f"[{place}]" * is_list
                )
                x = Input(x) if type(x) is tuple else Input.like(x) if isinstance(x, Spec) else x
                x = x if isinstance(x, Tensor) else as_operands([x])[0]
                found.append((k, place if is_list else None))
                boxes.append(Box(name, x.spec, _role(x)))
                # An op without a shape rule can only be asked with data.
                given.append(x if getattr(f, "infer", True) is None else Input.like(x.spec, name))

    def run(tensors: Sequence[Any]) -> Tensor:
        filled: list[Any] = [list(x) if isinstance(x, list) else x for x in arguments]
        for (k, place), x in zip(found, tensors, strict=True):
            holder, key = (filled, k) if place is None else (filled[k], place)
            holder[key] = x
        result = f(*filled, **attributes)
        result = result[0] if isinstance(result, tuple | list) and result else result
        if not isinstance(result, Tensor):
            raise ArgumentError(f"The function must return a tensor, not {type(result).__name__}.")
        return result

    with aside(tape=Tape(symbolic=all(x.is_symbolic for x in given)), grad_enabled=False):
        spec = run(given).spec
    title = f.name if isinstance(f, Op) else getattr(f, "__name__", type(f).__name__)
    return _with_result(title, boxes, Box("result", spec), run)


def _parameters(f: Any, arguments: Sequence[Any]) -> list[tuple[str, bool]]:
    """Each argument's name, and whether a tuple there stands for a tensor, unlike reshape's."""
    names = list(argument_names(f, arguments))
    if isinstance(f, Op):
        return [(name, k < len(f.inputs)) for k, name in enumerate(names)]
    if not inspect.isfunction(f) or not is_ours(f.__code__):
        return [(name, True) for name in names]
    hints = [str(p.annotation) for p in inspect.signature(f).parameters.values()]
    return [
        (name, k == 0 or "Tensor" in hints[min(k, len(hints) - 1)]) for k, name in enumerate(names)
    ]


def _role(x: Any) -> str:
    return "parameter" if isinstance(x, Parameter) else "input"


def _signed(boxes: list[Box], op_name: str) -> list[Box]:
    sign = INFIX[op_name][0] if op_name in INFIX else ","
    return [b._replace(sign=sign * (k > 0)) for k, b in enumerate(boxes)]


def _with_result(title: str, boxes: list[Box], result: Box, run: Any) -> Picture:
    left_out = len(boxes) - _MOST_BOXES
    links = matching_sizes(run, [b.spec for b in boxes if b.spec]) if left_out <= 0 else []
    sign = f"… {left_out:,} more →" if left_out > 0 else "→"
    boxes = [*_signed(boxes[:_MOST_BOXES], title), result._replace(role="forward", sign=sign)]
    return _picture(title, boxes, links)


def _picture(
    title: str, boxes: list[Box], links: list[list[Place]], clash: Sequence[Place] = ()
) -> Picture:
    heading = caption(title, "error" if clash else "text", bold=True)
    drawing = on_card(stacked([heading, draw_boxes(boxes, links, clash)], 6, centred=False))
    words = " ".join(f"{b.sign} {b.name} {b.spec.shape}" for b in boxes if b.spec)
    return Picture(drawing.svg, f"{title}: {words.strip().replace(' ,', ',')}")


def _side(size: Any) -> int:
    """Sides grow with the logarithm of the size, so that 3 and 3,000 fit in one picture."""
    return min(round(14 + 13 * math.log2(max(size, 1))), 90) if isinstance(size, int) else 56


def _sheets(b: Box) -> Drawing:
    """The last two axes as a rectangle. Each further axis adds a sheet behind it."""
    if b.spec is None:
        return Drawing(
            box(0, 0, 44, 44, b.role, style="stroke-dasharray:4 3")
            + label("?", 22, 28, "text", "font-size:18px"),
            44,
            44,
        )
    rows, columns = (1, 1, *b.spec.shape)[-2:]
    width, height, behind = _side(columns), _side(rows), min(max(b.spec.ndim - 2, 0), 3)
    dashes = "stroke-dasharray:4 3" * (not b.spec.is_known)
    sheets = [
        box(_LAYER * i, _LAYER * (behind - i), width, height, b.role, f"{b.role}-fill", dashes)
        for i in range(behind, -1, -1)
    ]
    return Drawing("".join(sheets), width + _LAYER * behind, height + _LAYER * behind)


def draw_boxes(
    boxes: Sequence[Box], links: Sequence[Sequence[Place]], clash: Collection[Place] = ()
) -> Drawing:
    """Boxes in a row. Each has its sizes underneath, and links run below those."""
    sheets = list(map(_sheets, boxes))
    tallest = max(sheet.height for sheet in sheets)
    middle, sizes_top = 20 + tallest / 2, 28 + tallest
    links = [group for group in links if len(group) > 1]
    linked = {place for group in links for place in group}
    parts, x, centres = [], 1.0, {}
    for k, (b, sheet) in enumerate(zip(boxes, sheets, strict=True)):
        if b.sign:
            room = text_width(b.sign, 17) + 24
            parts.append(label(b.sign, x + room / 2, middle + 6, "text", "font-size:17px"))
            x += room
        name = b.name + ", ragged" * bool(b.spec and b.spec.lod_level)
        sizes = [str(size) for size in b.spec.shape] if b.spec else []
        widths = [text_width(size, 13) + 12 for size in sizes]
        row = sum(widths) + 4 * (len(widths) - 1)
        width = max(sheet.width, text_width(name, 13), row, 20)
        parts.append(label(name, x + width / 2, 12, "text", "font-weight:600"))
        parts.append(sheet.at(x + (width - sheet.width) / 2, middle - sheet.height / 2))
        if b.spec and not sizes:
            parts.append(label("()", x + width / 2, sizes_top + 14))
        left = x + (width - row) / 2
        for axis, (size, chip) in enumerate(zip(sizes, widths, strict=True)):
            role = "error" if (k, axis) in clash else "forward" if (k, axis) in linked else "line"
            parts.append(
                box(left, sizes_top, chip, 20, role, "card" if role == "line" else f"{role}-fill")
            )
            parts.append(label(size, left + chip / 2, sizes_top + 15, "text", "font-size:13px"))
            centres[k, axis] = left + chip / 2
            left += chip + 4
        x += width
    bottom = lane = sizes_top + 20
    groups = [
        (group, "forward") for group in sorted(links, key=lambda g: centres[g[-1]] - centres[g[0]])
    ]
    for group, role in [*groups, (list(clash), "error")]:
        if stops := sorted(centres[place] for place in group if place in centres):
            lane += _LANE + 4 * (role == "error")
            path = (
                "".join(f"M{stop:g} {bottom:g}V{lane:g}" for stop in stops)
                + f"M{stops[0]:g} {lane:g}H{stops[-1]:g}"
            )
            # A halo, so that lines that cross do not seem to join.
            parts.append(
                line(path, "page", 5).replace(f" {bottom:g}V", f" {bottom + 2:g}V")
                + line(path, role)
            )
            if role == "error":
                lane += 17
                words = "≠" if len(stops) > 1 else "✗"
                parts.append(
                    label(words, (stops[0] + stops[-1]) / 2, lane - 1, role, "font-size:17px")
                )
    return Drawing("".join(parts), x + 2, lane + 3)
