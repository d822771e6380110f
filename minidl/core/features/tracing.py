"""Tracing: running ops without data, to keep their nodes as a program.

Eager code records a node only where a gradient is wanted. While a *tape* runs, every op is
recorded. On a symbolic tape nothing is computed either: each result has only its spec.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from minidl.core.errors import NoValueError
from minidl.core.features.runtime_attributes import Mode, has_runtime_parts
from minidl.core.features.sizes import Size
from minidl.core.node import Leaf, Node
from minidl.core.spec import Spec
from minidl.core.state import state, tick, using
from minidl.core.tensor import Tensor, attach, wrap

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.plan import Plan


class Update(NamedTuple):
    """State that a graph changes: after each run, `buffer` holds the value of `node`."""

    buffer: Tensor
    node: Node


@dataclass
class Tape:
    symbolic: bool  # work out shapes, and compute nothing
    fixes_modes: bool = False  # md.compile traces once for each mode, so layers may branch on it
    keeps_leaves: bool = True  # or else backward may let go of a batch, as it does in eager code
    started: int = field(default_factory=tick)
    nodes: list[Node] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    captured: dict[Node, Tensor] = field(default_factory=dict)  # computed before the tape began

    def rewire(self, replace: Callable[[Any], Any]) -> None:
        """Before its nodes become a graph, have them read `replace(x)` for each input x."""
        for node in self.nodes:
            node.inputs = tuple(map(replace, node.inputs))

    def fix_modes(self) -> dict[Mode, bool]:
        """Before its nodes become a graph, write in each train-or-eval mode as it is now."""
        fixed: dict[Mode, bool] = {}
        for node in self.nodes:
            if modes := {name: mode for name, mode in node.attrs.items() if isinstance(mode, Mode)}:
                fixed |= {mode: mode.training for mode in modes.values()}
                node.attrs = node.attrs | {name: mode.training for name, mode in modes.items()}
                node.has_runtime_attrs = has_runtime_parts(node.attrs)
        return fixed


class taping(using):
    """`with taping() as tape:` records every op. Any other switch can be set with it."""

    def __init__(
        self,
        symbolic: bool = True,
        fixes_modes: bool = False,
        keeps_leaves: bool = True,
        **switches: Any,
    ) -> None:
        if symbolic:  # nothing really happens, so there is nothing for md.record to keep
            switches["recorder"] = None
        super().__init__(tape=Tape(symbolic, fixes_modes, keeps_leaves), **switches)

    def __enter__(self) -> Tape:  # type: ignore[override]
        tape: Tape = super().__enter__().switches["tape"]
        return tape


def in_place_of(node: Node) -> using:
    """Ops run in this block count as coming from the node's line and layer, in its grad mode."""
    return using(repeating=node, layer=node.layer, grad_enabled=node.differentiable)


def leaving_no_trace() -> using:
    """Afterwards, put back every tensor edited, every `.grad` set and every random stream used."""
    block = using()
    block.switches["undo"] = block.afterwards
    return block


def is_tracing() -> bool:
    return state.tape is not None and state.tape.symbolic


# What a plan chooses from.


def are_parameters(tensors: Sequence[Tensor]) -> bool:
    return bool(tensors) and all(x._from_parameters for x in tensors)


def needs_node(op: Op, tensors: Sequence[Tensor], no_data: bool) -> bool:
    """Whether a call is recorded even if no gradient is wanted."""
    # A Graph built later may use `W.T`, and must then read W afresh even if it is frozen.
    is_kept = state.grad_enabled and (are_parameters(tensors) or op.always_recorded)
    return no_data or state.tape is not None or is_kept


def without_data(op: Op, plan: Plan, inputs: Sequence[Any], attrs: Any) -> Tensor:
    if plan.spec is None:
        raise NoValueError(
            "Its shape rule is missing, so it can only run on real data. Give it one, as in "
            "@md.op(infer=md.rules.same_as_input)."
        )
    return wrap(None, plan.spec)


def note_from_parameters(op: Op, plan: Plan, inputs: Any, attrs: Any, out: Tensor) -> None:
    out._from_parameters = True


def note_for_graph(op: Op, plan: Plan, inputs: Sequence[Any], attrs: Any, out: Tensor) -> None:
    """What only a node that may become part of a Graph needs."""
    node, tape = out.node, state.tape
    node.assumes, node.differentiable = plan.assumes, state.grad_enabled
    node.gradient_of = state.differentiating
    node.has_runtime_attrs = out._array is None and has_runtime_parts(attrs)
    if tape is None or tape.keeps_leaves or out._array is None:
        for source in node.inputs:
            if isinstance(source, Leaf):
                source.kept = True
    if tape is not None:
        tape.nodes.append(node)
        for x in inputs:
            if isinstance(x, Tensor) and x._node is not None and x._node.order < tape.started:
                tape.captured[x._node] = x


# For the code that builds and reads graphs.


def history_of(x: Tensor) -> Node | None:
    """The node that made x. Unlike `x.node`, None where no op was recorded."""
    return x._node


def made_at(x: Tensor) -> int:
    return x._born


def grad_of(x: Tensor) -> Tensor | None:
    """`x.grad`, without counting as a look at it by the learner."""
    return x._grad


def tensor_for(node: Node) -> Tensor:
    """A symbolic tensor for a node, so that ops can be applied to it."""
    return attach(wrap(None, node.spec), node)


def want_gradient(x: Tensor, wanted: bool = True) -> Tensor:
    """Set `requires_grad` and keep the history, from which the ordinary setter would cut x off."""
    x._requires_grad = wanted
    return x


def new_node(
    op: Op, inputs: Iterable[Any], attrs: dict[str, Any], spec: Spec, **fields: Any
) -> Node:
    """A node that no call made, such as one that is read from a file."""
    node = Node(op, tuple(inputs), attrs, spec)
    for name in fields:
        setattr(node, name, fields[name])
    return node


def annotate(
    node: Node | None,
    *,
    name: str | None = None,
    label: str | None = None,
    gradient_of: Node | None = None,
) -> None:
    """Say what a node is called, or what it is for. That changes nothing that it computes."""
    if node is not None:
        node.name, node.label = name or node.name, label or node.label
        node.gradient_of = gradient_of or node.gradient_of


def hand_to_graph(node: Node, name: str, gradient_of: Node | None) -> None:
    """Let a Graph own a node that was just traced for it, without copying it."""
    node.name, node.gradient_of, node.saved, node.is_copy = name, gradient_of, None, True


def require_equal(node: Node, pairs: Iterable[tuple[Size, Size]]) -> None:
    """Have a graph check, when data arrives at this node, that these sizes are equal."""
    node.assumes = tuple(dict.fromkeys([*node.assumes, *pairs]))
