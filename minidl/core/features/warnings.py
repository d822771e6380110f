"""Warnings about code that runs, but very likely does not do what was meant."""

from __future__ import annotations

import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from minidl.core.errors import MistakeWarning
from minidl.core.features.names import name_of
from minidl.core.features.source import Site, user_frame
from minidl.core.spec import Spec
from minidl.core.state import state, tick
from minidl.core.tensor import Tensor

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.plan import Extra, Plan

_MOST_LINES = 1000
_lines: dict[tuple[int, int], tuple[Any, str, dict[Any, Any]]] = {}
recent: deque[tuple[int, Site, str]] = deque(maxlen=256)  # when, where and what, for md.explain


def warn(message: str) -> None:
    """Warn at the learner's line: once, unless Python's warning filters say otherwise."""
    if state.repeating or state.differentiating:  # the line has had its warning when it first ran
        return
    if state.recorder:
        state.recorder.warned(message)
    frame = user_frame()
    code, line = frame.f_code, frame.f_lineno
    recent.append((tick(), (code, frame.f_lasti), message))
    module = frame.f_globals.get("__name__", "<unknown>")
    if module.startswith("IPython."):  # it is showing a cell's result, so no line is to blame
        return warnings.warn_explicit(message, MistakeWarning, "<this cell>", 1, "__main__")
    if len(_lines) > _MOST_LINES:
        _lines.clear()
    # Python shows each text once for each registry. So a line keeps its first text, and has a
    # registry of its own, which a cell that is run again does not share.
    _, first, registry = _lines.setdefault((id(code), line), (code, message, {}))
    warnings.warn_explicit(first, MistakeWarning, code.co_filename, line, module, registry)


def checks_for(op: Op, plan: Plan, specs: list[Spec | None]) -> Iterator[Extra]:
    """What to look at after each call with these specs."""
    if op.check_for and (check := op.check_for(*op.grouped(specs), **plan.attrs)):
        yield lambda op, plan, inputs, attrs, out: check(*inputs)
    if plan.spec and plan.spec.shape[1:] == (1,):
        yield _note_kept_column


# The commonest silent bug: a column of predictions minus a row of targets.


def column_against_row(a: Spec, b: Spec) -> Callable[[Tensor, Tensor], None] | None:
    flat, column = sorted((a.shape, b.shape), key=len)
    is_suspect = len(flat) == 1 and flat != (1,) and column == (*flat, 1)
    return _warn_of_column if is_suspect else None


def _warn_of_column(a: Tensor, b: Tensor) -> None:
    flat, column = sorted((a, b), key=lambda x: x.ndim)
    if _is_deliberate(column, flat):
        return
    n, column_name, flat_name = flat.shape[0], name_of(column), name_of(flat)
    cure = f"{column_name}.squeeze(1)" if column_name else ".squeeze(1) on the column"
    warn(
        f"{column_name or 'One side'} is {column.shape} and {flat_name or 'the other'} is "
        f"{flat.shape}, so they broadcast to ({n}, {n}): every element minus every other. "
        f"For one difference a row, give both one shape, with {cure}."
    )


def _is_deliberate(column: Tensor, flat: Tensor) -> bool:
    """Whoever writes `x[:, None] - y`, or keepdim=True, has made the column for this purpose."""
    if column._origin is None or column._origin.base.ndim != 1:
        return column._is_kept_column
    # A target that was reshaped before a flat prediction was computed is the mistake again.
    is_prediction = flat.requires_grad and not flat._from_parameters and flat._born > column._born
    return column.requires_grad or not is_prediction


def _note_kept_column(op: Op, plan: Plan, inputs: Sequence[Any], attrs: Any, out: Tensor) -> None:
    """This is kept on the tensor, since without a gradient there is no node to ask."""
    for x in inputs:
        if attrs.get("keepdims") or getattr(x, "_is_kept_column", False):
            out._is_kept_column = True


# A forgotten `zero_grad`, with an optimizer or a hand-written update.


def watch_for_stale_gradient(tensor: Tensor, old: Tensor | None) -> None:
    """Adding to a gradient that an update has already used is a mistake if the sum is used too.

    It may never be: a GAN's second loss adds to the first network's gradients, to no effect.
    """
    version = tensor._version
    if version is None:  # it has never been updated
        return
    if version.on_edit is not None and (old is None or not old._array.any()):
        version.on_edit = None
    if old is None:
        return
    touched = max(old._filled, old._version.edited if old._version else 0)
    if not (old._filled and version.edited > touched and old._array.any()):
        return
    owner, now = weakref.ref(tensor), tick()

    def warn_if_still_there() -> None:
        x = owner()
        # An edit that has not looked at the gradient, such as a clamp, is no update.
        if x is not None and x._grad_read > now and x._grad is not None and x._grad._array.any():
            warn(
                f"This update of {name_of(x) or 'the weights'} uses a gradient that still holds "
                "the last step's: backward() adds to .grad, and nothing has cleared it. Before "
                "each backward(), call optimizer.zero_grad(), or set .grad = None."
            )

    version.on_edit = warn_if_still_there
