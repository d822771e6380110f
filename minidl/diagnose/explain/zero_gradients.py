"""Is a gradient exactly 0? Then follow the backward pass to the op that swallowed it."""

from collections.abc import Iterator

from minidl.diagnose.explain.case import Case
from minidl.diagnose.finding import Finding
from minidl.engine import Leaf, Node, array_of
from minidl.graph.text import number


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
        what += f", whose inputs are all below 0: the largest is {number(x.max())}."
        advice = f"Leave {node.op.name} off the last layer. Inside a network, lower the rate."
    elif isinstance(axis := node.attrs.get("axis"), int) and x.shape[axis] == 1:
        what += ", which works along an axis of one number, so its result never changes."
        advice = "For one score an example, use sigmoid, or BCEWithLogitsLoss on the raw score."
    else:
        what += f", whose inputs run from {number(x.min())} to {number(x.max())}."
        advice = "It is flat there, or multiplies by 0. Check its operands and their range."
    evidence = case.corner(live[-1].source, "what it was given")
    yield case.finding("zero gradient", what, advice, node, evidence)


def flat_steps(case: Case) -> Iterator[Finding]:
    """A leaf whose gradient is exactly 0, because its way to the loss leads through a staircase."""
    run, grads = case.alone, case.inside.grads
    behind: dict[Node, Node] = {}  # for each node with no gradient, the staircase that took it
    for node in reversed(run.nodes):
        stairs = behind.get(node)
        if not isinstance(node, Leaf) and node.op.staircase:
            stairs = node
        if stairs is None or not run.values[node].requires_grad:
            continue
        if isinstance(node, Leaf):
            name = stairs.op.name
            what = f"{run.names[node].text}'s gradient is 0. The path was cut by {name}."
            advice = f"{name} is flat between its steps. Give the loss the values from before it."
            yield case.finding(
                "no gradient", what, advice, stairs, case.corner(stairs, "its results")
            )
            return
        for x in node.parents:
            if x not in grads or not array_of(grads[x]).any():
                behind[x] = stairs
