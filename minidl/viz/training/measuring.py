"""What the plots of layers measure with."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from minidl.core.errors import NoValueError
from minidl.graph.recording import record
from minidl.graph.run import Run


def recording_with_data(target: Any, inputs: tuple[Any, ...]) -> Run:
    recording = record(target, *inputs)
    if recording.is_symbolic:
        reason = " ".join(recording.notes) or "Pass real inputs too."
        raise NoValueError(f"This plot needs numbers. {reason}")
    return recording


def root_mean_square(arrays: Iterable[Any]) -> float:
    """Of all their numbers together. Dividing by the largest first keeps the squares in range."""
    sizes = np.concatenate([np.zeros(0), *(np.abs(array).ravel() for array in arrays)])
    largest = float(sizes.max(initial=0))
    if largest == 0 or not np.isfinite(largest):
        return largest
    return largest * float(np.sqrt(np.mean((sizes / largest) ** 2)))
