"""A metric's whole history, and a summary of it that stays small however long the run."""

import math

import numpy as np

from minidl.engine import Array
from minidl.graph.text import number

MOST_BLOCKS = 240
FEW = 30  # so few values are drawn with a dot each
# A block stands for consecutive values. Two blocks merge by combining each field in its own way.
_MERGES = {
    "count": np.add,
    "finite": np.add,  # how many of the values are
    "step_sum": np.add,
    "sum": np.add,
    "low": np.fmin,
    "high": np.fmax,
}
_BLOCK = np.dtype([(field, np.float64) for field in _MERGES])
_LARGEST = 1e290  # so that sums and differences cannot overflow


class Curve:
    def __init__(self) -> None:
        self.steps: list[int] = []
        self.values: list[float] = []
        self.first_bad: int | None = None  # the position of the first NaN or infinity
        self._size, self._full = 1, np.zeros(0, _BLOCK)

    def add(self, step: int, value: float) -> None:
        if self.first_bad is None and not math.isfinite(value):
            self.first_bad = len(self.values)
        self.steps.append(step)
        self.values.append(value)

    def blocks(self) -> Array:
        """At most MOST_BLOCKS blocks. A full one is kept, so old values are not read again."""
        while len(self.values) > MOST_BLOCKS * self._size:
            self._full = _merged(self._full[: len(self._full) // 2 * 2], 2)
            self._size *= 2
        done = len(self._full) * self._size
        fresh = _merged(_singles(self.steps[done:], self.values[done:]), self._size)
        blocks = np.concatenate([self._full, fresh])
        self._full = blocks[: len(self.values) // self._size]
        return blocks

    def trouble(self) -> str:
        """When the values first stopped being finite, or nothing if they never did."""
        if self.first_bad is None:
            return ""
        return f"first {number(self.values[self.first_bad])} at step {self.steps[self.first_bad]:,}"


def _singles(steps: list[int], values: list[float]) -> Array:
    blocks, given = np.zeros(len(values), _BLOCK), np.array(values)
    kept = np.where(np.isfinite(given), given.clip(-_LARGEST, _LARGEST), np.nan)
    blocks["count"], blocks["finite"], blocks["step_sum"] = 1, np.isfinite(given), steps
    blocks["sum"], blocks["low"], blocks["high"] = np.nan_to_num(kept), kept, kept
    return blocks


def _merged(blocks: Array, size: int) -> Array:
    starts = np.arange(0, len(blocks), size)
    merged = np.zeros(len(starts), _BLOCK)
    for field, merge in _MERGES.items():
        merged[field] = merge.reduceat(blocks[field], starts)
    return merged
