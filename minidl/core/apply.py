"""The one door that every op goes through: check, compute if there is data, and record."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from minidl.core.errors import DTypeError, MinidlError, NoValueError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features import lod as lods
from minidl.core.features.convert import to_array
from minidl.core.features.gradient_cuts import note_cut
from minidl.core.features.messages import blame
from minidl.core.features.random import draw_seed
from minidl.core.features.sizes import Unknown
from minidl.core.features.source import here
from minidl.core.node import Leaf, Node
from minidl.core.plan import Plan, attribute_key, make_plan
from minidl.core.registry import functions
from minidl.core.state import state
from minidl.core.tensor import Origin, Tensor, refresh

if TYPE_CHECKING:
    from minidl.core.op import Op

_AS_THEY_ARE = {*dt.OF_SCALAR, type(None)}
_MOST_PLANS = 512  # for each op


def apply(op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Tensor:
    """Run `op` on a flat sequence of inputs."""
    tape, enabled = state.tape, state.grad_enabled
    symbolic = tape is not None and tape.symbolic
    from_parameters = bool(inputs)
    arrays: list[Any] = []
    key: list[Any] = []
    for x in inputs:
        if isinstance(x, Tensor):
            if x._origin is not None:
                refresh(x)
            if x._array is None:
                symbolic = True
            from_parameters = from_parameters and x._from_parameters
            arrays.append(x._array)
            key += (x.spec, x._requires_grad)
        elif type(x) in _AS_THEY_ARE:
            arrays.append(x)
            key.append(type(x))
        else:
            return apply(op, as_operands(inputs), attrs)
    if attrs:
        key += (*attrs, *map(attribute_key, attrs.values()))

    try:
        try:
            plan: Plan | None = op.plans.get(tuple(key))
        except TypeError:  # an attribute that cannot be hashed
            plan = None
        plan = plan or _new_plan(op, inputs, attrs, tuple(key))
        attrs = plan.attrs
        if plan.casts:
            return apply(op, _cast(inputs, plan.casts), attrs)
        for warn in plan.warnings:
            warn(*inputs)
        if plan.expand and enabled and state.expanding and op.plain:
            return op.plain(*op.grouped(inputs), **attrs)
        if symbolic or plan.late:
            symbolic, out = True, _without_data(plan)
        else:
            if op.random:
                attrs = attrs | {"seed": draw_seed(attrs["seed"])}
            out = _compute(op, plan, inputs, arrays, attrs)
    except MinidlError as error:
        blame(error, op, inputs, attrs)
        raise
    except OverflowError as error:  # a Python integer that the tensor's dtype cannot hold
        refusal = DTypeError(f"{error}.")
        blame(refusal, op, inputs, attrs)
        raise refusal from None

    if op.view:
        _link_view(out, op, inputs[0], attrs)
    has_history = enabled and (plan.wanted or from_parameters or op.always_recorded)
    if symbolic or tape is not None or has_history:
        node = _record(out, op, plan, inputs, attrs, enabled)
        if symbolic or tape is not None:
            _record_for_graph(node, plan, inputs)
        # A Graph built later may use `W.T`, and must then read W afresh even if it is frozen.
        if from_parameters:
            out._from_parameters = True
    if plan.has_gradient_input and not out._requires_grad and state.differentiating is None:
        note_cut(op.name if enabled else "no_grad", inputs)
    return out


def as_operands(inputs: Sequence[Any]) -> list[Any]:
    """Arrays and lists become tensors. Float ones take the dtype of the tensor that they meet."""
    floats = [x.dtype for x in inputs if isinstance(x, Tensor) and x.dtype in dt.INEXACT]

    def operand(x: Any) -> Any:
        if isinstance(x, Tensor) or type(x) in _AS_THEY_ARE:
            return x
        if isinstance(x, Unknown):
            return functions["size_value"](size=x)
        if isinstance(x, np.number | np.bool_):
            return x.item()
        if isinstance(x, list | tuple) and any(
            isinstance(i, Tensor) and i.requires_grad for i in x
        ):
            raise DTypeError("A list of tensors is not a tensor. Join them with md.stack first.")
        array = to_array(x)
        if floats and array.dtype.kind == "f":
            array = to_array(x, dt.real_of(floats[0]))
        return Tensor._of(array)

    return [operand(x) for x in inputs]


def _new_plan(op: Op, inputs: Sequence[Any], attrs: dict[str, Any], key: Any) -> Plan:
    plan = make_plan(op, inputs, attrs)
    # A new unknown size must get a name of its own each time.
    if plan.spec is None or plan.spec.is_known:
        if len(op.plans) >= _MOST_PLANS:
            op.plans.clear()
        try:
            op.plans[key] = plan
        except TypeError:
            return plan
    return plan


def _cast(inputs: Sequence[Any], casts: dict[int, dt.DType]) -> list[Any]:
    """Casts are nodes like any other, so promotion shows in the graph and has a gradient."""
    result = list(inputs)
    for position, dtype in casts.items():
        x = inputs[position]
        is_tensor = isinstance(x, Tensor)
        result[position] = (
            functions["cast"](x, dtype) if is_tensor else Tensor._of(to_array(x, dtype))
        )
    return result


def _without_data(plan: Plan) -> Tensor:
    if plan.spec is None:
        raise NoValueError(
            "Its shape rule is missing, so it can only run on real data. Give it one, as in "
            "@md.op(infer=md.rules.same_as_input)."
        )
    return Tensor._of(None, plan.spec)


def _compute(
    op: Op, plan: Plan, inputs: Sequence[Any], arrays: list[Any], attrs: dict[str, Any]
) -> Tensor:
    observers = state.observers
    started = perf_counter() if observers else 0.0
    lod: lods.LoD = ()
    if plan.ragged:
        levels = [x._lod if isinstance(x, Tensor) else () for x in inputs]
        result, lod = run_ragged(op, arrays, levels, attrs, plan.spec.lod_level if plan.spec else 0)
    else:
        run = op.run if state.differentiating is None else op.kernel  # `walk` has set errstate
        given = op.grouped(arrays) if op.takes_list else arrays
        result = run(*given, **attrs) if attrs else run(*given)

    if type(result) is not np.ndarray:
        result = np.asarray(result)
    elif not (op.view or op.fresh):
        # A kernel may hand back its input. Copy it, or an edit of one would change the other.
        for array in arrays:
            if result is array or (result.base is not None and np.may_share_memory(result, array)):
                result = result.copy()
    spec = plan.spec
    if spec is None or result.shape != spec.shape or result.dtype is not spec.dtype:
        _check_result(result, plan)
        spec = None
    out = Tensor._of(result, spec, lod)
    for observe in observers:
        observe(op, inputs, attrs, out, perf_counter() - started)
    return out


def run_ragged(
    op: Op, arrays: Sequence[Any], given: Sequence[lods.LoD], attrs: dict[str, Any], depth: int
) -> tuple[Any, lods.LoD]:
    """Run a kernel among LoDs. The result's comes from the LoD rule, or from the rows it keeps."""
    lod: lods.LoD = ()
    if op.lod_rule and depth:
        sources: dict[str, Any] = {"value": arrays, "lod": given, "attribute": attrs}
        lod = op.lod_rule.body(*(sources[kind][where] for kind, where in op.lod_rule.needs))
    asked = {name: given[where] for name, where in op.reads_lod.items()}
    result = op.run(*op.grouped(arrays), **attrs, **asked)
    if depth and not op.lod_rule:
        rows = [g for g, a in zip(given, arrays, strict=True) if g and len(a) == len(result)]
        lod = lods.shared(g for g in rows if len(g) == depth)
    return result, lod


def _check_result(result: dt.Array, plan: Plan) -> None:
    if result.dtype not in dt.ALL:
        raise DTypeError(f"Its kernel must return an array of numbers, not of {result.dtype}.")
    if plan.spec is None:
        return
    shape, dtype, _ = plan.spec
    sizes = zip(shape, result.shape, strict=False)
    if len(shape) != result.ndim or any(isinstance(a, int) and a != b for a, b in sizes):
        raise ShapeError(f"Its shape rule says {shape}, but its kernel returned {result.shape}.")
    if result.dtype != dtype:
        raise DTypeError(f"Its shape rule says {dtype}, but its kernel returned {result.dtype}.")


def _link_view(out: Tensor, op: Op, base: Tensor, attrs: dict[str, Any]) -> None:
    array = out._array
    copied = array is not None and array.size > 0 and not np.may_share_memory(array, base._array)
    if copied:
        array.flags.writeable = False  # a write would never reach the base
    out._version = base._shared_version()
    out._origin = Origin(base, op, attrs, state.grad_enabled, copied)


def _record(
    out: Tensor, op: Op, plan: Plan, inputs: Sequence[Any], attrs: dict[str, Any], enabled: bool
) -> Node:
    """Give `out` its node, and save there what the gradient rules will ask for."""
    sources = []
    for x in inputs:
        sources.append((x._node or x.node) if isinstance(x, Tensor) else x)  # .node costs a call
    node = out._node = Node(op, tuple(sources), attrs, out.spec)
    model = state.repeating or state.differentiating
    if model is None:
        node.site, node.layer = here(skip=2), state.layer
    else:
        node.site, node.layer = model.site, state.layer if state.repeating else model.layer
    if plan.ragged:
        node.lod = out._lod

    if not enabled:
        node.differentiable = False
    elif plan.wanted and (plan.spec or out.dtype in dt.INEXACT):
        out._requires_grad, node.wanted = True, plan.wanted
        if plan.saves:
            saved = node.saved = [None] * (len(inputs) + 1)
            for position in plan.saves:  # the output is saved without its node, to avoid a cycle
                saved[position] = out._alias() if position < 0 else inputs[position]
    return node


def _record_for_graph(node: Node, plan: Plan, inputs: Sequence[Any]) -> None:
    """What only a node that may become part of a Graph needs."""
    node.assumes, node.is_late, node.gradient_of = plan.assumes, plan.late, state.differentiating
    for source in node.inputs:
        if isinstance(source, Leaf):
            source.kept = True
    if (tape := state.tape) is not None:
        tape.nodes.append(node)
        for x in inputs:
            if isinstance(x, Tensor) and x._node is not None and x._node.order < tape.started:
                tape.captured[x._node] = x
