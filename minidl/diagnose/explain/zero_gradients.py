"""Is every gradient exactly 0? Then follow the backward pass to the op that swallowed it."""

from collections.abc import Iterator

from minidl.diagnose.explain.case import Case
from minidl.diagnose.finding import Finding
from minidl.engine import Leaf, array_of


def zero_gradients(case: Case) -> Iterator[Finding | str]:
    grads = case.grads
    reached = [x for x in grads if isinstance(x, Leaf) and x in case.weights]
    steps = [step for step in case.run.steps if step.handoff and step.within is case.backward]
    handoffs = [step.handoff for step in steps if step.handoff]
    leaving = [h.piece for h in handoffs if h.source in reached]
    if not reached or any(array_of(piece).any() for piece in leaving):
        return
    if not case.array(case.loss).any():
        yield "The loss is exactly 0, and so is every gradient. This batch has nothing to teach."
        if not any(x.shape[-1:] == (1,) and "axis" in x.attrs for x in case.nodes):
            return
    live = [h for h in handoffs if array_of(h.incoming).any()]
    if not live or (node := live[-1].node).op.staircase:
        return
    what = f"every weight's gradient is exactly 0. It is lost at {case.op_text(node)}"
    x = case.array(live[-1].source)
    if node.op.dead_at_zero:
        what += f", whose inputs are all below 0: the largest is {x.max():.3g}."
        advice = f"Leave {node.op.name} off the last layer. Inside a network, lower the rate."
    elif isinstance(axis := node.attrs.get("axis"), int) and x.shape[axis] == 1:
        what += ", which works along an axis of one number, so its result never changes."
        advice = "For one score an example, use sigmoid, or BCEWithLogitsLoss on the raw score."
    else:
        what += f", whose inputs run from {x.min():.3g} to {x.max():.3g}."
        advice = "It is flat there, or multiplies by 0. Check its operands and their range."
    evidence = case.corner(live[-1].source, "what it was given")
    yield case.finding("zero gradient", what, advice, node, evidence)
