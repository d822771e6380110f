"""The few switches that change what running an op does. Each thread has its own."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Container
from contextlib import ContextDecorator
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from minidl.core.features.gradient_cuts import Cut
    from minidl.core.features.recorder import Recorder
    from minidl.core.features.tracing import Tape
    from minidl.core.node import Node, Scope
    from minidl.core.tensor import Tensor

# One clock stamps tensors, nodes and edits. Sorting nodes by it gives a running order, and an edit
# with a later stamp than a node happened after that node read its inputs.
tick = itertools.count(1).__next__


class State(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True  # false inside no_grad
        self.layer: Scope | None = None  # the call of a Module that is under way
        self.differentiating: Node | None = None  # the node whose gradient rule is running
        self.open_blocks: list[tuple[using, dict[str, Any]]] = []  # each with what it replaced

        # The rest belong to features.
        self.expanding = True  # may an op without gradient rules be run as its plain definition?
        self.tape: Tape | None = None  # while tracing, every node is also put here
        self.targets: Container[Node] = ()  # the nodes that `grad` is asking about
        self.recorder: Recorder | None = None  # inside md.record, it is told all that happens
        self.repeating: Node | None = None  # the node that a Graph or a replay is running again
        self.observers: tuple[Callable[..., None], ...] = ()  # told of each kernel that runs
        self.undo: list[Callable[[], object]] | None = None  # if set, edits log how to revert them
        self.latest_batch: list[Tensor] = []  # held, so that the latest loss can still be replayed
        self.cuts: deque[Cut] = deque(maxlen=512)  # where gradient paths were recently cut


state = State()


class using(ContextDecorator):
    """Set some switches for the length of a `with` block, or of a decorated function.

    Ctrl-C can strike between any two lines, even on the way out of a block. So each open block is
    on a list, from which the one around it, or the end of the notebook's cell, can still close it.
    """

    may_outlive_cell = False  # if not, features/interrupts.py closes it when a cell ends

    def __init__(self, **switches: Any) -> None:
        self.switches = switches
        self.afterwards: list[Callable[[], object]] = []  # to run on closing, the last one first

    def __enter__(self) -> Self:
        now = vars(state)  # each access to a thread's own variable is slow, so make just one
        now["open_blocks"].append((self, {name: now[name] for name in self.switches}))
        now.update(self.switches)
        return self

    def __exit__(self, *error: object) -> None:
        blocks = state.open_blocks
        for depth in reversed(range(len(blocks))):
            if blocks[depth][0] is self:
                return close_blocks(depth)


def close_blocks(depth: int) -> None:
    """Close every open block but the `depth` outermost."""
    blocks = state.open_blocks
    while len(blocks) > depth:
        block, replaced = blocks[-1]
        vars(state).update(replaced)
        while block.afterwards:
            block.afterwards[-1]()
            del block.afterwards[-1]  # only now, so that an interrupted step is tried again
        del blocks[-1]
