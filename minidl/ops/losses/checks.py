"""What the losses check before they compute: mistakes that run, train a little, and mislead."""

import math
from typing import Any

from minidl import engine
from minidl.core.errors import ShapeError
from minidl.core.features.convert import to_array
from minidl.core.features.names import name_of
from minidl.core.features.warnings import warn
from minidl.core.rules import broadcast_shapes
from minidl.engine import Leaf, Shape, Tensor, wrap

__all__: list[str] = []


def as_tensors(*values: Any) -> Any:
    """The arguments of a function that reads their shapes. Arrays and numbers become tensors."""
    for value in values:
        if not isinstance(value, Tensor):
            return [
                x if isinstance(x, Tensor) else wrap(to_array(x))
                for x in engine.as_operands(values)
            ]
    return values


def warn_if_made_by(op_name: str, x: Tensor, advice: str) -> None:
    """Warn if x is the result of that op, even if it has been reshaped or sliced since."""
    node = engine.history_of(x)
    while node is not None and not isinstance(node, Leaf):
        if node.op.name == op_name:
            source = f" at {node.location}" if node.site else ""
            warn(f"{name_of(x) or 'The input'} came out of {op_name}{source}\n{advice}")
            return
        node = node.inputs[0] if node.op.view or node.op.keeps_values else None


def _mismatch(prediction: Tensor, target: Tensor) -> tuple[str, str]:
    """The two shapes in the learner's words, and a fix if one exists."""
    first, second = name_of(prediction) or "the prediction", name_of(target) or "the target"
    fix = ""
    if prediction.shape == (*target.shape, 1):
        fix = f" Call .squeeze(-1) on {first}."
    elif target.shape == (*prediction.shape, 1):
        fix = f" Call .squeeze(-1) on {second}."
    return f"{first} is {prediction.shape} but {second} is {target.shape}", fix


def _stretches(shape: Shape, to: Shape) -> bool:
    padded = (1,) * (len(to) - len(shape)) + shape
    return any(old == 1 and new != 1 for old, new in zip(padded, to, strict=True))


def paired(loss: str, prediction: Any, target: Any, broadcast: bool = True) -> Any:
    """A prediction and a target of one shape. It is a mistake if both had to be stretched."""
    prediction, target = as_tensors(prediction, target)
    if prediction.shape == target.shape:
        return prediction, target
    try:
        shape = broadcast_shapes(prediction.shape, target.shape)
    except ShapeError:
        return prediction, target  # the op that they meet in says which sizes clash
    stretched = [_stretches(x.shape, shape) for x in (prediction, target)]
    if not broadcast and (any(stretched) or prediction.ndim != target.ndim):
        shapes, fix = _mismatch(prediction, target)
        raise ShapeError(f"{loss} needs one target for each prediction, and {shapes}.{fix}")
    if all(stretched) and math.prod(shape) != 0:
        shapes, fix = _mismatch(prediction, target)
        warn(
            f"In {loss}, {shapes}, so they broadcast to {shape}: every prediction is compared "
            f"with every target, and the model learns their average.{fix}"
        )
    return [
        x.expand(shape) if grows or x.ndim < len(shape) else x
        for x, grows in zip((prediction, target), stretched, strict=True)
    ]
