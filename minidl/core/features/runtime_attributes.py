"""Attributes that a graph fills in each time it runs: unknown sizes and train or eval mode."""

from collections.abc import Iterator, Mapping
from typing import Any

from minidl.core.features.sizes import Size, Unknown, evaluate
from minidl.core.state import state


class Mode:
    """One layer's train-or-eval switch. As an op's attribute, it is read when the op runs."""

    def __init__(self, training: bool = True) -> None:
        self.training = training

    def __bool__(self) -> bool:
        # Python is about to branch on the mode, and a graph will hold only the branch taken.
        if state.layer is not None:
            state.layer.pins[self] = self.training
        return self.training

    def __repr__(self) -> str:
        return "mode"


def runtime_parts(value: Any) -> Iterator[Unknown | Mode]:
    if isinstance(value, Unknown | Mode):
        yield value
    elif isinstance(value, slice):
        yield from runtime_parts((value.start, value.stop, value.step))
    elif type(value) in (tuple, list):
        for item in value:
            yield from runtime_parts(item)


def has_runtime_parts(attrs: dict[str, Any]) -> bool:
    return any(True for _ in runtime_parts(tuple(attrs.values())))


def resolve(value: Any, sizes: Mapping[str, Size], keep_modes: bool = False) -> Any:
    """`value` with each unknown size and mode replaced by what it stands for now."""
    if isinstance(value, Mode):
        return value if keep_modes else value.training
    if isinstance(value, slice):
        return slice(*resolve((value.start, value.stop, value.step), sizes))
    if type(value) in (tuple, list):
        return type(value)(resolve(item, sizes, keep_modes) for item in value)
    return evaluate(value, sizes)
