"""A plan: all that can be decided about a call before any number is touched.

That is the checks, the result's spec, what the gradient rules will need, and which features the
call needs. A training loop makes the same few kinds of call again and again, so plans are cached.

To add a feature, give it a file in features/, and choose it here in one of three ways:

    instead   it takes the whole call over, as converting the inputs does      see `make_plan`
    compute   it wraps the kernel, as timing does                              see `_compute`
    extras    it runs once the result has its node, as a warning does          see `_extras`

Whatever that choice depends on must be in the key that `plan_for` makes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from minidl.core.features import dtypes as dt
from minidl.core.features import gradient_cuts, kernels, lod, operands, tracing, views, warnings
from minidl.core.features.attributes import attribute_key, checked_attributes
from minidl.core.features.recorder import tell_recorder
from minidl.core.features.runtime_attributes import has_runtime_parts
from minidl.core.features.sizes import Size
from minidl.core.rules import infer_spec
from minidl.core.spec import Spec
from minidl.core.state import state
from minidl.core.tensor import Tensor

if TYPE_CHECKING:
    from minidl.core.op import Op

Compute: TypeAlias = Callable[["Op", "Plan", Sequence[Any], dict[str, Any]], Tensor]
Extra: TypeAlias = Callable[["Op", "Plan", Sequence[Any], dict[str, Any], Tensor], None]

_MOST_PLANS = 512  # for each op


@dataclass(slots=True)
class Plan:
    attrs: dict[str, Any]  # checked, with the defaults filled in
    spec: Spec | None = None  # the result's. None if the op has no shape rule.
    assumes: tuple[tuple[Size, Size], ...] = ()  # unknown sizes that the shape rule took as equal
    wanted: tuple[int, ...] = ()  # the positions of the inputs that will get a gradient
    saves: tuple[int, ...] = ()  # the positions of those that their rules need; -1 is the output
    records: bool = False  # whether the result gets a node
    random: bool = False  # whether the kernel must be handed a seed
    instead: Compute | None = None
    compute: Compute = kernels.run_kernel
    extras: tuple[Extra, ...] = ()


def plan_for(op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Plan:
    """The plan for this call, from the op's cache if a call like it has been seen."""
    now = state.__dict__  # each access to a thread's own variable is slow, so make just one
    key: list[Any] = [
        now["grad_enabled"],
        now["expanding"],
        now["differentiating"] is None,
        now["tape"] and now["tape"].symbolic,
        not now["observers"],
        not now["recorder"],
    ]
    for x in inputs:
        if isinstance(x, Tensor):
            if x._origin is not None and x._version and x._version.edited > x._born:
                views.refresh(x)  # a view must first catch up with an edit of its base
            key += (x.spec, x._requires_grad, x._array is None, x._from_parameters)
        else:
            key.append(type(x))
    for name in attrs:
        key += (name, attribute_key(attrs[name]))
    try:
        return op.plans[tuple(key)]
    except (KeyError, TypeError):  # TypeError: an attribute that cannot be hashed
        pass
    plan = make_plan(op, inputs, attrs)
    if plan.spec is None or plan.spec.is_known:  # an unknown size needs a new name each time
        if len(op.plans) >= _MOST_PLANS:
            op.plans.clear()
        with suppress(TypeError):
            op.plans[tuple(key)] = plan
    return plan


def make_plan(op: Op, inputs: Sequence[Any], given: dict[str, Any]) -> Plan:
    if not all(map(operands.is_operand, inputs)):  # a list or a NumPy array, say
        return Plan({}, instead=operands.convert_first)
    attrs = checked_attributes(op, given)
    specs, casts = operands.promoted(op, inputs)
    plan = Plan(attrs, *infer_spec(op, specs, attrs))
    plan.wanted = _wanted(op, inputs, plan.spec) if state.grad_enabled else ()
    slots = {op.slot_of(position) for position in plan.wanted}
    lacks_rule = bool(slots - op.rules.keys())
    if casts:  # the inputs differ in dtype
        plan.instead = partial(operands.cast_first, casts)
    elif lacks_rule and op.plain and state.expanding:
        plan.instead = kernels.run_definition
    else:
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        no_data = tracing.is_tracing() or any(x.is_symbolic for x in tensors)
        no_data = no_data or has_runtime_parts(attrs)
        plan.saves, plan.random = _saves(op, slots, len(inputs)), op.random and not no_data
        plan.records = bool(plan.wanted) or tracing.needs_node(op, tensors, no_data)
        plan.compute = _compute(op, plan, specs, no_data)
        plan.extras = tuple(_extras(op, plan, specs, tensors, no_data))
    return plan


def _wanted(op: Op, inputs: Sequence[Any], result: Spec | None) -> tuple[int, ...]:
    if result is not None and result.dtype not in dt.INEXACT:  # a whole number has no slope
        return ()
    return tuple(
        position
        for position, x in enumerate(inputs)
        if isinstance(x, Tensor) and x.requires_grad and op.name_of(position) not in op.constant
    )


def _saves(op: Op, slots: set[int], count: int) -> tuple[int, ...]:
    positions: set[int] = set()
    for slot in slots & op.rules.keys():
        for kind, where in op.rules[slot].needs:
            if kind in ("value", "out"):
                positions.update(range(count)[where] if isinstance(where, slice) else [where])
    return tuple(positions)


def _compute(op: Op, plan: Plan, specs: list[Spec | None], no_data: bool) -> Compute:
    """The kernel, inside each feature that wraps it."""
    compute: Compute = tracing.without_data if no_data else kernels.run_kernel
    if not no_data and lod.is_ragged(op, [plan.spec, *specs]):
        compute = partial(lod.among_sequences, compute)
    if not no_data and state.observers:
        compute = partial(kernels.observed, compute)
    if op.view:
        compute = partial(views.as_view, compute)
    return compute


def _extras(
    op: Op, plan: Plan, specs: list[Spec | None], tensors: list[Tensor], no_data: bool
) -> Iterator[Extra]:
    if plan.wanted and plan.spec is None:
        yield kernels.check_has_slope
    if plan.records and lod.is_ragged(op, [plan.spec, *specs]):
        yield lod.note_on_node
    if no_data or state.tape:
        yield tracing.note_for_graph
    if plan.records and tracing.are_parameters(tensors):
        yield tracing.note_from_parameters
    if state.recorder and not no_data:
        yield tell_recorder
    if state.differentiating is None:  # the learner's own code, and not a gradient rule
        surely_passes_gradient = plan.wanted and plan.spec  # without a spec, only the result tells
        if any(x.requires_grad for x in tensors) and not surely_passes_gradient:
            yield gradient_cuts.note_if_cut
        yield from warnings.checks_for(op, plan, specs)
