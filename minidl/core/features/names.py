"""What the learner calls a tensor, a node or a layer, for a message."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from minidl.core.features import source
from minidl.core.state import state

if TYPE_CHECKING:
    from minidl.core.node import Node, Scope
    from minidl.core.tensor import Tensor


def name_of(tensor: Tensor) -> str | None:
    """What the learner calls this tensor, in the code that is running now."""
    own = (name for name, value in source.variables() if value is tensor)
    models = (m for _, m in source.variables() if hasattr(type(m), "named_parameters"))
    running = [call.module for call in state.layer.chain()] if state.layer else []
    held = (
        n for m in chain(running, models) for n, p in type(m).named_parameters(m) if p is tensor
    )
    return tensor.name or next(own, None) or next(held, None)


def name_in(node: Node, position: int) -> str | None:
    """What a node's source line calls its input at `position`, or its output at -1."""
    location = node.location
    if location is None or position < 0:
        return location and location.target
    written = source.operands(location, node.op.name)
    return source.variable_name(written[position]) if position < len(written) else None


def describe_node(node: Node) -> str:
    """A node in a few words, for a message: "mul at line 3: y = x * w"."""
    return f"{node.op.name} at {node.location}" if node.site else node.op.name


def describe_layer(scope: Scope | None) -> str | None:
    """The layer that a call is in, as "blocks.0.qkv (Linear)"."""
    calls = scope.chain() if scope else []
    if not calls:
        return None
    layer, kind = calls[-1].module, type(calls[-1].module).__name__
    callers = (call.module for call in calls)
    paths = (path for c in callers for path, m in type(c).named_modules(c) if m is layer)
    path = next(paths) or next((name for name, m in source.variables() if m is layer), None)
    return f"{path} ({kind})" if path else kind
