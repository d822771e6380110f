"""A look-out for the commonest silent bug: a column of predictions minus a row of targets."""

import re
from collections.abc import Callable

from minidl.core.blame import name_of
from minidl.core.mistakes import warn
from minidl.core.source import here, locate
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.ops.arithmetic import sub

__all__: list[str] = []


@sub.suspicion
def _(a: Spec, b: Spec) -> Callable[[Tensor, Tensor], None] | None:
    flat, column = sorted((a.shape, b.shape), key=len)
    is_suspect = len(flat) == 1 and flat != (1,) and column == (*flat, 1)
    return _column_against_row if is_suspect else None


def _column_against_row(a: Tensor, b: Tensor) -> None:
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
    """Whoever writes `x[:, None] - y` has made the column for this very purpose."""
    text = locate(here()).text
    if column._origin is None or column._origin.base.ndim != 1:
        return bool(re.search(r"keepdims?=True", text))
    # A target that was reshaped long ago, against a flat prediction, is the mistake again.
    is_target = flat.requires_grad and not column.requires_grad
    return not is_target or bool(re.search(r"None|newaxis|unsqueeze|reshape|view", text))
