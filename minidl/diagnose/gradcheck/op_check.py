"""check_op: everything that the engine trusts an op to do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, DTypeError, MinidlError, ShapeError
from minidl.core.features.arguments import sorted_arguments
from minidl.diagnose.finding import Prose
from minidl.diagnose.gradcheck.faults import Fault
from minidl.diagnose.gradcheck.report import (
    GradientReport,
    as_argument,
    compare_gradients,
    input_names,
)
from minidl.diagnose.why.probe import holding
from minidl.engine import Op, Tensor, array_of, dt, using, wrap

_DTYPE_ADVICE = "Look for a NumPy constant or a new array, which are float64, or a fixed dtype."
_FAMILY_ADVICE = (
    "Its results depend on other elements too, so it would go wrong when fused and run block by "
    "block. Leave out family=."
)


@dataclass
class OpReport(Prose):
    """True if the op passed every check. Its text says what is wrong."""

    name: str
    problems: list[Fault]
    gradients: GradientReport | None  # None if other problems, or integers, left none to check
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
    given, attributes = sorted_arguments(op, inputs, attributes)
    flat = [as_argument(x) for x in given]

    def run(*xs: Any) -> Tensor:
        return op(*op.grouped(xs), **attributes)

    problems: dict[str, Fault] = {}  # one of each kind
    for precision in (dtype for dtype in dt.FLOATS if dtype in op.dtypes):
        problems |= {problem.kind: problem for problem in _problems(op, run, flat, precision)}
    if not problems:
        problems = {problem.kind: problem for problem in _problems_on_parts(op, run, flat)}
    gradients, doubles = None, _copies(flat, dt.float64)
    if not problems and _has_floats(flat) and _result(run, doubles).dtype in dt.INEXACT:
        for position, x in enumerate(doubles):
            if _has_floats([x]):
                x.requires_grad = op.name_of(position) not in op.constant
        gradients = compare_gradients(run, doubles, input_names(op, given), order, look_inside=True)
    return OpReport(op.name, list(problems.values()), gradients, op.infer is not None)


def _has_floats(inputs: list[Any]) -> bool:
    return any(isinstance(x, Tensor) and x.dtype in dt.INEXACT for x in inputs)


def _copies(inputs: list[Any], precision: dt.DType) -> list[Any]:
    def copy(x: Tensor) -> Tensor:
        by_kind = {"f": precision, "c": np.promote_types(precision, dt.complex64)}
        return holding(array_of(x).astype(by_kind.get(x.dtype.kind, x.dtype)), x)

    return [copy(x) if isinstance(x, Tensor) else x for x in inputs]


def _result(run: Callable[..., Tensor], inputs: list[Any]) -> Tensor:
    with engine.leaving_no_trace(), using(grad_enabled=False):
        return run(*inputs)


def _problems(
    op: Op, run: Callable[..., Tensor], inputs: list[Any], precision: dt.DType
) -> Iterator[Fault]:
    used, originals = _copies(inputs, precision), _copies(inputs, precision)
    try:
        result = _result(run, used)
    except DTypeError as error:
        yield Fault("a wrong dtype", f"{_reason(error)} {_DTYPE_ADVICE}")
        return
    except ShapeError as error:
        yield Fault("a wrong shape rule", _reason(error))
        return
    for position, (x, before) in enumerate(zip(used, originals, strict=True)):
        if isinstance(x, Tensor) and not np.array_equal(
            array_of(x), array_of(before), equal_nan=True
        ):
            name = op.name_of(position)
            yield Fault("an edited input", f"Its kernel changed `{name}`. Work on a copy.")
    if _has_floats(used) and _has_floats([result]) and dt.real_of(result.dtype) != precision:
        yield Fault("a wrong dtype", f"It turns {precision} into {result.dtype}. {_DTYPE_ADVICE}")


def _problems_on_parts(op: Op, run: Callable[..., Tensor], inputs: list[Any]) -> Iterator[Fault]:
    """Run it without the last column, and without the last row. A square input hides much."""
    inputs = _copies(inputs, dt.float64 if dt.float64 in op.dtypes else dt.float32)
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    if op.random or any(x.spec.lod_level for x in tensors):
        return
    whole = _result(run, inputs)
    is_cell_by_cell = op.family.is_elementwise and all(x.shape == whole.shape for x in tensors)
    for axis in (-1, 0):
        smaller = [_shortened(x, axis) if isinstance(x, Tensor) else x for x in inputs]
        try:
            part = _result(run, smaller)
        except Exception as error:  # an op may well refuse these shapes, in any way it likes
            if isinstance(error, ShapeError) and _reason(error).startswith("Its shape rule says"):
                shapes = " and ".join(str(x.shape) for x in smaller if isinstance(x, Tensor))
                yield Fault("a wrong shape rule", f"Try it on {shapes}. {_reason(error)}")
            continue
        if is_cell_by_cell and not _is_close(part, _shortened(whole, axis)):
            yield Fault("a wrong family", _FAMILY_ADVICE)


def _shortened(x: Tensor, axis: int) -> Tensor:
    if x.ndim == 0 or x.shape[axis] < 2:
        return x
    return wrap(np.delete(array_of(x), -1, axis))


def _is_close(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and np.allclose(array_of(a), array_of(b), equal_nan=True)


def _reason(error: MinidlError) -> str:
    """The first line of an op's error, without the op's name."""
    return str(error).splitlines()[0].partition(": ")[2]
