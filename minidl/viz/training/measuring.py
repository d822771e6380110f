"""What the plots of layers measure with."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from minidl.core.errors import NoValueError
from minidl.engine import Array, Tensor, array_of
from minidl.graph.recording import record
from minidl.graph.run import Run


def recording_with_data(target: Any, inputs: tuple[Any, ...]) -> Run:
    recording = record(target, *inputs)
    if recording.is_symbolic:
        reason = " ".join(recording.notes) or "Pass real inputs too."
        raise NoValueError(f"This plot needs numbers. {reason}")
    return recording


def numbers_of(x: Any) -> Array:
    """The values of a tensor, ours or PyTorch's."""
    array: Array = array_of(x) if isinstance(x, Tensor) else x.detach().cpu().float().numpy()
    return array


def root_mean_square(arrays: Iterable[Any]) -> float:
    """Of all their numbers together. Dividing by the largest first keeps the squares in range."""
    sizes = np.concatenate([np.zeros(0), *(np.abs(array).ravel() for array in arrays)])
    largest = float(sizes.max(initial=0))
    if largest == 0 or not np.isfinite(largest):
        return largest
    return largest * float(np.sqrt(np.mean((sizes / largest) ** 2)))
