"""The checks that the shape rules of layers share: do these weights fit this data?"""

from typing import Any

from minidl import engine
from minidl.core.errors import DTypeError, ShapeError
from minidl.engine import Shape, Spec, Tensor, dt, rules

__all__: list[str] = []

_CONVERTERS = {dt.float32: ".float()", dt.float64: ".double()"}


def as_data(x: Any, *weights: Tensor | None) -> Any:
    """An array or a list as the tensor that an op would make of it, to read its shape first."""
    return x if isinstance(x, Tensor) else engine.as_operands([x, *weights])[0]


def require_one_dtype(x: Spec, *weights: Spec | None) -> None:
    """A layer never converts quietly: float64 data would make all that follows twice as slow."""
    own = [weight.dtype for weight in weights if weight is not None]
    if len(set(own)) > 1:
        raise DTypeError(f"The layer's tensors must share one dtype, but they are {dt.names(own)}.")
    if own and x.dtype != own[0]:
        convert = _CONVERTERS.get(own[0], f".to(md.{own[0]})")
        origin = " NumPy makes float64 unless told otherwise." if x.dtype == dt.float64 else ""
        fix = f" Call {convert} on the data." if x.dtype.kind != "c" else ""
        raise DTypeError(f"The data is {x.dtype}, but the weights are {own[0]}.{origin}{fix}")


def require_shape(
    name: str, given: Spec | None, shape: Shape, operand: int, against: tuple[int, int]
) -> None:
    """Check an optional input, such as a bias. `against` is the size that its first must match."""
    if given is None:
        return
    problem = f"The {name} must be {shape}, not {given.shape}."
    if given.ndim != len(shape):
        raise ShapeError(problem)
    for axis, (size, wanted) in enumerate(zip(given.shape, shape, strict=True)):
        clash = [(against[0], against[1] + axis), (operand, axis)]
        rules.same_size(size, wanted, problem, clash)
