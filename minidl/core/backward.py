"""Reverse-mode automatic differentiation: the chain rule, walked from the loss to the leaves.

`walk` is the whole idea. The gradient rules are written in ops, so a walk can itself be recorded
and differentiated again. On symbolic tensors, that record is the backward program.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from minidl.core.features import messages
from minidl.core.features.hooks import run_hooks
from minidl.core.features.memory import NO_SAVING, MemorySaver
from minidl.core.features.operands import as_operands
from minidl.core.features.sizes import may_broadcast
from minidl.core.features.views import writable
from minidl.core.features.warnings import watch_for_stale_gradient
from minidl.core.node import Node, ancestors
from minidl.core.spec import Shape
from minidl.core.state import state, tick, using
from minidl.core.tensor import Tensor, alias, attach, set_grad, wrap

if TYPE_CHECKING:
    from minidl.core.op import Rule

Seed: TypeAlias = tuple[Node, Tensor]  # where a walk starts, and the gradient that it starts with


class Handoff(NamedTuple):
    """One step of the walk: `node` hands a gradient to its input at `position`."""

    node: Node
    position: int
    incoming: Tensor  # the gradient of the node's output
    raw: Tensor  # what the rule returned
    piece: Tensor  # the same, with broadcasting summed out
    earlier: Tensor | None  # what that input had already received
    total: Tensor

    @property
    def source(self) -> Node:
        """That input."""
        source: Node = self.node.inputs[self.position]
        return source


def walk(
    seeds: Sequence[Seed],
    targets: set[Node] | None = None,
    *,
    create_graph: bool = False,
    watch: Callable[[Handoff], None] | None = None,
    saver: MemorySaver = NO_SAVING,
) -> dict[Node, Tensor]:
    """The gradient at each target. Without targets, at each node whose tensor keeps a `.grad`."""
    found = {}
    useful = None if targets is None else _leading_to(targets, seeds)
    with _running_rules(create_graph), np.errstate(all="ignore"):  # inf and NaN are answers
        totals = _added_up(seeds)  # what each waiting node has received so far
        newest_first = sorted((-node.order, node) for node in totals)
        while newest_first:
            node = heappop(newest_first)[1]  # all its readers are newer, so they are done
            grad = totals.pop(node)
            if node.hooks:  # the learner's own functions, which may look at it or replace it
                grad = run_hooks(node, grad)
            is_asked_for = node.retained if targets is None else node in targets
            if is_asked_for:  # `retained` leads to the tensor whose .grad this is, if it keeps one
                found[node] = grad
            positions = node.wanted if useful is None else _wanted_among(useful, node)
            if not positions:  # a leaf has nothing to hand on
                continue
            state.differentiating = node
            pieces = saver.shortcut(node, grad, positions, totals, found)  # for slices; same result
            if pieces is None:
                pieces = run_rules(node, grad, positions)  # `grad` times the local slopes
            for position, raw in pieces:
                source = node.inputs[position]
                piece = reduce_to_input(raw, node, position)  # sum out any broadcasting
                earlier = totals.get(source)
                if earlier is None:
                    heappush(newest_first, (-source.order, source))
                totals[source] = piece if earlier is None else earlier + piece  # roads meet
                if watch:  # the stepper sees exactly what happens here
                    watch(Handoff(node, position, grad, raw, piece, earlier, totals[source]))
            saver.release(node)  # the values that it saved have done their job
    return found


def _running_rules(create_graph: bool) -> using:
    """The rules are ops too. They are recorded only if the gradient is to be differentiated."""
    # `differentiating` is named so that it is put back afterwards: the walk sets it at each node.
    return using(grad_enabled=create_graph, repeating=None, differentiating=state.differentiating)


def _added_up(seeds: Iterable[Seed]) -> dict[Node, Tensor]:
    totals: dict[Node, Tensor] = {}
    for node, grad in seeds:
        totals[node] = totals[node] + grad if node in totals else grad
    return totals


def _leading_to(targets: set[Node], seeds: Iterable[Seed]) -> set[Node]:
    """The nodes through which a gradient can reach a target. The rest need no work."""
    useful, oldest = set(targets), min((target.order for target in targets), default=0)
    for node in ancestors((root for root, _ in seeds), since=oldest):
        if _wanted_among(useful, node):
            useful.add(node)
    return useful


def _wanted_among(useful: set[Node], node: Node) -> Sequence[int]:
    return [position for position in node.wanted if node.inputs[position] in useful]


def run_rules(node: Node, grad: Tensor, positions: Sequence[int]) -> list[tuple[int, Tensor]]:
    """Multiply `grad` by the local slopes: call the op's rule for each of these inputs."""
    op, pieces, listed = node.op, [], None
    # A slot is a parameter of the kernel. It is one input, but a last one may be a list of them.
    list_slot = len(op.inputs) - 1 if op.takes_list else len(node.inputs)
    for position in positions:
        slot = position if position < list_slot else list_slot
        rule = op.rules.get(slot)
        if rule is None:
            raise messages.no_rule(node, position)
        if slot == list_slot:  # one call answers for the whole list
            listed = listed or rule.body(*_arguments(rule, node, grad, positions))
            piece = listed[position - slot]
        else:
            piece = rule.body(*_arguments(rule, node, grad, positions))
        if isinstance(piece, Tensor):
            pieces.append((position, piece))
        elif piece is not None:  # a rule that returns None hands on nothing
            raise messages.not_a_tensor(node, piece)
    return pieces


def _arguments(rule: Rule, node: Node, grad: Tensor, positions: Sequence[int]) -> list[Any]:
    """What the rule named in its signature."""
    arguments: list[Any] = []
    for kind, where in rule.needs:
        if kind == "grad":
            arguments.append(grad)
        elif kind == "attribute":
            arguments.append(node.attrs[where])
        elif kind == "wanted":
            asked = set(positions)
            arguments.append([i in asked for i in range(where, len(node.inputs))])
        elif type(where) is slice:
            arguments.append([_fetch(node, kind, i) for i in range(len(node.inputs))[where]])
        else:
            arguments.append(_fetch(node, kind, where))
    return arguments


def _fetch(node: Node, kind: str, position: int) -> Any:
    """An input's shape, dtype or LoD, or else the value that `apply` saved."""
    if kind != "value" and kind != "out":
        source = node.inputs[position]
        if isinstance(source, Node):
            return getattr(source, kind)
        return None if source is None else node.dtype if kind == "dtype" else ()
    if not node.saved:
        raise messages.already_freed(node)
    value = node.saved[position]
    if not isinstance(value, Tensor):
        return value
    if value._version is not None and value._version.edited > node.order:
        raise messages.edited_error(node, position, value)
    if kind == "out" and (state.grad_enabled or state.tape or value._array is None):
        return attach(alias(value), node)  # the rule is being recorded, so `out` needs its history
    return value


def reduce_to_input(grad: Tensor, node: Node, position: int) -> Tensor:
    """Give what a rule returned its input's shape, so that no rule has to think of broadcasting."""
    source = node.inputs[position]
    if grad.spec == source.spec and not grad.spec.lod_level:
        return grad
    if grad.shape != source.shape:
        if not may_broadcast(source.shape, grad.shape):
            raise messages.wrong_gradient_shape(node, position, grad.shape)
        grad = sum_to(grad, source.shape)
    return match_type(grad, source)


def sum_to(grad: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting. An element that was copied gets the sum of its copies' gradients."""
    if added := grad.ndim - len(shape):
        grad = grad.sum(tuple(range(added)))
    stretched = tuple(i for i, size in enumerate(shape) if size == 1 and grad.shape[i] != 1)
    return grad.sum(stretched, keepdim=True) if stretched else grad


def match_type(grad: Tensor, source: Node) -> Tensor:
    """Give a gradient the dtype of its tensor and, if that is ragged, the same grouping of rows."""
    if grad.dtype != source.dtype:
        grad = grad.to(source.dtype)
    return grad._with_lod_of(source) if grad.spec.lod_level or source.spec.lod_level else grad


def backward(
    loss: Tensor, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False
) -> None:
    """Add the gradient of `loss` to the `.grad` of every leaf that it depends on."""
    if loss._array is None:
        raise messages.backward_without_data()
    backward_from([seed(loss, gradient)], retain_graph, create_graph)


def backward_from(seeds: list[Seed], retain_graph: bool | None, create_graph: bool) -> None:
    started, recorder = tick(), state.recorder
    taken: set[int] = set()
    found = gradients(seeds, None, retain_graph, create_graph)
    for node, piece in found.items():  # only now, so that a walk that fails changes no .grad
        x = node.retained() if node.retained else None
        if x is None or not x._requires_grad:
            continue
        if recorder:
            with recorder.adding_to_grad(node, x):
                _add_to_grad(x, piece, False, create_graph)
        else:
            # If the walk made this tensor and nobody else has it, it can become .grad uncopied.
            is_spare = piece._born > started and piece._version is None and id(piece) not in taken
            taken.add(id(piece))
            _add_to_grad(x, piece, is_spare, create_graph)


def seed(output: Tensor, gradient: Any = None) -> Seed:
    """Where the walk starts. A loss changes by 1 for each unit that it changes, so that is 1."""
    if not output.requires_grad:
        raise messages.nothing_to_differentiate(output)
    shape, dtype, lod_level = output.spec
    if gradient is None and (math.prod(shape) != 1 or dtype.kind == "c"):
        raise messages.not_one_number(output)
    if gradient is None and (output._array is None or state.tape):
        gradient = output.new_full(shape, 1)  # made by an op, so that a graph can hold it
    elif gradient is None:
        gradient = wrap(np.array(1, dtype, ndmin=len(shape)))
    elif not isinstance(gradient, Tensor):
        gradient = as_operands([output, np.asarray(gradient)])[1]
    if gradient.spec != output.spec or lod_level:
        messages.require_same_shape(gradient, output)
        gradient = match_type(gradient, output.node)
    return output.node, gradient


def gradients(
    seeds: list[Seed], targets: set[Node] | None, retain_graph: bool | None, create_graph: bool
) -> dict[Node, Tensor]:
    """Walk, and unless the graph is to be used again, free the values that it had saved."""
    saver = MemorySaver(seeds, retain_graph, create_graph)
    if state.recorder:
        watched = partial(walk, seeds, targets, create_graph=create_graph, saver=saver)
        found = state.recorder.follow(seeds, watched, returns=targets is not None)
    else:
        found = walk(seeds, targets, create_graph=create_graph, saver=saver)
    saver.let_go_of_batch()
    return found


def _add_to_grad(x: Tensor, piece: Tensor, is_spare: bool, create_graph: bool) -> None:
    old = x._grad
    watch_for_stale_gradient(x, old)
    if create_graph:  # with ops, so that .grad has a history
        with _running_rules(create_graph):
            x.grad = piece.clone() if old is None else old + piece
    elif old is None:
        array = piece._array  # `.grad` must be an ordinary array, and this may be a broadcast view
        is_ordinary = array.flags.writeable and array.strides == x._array.strides
        set_grad(x, piece if is_spare and is_ordinary and not piece._node else _copy_like(x, piece))
    elif old._requires_grad:  # it has a history, which an edit would spoil
        x.grad = wrap(np.asarray(old._array + piece._array), lod=x._lod)
    else:
        total = writable(old)
        np.add(total, piece._array, out=total)
    if x._grad is not None:
        x._grad._filled = tick()


def _copy_like(x: Tensor, piece: Tensor) -> Tensor:
    own = wrap(np.empty_like(x._array), x.spec, x._lod)
    own._array[...] = piece._array
    return own


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The other way to ask: return the gradient for each input, and touch no `.grad`."""
    outputs, inputs = _listed(outputs), _listed(inputs)
    given = [None] * len(outputs) if grad_outputs is None else _listed(grad_outputs)
    messages.check_grad_arguments(outputs, inputs, given)
    nodes = [x.node for x in inputs]
    with using(targets=(targets := set(nodes))):
        found = gradients(list(map(seed, outputs, given)), targets, retain_graph, create_graph)

    def result(x: Tensor, node: Node) -> Tensor | None:
        if node in found:  # with data, a copy: it may be the seed, a view or another's gradient
            piece = found[node]
            if piece.is_symbolic or state.tape:
                return piece
            return piece.clone()
        if materialize_grads:
            return match_type(x.new_zeros(x.shape), node)
        if not allow_unused:
            raise messages.unused_input(x)
        return None

    with _running_rules(create_graph):
        return tuple(map(result, inputs, nodes))


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, Tensor | np.ndarray) else list(value)
