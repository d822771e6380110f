"""Put an op's error in the learner's terms: their names, their shapes and their line."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minidl.core import source
from minidl.core.errors import MinidlError
from minidl.core.node import Node
from minidl.core.spec import Spec
from minidl.core.state import state
from minidl.core.tensor import Tensor

if TYPE_CHECKING:
    from minidl.core.op import Op

_MOST_LISTED = 6


def name_of(tensor: Tensor) -> str | None:
    """What the learner calls this tensor, in the code that is running now."""
    own = (name for name, value in source.variables() if value is tensor)
    held = state.layer.module.named_parameters() if state.layer and state.layer.module else ()
    return tensor.name or next(own, None) or next((n for n, p in held if p is tensor), None)


def describe(node: Node) -> str:
    """A node in a few words, for a message: "mul at line 3: y = x * w"."""
    return f"{node.op.name} at {node.location}" if node.site else node.op.name


def blame(error: MinidlError, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> None:
    """Rewrite the error of a shape rule or kernel, which knows sizes but no names."""
    if error.op_name is not None:
        return
    model = state.repeating or state.differentiating
    location = source.locate(model.site if model and model.site else source.here())
    written = source.operands(location, op.name)
    given = [(position, x) for position, x in enumerate(inputs) if x is not None]

    def name(position: int, x: Any) -> str:
        if not isinstance(x, Tensor):
            return repr(x)
        text = ast.unparse(written[position]) if len(written) == len(inputs) else None
        known = x.name or (name_of(x) if position < _MOST_LISTED else None)
        return known or text or op.inputs[op.slot_of(position)].name

    error.op_name = op.name
    error.operands = tuple((name(i, x), getattr(x, "spec", Spec(()))) for i, x in given)
    at_fault = sorted({operand for operand, _ in getattr(error, "clash", ())})
    listed = range(len(given)) if len(given) <= _MOST_LISTED else at_fault
    lines = [f"{op.name}: {error}"]
    lines += [
        f"  {error.operands[i][0]} is {error.operands[i][1]}"
        for i in listed
        if isinstance(given[i][1], Tensor)
    ]
    error.args = ("\n".join([*lines, f"  at {location}"]),)
