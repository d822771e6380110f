"""Calling an op's kernel, and holding what it returns to what its shape rule promised."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from minidl.core.errors import DTypeError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features.views import share_memory, unlink
from minidl.core.spec import Spec
from minidl.core.state import state, using
from minidl.core.tensor import Tensor, wrap

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.plan import Compute, Plan

# inf and NaN are answers, as in PyTorch, so kernels run with NumPy's warnings off. Those are a
# context variable, and entering a ready-made context is several times faster than np.errstate.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def run_kernel(op: Op, plan: Plan, inputs: Sequence[Any], attrs: dict[str, Any]) -> Tensor:
    arrays = []
    for x in inputs:
        arrays.append(x._array if isinstance(x, Tensor) else x)
    result = _QUIET.copy().run(
        op.kernel, *(op.grouped(arrays) if op.takes_list else arrays), **attrs
    )
    if type(result) is not np.ndarray:
        result = np.asarray(result)
    elif not (op.view or op.fresh):
        # A kernel may hand back its input. Copy it, or an edit of one would change the other.
        for array in arrays:
            if result is array or (result.base is not None and np.may_share_memory(result, array)):
                result = result.copy()
    spec = plan.spec
    if spec is None or result.shape != spec.shape or result.dtype is not spec.dtype:
        spec = _checked_spec(result, spec)
    return wrap(result, spec)


def _checked_spec(result: dt.Array, promised: Spec | None) -> Spec:
    if result.dtype not in dt.ALL:
        raise DTypeError(f"Its kernel must return an array of numbers, not of {result.dtype}.")
    if promised is not None:
        shape, dtype, _ = promised
        sizes = zip(shape, result.shape, strict=False)
        if len(shape) != result.ndim or any(isinstance(a, int) and a != b for a, b in sizes):
            raise ShapeError(
                f"Its shape rule says {shape}, but its kernel returned {result.shape}."
            )
        if result.dtype != dtype:
            raise DTypeError(
                f"Its shape rule says {dtype}, but its kernel returned {result.dtype}."
            )
    return Spec(result.shape, result.dtype)


def check_has_slope(op: Op, plan: Plan, inputs: Any, attrs: Any, out: Tensor) -> None:
    """Without a shape rule, only the result can tell that it is of whole numbers."""
    if out.dtype not in dt.INEXACT:
        out._requires_grad, out.node.wanted, out.node.saved = False, (), None


def run_definition(op: Op, plan: Plan, inputs: Sequence[Any], attrs: Any) -> Tensor:
    """Run the op as simpler ones, which have the gradient rules that it lacks."""
    assert op.plain
    out = op.plain(*op.grouped(inputs), **plan.attrs)
    if op.view:
        return out
    # Like the kernel's, the result is a tensor of its own, even if the last step was a reshape.
    is_shared = any(isinstance(x, Tensor) and share_memory(out, x) for x in inputs)
    return out.clone() if is_shared else unlink(out)


def observing(observer: Callable[..., None]) -> using:
    """A block in which `observer` is told of each kernel that runs, as `observed` describes."""
    block = using(observers=(*state.observers, observer))
    block.may_outlive_cell = True
    return block


def observed(
    compute: Compute, op: Op, plan: Plan, inputs: Sequence[Any], attrs: dict[str, Any]
) -> Tensor:
    """Compute, and call each observer with (op, inputs, attributes, result, seconds)."""
    started = perf_counter()
    out = compute(op, plan, inputs, attrs)
    seconds = perf_counter() - started
    for observe in state.observers:
        observe(op, inputs, attrs, out, seconds)
    return out
