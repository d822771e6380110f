"""md.viz.shapes: what an op does to shapes, or why it cannot. No data is needed."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, BoundsError, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.source import is_ours
from minidl.diagnose.why.probe import aside
from minidl.engine import Leaf, Node, Op, Spec, Tensor, ancestors, apply, registry
from minidl.graph.input import Input
from minidl.graph.naming import name_nodes, variable_names
from minidl.graph.run import Run
from minidl.graph.trace import argument_names
from minidl.nn.parameter import Parameter
from minidl.viz.matching_sizes import OperandAxis, matching_sizes
from minidl.viz.picture import Picture, caption, titled
from minidl.viz.shape_boxes import ShapeBox, draw_boxes

_MOST_BOXES = 8


def shapes(what: Any, *operands: Any, **attributes: Any) -> Picture:
    """Draw what an op does to shapes. No data is needed.

        md.viz.shapes(x @ W)                          # the op that made a tensor
        md.viz.shapes(md.mmul, ("batch", 5), (5, 3))  # an op, function or layer, on shapes or data
        md.viz.shapes(error)                          # a ShapeError, with the clash in red

    If the shapes do not fit, the picture shows the clash and nothing is raised.
    """
    refuse_pytorch(what)
    if isinstance(what, Run):
        raise ArgumentError("A Run holds many ops. md.step(run) shows the shapes of each.")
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
        [ShapeBox(*error.operands[k]) for k in shown if k < len(error.operands)],
        error.op_name or "",
    )
    clash = [(list(shown).index(k), axis) for k, axis in error.clash if k in shown]
    is_bounds = isinstance(error, BoundsError)
    problem = "a position is out of range" if is_bounds else "these shapes do not fit"
    return _picture(f"{error.op_name}: {problem}", boxes, [], clash)


def _of_result(result: Tensor) -> Picture:
    node = result.node
    own = result.name or variable_names().get(id(result))
    if isinstance(node, Leaf):
        advice = "No op is recorded for it. Try shapes(op, *operands)."
        return _picture(advice, [ShapeBox(own or "tensor", result.spec)], [])
    names = name_nodes(ancestors([node]))

    def run(given: Sequence[Any]) -> Tensor:
        rest = iter(given)
        return apply(
            node.op, [next(rest) if isinstance(x, Node) else x for x in node.inputs], node.attrs
        )

    boxes = [
        ShapeBox(names[x].text, x.spec, _role(x.tensor) if isinstance(x, Leaf) else "forward")
        for x in node.parents
    ]
    return _with_result(node.op.name, boxes, ShapeBox(own or names[node].text, node.spec), run)


def _of_call(f: Any, arguments: Sequence[Any], attributes: dict[str, Any]) -> Picture:
    found: list[tuple[int, int | None]] = []  # each tensor's argument, and its place in a list
    variables, boxes, given = variable_names(), [], []
    for k, (parameter, takes_tensors) in enumerate(_parameters(f, arguments)):
        is_list = isinstance(arguments[k], list)
        for place, x in enumerate(arguments[k] if is_list else [arguments[k]]):
            if not (isinstance(x, Tensor | np.ndarray) or (isinstance(x, tuple) and takes_tensors)):
                continue
            name = getattr(x, "name", None) or variables.get(id(x))
            name = name or (f"{parameter}[{place}]" if is_list else parameter)
            x = _as_tensor(x)
            found.append((k, place if is_list else None))
            boxes.append(ShapeBox(name, x.spec, _role(x)))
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

    with aside(grad_enabled=False), engine.taping(all(x.is_symbolic for x in given)):
        spec = run(given).spec
    title = f.name if isinstance(f, Op) else getattr(f, "__name__", type(f).__name__)
    return _with_result(title, boxes, ShapeBox("result", spec), run)


def _as_tensor(x: Any) -> Any:
    if isinstance(x, Spec):
        return Input.like(x)
    if isinstance(x, tuple):
        return Input(tuple(x))
    return x if isinstance(x, Tensor) else engine.as_operands([x])[0]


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


def _signed(boxes: list[ShapeBox], op_name: str) -> list[ShapeBox]:
    sign = registry[op_name].symbol if op_name in registry else None
    return [b._replace(sign=(sign or ",") if k else "") for k, b in enumerate(boxes)]


def _with_result(title: str, boxes: list[ShapeBox], result: ShapeBox, run: Any) -> Picture:
    left_out = len(boxes) - _MOST_BOXES
    links = matching_sizes(run, [b.spec for b in boxes if b.spec]) if left_out <= 0 else []
    sign = f"… {left_out:,} more →" if left_out > 0 else "→"
    boxes = [*_signed(boxes[:_MOST_BOXES], title), result._replace(role="forward", sign=sign)]
    return _picture(title, boxes, links)


def _picture(
    title: str,
    boxes: list[ShapeBox],
    links: list[list[OperandAxis]],
    clash: Sequence[OperandAxis] = (),
) -> Picture:
    heading = caption(title, "error" if clash else "text", bold=True)
    svg = titled(heading, draw_boxes(boxes, links, clash))
    words = " ".join(f"{b.sign} {b.name} {b.spec.shape}" for b in boxes if b.spec)
    return Picture(svg, f"{title}: {words.strip().replace(' ,', ',')}")
