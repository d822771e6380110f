"""check_op: everything that the engine trusts an op to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.errors import ArgumentError, DTypeError, MinidlError, ShapeError
from minidl.core.op import Op
from minidl.core.state import using
from minidl.core.tensor import Tensor
from minidl.diagnose.faults import Fault
from minidl.diagnose.gradient_check import GradientReport, as_argument, gradcheck
from minidl.graph.recording import leaving_no_trace


@dataclass
class OpReport:
    """True if the op passed every check. Its text says what is wrong."""

    name: str
    problems: list[Fault]
    gradients: (
        GradientReport | None
    )  # None if other problems, or integer inputs, left none to check
    has_shape_rule: bool

    @property
    def faults(self) -> list[str]:
        in_gradients = [] if self.gradients is None else self.gradients.faults
        return [problem.kind for problem in self.problems] + in_gradients

    def __bool__(self) -> bool:
        return not self.faults

    def __repr__(self) -> str:
        lines = [f"✗ {self.name} has {kind}. {advice}" for kind, advice in self.problems]
        lines = lines or [f"✓ {self.name} leaves its inputs unchanged, and keeps their precision."]
        if not self.has_shape_rule:
            lines.append("○ It has no shape rule, so it runs on real data but not in a Graph.")
        elif not self.problems:
            lines.append("✓ Its shape rule agrees with its kernel.")
        return "\n".join(lines if self.gradients is None else [*lines, repr(self.gradients)])


def check_op(op: Op, *inputs: Any, order: int = 2, **attributes: Any) -> OpReport:
    """Check an op's shape rule, dtype and gradients, and that it leaves its inputs unchanged.

    Give the inputs and attributes as you would to the op itself.
    """
    if not isinstance(op, Op):
        raise ArgumentError("check_op takes an op made with @md.op. For a function, use gradcheck.")
    given, attributes = op._bind(inputs, attributes)
    flat = [as_argument(x) for x in ((*given[:-1], *given[-1]) if op.takes_list else given)]

    def run(*xs: Any) -> Tensor:
        return op(*op.grouped(xs), **attributes)

    found = (
        p for dtype in dt.FLOATS if dtype in op.dtypes for p in _problems(op, run, flat, dtype)
    )
    problems = list({problem.kind: problem for problem in found}.values())
    has_floats = any(isinstance(x, Tensor) and x.dtype in dt.INEXACT for x in flat)
    gradients = None
    if has_floats and not problems and _result(run, _copies(flat, dt.float64)).dtype in dt.INEXACT:
        gradients = gradcheck(run, *_copies(flat, dt.float64, op), order=order)
        names = {f"`x{i}`": f"`{op.inputs[op.slot_of(i)].name}`" for i in range(len(flat))}
        gradients.comparisons = [
            c._replace(name=names.get(c.name, c.name)) for c in gradients.comparisons
        ]
    return OpReport(op.name, problems, gradients, op.infer is not None)


def _copies(inputs: list[Any], precision: dt.DType, differentiated: Op | None = None) -> list[Any]:
    def copy(position: int, x: Tensor) -> Tensor:
        dtype = np.promote_types(precision, dt.complex64) if x.dtype.kind == "c" else precision
        made = Tensor._of(
            x._values().astype(dtype if x.dtype in dt.INEXACT else x.dtype), lod=x._lod
        )
        if (op := differentiated) and made.dtype in dt.INEXACT:
            made.requires_grad = op.inputs[op.slot_of(position)].name not in op.constant
        return made

    return [copy(i, x) if isinstance(x, Tensor) else x for i, x in enumerate(inputs)]


def _result(run: Any, inputs: list[Any]) -> Tensor:
    with leaving_no_trace(), using(grad_enabled=False):
        result: Tensor = run(*inputs)
    return result


def _problems(op: Op, run: Any, inputs: list[Any], precision: dt.DType) -> Iterator[Fault]:
    used, originals = _copies(inputs, precision), _copies(inputs, precision)
    try:
        result = _result(run, used)
    except (ShapeError, DTypeError) as error:
        yield _refusal(error)
        return
    for position, (x, before) in enumerate(zip(used, originals, strict=True)):
        if isinstance(x, Tensor) and not np.array_equal(x._array, before._array, equal_nan=True):
            name = op.inputs[op.slot_of(position)].name
            yield Fault("an edited input", f"Its kernel changed `{name}`. Work on a copy.")
    has_floats = any(isinstance(x, Tensor) and x.dtype in dt.INEXACT for x in used)
    if has_floats and result.dtype in dt.INEXACT and dt.real_of(result.dtype) != precision:
        yield Fault("a wrong dtype", f"It turns {precision} into {result.dtype}. {_DTYPE_ADVICE}")


_DTYPE_ADVICE = "Look for a NumPy constant or a new array, which are float64, or a fixed dtype."


def _refusal(error: MinidlError) -> Fault:
    reason = str(error).splitlines()[0].partition(": ")[2]
    if isinstance(error, DTypeError):
        return Fault("a wrong dtype", f"{reason} {_DTYPE_ADVICE}")
    return Fault("a wrong shape rule", reason)
