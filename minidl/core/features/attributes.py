"""An op's attributes: its settings, such as an axis, as opposed to its tensor inputs.

The kernel's signature declares them. An annotation is the type, `Literal` lists the choices, and
`Annotated[float, between(0, 1)]` adds a check.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np

from minidl.core.errors import ArgumentError, did_you_mean
from minidl.core.features.runtime_attributes import Mode, runtime_parts
from minidl.core.features.sizes import Unknown

if TYPE_CHECKING:
    from minidl.core.op import Op

REQUIRED = inspect.Parameter.empty


class Check(NamedTuple):
    """A test of an attribute's value. `wanted` finishes the sentence "It must be ..."."""

    test: Callable[[Any], bool]
    wanted: str


def between(low: float, high: float) -> Check:
    """A check that an attribute lies in a range, ends included."""
    return Check(lambda value: low <= value <= high, f"between {low} and {high}")


def at_least(low: float) -> Check:
    """A check that an attribute is `low` or more."""
    return Check(lambda value: value >= low, f"at least {low}")


class Attribute(NamedTuple):
    name: str
    kind: Any
    default: Any
    checks: tuple[Check, ...]

    @staticmethod
    def of(parameter: inspect.Parameter) -> Attribute:
        kind, checks = parameter.annotation, []
        if get_origin(kind) is Annotated:
            kind, *checks = get_args(kind)
        return Attribute(parameter.name, kind, parameter.default, tuple(checks))

    @property
    def kind_text(self) -> str:
        if get_origin(self.kind) is Literal:
            return "one of " + ", ".join(map(repr, get_args(self.kind)))
        text = "any" if self.kind in (REQUIRED, Any) else inspect.formatannotation(self.kind)
        return text.replace("typing.", "").replace("numpy.dtype[Any]", "dtype")

    def checked(self, value: Any) -> Any:
        value = _plain(value)
        if not _fits(value, self.kind):
            raise ArgumentError(f"{self.name} must be {self.kind_text}, not {value!r}.")
        if value is not None and not list(runtime_parts(value)):
            for test, wanted in self.checks:
                if not test(value):
                    raise ArgumentError(f"{self.name} must be {wanted}, not {value!r}.")
        return value


def _plain(value: Any) -> Any:
    """Lists become tuples, which no later edit can change, and NumPy scalars become Python's."""
    if type(value) in (list, tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _fits(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (tuple, list):
        if not isinstance(value, tuple):
            return False
        parts = parts[:1] * len(value) if origin is list or parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(_fits, value, parts))
    if kind is bool:
        return isinstance(value, bool | Mode)
    if kind is int:
        return isinstance(value, int | Unknown) and not isinstance(value, bool)
    if kind is float:
        return isinstance(value, int | float)
    kind = origin or kind
    return kind in (REQUIRED, Any) or not isinstance(kind, type) or isinstance(value, kind)


def checked_attributes(op: Op, given: dict[str, Any]) -> dict[str, Any]:
    """Every attribute, in the kernel's order, with defaults filled in."""
    if unknown := given.keys() - op.attributes.keys():
        name = min(unknown)
        hint = did_you_mean(name, op.attributes)
        raise ArgumentError(f"{op.signature} has no argument {name!r}.{hint}")
    for name, attribute in op.attributes.items():
        if name not in given and attribute.default is REQUIRED:
            raise ArgumentError(f"{op.signature} needs the argument {name!r}.")
    return {n: a.checked(given[n]) if n in given else a.default for n, a in op.attributes.items()}


_OWN_KEYS = frozenset([int, str, type(None)])  # no other kind of attribute equals one of these


def attribute_key(value: Any) -> Any:
    """A cache key for an attribute. In Python 1 == 1.0 == True, so the type goes in too."""
    kind = type(value)
    if kind in _OWN_KEYS:
        return value
    if kind is tuple or kind is list:
        is_plain = _OWN_KEYS.issuperset(map(type, value))
        return tuple(value if is_plain else map(attribute_key, value))
    if kind is slice:  # slices hash only from Python 3.12
        bounds = value.start, value.stop, value.step
        return kind, bounds if _OWN_KEYS.issuperset(map(type, bounds)) else attribute_key(bounds)
    if kind is complex or (kind is float and not abs(value) > 0):  # 0.0 == -0.0, and NaN != NaN
        return kind, repr(value)
    return kind, value
