"""Is the model in the right mode? Evaluation should draw nothing at random, and change nothing."""

from collections.abc import Iterator

from minidl.diagnose.explain.case import (
    NEEDS_A_RUN,
    CannotCheck,
    Case,
    as_note,
    is_random,
)
from minidl.diagnose.finding import Evidence, Finding
from minidl.engine import Node, ancestors

_KIND = "wrong mode"


def modes(case: Case) -> Iterator[Finding | str]:
    run = case.run
    if run.is_replay:
        raise CannotCheck(NEEDS_A_RUN)
    trained = set(ancestors(seed for backward in run.passes for seed in backward.seeds))
    found: dict[str, Finding | str] = {}  # the first of each sort
    for node in run.nodes:
        calls = node.scopes
        in_eval = [call for call in calls if run.modes.get(call) is False]
        is_on = node.attrs.get("training")
        if in_eval and is_random(node) and is_on is not False and node.attrs.get("p") != 0:
            if "random" not in found or isinstance(found["random"], str):
                found["random"] = _random_in_eval(case, node, in_eval[-1] is calls[-1])
        elif is_on is True and not node.differentiable and calls and _has_effect(node):
            found.setdefault(f"on {node in trained}", _left_on(case, node, node in trained))
        elif is_on is False and node in trained and in_eval[:1] == calls[:1] and run.events:
            note = f"{case.op_text(node)} is trained in eval mode. Is a model.train() missing?"
            found.setdefault("off", note)
    yield from found.values()


def _has_effect(node: Node) -> bool:
    return node.attrs.get("p") != 0 if node.op.random else len(node.parents) > 1


def _is_sample(case: Case, draw: Node) -> bool:
    """A generative model has noise as its input or target, or multiplies a spread by it."""
    if "training" in draw.attrs:
        return False
    noise, is_added = {draw}, False
    for node in case.run.nodes:
        if not noise.intersection(node.parents):
            continue
        others = [x for x in node.parents if x not in noise and x.spec.numel > 1]
        if not others:
            noise.add(node)
        elif node.op.symbol == "+" or (node.op.symbol == "*" and case.array(draw).min() >= 0):
            is_added = True
        else:
            return True
    return not is_added


def _random_in_eval(case: Case, node: Node, is_reached: bool) -> Finding | str:
    what = f"{case.op_text(node)} draws at random although the model is in eval mode"
    if _is_sample(case, node):
        return f"{what}, at {node.location}. A model that samples means to."
    advice = "Draw only `if self.training`. F.dropout must be told: training=self.training."
    if not is_reached:
        advice = (
            "eval() did not reach this layer. Make it in __init__, and keep it as an attribute or "
            "in an nn.ModuleList."
        )
    what += ", so the same input gives another answer each time."
    return case.finding(_KIND, what, advice, node, case.corner(node, "what it drew"))


def _left_on(case: Case, node: Node, is_trained_on: bool) -> Finding | str:
    if node.op.random:
        what, evidence = "still draws at random", case.corner(node, "what it drew")
    else:
        what = "uses this batch's statistics, and moves the running ones towards them"
        gap = case.array(node)[0] - case.array(node.parents[1])
        evidence = Evidence("each channel's mean in this batch, less its running mean", gap)
    what = f"under no_grad, {case.op_text(node)} is in train mode, so it {what}."
    if is_trained_on:  # a generator's fakes, or a teacher's targets
        return f"{as_note(what)} Within a training step, that may be meant."
    advice = "Call model.eval() before evaluating, and model.train() after. no_grad does neither."
    return case.finding(_KIND, what, advice, node, evidence)
