"""What can be worked out about a call before any data is touched: the checks, the dtype casts,
the result's spec, and what the gradient rules will need. `apply` does this once and caches it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from minidl.core.errors import ArgumentError, DTypeError
from minidl.core.features import dtypes as dt
from minidl.core.features import rules
from minidl.core.features.runtime_attributes import late_parts
from minidl.core.features.sizes import Size
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor

if TYPE_CHECKING:
    from minidl.core.op import Op


@dataclass(slots=True)
class Plan:
    attrs: dict[str, Any]
    spec: Spec | None  # None if the op has no shape rule
    casts: dict[int, dt.DType]  # inputs that must first become tensors of this dtype
    late: bool  # an attribute will only be known when a graph runs
    ragged: bool
    assumes: tuple[tuple[Size, Size], ...]
    wanted: tuple[int, ...]  # the inputs that will get a gradient
    saves: tuple[int, ...]  # the inputs that their rules need; -1 is the output
    has_gradient_input: bool
    expand: bool  # the gradient goes through the op's plain definition
    warnings: list[Callable[..., None]]


def make_plan(op: Op, inputs: Sequence[Any], given: dict[str, Any]) -> Plan:
    attrs = op.checked_attributes(given)
    specs, casts = _promoted(op, inputs)
    with rules.assumptions() as assumed:
        spec = op.infer(*op.grouped(specs), **attrs) if op.infer else None
    if op.infer:
        if not isinstance(spec, Spec):
            raise ArgumentError(f"Its shape rule must return an md.Spec, not {spec!r}.")
        spec = Spec(tuple(spec.shape), dt.as_dtype(spec.dtype), spec.lod_level)
    wanted = tuple(
        position
        for position, x in enumerate(inputs)
        if isinstance(x, Tensor) and x.requires_grad and _slot(op, position) not in op.constant
    )
    if spec is not None and spec.dtype not in dt.INEXACT:
        wanted = ()
    slots = {op.slot_of(position) for position in wanted}
    suspected = (examine(*op.grouped(specs), **attrs) for examine in op.suspicions)
    return Plan(
        attrs=attrs,
        spec=spec,
        casts=casts,
        late=bool(list(late_parts(tuple(attrs.values())))),
        ragged=bool(op.reads_lod or any(s and s.lod_level for s in (spec, *specs))),
        assumes=tuple(assumed),
        wanted=wanted,
        saves=_needed(op, slots, len(inputs)),
        has_gradient_input=any(isinstance(x, Tensor) and x.requires_grad for x in inputs),
        expand=op.plain is not None and not slots <= op.rules.keys(),
        warnings=[warn for warn in suspected if warn],
    )


def _slot(op: Op, position: int) -> str:
    return op.inputs[op.slot_of(position)].name


def _promoted(op: Op, inputs: Sequence[Any]) -> tuple[list[Spec | None], dict[int, dt.DType]]:
    """The inputs' specs as the kernel will see them, and the casts that make them so."""
    specs: list[Any] = [_spec(op, position, x) for position, x in enumerate(inputs)]
    data = [i for i, spec in enumerate(specs) if spec and _slot(op, i) not in op.selectors]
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
            raise DTypeError(f"It takes {dt.names(op.dtypes)}, not {specs[i].dtype}.")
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
            raise ArgumentError(f"Its input {_slot(op, position)!r} is None, not a tensor.")
        return None
    return x.spec if isinstance(x, Tensor) else Spec((), dt.OF_SCALAR[type(x)])


def _needed(op: Op, slots: set[int], count: int) -> tuple[int, ...]:
    positions: set[int] = set()
    for slot in slots & op.rules.keys():
        for kind, where in op.rules[slot].needs:
            if kind in ("value", "out"):
                positions.update(range(count)[where] if isinstance(where, slice) else [where])
    return tuple(positions)


def attribute_key(value: Any) -> Any:
    """A cache key for an attribute. In Python 1 == 1.0 == True, so the type goes in too."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is tuple or kind is list:
        return tuple([item if type(item) is int else attribute_key(item) for item in value])
    if kind is slice:  # slices hash only from Python 3.12
        return kind, attribute_key((value.start, value.stop, value.step))
    if kind is float or kind is complex:  # 0.0 == -0.0
        return kind, repr(value)
    return kind, value
