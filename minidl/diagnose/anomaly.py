"""detect_anomaly: stop at the op that makes the first NaN, not many steps later."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from minidl.core.blame import name_of
from minidl.core.errors import MinidlError
from minidl.core.op import Op
from minidl.core.source import here, locate
from minidl.core.state import state, using
from minidl.core.tensor import Tensor
from minidl.diagnose.nonfinite import cell_text, first_bad_cell, operands_text, safe_form


class AnomalyError(MinidlError, FloatingPointError, RuntimeError):
    """An op gave NaN inside `detect_anomaly`."""


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Inside, any op that gives NaN raises at once, forward or backward. Each op costs more."""
    with using(observers=(*state.observers, _look)):
        yield


def _look(op: Op, inputs: Sequence[Any], attrs: object, out: Tensor, seconds: float) -> None:
    if out.dtype.kind not in "fc" or not np.isnan(out._array).any():
        return
    cell = first_bad_cell(out._array) or ()
    node = state.differentiating or state.repeating
    location = locate(node.site if node and node.site else here())
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    what = f"{op.name} made {cell_text(out._array, cell)}"
    advice = safe_form(op.name)
    if spoiled := [x for x in tensors if np.isnan(x._array).any()]:
        where = cell_text(spoiled[0]._array, first_bad_cell(spoiled[0]._array) or ())
        what = f"{name_of(spoiled[0]) or 'An input'} already held {where} when {op.name} read it"
        advice = "It came in with the data, or from an update."
    elif state.differentiating is not None:
        forward = state.differentiating.op.name
        what = f"The gradient of {forward} made {cell_text(out._array, cell)}"
        advice = f"{safe_form(forward)} That goes for the unused branch of a `where` too."
    elif op.family.is_elementwise:
        what += f", from {operands_text(inputs, out._array, cell)}"
        if any(np.isinf(x._array).any() for x in tensors):
            advice = "An input was already infinite. md.explain(loss) finds where that began."
    error = AnomalyError(f"{what}.\n  at {location}\n{advice}")
    error.op_name = op.name  # the message is complete
    raise error
