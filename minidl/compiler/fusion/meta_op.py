"""The meta-op: one node that runs several ops in one pass over memory.

Its attributes are plain data, so it can be saved. `parts` names the ops in running order, and
`wiring` gives each one's (operands, attributes). Values are numbered with the inputs first and the
parts after them. An operand is such a number, a literal in a tuple of its own, or None:

    abs(x + 10)    parts = ("add", "abs")    wiring = (((0, (10,)), ()), ((1,), ()))
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from minidl import engine
from minidl.compiler.fusion.grouping import form_of
from minidl.compiler.fusion.recompute import pull_back
from minidl.core.errors import ArgumentError
from minidl.engine import Array, Node, Op, Spec, Tensor, apply, op, registry, rules
from minidl.graph.input import Input
from minidl.graph.summary import flops_of

Form = Literal["predicate", "inverted predicate", "reduce", "postulate", "reduce and postulate"]
Parts = tuple[str, ...]
Wiring = tuple[Any, ...]


def run_parts(xs: list[Tensor], form: Form, parts: Parts, wiring: Wiring) -> Tensor:
    """The same ops, one after another."""
    values = list(xs)
    try:
        for name, (operands, attrs) in zip(parts, wiring, strict=True):
            inputs = [_operand(x, values) for x in operands]
            values.append(apply(registry[name], inputs, dict(attrs)))
    except (IndexError, TypeError, ValueError) as error:
        if hasattr(error, "op_name"):  # a part's own complaint
            raise
        raise ArgumentError(f"The wiring does not fit the parts {parts}: {error}.") from error
    return values[-1]


def _operand(wired: int | tuple[Any] | None, values: list[Tensor]) -> Any:
    if isinstance(wired, int):
        return values[wired]
    return None if wired is None else wired[0]


def _rehearse(xs: list[Spec], attrs: dict[str, Any]) -> tuple[Spec, list[Node]]:
    """Run the parts without data. Their mistakes were warned of when they were first traced."""
    with engine.taping(grad_enabled=False, repeating=Input.like(Spec(())).node) as tape:
        return run_parts([Input.like(x) for x in xs], **attrs).spec, tape.nodes


def _fused_spec(xs: list[Spec], **attrs: Any) -> Spec:
    spec, nodes = _rehearse(xs, attrs)
    for node in nodes:
        for first, second in node.assumes:
            rules.same_size(first, second, f"The sizes {first} and {second} must be equal.")
    return spec


def _fused_flops(out: Spec, xs: list[Spec], **attrs: Any) -> Any:
    return sum(flops_of(node) for node in _rehearse(xs, attrs)[1])


@op(infer=_fused_spec, flops=_fused_flops)
def fused(xs: list[Array], /, form: Form, parts: Parts, wiring: Wiring) -> Any:
    """Several ops as one, run block by block so that no value between them is stored whole.

    >>> md.fuse(lambda x: x + 10, md.abs)(md.tensor([-11.0], requires_grad=True))
    tensor([1.], grad_fn=<fused>)
    """
    from minidl.compiler.codegen.lowering import kernel_for

    return kernel_for(xs, form, parts, wiring)(*xs)[0]


fused.definition(run_parts)


@fused.gradient("xs")
def _(
    grad: Tensor, xs: list[Tensor], wanted: list[bool], form: Form, parts: Parts, wiring: Wiring
) -> list[Tensor | None]:
    """Nothing between the parts was stored, so they run again, and then backward one by one."""
    return pull_back(lambda own: [(run_parts(own, form, parts, wiring), grad)], xs, wanted)


def ops_of(node: Node) -> list[Op]:
    return [registry[name] for name in node.attrs["parts"]]


def as_meta_op(parts: Sequence[Node], value_of: Callable[[Node], Tensor]) -> Tensor:
    """One node that does what these do. `value_of` gives the tensors that they read."""
    inside = set(parts)
    inputs = list(dict.fromkeys(x for part in parts for x in part.parents if x not in inside))
    number = {node: index for index, node in enumerate([*inputs, *parts])}

    def operand(x: Any) -> Any:
        if isinstance(x, Node):
            return number[x]
        return None if x is None else (x,)

    wiring = tuple((tuple(map(operand, p.inputs)), tuple(p.attrs.items())) for p in parts)
    reached = {parts[-1]}
    for part in reversed(parts):
        if part in reached:
            reached.update(part.inputs[position] for position in part.wanted)
    # `(x > 0).float()` wants no gradient although x does, and fusing must not change that.
    can_have_gradient = parts[-1].differentiable and parts[-1].dtype.kind in "fc"
    xs = [
        x.detach() if can_have_gradient and x.requires_grad and node not in reached else x
        for node, x in zip(inputs, map(value_of, inputs), strict=True)
    ]
    return fused(xs, form=form_of(parts), parts=tuple(p.op.name for p in parts), wiring=wiring)
