"""Repeating a backward pass on the twins, and holding its gradients against PyTorch's.

PyTorch's pass runs first, with listeners on its graph. They note what the learner's hooks and
autograd.Functions handed on, so that none of those is called twice. They also keep a sample of
every other gradient, to find the first op at which the two passes part, if they do.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.autograd.graph import Node as RealNode

from minidl import engine
from minidl.core.features.names import describe_node, name_of
from minidl.core.features.source import here, locate
from minidl.engine import Array, Node, Tensor, array_of, wrap
from minidl.graph.identity import agree, largest
from minidl.graph.recording.recorder import Recorder
from minidl.pytorch.numbers import ROUNDING_OF_HALVES, numbers_of
from minidl.pytorch.opaque import Box
from minidl.pytorch.twins import Twins

_SAMPLE = 512  # elements
_ROUNDING = 1e-3  # of a gradient's largest element. It has been through many ops.
_NOISE = 1e-5  # of the largest of all gradients. Some are 0 but for rounding, as a key's bias is.

_LAST_DIGIT = 1e-7  # of the largest gradient on the way, in case all of the weights' cancel to 0


class Asked(NamedTuple):
    """The arguments of `backward` and of `autograd.grad`, in one form."""

    outputs: list[torch.Tensor]
    gradients: list[torch.Tensor | None]
    inputs: list[torch.Tensor] | None
    create_graph: bool


class _Result(NamedTuple):
    place: int  # among the results of PyTorch's node
    twin: Tensor


class Passes:
    def __init__(self, recorder: Recorder, twins: Twins) -> None:
        self._recorder, self._twins = recorder, twins
        self._results: dict[RealNode, list[_Result]] = defaultdict(list)
        self._hooked: set[tuple[RealNode, int]] = set()
        self.boxes: dict[RealNode, Box] = {}  # of autograd.Functions
        self.layer_hooks: set[RealNode] = set()  # they pass gradients on, by a layer's hooks
        self._samples: dict[Node, Array] = {}

    def note_result(self, real: torch.Tensor, twin: Tensor) -> None:
        if real.grad_fn is not None and twin.grad_fn is not None:
            self._results[real.grad_fn].append(_Result(real.output_nr, twin))

    def note_hook(self, real: torch.Tensor) -> None:
        if real.grad_fn is not None:
            self._hooked.add((real.grad_fn, real.output_nr))

    # Before PyTorch's pass.

    def listen(self, asked: Asked, undo: ExitStack) -> None:
        self._samples = {}
        for node in graph_below(asked.outputs):
            if (weight := getattr(node, "variable", None)) is not None:
                twin = self._twins.read(weight)
                if weight._backward_hooks:
                    undo.enter_context(weight.register_hook(partial(self._hook, twin, undo)))
            if node in self._results:
                undo.enter_context(node.register_prehook(partial(self._arrived, node, undo)))
            if node in self.boxes or node in self.layer_hooks:
                undo.enter_context(node.register_hook(partial(self._handed_on, node, undo)))
        for weight in self.weights():
            self._twins.read_grad(weight)

    def weights(self) -> list[torch.Tensor]:
        return [x for x, twin in self._twins.items() if x.requires_grad and x.is_leaf]

    # During it.

    def _arrived(self, node: RealNode, undo: ExitStack, grads: Sequence[Any]) -> None:
        for place, twin in self._results[node]:
            if grads[place] is not None and grads[place].layout == torch.strided:
                self._samples[twin.node] = numbers_of(_sample(grads[place].detach()))
                if (node, place) in self._hooked:
                    self._hook(twin, undo, grads[place])

    def _handed_on(self, node: RealNode, undo: ExitStack, pieces: Sequence[Any], _: Any) -> None:
        if box := self.boxes.get(node):
            box.seen = [None if piece is None else numbers_of(piece) for piece in pieces]
            undo.callback(setattr, box, "seen", None)
            return
        for place, twin in self._results[node]:
            self._samples.pop(twin.node, None)
            self._hook(twin, undo, pieces[place])

    def _hook(self, twin: Tensor, undo: ExitStack, real: torch.Tensor | None) -> None:
        """Give the twin a hook that does what the learner's did."""
        if real is not None and twin.requires_grad:
            theirs = numbers_of(real)

            def replace(grad: Tensor) -> Tensor | None:
                return None if self._agree(array_of(grad), theirs) else wrap(theirs)

            undo.enter_context(twin.register_hook(replace))

    # After it.

    def backward(self, asked: Asked) -> None:
        """PyTorch has added to each `.grad`."""
        if asked.inputs is not None:  # the engine's backward() has no way to leave some out
            self.walk(asked, [])
            return
        weights = [(x, self._twins.known(x)) for x in self.weights()]
        for _, twin in weights:
            if twin is not None and (old := engine.grad_of(twin)) is not None and old.is_leaf:
                engine.substitute(old, array_of(old).copy())  # the pass adds to it in place
        count = len(self._recorder.run.passes)
        engine.backward_from(self._seeds(asked), True, asked.create_graph)
        if len(self._recorder.run.passes) == count:
            return
        found = [(t, engine.grad_of(t), x.grad) for x, t in weights if t is not None]
        for twin, ours, theirs in self._agreeing(found):
            kept = self._recorder.run.passes[-1].grads.get(self._recorder.mirror.node_for(twin))
            if kept is not None and ours.is_leaf:  # the same numbers, which need not be held twice
                engine.substitute(ours, self._recorder.mirror.share(array_of(kept), is_view=True))
            self._twins.bind(theirs, ours, keep=ours.is_leaf)
            self._recorder.notice(twin)

    def grad(self, asked: Asked, results: Sequence[torch.Tensor | None]) -> None:
        """PyTorch's `autograd.grad` has returned these."""
        read = self._twins.read
        inputs = list(map(read, asked.inputs or ()))
        given = [None if x is None else read(x) for x in asked.gradients]
        outputs = list(map(read, asked.outputs))
        pieces = engine.gradients_for(outputs, inputs, given, True, asked.create_graph, True)
        for _, ours, theirs in self._agreeing(list(zip(inputs, pieces, results, strict=True))):
            self._twins.bind(theirs, ours)
            self.note_result(theirs, ours)

    def walk(self, asked: Asked, results: Sequence[torch.Tensor | None]) -> None:
        """A pass that fills no `.grad`. PyTorch's found `results`, if it has said."""
        seeds, inputs = self._seeds(asked), list(map(self._twins.read, asked.inputs or ()))
        walk = partial(engine.walk, seeds, {x.node for x in inputs})
        found = self._recorder.follow(seeds, walk, returns=False)
        pairs = zip(inputs, results, strict=False)
        self._agreeing([(x, found.get(x.node), theirs) for x, theirs in pairs])

    def _seeds(self, asked: Asked) -> list[engine.Seed]:
        read = self._twins.read
        pairs = zip(asked.outputs, asked.gradients, strict=True)
        return [engine.seed(read(x), None if grad is None else read(grad)) for x, grad in pairs]

    def _agreeing(
        self, found: Sequence[tuple[Tensor, Tensor | None, torch.Tensor | None]]
    ) -> list[tuple[Tensor, Tensor, torch.Tensor]]:
        """Of these tensors, each with our gradient and PyTorch's, those where the two agree."""
        sizes = [_NOISE * largest(array_of(ours)) for _, ours, _ in found if ours is not None]
        floor = max([0, *sizes, *(_LAST_DIGIT * largest(x) for x in self._samples.values())])
        same, unlike = [], []
        for twin, ours, theirs in found:
            if theirs is None:
                continue
            real = _peek(theirs)
            if ours is not None and self._agree(array_of(ours), real, floor):
                same.append((twin, ours, theirs))
            elif ours is not None or real.any():
                unlike.append(twin)
        if unlike:
            self._recorder.note(self._difference(unlike))
        return same

    def _agree(self, ours: Array, theirs: Array, floor: float = 0) -> bool:
        if self._recorder.run.has_halves:
            return agree(ours, theirs, 3 * ROUNDING_OF_HALVES, 1000 * floor)
        return agree(ours, theirs, _ROUNDING, floor)

    def _difference(self, unlike: list[Tensor]) -> str:
        run, copies = self._recorder.run, self._recorder.mirror.copies
        name = name_of(unlike[0]) or f"a {unlike[0].shape} tensor"
        more = f" and {len(unlike) - 1} more" if unlike[1:] else ""
        what = (
            f"After {locate(here())}, PyTorch's gradient of {name}{more} differs from the one here."
        )
        if any(x.grad_fn is not None and twin.is_leaf for x, twin in self._twins.items()):
            return (
                f"{what} Its backward pass goes on into ops that were not seen: they ran before "
                "the recording began, in another thread or in compiled code."
            )
        backward = run.passes[-1]
        wrong = {copies.get(twin.node) for twin in unlike}
        for node, theirs in self._samples.items():
            ours = backward.grads.get(copies.get(node, node))
            if ours is not None and not self._agree(_sample(array_of(ours)), theirs, 1e-9):
                wrong.add(copies[node])
        # Going backward, the first wrong gradient was handed on by an op whose own was right.
        first = max(filter(None, wrong), key=lambda node: node.order, default=None)
        handoffs = (s.handoff for s in run.steps if s.handoff and s.within is backward)
        givers = [h.node for h in handoffs if h.node.inputs[h.position] is first]
        if not givers:
            return f"{what} No op that was recorded accounts for it."
        return f"{what} The two first part at {' or '.join(map(describe_node, givers[:3]))}"


def graph_below(outputs: Sequence[torch.Tensor]) -> Iterator[RealNode]:
    waiting = [x.grad_fn for x in outputs]
    seen: set[RealNode] = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [below for below, _ in node.next_functions]
            yield node


def _sample(x: Any) -> Any:
    flat = x.reshape(-1)
    return flat[:: len(flat) // _SAMPLE | 1]


def _peek(x: torch.Tensor) -> Array:
    """Its numbers, for a moment's use. A table of words is too large to copy just for that."""
    is_plain = x.is_cpu and x.layout == torch.strided and x.dtype == torch.float32
    return np.from_dlpack(x.detach()) if is_plain else numbers_of(x)
