"""Put an op's error in the learner's terms: their names, their shapes and their line."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from minidl.core.errors import MinidlError, ShapeError
from minidl.core.features import source
from minidl.core.node import Node, Scope
from minidl.core.plan import make_plan
from minidl.core.registry import by_name
from minidl.core.spec import Spec
from minidl.core.state import state
from minidl.core.tensor import Tensor

if TYPE_CHECKING:
    from minidl.core.op import Op

_MOST_LISTED = 6
_PLAIN_NAMES = {"x": "the input", "a": "the left side", "b": "the right side"}


@by_name
def name_of(tensor: Tensor) -> str | None:
    """What the learner calls this tensor, in the code that is running now."""
    own = (name for name, value in source.variables() if value is tensor)
    models = (m for _, m in source.variables() if hasattr(type(m), "named_parameters"))
    running = [call.module for call in state.layer.chain()] if state.layer else []
    held = (n for m in chain(running, models) for n, p in m.named_parameters() if p is tensor)
    return tensor.name or next(own, None) or next(held, None)


def name_in(node: Node, position: int) -> str | None:
    """What a node's source line calls its input at `position`, or its output at -1."""
    location = node.location
    if location is None or position < 0:
        return location and location.target
    written = source.operands(location, node.op.name)
    return source.variable_name(written[position]) if position < len(written) else None


def describe(node: Node) -> str:
    """A node in a few words, for a message: "mul at line 3: y = x * w"."""
    return f"{node.op.name} at {node.location}" if node.site else node.op.name


def describe_layer(scope: Scope | None) -> str | None:
    """The layer that a call is in, as "blocks.0.qkv (Linear)"."""
    calls = scope.chain() if scope else []
    if not calls:
        return None
    layer, kind = calls[-1].module, type(calls[-1].module).__name__
    paths = (path for call in calls for path, m in call.module.named_modules() if m is layer)
    path = next(paths) or next((name for name, m in source.variables() if m is layer), None)
    return f"{path} ({kind})" if path else kind


def blame(error: MinidlError, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> None:
    """Rewrite the error of a shape rule or kernel, which knows sizes but no names."""
    if error.op_name is not None:
        return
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
        slot = op.inputs[op.slot_of(position)].name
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
    if isinstance(error, ShapeError) and len(written) == len(inputs) == 2:
        lines += _fixes(op, inputs, attrs, written)
    error.args = ("\n".join(lines),)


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
    found = []
    for cure, changed in cures.items():
        with contextlib.suppress(MinidlError):
            plan = make_plan(op, [Tensor._of(None, spec) for spec in changed], attrs)
            if plan.spec is not None and not plan.assumes:
                found.append(f"{cure} the shapes would fit, and give {plan.spec.shape}.")
    return found
