"""The few switches that change what running an op does. Each thread has its own."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minidl.core.node import Node, Scope, Update
    from minidl.core.tensor import Tensor

# One clock stamps tensors, nodes and edits. Sorting nodes by it gives a running order, and an edit
# with a later stamp than a node happened after that node read its inputs.
tick = itertools.count(1).__next__


@dataclass
class Tape:
    """While a tape runs, every op is recorded, whether or not it needs a gradient."""

    symbolic: bool  # tracing: work out shapes, and compute nothing
    started: int = field(default_factory=tick)
    nodes: list[Node] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    captured: dict[Node, Tensor] = field(default_factory=dict)  # computed before the tape began
    fixes_modes: bool = False  # md.compile traces once for each mode, so layers may branch on it


class State(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.expanding = True  # may an op without gradient rules be run as its plain definition?
        self.tape: Tape | None = None
        self.layer: Scope | None = None  # the call of a Module that is under way
        self.differentiating: Node | None = None  # the node whose gradient rule is running
        self.repeating: Node | None = None  # the node that a Graph or a replay is running again
        self.undo: list[Callable[[], object]] | None = None  # if set, edits log how to revert them
        # Called after each kernel with (op, inputs, attributes, result, seconds).
        self.observers: tuple[Callable[..., None], ...] = ()


state = State()


@contextmanager
def using(**switches: Any) -> Iterator[None]:
    """Set some switches for the length of a `with` block, or of a decorated function."""
    before = {name: getattr(state, name) for name in switches}
    vars(state).update(switches)
    try:
        yield
    finally:
        vars(state).update(before)
