"""How far to go along a downhill direction: until the loss is lower, and the slope flatter.

Those are the strong Wolfe conditions. The search strides ahead until it has passed such a place,
and then closes in on it (Nocedal and Wright, Numerical Optimization, section 3.5).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minidl.engine import Array

_DESCENT = 1e-4  # the loss must fall by this share of what the first slope promised
_FLAT = 0.9  # and the slope must shrink to this share of the first
_NARROW = 1e-9  # a change of the weights that is too small to search within


class Trial(NamedTuple):
    distance: float
    loss: float
    slope: float  # along the direction
    grad: Array


@np.errstate(all="ignore")
def _best_guess(a: Trial, b: Trial, low: float, high: float) -> float:
    """The lowest point, from `low` to `high`, of the cubic with both trials' losses and slopes."""
    a, b = sorted((a, b), key=lambda trial: trial.distance)
    width = np.float64(b.distance - a.distance)
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
    root = np.sqrt(bend * bend - a.slope * b.slope)
    lowest = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    return (low + high) / 2 if np.isnan(lowest) else float(np.clip(lowest, low, high))


def strong_wolfe(
    attempt: Callable[[float], Trial], start: Trial, distance: float, reach: float, retries: int
) -> Trial:
    """The best trial found. `reach` is the most that any weight moves over a distance of 1."""

    def is_too_high(trial: Trial) -> bool:  # NaN is, too
        return not trial.loss <= start.loss + _DESCENT * trial.distance * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -_FLAT * start.slope

    def by_loss(a: Trial, b: Trial) -> tuple[Trial, Trial]:
        return (b, a) if b.loss < a.loss else (a, b)

    before, trial = start, attempt(distance)
    for used in range(retries):
        if is_too_high(trial) or (used > 1 and trial.loss >= before.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        least = trial.distance + (trial.distance - before.distance) / 100
        before, trial = trial, attempt(_best_guess(before, trial, least, 10 * trial.distance))
    else:
        return by_loss(start, trial)[0]

    (best, other), was_near_end = by_loss(before, trial), False
    for _ in range(retries - used):
        low, high = sorted((best.distance, other.distance))
        if (high - low) * reach < _NARROW:
            break
        distance, margin = _best_guess(best, other, low, high), (high - low) / 10
        # A guess near an end hardly narrows the search, so allow none twice in a row.
        is_near_end = not low + margin <= distance <= high - margin
        if is_near_end and (was_near_end or distance in (low, high)):
            distance, is_near_end = min(max(distance, low + margin), high - margin), False
        trial, was_near_end = attempt(distance), is_near_end
        if is_too_high(trial) or trial.loss >= best.loss:
            best, other = by_loss(best, trial)
        elif is_flat(trial):
            return trial
        else:  # keep the end that the slope leads down towards
            turned = trial.slope * (other.distance - best.distance) >= 0
            best, other = trial, best if turned else other
    return best
