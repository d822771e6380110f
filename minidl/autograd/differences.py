"""Finite differences: a slope with no calculus. Nudge one number, and see how far the result moves.

Every check of a gradient in minidl measures with this. Use float64: float32 rounds the move away.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

STEP = 1e-6


class Slopes(NamedTuple):
    """The slope on each side of a point. They differ at a kink."""

    below: Any
    above: Any

    @property
    def central(self) -> Any:
        return (self.below + self.above) / 2


def measure_slopes(
    rise: Callable[[Any], Any], values: Any, cell: tuple[int, ...], step: float = STEP
) -> Slopes:
    """Nudge `values[cell]` down and up. `rise(nudged values)` says how much the result changed.

    For the central slope alone, it may as well return the result itself. A complex cell is
    nudged along both of its axes, for PyTorch's d/dreal + i d/dimag.
    """

    def slope(nudge: float) -> Any:
        total = 0
        for way in (1, 1j) if np.iscomplexobj(values) else (1,):
            nudged = np.array(values)
            nudged[cell] += way * nudge
            total += way * rise(nudged) / nudge
        return total

    return Slopes(slope(-step), slope(step))
