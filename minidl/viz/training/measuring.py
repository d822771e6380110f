"""What the plots of layers measure with."""

from typing import Any

from minidl.core.errors import NoValueError
from minidl.engine import Array, Tensor, array_of
from minidl.graph.recording import record
from minidl.graph.run import Run


def run_with_data(target: Any, inputs: tuple[Any, ...]) -> Run:
    run = record(target, *inputs)
    if run.is_symbolic:
        reason = " ".join(run.notes) or "Pass real inputs too."
        raise NoValueError(f"This plot needs numbers. {reason}")
    return run


def numbers_of(x: Any) -> Array:
    """The values of a tensor, ours or PyTorch's."""
    array: Array = array_of(x) if isinstance(x, Tensor) else x.detach().cpu().float().numpy()
    return array
