"""An assertion for tests: are two results the same, but for rounding?"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError
from minidl.core.features.convert import refuse_pytorch
from minidl.engine import Array, Tensor, array_of, dt

__all__ = ["assert_close"]

# (rtol, atol). Whole numbers must be equal.
_TOLERANCES = {dt.float32: (1.3e-6, 1e-5), dt.float64: (1e-7, 1e-7)}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless each element is within `atol + rtol * abs(expected)`.

    It takes tensors, arrays and numbers, and lists and dicts of them. By default the tolerances
    suit the dtype. There is one device and one layout, so those checks always pass.

    >>> md.testing.assert_close(md.tensor([0.1]) * 3, md.tensor([0.3]))
    """
    if (rtol is None) != (atol is None):
        raise ArgumentError("Give both rtol and atol, or neither.")

    def differences(a: Any, b: Any, path: str) -> Iterator[str]:
        where = f"In item {path}: " if path else ""
        if (keys := _keys(a)) is not None and (others := _keys(b)) is not None:
            if keys != others:
                yield f"{where}Only one side has the items {sorted(keys ^ others, key=str)}."
            for key in sorted(keys & others, key=str):
                yield from differences(a[key], b[key], f"{path}[{key!r}]")
        elif a is None or b is None:
            if a is not b:
                yield f"{where}Only one side is None."
        else:
            x, y = _arrays(a, b, allow_subclasses)
            if x.shape != y.shape:
                yield f"{where}The shapes differ: {x.shape} and {y.shape}."
            elif check_dtype and x.dtype != y.dtype:
                yield f"{where}The dtypes differ: {x.dtype} and {y.dtype}."
            elif check_stride and isinstance(a, Tensor) and a.stride() != b.stride():
                yield f"{where}The strides differ: {a.stride()} and {b.stride()}."
            elif problem := _mismatch(x, y, rtol, atol, equal_nan):
                yield where + problem

    if problem := next(differences(actual, expected, ""), None):
        raise AssertionError(msg(problem) if callable(msg) else msg or problem)


def _keys(value: Any) -> set[Any] | None:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return set(range(len(value)))
    return set(value) if isinstance(value, Mapping) else None


def _arrays(a: Any, b: Any, allow_subclasses: bool) -> tuple[Array, Array]:
    refuse_pytorch(a)
    refuse_pytorch(b)
    kinds = Tensor, np.ndarray, Number | np.bool_
    if not any(isinstance(a, kind) and isinstance(b, kind) for kind in kinds) or not (
        allow_subclasses or type(a) is type(b)
    ):
        raise DTypeError(f"A {type(a).__name__} cannot be compared with a {type(b).__name__}.")
    return (array_of(a), array_of(b)) if isinstance(a, Tensor) else (np.asarray(a), np.asarray(b))


@np.errstate(all="ignore")
def _mismatch(x: Array, y: Array, rtol: float | None, atol: float | None, equal_nan: bool) -> str:
    if rtol is None or atol is None:
        rtol, atol = max(_TOLERANCES.get(dt.real_of(z.dtype), (0, 0)) for z in (x, y))
    if not rtol and not atol and x.dtype.kind in "biu":  # as floats, large ones would be rounded
        apart = np.asarray(x != y)
    else:
        apart = ~np.asarray(np.isclose(x, y, rtol, atol, equal_nan))
    if not apart.any():
        return ""
    gaps = np.where(apart, np.abs(x * 1.0 - y), -1)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"{apart.sum()} of {apart.size} elements are not close (rtol={rtol}, atol={atol}). "
        f"The largest difference is at {list(worst)}: {x[worst]}, where {y[worst]} was expected."
    )
