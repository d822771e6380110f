"""The recorder: the engine tells it all that happens, and it keeps the steps in their order.

It knows an update by what it does, not by who does it: any edit of a weight that has a gradient.
So an optimizer, a learner's own optimizer and `W -= lr * W.grad` are all the same to it.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from minidl import engine
from minidl.core.features.memory import NO_SAVING
from minidl.core.features.nested import map_leaves
from minidl.core.features.source import here, locate
from minidl.engine import Node, Op, Tensor, state
from minidl.graph.identity import ByIdentity, same_numbers
from minidl.graph.recording.mirror import Mirror
from minidl.graph.recording.passes import PassFollower
from minidl.graph.run import Event, Run, Step
from minidl.graph.updates import Update


@dataclass
class Moved:
    """An update, with what it takes to work out its formula later."""

    weight: Tensor
    leaf: Node
    update: Update
    optimizer: Any
    result: Node | None = None  # the op whose values the weight took
    roles: dict[Node, str] = field(default_factory=dict)  # the ops that made the optimizer's state


def _a_part_of(model: Any) -> str:
    """Advice on what to record instead: the first of its repeated blocks, or its first layer."""
    layers = [] if model is None else list(type(model).named_modules(model))[1:]
    blocks = [path for path, layer in layers if path.endswith(".0") and layer._modules]
    if not layers:
        return ""
    part = re.sub(r"\.(\d+)\b", r"[\1]", f"model.{(blocks or layers[0])[0]}")
    return f" For one part of this {type(model).__name__}: md.record({part}, its_input)."


class Recorder:
    def __init__(self, most_ops: int, most_bytes: int, keeps_rules: bool = False) -> None:
        self.run = Run(is_open=True)
        self.mirror = Mirror(self.run)
        self.most_ops, self.most_bytes = most_ops, most_bytes
        self.keeps_rules = keeps_rules  # so that a result of autograd.grad has a history to show
        self.op_count, self.has_walked = 0, False
        self.stopped = ""  # why, once a limit is passed
        self.moved: list[Moved] = []
        self.chores: set[Node] = set()  # ops of an optimizer, or whose result went into a .grad
        self.gradients = ByIdentity[Tensor]()  # by the memory of a .grad: whose it is
        self._weights = ByIdentity[Tensor]()  # by memory
        self._moving: dict[int, Moved] = {}  # by the weight's id
        self._states: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}  # before a step
        self._edited_grads: dict[int, tuple[Tensor, Any]] = {}
        self._optimizer: Any = None
        self._cause: object = None  # of the latest event
        self._follower: PassFollower | None = None
        self._is_walking = False

    # Forward.

    def op_ran(
        self, op: Op, saves: Sequence[int], inputs: Sequence[Any], attrs: Any, out: Tensor
    ) -> None:
        if self._is_walking and not state.grad_enabled:  # a rule's own ops are part of its handoff
            return
        self.op_count += 1
        if self.is_full(engine.array_of(out).nbytes * (not op.view)):
            return
        if out.requires_grad:
            self.settle()
        node = self.mirror.add(op, saves, inputs, attrs, out)
        self.run.steps.append(Step("forward", node))
        for x in inputs:
            if isinstance(x, Tensor) and x.requires_grad and x.is_leaf:
                self.notice(x)
        if self._optimizer and not (out.requires_grad or node.layer):
            self.chores.add(node)
        if node.layer and node.layer not in self.run.modes:
            self.run.modes |= {call: call.module.training for call in node.layer.chain()}

    def warned(self, message: str) -> None:
        self.run.warnings.append((here(), message))

    def note(self, text: str) -> None:
        if text not in self.run.notes:
            self.run.notes.append(text)

    def is_full(self, coming: int = 0, model: Any = None) -> bool:
        """Stop if `coming` more bytes would pass a limit. They may be the weights of `model`."""
        if not self.stopped and (
            self.op_count > self.most_ops or self.mirror.bytes + coming > self.most_bytes
        ):
            self.settle()
            limit = f"{self.most_bytes / 2**20:,.4g} MiB"
            limit = f"{self.most_ops:,} ops" if self.op_count > self.most_ops else limit
            calls = (call.module for layer in self.run.modes for call in layer.chain())
            part = _a_part_of(next(calls, None) if model is None else model)
            self.stopped = (
                f"Recording stopped at its limit of {limit}, at {locate(here())}. The code ran on. "
                f"Record one step, a smaller batch or one layer, or raise most_ops or most_bytes."
            ) + part
            self.run.notes.append(self.stopped)
        return bool(self.stopped)

    def notice(self, weight: Tensor) -> None:
        """From now on, an edit of this weight or of its gradient is known for one."""
        self._weights[engine.version_of(weight)] = weight
        if (grad := engine.grad_of(weight)) is not None:
            self.gradients[engine.version_of(grad)] = weight

    # Backward.

    def follow(
        self, seeds: Sequence[engine.Seed], walk: Callable[..., dict[Node, Tensor]], returns: bool
    ) -> dict[Node, Tensor]:
        """Run a walk, and keep its steps. One that `returns` its gradients is autograd.grad's."""
        self.has_walked, self._follower = self.has_walked or not returns, None
        if self.is_full() or any(grad.is_symbolic for _, grad in seeds):
            return walk()
        self.settle()
        follower, was_walking = PassFollower(self.mirror, seeds), self._is_walking
        self._is_walking = not (returns and self.keeps_rules)
        try:
            # A backward pass may yet be added to a function's result, so nothing is freed.
            found = walk(watch=follower.watch, **({} if self._is_walking else {"saver": NO_SAVING}))
        finally:
            self._is_walking = was_walking
        for real, grad in found.items():
            follower.close(real, grad)
        if follower.reaches_back:
            self.run.notes.append(
                f"The backward pass at {locate(here())} goes on into ops that ran before the "
                "recording began. To see those, move them inside the block."
            )
        if follower.backward.seeds and not self.is_full():
            self._follower = follower
            self.run.passes.append(follower.backward)
            self.run.steps += follower.steps
            follower.steps = self.run.steps
        return found

    @contextmanager
    def adding_to_grad(self, node: Node, x: Tensor) -> Iterator[None]:
        had_one = engine.grad_of(x) is not None
        was_walking, self._is_walking = self._is_walking, True
        try:
            yield
        finally:
            self._is_walking = was_walking
        grad, follower = engine.grad_of(x), self._follower
        if self.stopped or grad is None:
            return
        if x.is_leaf:
            self.notice(x)
            self._event("backward", x, follower and follower.backward)
        if follower and had_one and (leaf := follower.close(node, grad)):
            follower.change(leaf, "earlier passes", self.mirror.copy_of(grad))

    def will_set_grad(self, x: Tensor, value: Tensor | None) -> None:
        if self._is_walking or self.stopped:
            return
        if value is None or not (value.is_symbolic or engine.array_of(value).any()):
            self.settle()
            self._event("zero_grad", x)
        else:
            self.gradients[engine.version_of(value)] = x
            self.chores.update(filter(None, [self.mirror.source_of(value)]))

    # Updates.

    def will_edit(self, x: Tensor) -> None:
        if self.stopped:
            return
        self.mirror.will_edit(x)
        memory = engine.version_of(x)
        if x.requires_grad and x.is_leaf:
            self.notice(x)
        if (owner := self.gradients.get(memory)) is not None and not self._is_walking:
            self._edited_grads[id(owner)] = owner, here()
        weight = self._weights.get(memory)
        if weight is None or id(weight) in self._moving:
            return
        if (grad := engine.grad_of(weight)) is not None or self.run.passes:
            self._begin_update(weight, grad)

    def _begin_update(self, weight: Tensor, grad: Tensor | None) -> None:
        self._settle_gradients()
        leaf, run = self.mirror.node_for(weight), self.run
        if grad is not None:  # unless it was clipped, it is the one that the Run has already
            found = run.passes[-1].grads.get(leaf) if run.passes else None
            is_same = found is not None and same_numbers(found, grad)
            grad = found if is_same else self.mirror.copy_of(grad)
        settings, memory = self._states.get(id(weight), ({}, {}))
        before, kind = run.values[leaf], self._optimizer and type(self._optimizer)
        update = Update(here(), before, before, grad, kind, settings, memory)
        self._moving[id(weight)] = Moved(weight, leaf, update, self._optimizer)

    @contextmanager
    def stepping(self, optimizer: Any) -> Iterator[None]:
        if self._optimizer or self.is_full():  # a subclass's step may call its base's
            yield
            return
        self.settle()
        event = Event("step", here(), len(self.run.steps), optimizer=optimizer)
        for group in optimizer.param_groups:
            settings = copy.deepcopy({k: v for k, v in group.items() if k != "params"})
            for weight in group["params"]:
                event.weights.append(weight)
                self.notice(weight)
                self._states[id(weight)] = settings, self._state_of(optimizer, weight)
        self._optimizer = optimizer
        try:
            yield
        finally:
            self.settle()
            self._optimizer, self._states = None, {}
            self.run.events.append(event)  # after any backward() of its closure

    def _state_of(self, optimizer: Any, weight: Tensor) -> dict[str, Any]:
        kept: dict[str, Any] = map_leaves(
            lambda x: self.mirror.copy_of(x) if isinstance(x, Tensor) else x,
            optimizer.state.get(weight, {}),
        )
        return kept

    def settle(self) -> None:
        """The edits so far are over, since something else begins. Keep what they came to."""
        moving, self._moving = list(self._moving.values()), {}
        run, mirror = self.run, self.mirror
        within = run.passes[-1] if run.passes else None
        for moved in moving:
            weight, update = moved.weight, moved.update
            update.after, moved.result = mirror.copy_of(weight), mirror.source_of(weight)
            if moved.optimizer:
                update.state_after = self._state_of(moved.optimizer, weight)
                for key, x in moved.optimizer.state.get(weight, {}).items():
                    if isinstance(x, Tensor) and (source := mirror.source_of(x)):
                        moved.roles[source] = key
            else:
                self._event("step", weight, site=update.site)
            run.steps.append(Step("update", moved.leaf, update=update, within=within))
        self.moved += moving
        if moving and within and within.loss.spec.numel == 1:
            run.steps.append(Step("update", within.loss, within=within))
        self._settle_gradients()

    def _settle_gradients(self) -> None:
        """A gradient that was edited has been either clipped or zeroed."""
        edited, self._edited_grads = self._edited_grads, {}
        for weight, site in edited.values():
            if (grad := engine.grad_of(weight)) is not None:
                self.chores.update(filter(None, [self.mirror.source_of(grad)]))
                if not engine.array_of(grad).any():
                    self._event("zero_grad", weight, site=site)

    def _event(self, kind: Any, weight: Tensor, cause: object = None, site: Any = None) -> None:
        """The same thing done to several weights in a row is one event."""
        events = self.run.events
        goes_on = events and events[-1].kind == kind and not events[-1].optimizer
        if not (goes_on and cause is self._cause):
            events.append(Event(kind, site or here(), len(self.run.steps)))
        self._cause = cause
        events[-1].weights.append(weight)
