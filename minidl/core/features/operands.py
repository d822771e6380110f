"""Making the inputs of a call fit its kernel: lists and arrays become tensors, of one dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError
from minidl.core.features import dtypes as dt
from minidl.core.features.convert import to_array
from minidl.core.features.sizes import Unknown
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor, wrap

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.plan import Plan


def is_operand(x: object) -> bool:
    """Whether a kernel can be given this: a tensor, a Python number, or None if left out."""
    return isinstance(x, Tensor) or type(x) in dt.OF_SCALAR or x is None


def as_operands(inputs: Sequence[Any]) -> list[Any]:
    """Arrays and lists become tensors. Float ones take the dtype of the tensor that they meet."""
    floats = [x.dtype for x in inputs if isinstance(x, Tensor) and x.dtype in dt.INEXACT]

    def operand(x: Any) -> Any:
        if is_operand(x):
            return x
        if isinstance(x, Unknown):
            return Tensor._from_size(x)
        if isinstance(x, np.number | np.bool_):
            return x.item()
        items = x if isinstance(x, list | tuple) else ()
        if hasattr(x, "_fields") and any(isinstance(item, Tensor) for item in items):
            raise DTypeError(
                f"This is not one tensor, but ({', '.join(x._fields)}). Pick the one that you "
                f"mean, as in `.{x._fields[0]}`."
            )
        if any(isinstance(item, Tensor) and item.requires_grad for item in items):
            raise DTypeError("A list of tensors is not a tensor. Join them with md.stack first.")
        array = to_array(x)
        if floats and array.dtype.kind == "f":
            array = to_array(x, dt.real_of(floats[0]))
        return wrap(array)

    return [operand(x) for x in inputs]


def convert_first(op: Op, plan: Plan, inputs: Sequence[Any], attrs: dict[str, Any]) -> Tensor:
    return op.apply(as_operands(inputs), attrs)


def cast_first(
    casts: dict[int, dt.DType], op: Op, plan: Plan, inputs: Sequence[Any], attrs: Any
) -> Tensor:
    """Casts are nodes like any other, so promotion shows in the graph and has a gradient."""
    result = list(inputs)
    for position, dtype in casts.items():
        x = inputs[position]
        result[position] = x.to(dtype) if isinstance(x, Tensor) else wrap(to_array(x, dtype))
    return op.apply(result, plan.attrs)


def promoted(op: Op, inputs: Sequence[Any]) -> tuple[list[Spec | None], dict[int, dt.DType]]:
    """The inputs' specs as the kernel will see them, and the casts that make them so."""
    specs: list[Any] = [_spec(op, position, x) for position, x in enumerate(inputs)]
    data = [i for i, spec in enumerate(specs) if spec and op.name_of(i) not in op.selectors]
    tensors = [i for i in data if isinstance(inputs[i], Tensor)]
    if data and (op.promote or len(tensors) < len(data)):
        common = dt.result_type(
            [specs[i].dtype for i in tensors if specs[i].shape],
            [specs[i].dtype for i in tensors if not specs[i].shape],
            [specs[i].dtype for i in data if not isinstance(inputs[i], Tensor)],
        )
        if op.promote == "float" and common not in dt.INEXACT:
            common = dt.float32
        for i in data if op.promote else set(data) - set(tensors):
            specs[i] = specs[i]._replace(dtype=common)
    for i in data:
        if specs[i].dtype not in op.dtypes:
            problem = f"It takes {dt.names(op.dtypes)}, not {specs[i].dtype}."
            raise DTypeError(f"{problem} {op.dtype_advice}".rstrip())
    # Beside a tensor in an elementwise op, a Python number stays one: NumPy lets it adapt.
    stays_number = set(data) if tensors and op.family.is_elementwise else set()
    return specs, {
        i: spec.dtype
        for i, (x, spec) in enumerate(zip(inputs, specs, strict=True))
        if (x.dtype != spec.dtype if isinstance(x, Tensor) else spec and i not in stays_number)
    }


def _spec(op: Op, position: int, x: Any) -> Spec | None:
    if x is None:
        if op.inputs[op.slot_of(position)].kind != "optional":
            raise ArgumentError(f"Its input {op.name_of(position)!r} is None, not a tensor.")
        return None
    return x.spec if isinstance(x, Tensor) else Spec((), dt.OF_SCALAR[type(x)])
