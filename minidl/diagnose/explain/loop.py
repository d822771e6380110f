"""Is the loop in order? Each step needs a backward pass since its gradients were last cleared."""

from collections.abc import Iterator

import numpy as np

from minidl.core.features.source import locate
from minidl.diagnose.explain.case import NEEDS_A_RUN, CannotCheck, Case
from minidl.diagnose.finding import Evidence, Finding
from minidl.graph.run import Event

_KIND = "loop out of order"
_ORDER = "The order is optimizer.zero_grad(), loss.backward(), optimizer.step()."


def _touches(event: Event, other: Event) -> bool:
    return not {id(x) for x in event.weights}.isdisjoint(map(id, other.weights))


def _finding(case: Case, what: str, advice: str, event: Event) -> Finding:
    events = case.run.events[:8]
    calls = [f"{e.kind}, line {locate(e.site).line}" for e in events]
    wrong = np.array([e is event for e in events])
    evidence = Evidence("the calls, in order", np.arange(1, len(events) + 1), calls, wrong)
    return case.finding(_KIND, what, advice, case.loss, evidence, event.site)


def loop_order(case: Case) -> Iterator[Finding | str]:
    run, events = case.run, case.run.events
    if run.is_replay:
        raise CannotCheck(NEEDS_A_RUN)
    if not events:
        raise CannotCheck("no zero_grad, backward or step was recorded")
    steps = [event for event in events if event.kind == "step"]
    is_cleared = any(event.kind == "zero_grad" for event in events)
    if not run.passes:
        if any(step.update and step.update.gradient is not None for step in run.steps):
            if not any(step.phase == "forward" for step in run.steps[: steps[0].place]):
                raise CannotCheck("the backward pass came before the recording")
        elif not steps and not run.values[case.loss].requires_grad:
            raise CannotCheck("no backward or step was recorded")
        what = "backward() is never called, so no weight gets a gradient from this loss."
        advice = f"Call loss.backward(), with its brackets. {_ORDER}"
        yield _finding(case, what, advice, (steps or events)[-1])
    elif not steps:
        what = "the gradients are computed, but no step uses them, so no weight changes."
        if is_cleared or case.optimizer:
            advice = f"Call optimizer.step(), with its brackets. {_ORDER}"
            last = [event for event in events if event.kind == "backward"] or events
            yield _finding(case, what, advice, last[-1])
        else:
            yield f"Here {what} If this is a whole training step, optimizer.step() is missing."
    else:
        yield from [found for step in steps for found in _before(case, step)][:1]


def _before(case: Case, step: Event) -> Iterator[Finding | str]:
    """What happened to this step's gradients before it."""
    run = case.run
    own = [event for event in run.events if _touches(event, step)]
    earlier, later = own[: own.index(step)], own[own.index(step) + 1 :]
    last = {id(x): e.kind for e in earlier if e.kind != "step" for x in e.weights}
    passes = [event for event in earlier if event.kind == "backward"]
    line = locate(step.site).line
    if not any(last.get(id(x)) == "backward" for x in step.weights):
        if passes:
            what = (
                f"zero_grad() wipes the gradients after backward(), before the step at line {line}."
            )
            wipe = [event for event in earlier if event.kind == "zero_grad"][-1]
            yield _finding(case, what, f"Move zero_grad() before backward(). {_ORDER}", wipe)
        elif step.place and any(event.kind == "backward" for event in later):
            what = "step() comes before backward(), so it does not have this loss's gradient."
            yield _finding(case, what, _ORDER, step)
    elif all(event.kind != "zero_grad" for event in own):
        weights = set(map(id, step.weights))
        leaves = (
            s.node
            for s in run.steps
            if s.change and s.change.cause == "earlier passes" and s.within is run.passes[0]
        )
        is_stale = any(id(run.originals.get(leaf)) in weights for leaf in leaves)
        is_again = any(e.kind == "step" for e in own[own.index(passes[0]) : own.index(passes[-1])])
        if is_stale or is_again:
            what = (
                "zero_grad() is never called, so the last step's gradient is added to this one's."
            )
            yield _finding(case, what, _ORDER, step)
        elif step is [event for event in own if event.kind == "step"][-1]:
            yield "No zero_grad() was recorded. Without one, the next step reuses this gradient."
