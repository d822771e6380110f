"""Where gradient paths were recently cut, so that `md.explain` can point at the line.

A cut leaves no trace in the graph, which is its purpose. So each thread keeps a short log beside
the graph. It holds no tensor and no node, and keeps nothing alive.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from minidl.core.features.source import Site, user_frame
from minidl.core.state import state, tick

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.plan import Plan
    from minidl.core.tensor import Tensor


class Cut(NamedTuple):
    when: int
    how: str
    site: Site
    made: int  # when the tensor that was cut off was made, which identifies it
    node: int  # the `order` of its node, or 0 for a leaf


# The cuts that are not the work of an op, and the cure for each.
PLAIN_CUTS = {
    "detach": "Leave out the .detach() or .data, if this part should learn.",
    "no_grad": "Move this line out of `no_grad`, if this part should learn.",
    "a conversion to plain numbers": ".item(), .numpy() and md.tensor(x) all drop the history.",
}


def note_cut(how: str, inputs: Sequence[Any], frames_of_ours: int = 0) -> None:
    if state.undo is None:  # a picture's own run is not the learner's
        frame = user_frame(frames_of_ours)
        site = frame.f_code, frame.f_lasti
        for x in inputs:
            if getattr(x, "_requires_grad", False):
                state.cuts.append(Cut(tick(), how, site, x._born, x._node.order if x._node else 0))


def note_if_cut(op: Op, plan: Plan, inputs: Sequence[Any], attrs: Any, out: Tensor) -> None:
    if not out._requires_grad:
        note_cut(op.name if state.grad_enabled else "no_grad", inputs, frames_of_ours=2)


def cuts_before(x: Tensor) -> list[Cut]:
    """Those logged up to the one that made x."""
    return [cut for cut in state.cuts if cut.when < x._born + 2]


def likeliest_cut(parameter: Tensor, logged: list[Cut], on_path: Container[int]) -> Cut | None:
    """The last cut of the parameter itself, or else the first cut after its last use."""
    updated = parameter._version.edited if parameter._version else 0
    since = [cut for cut in logged if cut.when > updated]
    if own := [cut for cut in since if cut.made == parameter._born and cut.when > parameter._used]:
        return own[-1]
    later = [cut for cut in since if cut.node > parameter._used > 0 and cut.node not in on_path]
    # A comparison or an argmax is usually meant, so a plainer cut goes first.
    return min(later, key=lambda cut: cut.how not in PLAIN_CUTS, default=None)
