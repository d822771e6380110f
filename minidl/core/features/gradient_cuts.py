"""Where gradient paths were recently cut, so that `md.explain` can point at the line.

A cut leaves no trace in the graph, which is its purpose. So a short log is kept beside the graph.
It holds no tensor and no node, and keeps nothing alive.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from minidl.core.features.source import Site, here
from minidl.core.state import state, tick


class Cut(NamedTuple):
    when: int
    how: str
    site: Site
    made: int  # when the tensor that was cut off was made, which identifies it
    node: int  # the `order` of its node, or 0 for a leaf


# The cuts that are not the work of an op, and the cure for each.
PLAIN = {
    "detach": "Leave out the .detach() or .data, if this part should learn.",
    "no_grad": "Move this line out of `no_grad`, if this part should learn.",
    "a conversion to plain numbers": ".item(), .numpy() and md.tensor(x) all drop the history.",
}
recent: deque[Cut] = deque(maxlen=512)


def note_cut(how: str, inputs: Sequence[Any]) -> None:
    if state.undo is None:  # a view's own run is not the learner's
        site = here()
        for x in inputs:
            if getattr(x, "_requires_grad", False):
                recent.append(Cut(tick(), how, site, x._born, x._node.order if x._node else 0))
