"""Checkpointing: spend time to save memory, by computing activations again during backward.

The function runs once, as usual, and leaves the usual nodes. Then what they saved for backward is
dropped, and a recipe is kept in its place. Following it runs kernels only, never the function. So
dropout draws from its recorded seed, and no running statistic or hook is touched a second time.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from minidl import engine
from minidl.core.errors import ArgumentError, GradientError
from minidl.core.features.source import locate
from minidl.engine import Leaf, Node, Op, Tensor, apply, state, using

__all__ = ["checkpoint"]

Result = TypeVar("Result")


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **keywords: Any,
) -> Result:
    """`function(*args, **keywords)`, keeping only its inputs until backward needs the rest.

    The gradients are the same, those of parameters used inside included. `use_reentrant` chooses
    between two implementations in PyTorch; here one serves for both.
    """
    if not preserve_rng_state:
        raise ArgumentError("preserve_rng_state=False is not supported: draws always repeat.")
    if state.tape is not None or not state.grad_enabled:  # a graph is being built, or none at all
        return function(*args, **keywords)

    outside: dict[tuple[int, int], Tensor] = {}  # by (step, position among its inputs)
    computed: set[int] = set()

    def note_inputs(op: Op, inputs: Sequence[Any], *_: Any) -> None:
        computed.add(step := len(tape.nodes))  # the op's node is about to join the tape
        for position, x in enumerate(inputs):
            if isinstance(x, Tensor) and (isinstance(x.node, Leaf) or x.node.order < tape.started):
                # Running statistics are vectors, and are about to change. A copy costs little.
                may_change = x.ndim <= 1 and not x.requires_grad
                outside[step, position] = engine.snapshot(x) if may_change else x

    # A tape records even dropout's masks, so those can be dropped too.
    with engine.taping(
        False, keeps_leaves=False, observers=(*state.observers, note_inputs)
    ) as tape:
        result = function(*args, **keywords)
    if computed.issuperset(range(len(tape.nodes))):  # or else it was given Inputs, with no data
        _drop_saved_values(tape.nodes, outside)
    return result


class _Earlier(NamedTuple):
    """In a recipe, the result of an earlier step."""

    step: int


class _Step(NamedTuple):
    op: Op
    inputs: list[Any]  # each an _Earlier, a tensor from outside, a number or None
    attrs: dict[str, Any]
    order: int  # when it first ran


def _drop_saved_values(nodes: list[Node], outside: dict[tuple[int, int], Tensor]) -> None:
    steps = {node: _Earlier(step) for step, node in enumerate(nodes)}
    recipe = _Recipe()
    for step, node in enumerate(nodes):
        inputs = [
            outside.get((step, position), steps.get(x)) if isinstance(x, Node) else x
            for position, x in enumerate(node.inputs)
        ]
        recipe.steps.append(_Step(node.op, inputs, node.attrs, node.order))
        if node.saved:
            dropped = recipe.waiting[step] = _Dropped(recipe, node)
            engine.replace_saved(node, dropped)


class _Recipe:
    """How to compute the dropped values. It holds no node, since the nodes hold it."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.waiting: weakref.WeakValueDictionary[int, _Dropped] = weakref.WeakValueDictionary()

    def follow(self) -> None:
        waiting = dict(self.waiting)
        results: dict[int, Tensor] = {}
        with using(grad_enabled=False, tape=None, recorder=None):
            for index in self._needed_for(waiting):
                step = self.steps[index]
                inputs = [results[x.step] if isinstance(x, _Earlier) else x for x in step.inputs]
                _require_unchanged(step)
                results[index] = apply(step.op, inputs, step.attrs)
                if index in waiting:
                    waiting[index].fill(step, inputs, results[index])

    def _needed_for(self, waiting: dict[int, _Dropped]) -> list[int]:
        needed = set(waiting)
        for index in reversed(range(len(self.steps))):
            if index in needed:
                needed.update(x.step for x in self.steps[index].inputs if isinstance(x, _Earlier))
        return sorted(needed)


def _require_unchanged(step: _Step) -> None:
    for x in step.inputs:
        if isinstance(x, Tensor) and (site := engine.edited_after(x, step.order)):
            raise GradientError(
                f"{x.name or 'A tensor'} was edited in place at {locate(site)}, but "
                f"checkpoint needs its old value to run {step.op.name} again."
            )


class _Dropped(list[Any]):
    """Stands in for a node's saved values. The first read of any brings them all back."""

    def __init__(self, recipe: _Recipe, node: Node) -> None:
        assert node.saved
        super().__init__([None] * len(node.saved))
        self._recipe: _Recipe | None = recipe
        self._sources = node.inputs
        self._places = [i for i, x in enumerate(node.saved) if x is not None]
        if not all(isinstance(x, Tensor | int | float | complex | None) for x in node.saved):
            self._places = list(range(len(node.inputs)))  # a Function remakes its context from them

    def __getitem__(self, place: Any) -> Any:
        if self._recipe is not None:
            self._recipe.follow()
        return super().__getitem__(place)

    def fill(self, step: _Step, inputs: list[Any], out: Tensor) -> None:
        for place in self._places:
            if place == len(inputs):
                self[place] = engine.alias(out)
            elif isinstance(step.inputs[place], _Earlier):
                # With its old node, so that a second derivative can pass through it.
                self[place] = engine.attach(engine.alias(inputs[place]), self._sources[place])
            else:
                self[place] = inputs[place]
        self._recipe = None
