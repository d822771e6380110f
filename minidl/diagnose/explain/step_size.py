"""Is the step of a good size? It should move the weights, and lower the loss on its own batch."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minidl import engine
from minidl.core.errors import MinidlError
from minidl.core.features.source import here
from minidl.diagnose.explain.case import NEEDS_A_RUN, CannotCheck, Case, as_note
from minidl.diagnose.explain.loss_terms import loss_terms
from minidl.diagnose.explain.scale import beats_guessing
from minidl.diagnose.finding import Evidence, Finding
from minidl.diagnose.magnitude import root_mean_square
from minidl.engine import Array, Leaf, Node, Tensor, ancestors, array_of, using, wrap
from minidl.graph.text import number
from minidl.graph.updates import Update

LEAST_MOVE, LEAST_RATE = 8e-6, 2e-5  # a step is too small if it is below both
_SHARES = (1, 0.3, 0.1, 0.01, 0.001)  # of the step


class Move(NamedTuple):
    """One step: its updates, and the losses whose gradients it follows."""

    updates: dict[Node, Update]
    losses: list[Node]


def _recorded(case: Case) -> Move:
    steps = [s for s in case.run.steps if s.update and s.within is case.backward]
    if not steps:
        raise CannotCheck("no weight was updated")
    updates = {step.node: step.update for step in steps if step.update}
    if len({id(case.run.originals[leaf]) for leaf in updates}) < len(steps):
        raise CannotCheck("the optimizer tries several steps of its own")
    passes = case.run.passes[: case.run.passes.index(case.backward) + 1] if case.backward else []
    used = {step.within for step in case.run.steps if step.update} - {case.backward}
    feeding = [p for p in passes if p not in used and not updates.keys().isdisjoint(p.grads)]
    return Move(updates, [p.loss for p in feeding if p.loss.spec.numel == 1 and p.site])


def _tried(case: Case) -> Move:
    """The step that a copy of the optimizer takes from the replay's gradients."""
    if case.optimizer is None:
        raise CannotCheck(NEEDS_A_RUN)
    leaves = {id(x): leaf for leaf, x in case.run.originals.items() if leaf in case.grads}
    trial, updates = copy.deepcopy(case.optimizer), {}
    for group, copied in zip(case.optimizer.param_groups, trial.param_groups, strict=True):
        for weight, twin in zip(group["params"], copied["params"], strict=True):
            leaf = leaves.get(id(weight))
            twin.grad = leaf and engine.snapshot(case.grads[leaf])
            if leaf:
                before, memory = case.run.values[leaf], case.optimizer.state.get(weight, {})
                updates[leaf] = Update(here(), before, twin, twin.grad, type(trial), group, memory)
    try:
        with using(recorder=None):
            type(trial).step(trial)
    except (MinidlError, TypeError):
        raise CannotCheck("the optimizer's step needs more than gradients") from None
    return Move(updates, [case.loss])


def step_size(case: Case) -> Iterator[Finding | str]:
    move = _tried(case) if case.run.is_replay else _recorded(case)
    if not move.updates or not move.losses:
        raise CannotCheck("no weight was updated")
    yield from list(_too_small(case, move)) or _too_large(case, move)


def _change(update: Update) -> Array:
    return np.asarray(array_of(update.after) - array_of(update.before))


def _rate(move: Move) -> float:
    """The optimizer's, or for an update by hand the change over the gradient."""
    rates = [
        float(u.settings["lr"])
        if "lr" in u.settings
        else root_mean_square(_change(u)) / root_mean_square(array_of(u.gradient))
        for u in move.updates.values()
        if u.gradient is not None and array_of(u.gradient).any()
    ]
    return max(rates, default=np.inf)


def _say(case: Case, move: Move, kind: str, what: str, advice: str, evidence: Evidence) -> Finding:
    site = None if case.run.is_replay else next(iter(move.updates.values())).site
    return case.finding(kind, what, advice, case.loss, evidence, site)


def _too_small(case: Case, move: Move) -> Iterator[Finding | str]:
    # A bias that starts at 0 has no size to compare its move with.
    sizes = {
        x: root_mean_square(array_of(u.before)) for x, u in move.updates.items() if x.spec.numel
    }
    typical = float(np.median([size for size in sizes.values() if size] or [1.0]))
    moves = {x: root_mean_square(_change(move.updates[x])) / max(sizes[x], typical) for x in sizes}
    rate, most = _rate(move), max(moves.values(), default=1)
    if most >= LEAST_MOVE or rate >= LEAST_RATE:
        return
    what = (
        f"at a rate of {number(rate, 2)}, no weight moves by more than "
        f"{number(most, 1)} of its size."
    )
    if any(u.settings.get("initial_lr", 0) > LEAST_RATE for u in move.updates.values()):
        yield f"{as_note(what)} A schedule has lowered it, as for a warm-up."
        return
    shown = list(moves)[:5]
    bars = np.array([*(moves[x] for x in shown), 1e-3])
    labels = [*map(case.name, shown), "a usual step"]
    evidence = Evidence("each move, over the weight's size", bars, labels, bars < LEAST_MOVE)
    advice = "Raise the learning rate. Try 1e-3 for Adam, or 0.01 to 0.1 for SGD."
    yield _say(case, move, "rate too low", what, advice, evidence)


def _loss_at(case: Case, move: Move, share: float) -> float:
    """The loss on the same batch, with the same draws, after a share of the step."""
    run, nodes = case.run, ancestors(move.losses)
    moved = {id(run.originals[leaf]): update for leaf, update in move.updates.items()}
    leaves = ((x, moved.get(id(run.originals.get(x)))) for x in nodes if isinstance(x, Leaf))
    changed: dict[Node, Tensor] = {
        x: wrap(np.asarray(array_of(u.before) + share * _change(u))) for x, u in leaves if u
    }
    # A target that was detached stays as it was, since the gradient took it to be fixed.
    changed |= {x: run.values[x] for x in nodes if x.inputs and not run.values[x].requires_grad}
    try:
        values = replace(run, nodes=nodes).replay(changed)
    except MinidlError as error:
        if share == 1 and not all(np.isfinite(array_of(x)).all() for x in changed.values()):
            return np.inf
        raise CannotCheck(f"the loss could not be computed again: {error}".split("\n")[0]) from None
    return sum(float(np.nan_to_num(array_of(values[x]).sum(), nan=np.inf)) for x in move.losses)


def _too_large(case: Case, move: Move) -> Iterator[Finding | str]:
    updates = move.updates.values()
    if any(u.settings.get("maximize") for u in updates):
        return
    before, after = sum(case.array(x).item() for x in move.losses), _loss_at(case, move, 1)
    if after <= before:
        return
    pulls = [
        np.vdot(_change(u), array_of(u.gradient)).real for u in updates if u.gradient is not None
    ]
    was, now = number(before, 4), number(after, 4)
    what = f"the step raises the loss on its own batch, from {was} to {now}."
    if pulls and min(pulls) >= 0 and not any(u.state_before or u.settings for u in updates):
        if loss_terms(case) and all(x in case.hidden or not case.layers for x in move.updates):
            bars = np.array([before, after])
            evidence = Evidence("the loss", bars, ["before", "after"], bars > before)
            advice = "The gradient points uphill, so subtract it: w -= lr * w.grad."
            if not any(x in map(case.input_of, case.layers) for x in move.updates):
                yield _say(case, move, "step goes uphill", what, advice, evidence)
        return
    # Momentum from other batches may raise this one's loss a little, and so may noise near the end.
    has_memory = any(u.state_before for u in updates)
    if after - before < max(abs(before) * (1 if has_memory else 0.1), 0.1 if has_memory else 0.02):
        return
    if after < 2 * before and beats_guessing(case):
        yield f"{as_note(what)} A deep net that is learning does that now and then."
        return
    losses = np.array([after, *(_loss_at(case, move, share) for share in _SHARES[1:])])
    best, rate = int(losses.argmin()), _rate(move)
    advice = f"Lower the learning rate from {number(rate, 2)}"
    if losses[best] < before:
        what += f" {_SHARES[best]:g} of that step would lower it to {number(losses[best], 4)}."
        advice += f" to about {number(rate * _SHARES[best], 1)}"
    bars = np.array([before, *losses[::-1]])
    labels = ["before", *(f"{share:g} of the step" for share in _SHARES[:0:-1]), "after the step"]
    evidence = Evidence("the loss on this batch", bars, labels, bars > before)
    yield _say(case, move, "rate too high", what, f"{advice}.", evidence)
