"""The engine's errors, in the learner's terms: their names, their shapes and their line."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minidl.core.errors import (
    ArgumentError,
    BoundsError,
    DTypeError,
    GradientError,
    MinidlError,
    NoValueError,
    ShapeError,
)
from minidl.core.features import source
from minidl.core.features.names import describe_layer, describe_node, name_in, name_of
from minidl.core.features.operands import is_operand
from minidl.core.features.views import refresh
from minidl.core.node import Node
from minidl.core.plan import make_plan
from minidl.core.spec import Shape, Spec
from minidl.core.state import state
from minidl.core.tensor import Tensor, wrap

if TYPE_CHECKING:
    from minidl.core.op import Op

_MOST_LISTED = 6
_PLAIN_NAMES = {"x": "the input", "a": "the left side", "b": "the right side"}


def in_users_terms(
    error: MinidlError | OverflowError, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]
) -> MinidlError:
    """Rewrite the error of a shape rule or kernel, which knows sizes but no names."""
    if not isinstance(error, MinidlError):  # a Python integer that the tensor's dtype cannot hold
        error = DTypeError(f"{error}.")
    if error.op_name is not None or not all(map(is_operand, inputs)):
        return error
    model = state.repeating or state.differentiating
    location = source.locate(model.site if model and model.site else source.here())
    written = [ast.unparse(operand) for operand in source.operands(location, op.name)]
    given = {position: x for position, x in enumerate(inputs) if x is not None}
    written = written[: len(given)] if len(written) >= len(given) and not model else []

    repeated = state.repeating.inputs if state.repeating else ()

    def name(position: int, x: Any) -> str:
        if not isinstance(x, Tensor):
            return repr(x)
        in_graph = getattr(repeated[position], "name", None) if position < len(repeated) else None
        known = x.name or in_graph or (name_of(x) if position < _MOST_LISTED else None)
        text = written[position] if position < len(written) else None
        slot = op.name_of(position)
        return known or text or _PLAIN_NAMES.get(slot, f"the operand {slot}")

    error.op_name = op.name
    error.operands = tuple((name(i, x), getattr(x, "spec", Spec(()))) for i, x in given.items())
    at_fault = {operand for operand, _ in getattr(error, "clash", ())}
    lines = [f"{op.name}: {error}"]
    for (position, x), (text, spec) in zip(given.items(), error.operands, strict=True):
        if isinstance(x, Tensor) and (len(given) <= _MOST_LISTED or position in at_fault):
            lines.append(f"  {text} is {spec}")
    if layer := describe_layer(state.layer):
        lines.append(f"  in the layer {layer}")
    lines.append(f"  at {location}")
    is_misfit = isinstance(error, ShapeError) and not isinstance(error, BoundsError)
    if is_misfit and len(written) == len(inputs) == 2:
        lines += _fixes(op, inputs, attrs, written)
    error.args = ("\n".join(lines),)
    return error


def _fixes(op: Op, inputs: Sequence[Any], attrs: dict[str, Any], written: list[str]) -> list[str]:
    """Try the usual cures against the shape rule, and report those that it accepts."""
    if not all(isinstance(x, Tensor) for x in inputs):
        return []
    specs, cures = [x.spec for x in inputs], {}
    for i, (spec, text) in enumerate(zip(specs, written, strict=True)):
        text = text if text.replace(".", "").isidentifier() else f"({text})"
        if spec.ndim == 1:
            cure, shape = f"{text}[:, None]", (*spec.shape, 1)
        else:
            cure = f"{text}.T" if spec.ndim == 2 else f"{text}.transpose(-2, -1)"
            shape = (*spec.shape[:-2], *spec.shape[:-3:-1])
        if spec.ndim > 1 or op.family.is_elementwise:
            cures[f"With {cure}"] = [*specs[:i], Spec(shape, spec.dtype), *specs[i + 1 :]]
    cures["With the two sides swapped"] = specs[::-1]

    def result(of: list[Spec]) -> Spec | None:
        with contextlib.suppress(MinidlError):
            plan = make_plan(op, [wrap(None, spec) for spec in of], attrs)
            return None if plan.assumes else plan.spec
        return None

    if result(specs):  # the shapes fit as they are, so it is the values that are wrong
        return []
    return [
        f"{cure} the shapes would fit, and give {fitted.shape}."
        for cure, changed in cures.items()
        if (fitted := result(changed))
    ]


# What can go wrong on the way back.


def backward_without_data() -> NoValueError:
    return NoValueError(
        "backward() fills .grad with numbers, and this tensor has none yet. Call it on the "
        "result of running the graph, or build the backward program with graph.gradient()."
    )


def nothing_to_differentiate(output: Tensor) -> GradientError:
    return GradientError(
        f"{name_of(output) or 'This tensor'} does not depend on anything that wants a "
        "gradient. Create the weights with requires_grad=True, and look for a no_grad(), "
        ".detach(), .item() or argmax on the way here."
    )


def not_one_number(output: Tensor) -> GradientError:
    return GradientError(
        f"backward() starts from one real number, but {name_of(output) or 'this tensor'} "
        f"is {output.spec}. Reduce it with .sum() or .mean(), or pass gradient=."
    )


def require_same_shape(gradient: Tensor, output: Tensor) -> None:
    if gradient.shape != output.shape and gradient.spec.is_known and output.spec.is_known:
        raise ShapeError(f"The gradient is {gradient.shape}, but its tensor is {output.shape}.")


def no_rule(node: Node, position: int) -> GradientError:
    name = node.op.name_of(position)
    return GradientError(
        f"{describe_node(node)}\nIt has no gradient rule for {name!r}. Add one with "
        f"@{node.op.name}.gradient({name!r}), or .detach() that input."
    )


def not_a_tensor(node: Node, returned: object) -> GradientError:
    return GradientError(
        f"A gradient rule of {node.op.name} returned a {type(returned).__name__}, not a Tensor. "
        "Write rules with minidl's ops, not NumPy's."
    )


def already_freed(node: Node) -> GradientError:
    return GradientError(
        "backward() has already run through this graph, and freed the values that it needs "
        f"({describe_node(node)}). Compute the loss again, or pass retain_graph=True the first "
        "time. A state carried from step to step needs .detach()."
    )


def edited_error(node: Node, position: int, value: Tensor) -> GradientError:
    site = value._version and value._version.site
    name = value.name or name_in(node, position) or name_of(value) or "A tensor"
    return GradientError(
        f"{name} was edited in place, but backward needs its old value.\n"
        f"  used by {describe_node(node)}\n  edited at {site and source.locate(site)}\n"
        "Make a new tensor (`x = x + 1` rather than `x += 1`), or edit it after backward()."
    )


class GradientShapeError(ShapeError):
    """A gradient rule `returned` a shape that cannot be its input's."""

    returned: Shape = ()


def wrong_gradient_shape(node: Node, position: int, returned: Shape) -> ShapeError:
    error = GradientShapeError(
        f"{describe_node(node)}\nIts gradient rule for {node.op.name_of(position)!r} returned "
        f"{returned}, but that input is {node.inputs[position].shape}. Is a transpose, a sum or a "
        "reshape missing?"
    )
    error.returned = returned
    return error


def check_grad_arguments(outputs: list[Tensor], inputs: list[Tensor], given: list[Any]) -> None:
    if len(given) != len(outputs):
        raise ArgumentError(f"There are {len(outputs)} outputs but {len(given)} grad_outputs.")
    for x in inputs:
        refresh(x)
        if not x.requires_grad:
            raise GradientError(f"{name_of(x) or 'An input'} does not have requires_grad=True.")


def unused_input(x: Tensor) -> GradientError:
    return GradientError(
        f"The outputs do not depend on {name_of(x) or 'one of the inputs'}. "
        "Pass allow_unused=True to get None for it."
    )
