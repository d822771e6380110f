"""How large some numbers typically are: the one measure of a gradient, a weight or a step."""

import math

import numpy as np

from minidl.engine import Array


def root_mean_square(*arrays: Array) -> float:
    """Of all their numbers together. It is 0 if there are none."""
    return pooled([(_of_one(array), array.size) for array in arrays if array.size])


def pooled(parts: list[tuple[float, int]]) -> float:
    """The root mean square of a whole, from that of each part and its count of numbers."""
    total = sum(count for _, count in parts)
    shares = [size * math.sqrt(count / total) for size, count in parts]
    return math.nan if any(map(math.isnan, shares)) else math.hypot(*shares)


def _of_one(array: Array) -> float:
    flat = array.ravel("K")
    if flat.dtype.kind in "fc" and flat.itemsize >= 4:
        with np.errstate(all="ignore"):
            total = abs(complex(np.vdot(flat, flat)))  # one pass, and no copy of a large weight
        if 1e-20 < total < 1e30:
            return math.sqrt(total / flat.size)
    # Dividing by the largest first keeps the squares in range.
    sizes = np.abs(flat).astype(np.float64)
    largest = float(sizes.max())
    if largest == 0 or not math.isfinite(largest):
        return largest
    return largest * math.sqrt(np.mean((sizes / largest) ** 2))
