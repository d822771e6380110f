"""What the engine tells `md.record`. A recorder only watches: the code runs just as without it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from minidl.core.features.views import version_of
from minidl.core.state import state

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from minidl.core.backward import Seed
    from minidl.core.features.dtypes import Array
    from minidl.core.node import Node
    from minidl.core.op import Op
    from minidl.core.plan import Plan
    from minidl.core.tensor import Tensor


class Recorder(Protocol):
    def op_ran(
        self, op: Op, saves: Sequence[int], inputs: Sequence[Any], attrs: Any, out: Tensor
    ) -> None:
        """`saves` lists the inputs that the op's gradient rules will ask for."""

    def follow(
        self, seeds: Sequence[Seed], walk: Callable[..., dict[Node, Tensor]], returns: bool
    ) -> dict[Node, Tensor]:
        """Run a backward pass, by calling `walk(watch=...)`, and return what it finds.

        `returns` says that the gradients are handed to the learner, and not added to `.grad`.
        """

    def adding_to_grad(self, node: Node, x: Tensor) -> AbstractContextManager[None]:
        """Around the addition to `x.grad` of what the pass found at `node`."""

    def will_edit(self, x: Tensor) -> None: ...

    def will_set_grad(self, x: Tensor, value: Tensor | None) -> None: ...

    def stepping(self, optimizer: Any) -> AbstractContextManager[None]:
        """Around an optimizer's `step`."""

    def warned(self, message: str) -> None: ...


def swap_array(x: Tensor, array: Array) -> None:
    """An edit of x that leaves its old array as it was, for whoever else holds that."""
    if state.recorder:
        state.recorder.will_edit(x)
    version_of(x).stamp()
    x._array = array


def tell_recorder(op: Op, plan: Plan, inputs: Sequence[Any], attrs: Any, out: Tensor) -> None:
    if state.recorder:
        state.recorder.op_ran(op, plan.saves, inputs, attrs, out)
