"""Checks of values, such as that a scale is above 0.

Eager code looks at the arrays, and adds no node. A Graph has no arrays, and goes unchecked.
Compiled code must raise where eager code would, so md.compile alone records the check as an op.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.engine import Array, Op, Spec, Tensor, array_of, state, using

__all__: list[str] = []


def require(rule: str, holds: Callable[..., Any], *tensors: Tensor) -> None:
    """Raise unless `holds(*their arrays)` is true everywhere."""
    if state.tape and state.tape.fixes_modes:
        with using(grad_enabled=False):
            check(list(tensors), holds=holds, rule=rule)
    elif not any(x.is_symbolic for x in tensors):
        _check([array_of(x) for x in tensors], holds, rule)


def _check(xs: list[Array], /, holds: Any, rule: str) -> Any:
    """Raise unless the values are valid. Its own value means nothing."""
    good, first = np.broadcast_arrays(holds(*xs), xs[0])
    if not good.all():
        raise ArgumentError(f"{rule}, but one is {first[~good][0]}.")
    return np.ones((), bool)


check = Op(_check, name="check", infer=lambda xs, holds, rule: Spec((), np.dtype(bool)), fresh=True)
