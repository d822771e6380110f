"""Checking a graph's arguments against its Inputs, and learning the unknown sizes from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError, did_you_mean
from minidl.core.features.convert import to_array
from minidl.core.features.sizes import Unknown, evaluate
from minidl.engine import Node, Tensor, dt, wrap
from minidl.graph.interpreter import Interpreter

_MOST_LISTED = 20


def bind_arguments(
    inputs: Sequence[Node], args: Sequence[Any], keywords: dict[str, Any], run: Interpreter
) -> list[Tensor]:
    """Give each Input its argument in `run`, and return the arguments in order."""
    names = [str(node.name) for node in inputs]
    positions = {name: position for position, name in enumerate(names)}
    for name in keywords:
        if name not in positions:
            raise ArgumentError(f"This graph has no Input {name!r}.{did_you_mean(name, names)}")
        if positions[name] < len(args):
            raise ArgumentError(f"The Input {name!r} is given twice.")
    if len(args) + len(keywords) != len(names):
        missing = [repr(name) for name in names[len(args) :] if name not in keywords]
        raise ArgumentError(
            f"This graph takes {len(names)} argument{'' if len(names) == 1 else 's'} "
            f"({', '.join(names[:_MOST_LISTED])}), but was given {len(args) + len(keywords)}."
            + (f" Missing: {', '.join(missing[:_MOST_LISTED])}." if missing else "")
        )
    values = [*args, *(keywords[name] for name in names[len(args) :])]
    given = [_as_tensor(node, value) for node, value in zip(inputs, values, strict=True)]
    for node, x in zip(inputs, given, strict=True):
        _check_kind(node, x)
        run.give(node, x)
    for node, x in zip(inputs, given, strict=True):
        _check_sizes(node, x, run, inputs)
    return given


def _as_tensor(node: Node, value: Any) -> Tensor:
    """Lists and float arrays take the Input's dtype. A tensor is never converted."""
    if isinstance(value, Tensor):
        return value
    if value is None:
        raise ArgumentError(f"The argument for the Input {node.name!r} is None, not a tensor.")
    array = to_array(value)
    adapts = array.dtype.kind == "f" or not isinstance(value, np.ndarray)
    fits = dt.category(array.dtype) <= dt.category(node.dtype)
    return wrap(to_array(value, node.dtype) if adapts and fits else array)


def _check_kind(node: Node, x: Tensor) -> None:
    if x.ndim != len(node.shape):
        raise ShapeError(f"The Input {node.name!r} is {node.shape}, but its argument is {x.shape}.")
    if x.dtype != node.dtype:
        raise DTypeError(
            f"The Input {node.name!r} is {node.dtype}, but its argument is {x.dtype}. "
            f"Convert it with .to(md.{node.dtype})."
        )
    if x.spec.lod_level != node.spec.lod_level:
        raise ShapeError(
            f"The Input {node.name!r} has lod_level={node.spec.lod_level}, but its argument has "
            f"{x.spec.lod_level} levels of sequences."
        )


def _check_sizes(node: Node, x: Tensor, run: Interpreter, inputs: Sequence[Node]) -> None:
    for size, actual in zip(node.shape, x.shape, strict=True):
        expected = evaluate(size, run.sizes)
        if expected == actual:
            continue
        if isinstance(expected, Unknown) or isinstance(actual, Unknown):
            run.postponed.append((expected, actual))
            continue
        problem = f"The Input {node.name!r} is {node.shape}, but its argument is {x.shape}"
        first = next((other for other in inputs if size in other.shape), node)
        if isinstance(size, Unknown):
            problem += f": {size} is {expected} in {first.name!r} and {actual} here"
        raise ShapeError(problem + ".")
