"""The warnings that were raised on the way. Python shows each once, so it may have gone unread."""

from collections.abc import Iterator

from minidl import engine
from minidl.core.features import warnings
from minidl.core.features.source import Site
from minidl.diagnose.explain.case import Case
from minidl.diagnose.finding import Finding
from minidl.engine import Leaf, Tensor, ancestors

_NEAR = 12  # ticks of the clock between a warning and the op that it is about


def _raised_for(loss: Tensor) -> Iterator[tuple[Site, str]]:
    """Those of the ops in a history, and of the update that followed it."""
    nodes = ancestors([loss.node])
    tensors = [x.tensor for x in nodes if isinstance(x, Leaf) and x.tensor is not None]
    updates = {engine.edited_after(x, loss.node.order) for x in tensors}
    for when, site, message in list(warnings.recent):
        is_of_op = any(x.site == site and abs(x.order - when) < _NEAR for x in nodes)
        if is_of_op or (when > loss.node.order and site in updates):
            yield site, message


def warned(case: Case) -> Iterator[Finding]:
    raised = case.run.warnings if case.replayed is None else _raised_for(case.replayed)
    for site, message in dict(reversed(list(raised))).items():
        what, _, advice = message.replace("\n", "\n  ").rpartition(". ")
        node = next((x for x in reversed(case.run.nodes) if x.site == site), None)
        given = node.parents[:1] if node and not case.run.is_symbolic else []
        evidence = case.corner(given[0], "what it was given") if given else None
        what, advice = (f"{what}.", advice) if what else (advice, "")
        yield case.finding("warning", what, advice, node or case.loss, evidence, site)
