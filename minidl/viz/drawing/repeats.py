"""Finding loops in a program that has been unrolled: stretches that come again and again."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

LONGEST_PERIOD = 200
FEWEST_TIMES = 3


class Repeat(NamedTuple):
    start: int
    period: int
    times: int

    @property
    def stop(self) -> int:
        return self.start + self.period * self.times


def find_repeats(items: Sequence[Hashable]) -> list[Repeat]:
    """From left to right, the longest repeat that starts at each place not yet in one.

    >>> find_repeats("xabababy")
    [Repeat(start=1, period=2, times=3)]
    """
    numbers: dict[Hashable, int] = {}
    codes = np.array([numbers.setdefault(item, len(numbers)) for item in items])
    periods, covered = np.zeros((2, len(codes)), int)  # of the best repeat from each place
    for period in range(1, min(LONGEST_PERIOD, len(codes) // FEWEST_TIMES) + 1):
        places = np.arange(len(codes) - period)
        # How far from each place the items go on equalling those one period later.
        breaks = np.append(np.flatnonzero(codes[:-period] != codes[period:]), len(places))
        times = (breaks[np.searchsorted(breaks, places)] - places) // period + 1
        better = places[(times >= FEWEST_TIMES) & (times * period > covered[places])]
        periods[better], covered[better] = period, times[better] * period

    repeats: list[Repeat] = []
    for start in np.flatnonzero(covered).tolist():
        if not repeats or start >= repeats[-1].stop:
            period = int(periods[start])
            repeats.append(Repeat(start, period, int(covered[start]) // period))
    return repeats
