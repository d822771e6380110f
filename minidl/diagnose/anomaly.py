"""detect_anomaly: stop at the op that makes the first NaN, not many steps later."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl import engine
from minidl.compiler.fusion.meta_op import fused, run_parts
from minidl.core.errors import MinidlError
from minidl.core.features.names import name_of
from minidl.core.features.source import here, locate
from minidl.diagnose.explain.nonfinite import cell_text, first_bad_cell, operands_text, safe_form
from minidl.engine import Node, Op, Tensor, array_of, state, using


class AnomalyError(MinidlError, FloatingPointError, RuntimeError):
    """An op gave NaN inside `detect_anomaly`."""


def detect_anomaly() -> using:
    """Inside, any op that gives NaN raises at once, forward or backward. Each op costs more."""
    return engine.observing(_NanFinder())


class _NanFinder:
    def __init__(self) -> None:
        # An infinite slope is no NaN yet, but becomes one at the next 0 that it meets.
        self._steep: Node | None = None  # the latest node whose gradient rule made an infinity

    def __call__(self, op: Op, inputs: Sequence[Any], attrs: Any, out: Tensor, _: float) -> None:
        if out.dtype.kind not in "fc" or np.isfinite(array_of(out)).all():
            return
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        if not np.isnan(array_of(out)).any():
            if not _any_infinite(tensors):
                self._steep = state.differentiating
            return
        if op is fused:  # one of its parts will raise, and can say more
            with using(grad_enabled=False):
                run_parts(tensors, **attrs)
        if spoiled := [x for x in tensors if np.isnan(array_of(x)).any()]:
            name = name_of(spoiled[0]) or "An input"
            what = f"{name} already held {_first_nan(spoiled[0])} when {op.name} read it"
            raise _error(op, what, "It came in with the data, or from an update.")
        if state.differentiating is None:
            raise _in_forward(op, inputs, out)
        raise self._in_backward(op, state.differentiating, tensors, out)

    def _in_backward(self, op: Op, node: Node, tensors: list[Tensor], out: Tensor) -> AnomalyError:
        steep, name = self._steep, node.op.name
        if steep is not None and steep is not node and _any_infinite(tensors):
            what = (
                f"The gradient of {steep.op.name} made inf, "
                f"which the gradient of {name} turned into {_first_nan(out)}"
            )
            return _error(op, what, safe_form(steep.op), steep)
        advice = f"{safe_form(node.op)} That goes for the unused branch of a `where` too."
        return _error(op, f"The gradient of {name} made {_first_nan(out)}", advice)


def _in_forward(op: Op, inputs: Sequence[Any], out: Tensor) -> AnomalyError:
    what, advice = f"{op.name} made {_first_nan(out)}", safe_form(op)
    if op.family.is_elementwise:
        what += f", from {operands_text(inputs, array_of(out), first_bad_cell(array_of(out)))}"
        if _any_infinite([x for x in inputs if isinstance(x, Tensor)]):
            advice = "An input was already infinite. md.explain(loss) finds where that began."
    return _error(op, what, advice)


def _any_infinite(tensors: list[Tensor]) -> bool:
    return any(np.isinf(array_of(x)).any() for x in tensors)


def _first_nan(x: Tensor) -> str:
    return cell_text(array_of(x), first_bad_cell(array_of(x)))


def _error(op: Op, what: str, advice: str, node: Node | None = None) -> AnomalyError:
    node = node or state.differentiating or state.repeating
    location = locate(node.site if node and node.site else here())
    error = AnomalyError(f"{what}.\n  at {location}\n{advice}")
    error.op_name = op.name  # the message is complete
    return error
