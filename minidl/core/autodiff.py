"""Reverse-mode automatic differentiation: the chain rule, walked from the loss to the leaves.

Nodes are visited newest first, so each has all of its gradient before it passes any on. The rules
are written in ops, so the walk can itself be recorded and differentiated again. On symbolic
tensors, that record is the backward program.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minidl.core.errors import GradientError
from minidl.core.features.messages import describe, name_in, name_of
from minidl.core.features.source import locate
from minidl.core.node import Node, ancestors
from minidl.core.registry import functions
from minidl.core.state import state
from minidl.core.tensor import Tensor

if TYPE_CHECKING:
    from minidl.core.op import Rule


class Handoff(NamedTuple):
    """One step of the walk: `node` hands a gradient to its input at `position`."""

    node: Node
    position: int
    incoming: Tensor  # the gradient of the node's output
    raw: Tensor  # what the rule returned
    piece: Tensor  # the same, with broadcasting summed out
    earlier: Tensor | None  # what that input had already received
    total: Tensor


@np.errstate(all="ignore")  # once for all the kernels, which is cheaper than once for each
def walk(
    seeds: Sequence[tuple[Node, Tensor]],
    targets: set[Node] | None = None,
    *,
    create_graph: bool = False,
    watch: Callable[[Handoff], None] | None = None,
    visited: list[Node] | None = None,
) -> dict[Node, Tensor]:
    """The gradient at each target. Without targets, at each node whose tensor keeps a `.grad`."""
    useful = None if targets is None else _leading_to(targets, [node for node, _ in seeds])
    pending: dict[Node, Tensor] = {}
    newest_first: list[tuple[int, Node]] = []
    found: dict[Node, Tensor] = {}
    for node, seed in seeds:
        if node not in pending:
            heappush(newest_first, (-node.order, node))
        pending[node] = pending[node] + seed if node in pending else seed

    may_edit = not (create_graph or watch or state.tape)  # nobody else sees the running totals
    own: dict[Node, int] = {}
    before = state.grad_enabled, state.differentiating, state.repeating
    state.grad_enabled, state.repeating = create_graph, None
    try:
        while newest_first:
            node = heappop(newest_first)[1]
            grad = pending.pop(node)
            if node.hooks:
                grad = _run_hooks(node, grad)
            if node.retained if targets is None else node in targets:
                found[node] = grad
            positions: Sequence[int] = node.wanted
            if useful is not None:
                positions = [p for p in positions if node.inputs[p] in useful]
            if not positions:
                continue
            state.differentiating = node
            if node.op.add_back and may_edit and _added_back(node, grad, pending, own):
                positions = ()
            for position, raw in run_rules(node, grad, positions):
                source = node.inputs[position]
                fits = raw.spec == source.spec and not raw.spec.lod_level
                piece = raw if fits else functions["fit_gradient"](raw, node, position)
                earlier = pending.get(source)
                if earlier is None and source.wanted:  # a leaf has nothing to pass on
                    heappush(newest_first, (-source.order, source))
                total = pending[source] = piece if earlier is None else earlier + piece
                if watch:
                    watch(Handoff(node, position, grad, raw, piece, earlier, total))
            if visited is not None:
                visited.append(node)
                if node.saved:
                    node.saved = []  # free the activations as we go, to keep the peak low
        for leaf, grad in pending.items():
            grad = _run_hooks(leaf, grad) if leaf.hooks else grad
            if targets is None or leaf in targets:
                found[leaf] = grad
    finally:
        state.grad_enabled, state.differentiating, state.repeating = before
    return found


def _added_back(
    node: Node, grad: Tensor, pending: dict[Node, Tensor], own: dict[Node, int]
) -> bool:
    """Add a slice's gradient straight into its input's total, if that has been started.

    By the rule, each of n slices would make a gradient as large as all n together.
    """
    source = node.inputs[0]
    total = pending.get(source)
    if total is None or total._array is None or grad._array is None or not node.op.add_back:
        return False
    if own.get(source) != total._born:  # others may share its memory, so copy it the first time
        total = pending[source] = total.clone()
        own[source] = total._born
    node.op.add_back(total._array, grad._array, **node.attrs)
    return True


def _leading_to(targets: set[Node], roots: list[Node]) -> set[Node]:
    """The nodes through which a gradient can reach a target. The rest need no work."""
    useful = set(targets)
    for node in ancestors(roots, since=min((target.order for target in targets), default=0)):
        if any(node.inputs[position] in useful for position in node.wanted):
            useful.add(node)
    return useful


def run_rules(node: Node, grad: Tensor, positions: Sequence[int]) -> list[tuple[int, Tensor]]:
    """What the node's rules hand to these inputs. A rule that returns None hands on nothing."""
    op, pieces, listed = node.op, [], None
    list_slot = len(op.inputs) - 1 if op.takes_list else len(node.inputs)
    for position in positions:
        slot = position if position < list_slot else list_slot
        rule = op.rules.get(slot)
        if rule is None:
            name = op.inputs[slot].name
            raise GradientError(
                f"{describe(node)}\nIt has no gradient rule for {name!r}. Add one with "
                f"@{op.name}.gradient({name!r}), or .detach() that input."
            )
        if slot == list_slot:  # one call answers for the whole list
            listed = listed or rule.body(*_arguments(rule, node, grad, positions))
            piece = listed[position - slot]
        else:
            piece = rule.body(*_arguments(rule, node, grad, positions))
        if isinstance(piece, Tensor):
            pieces.append((position, piece))
        elif piece is not None:
            raise GradientError(
                f"A gradient rule of {op.name} returned a {type(piece).__name__}, not a Tensor. "
                "Write rules with minidl's ops, not NumPy's."
            )
    return pieces


def _arguments(rule: Rule, node: Node, grad: Tensor, positions: Sequence[int]) -> list[Any]:
    arguments: list[Any] = []
    for kind, where in rule.needs:
        if kind == "grad":
            arguments.append(grad)
        elif kind == "attribute":
            arguments.append(node.attrs[where])
        elif kind == "wanted":
            wanted = [False] * len(node.inputs)
            for position in positions:
                wanted[position] = True
            arguments.append(wanted[where:])
        elif type(where) is slice:
            arguments.append(list(map(partial(_fetch, node, kind), range(len(node.inputs))[where])))
        else:
            arguments.append(_fetch(node, kind, where))
    return arguments


def _fetch(node: Node, kind: str, position: int) -> Any:
    if kind != "value" and kind != "out":
        source = node.inputs[position]
        if isinstance(source, Node):
            return getattr(source, kind)
        return None if source is None else node.dtype if kind == "dtype" else ()
    if not node.saved:
        raise GradientError(
            "backward() has already run through this graph, and freed the values that it needs "
            f"({describe(node)}). Compute the loss again, or pass retain_graph=True the first "
            "time. A state carried from step to step needs .detach()."
        )
    value = node.saved[position]
    if not isinstance(value, Tensor):
        return value
    if value._version is not None and value._version.edited > node.order:
        raise edited_error(node, position, value)
    if kind == "out" and (state.grad_enabled or state.tape or value._array is None):
        value = value._alias()
        value._node, value._requires_grad = node, True
    return value


def edited_error(node: Node, position: int, value: Tensor) -> GradientError:
    site = value._shared_version().site
    name = value.name or name_in(node, position) or name_of(value) or "A tensor"
    return GradientError(
        f"{name} was edited in place, but backward needs its old value.\n"
        f"  used by {describe(node)}\n  edited at {site and locate(site)}\n"
        "Make a new tensor (`x = x + 1` rather than `x += 1`), or edit it after backward()."
    )


def _run_hooks(node: Node, grad: Tensor) -> Tensor:
    for hook in list((node.hooks or {}).values()):
        own = grad.clone()  # the hook may keep or edit it, and `grad` may serve other nodes too
        result = hook(own)
        grad = own if result is None else result
        if not isinstance(grad, Tensor) or (grad.shape, grad.dtype) != (node.shape, node.dtype):
            raise GradientError(f"A hook must return None or a tensor that is {node.spec}.")
    return grad.clone()
