"""Making a Run: by watching code as it runs, or by replaying the history of a tensor.

mirror     keeps a copy of each op that runs, with its value
recorder   adds the backward passes, the updates, and the order in which they came
passes     tells one real backward pass again, in the mirror's nodes
guests     lets PyTorch's code be watched too
finishing  names it all, when the code has ended
restoring  puts back what a function changed
replay     computes a history again, and checks it against the real tensors
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.core.features.convert import to_array
from minidl.core.features.nested import leaves_of
from minidl.engine import Leaf, Node, Tensor, ancestors, dt, state, using, wrap
from minidl.graph.graph import Graph
from minidl.graph.recording.finishing import finish
from minidl.graph.recording.guests import guest_for, refuse_unrecorded
from minidl.graph.recording.recorder import Recorder
from minidl.graph.recording.replay import is_loss, replay_graph, replay_history
from minidl.graph.recording.restoring import restoring
from minidl.graph.run import Run
from minidl.graph.trace import argument_names, trace
from minidl.nn.parameter import Parameter

MOST_OPS, MOST_BYTES = 20_000, 4 << 30
_NO_HOOKS = (
    "This backward pass leaves out the hooks on the weights. To include them, call backward() "
    "inside the function."
)


class Block(using):
    """`with md.record() as run:`"""

    def __init__(self, most_ops: int, most_bytes: int) -> None:
        super().__init__()
        self._limits = most_ops, most_bytes

    def __enter__(self) -> Run:  # type: ignore[override]
        if state.recorder:
            raise ArgumentError("This is inside another `with md.record()`, which sees it all.")
        self._recorder = self.switches["recorder"] = Recorder(*self._limits)
        self.switches["layer"] = state.layer  # Ctrl-C can leave one of PyTorch's layers open
        super().__enter__()
        guest = guest_for(self._recorder)
        self.afterwards.append(guest.stop)
        guest.start(changes_nothing=False)
        return self._recorder.run

    def __exit__(self, kind: Any = None, *error: object) -> None:
        super().__exit__()
        recorder = self._recorder
        if kind is not None:
            recorder.run.notes.append(f"The block ended early, with {kind.__name__}.")
        finish(recorder)
        del self._recorder, self.switches["recorder"]
        if recorder.stopped and kind is None:
            warnings.warn(recorder.stopped, stacklevel=2)


@overload
def record(*, most_ops: int | None = None, most_bytes: int = MOST_BYTES) -> Block: ...
@overload
def record(target: Any, *inputs: Any, **keywords: Any) -> Run: ...
def record(
    target: Any = ...,
    *inputs: Any,
    backward: bool = True,
    most_ops: int | None = None,
    most_bytes: int = MOST_BYTES,
    **keywords: Any,
) -> Block | Run:
    """Keep what some code computes, as a Run for `step`, `draw`, `why`, `explain` and `compare`.

    `with md.record() as run:` watches a block that really runs: each op, each backward pass and
    each update. Past `most_ops` (20,000) or `most_bytes` (4 GiB) it stops, and the code runs on.

    `md.record(fn, *inputs)` calls a function or Module, and then puts back all that it changed.
    If a loss is among its results, the backward pass is added, unless `backward` is false.

    Both also watch PyTorch's code, unchanged.

    `md.record(tensor)` replays a history, and notes where that differs from the real tensors.

    >>> w = md.tensor([2.0, 3.0], requires_grad=True)
    >>> with md.record() as run:
    ...     (w * w).sum().backward()
    >>> run.grad(w)
    tensor([4., 6.])
    """
    for name, limit in (("most_ops", most_ops), ("most_bytes", most_bytes)):
        if limit is not None and not (isinstance(limit, int | float) and limit > 0):
            raise ArgumentError(f"{name} is a number above 0, not {limit!r}.")
    refuse_unrecorded(target)
    if not callable(target) and (inputs or keywords):
        raise ArgumentError(
            f"This {type(target).__name__} has already been computed, so it takes no inputs."
        )
    if target is ...:
        return Block(most_ops or MOST_OPS, most_bytes)
    if isinstance(target, Run):
        target.require_finished()
        if not target.outputs:
            raise ArgumentError(" ".join(["No op ran while this was recorded.", *target.notes]))
        return target
    if isinstance(target, Tensor):
        engine.refresh(target)
        _require_at_most(most_ops, nodes := ancestors([target.node]))
        return replay_history(target, nodes, backward)
    if isinstance(target, Block):
        raise ArgumentError("md.record() is for a block: `with md.record() as run:`.")
    if not callable(target):
        raise ArgumentError(f"Expected a tensor, Graph, Module or function, not {target!r:.60}.")
    if any(isinstance(x, Tensor) and x.is_symbolic for x in inputs):
        target, inputs = trace(target, *inputs, **keywords), ()
    if isinstance(target, Graph) and not inputs and target.inputs:
        _require_at_most(most_ops, target.nodes)
        return replay_graph(target)
    recorder = Recorder(MOST_OPS if most_ops is None else most_ops, most_bytes, keeps_rules=True)
    run = _call(recorder, target, inputs, keywords, backward)
    if most_ops is not None and recorder.op_count > most_ops:  # a view asked, and needs it whole
        raise _too_many(recorder.op_count, most_ops)
    return run


def _require_at_most(most_ops: int | None, nodes: Sequence[Node]) -> None:
    if most_ops is not None and (count := sum(not isinstance(n, Leaf) for n in nodes)) > most_ops:
        raise _too_many(count, most_ops)


def _too_many(count: int, most_ops: int) -> ArgumentError:
    return ArgumentError(
        f"This graph has {count:,} ops, and views take up to {most_ops:,}. Pass one layer or "
        "fewer time steps, or .detach() a state that is carried along."
    )


def _call(
    recorder: Recorder,
    fn: Callable[..., Any],
    inputs: Sequence[Any],
    keywords: dict[str, Any],
    backward: bool,
) -> Run:
    guest, is_graph = guest_for(recorder), isinstance(fn, Graph)
    given = [_argument(guest.argument(x, fn), is_graph) for x in inputs]
    named = {name: _argument(guest.argument(x, fn), is_graph) for name, x in keywords.items()}
    names = argument_names(fn if is_graph else getattr(fn, "forward", fn), given)
    arguments = [*zip(names, given, strict=True), *named.items()]
    labels, started = dict[Node, str](), engine.tick()
    with restoring(fn, given, named):
        with using(recorder=recorder, tape=None, grad_enabled=True, layer=state.layer) as block:
            block.afterwards.append(guest.stop)
            guest.start(changes_nothing=True)
            for (name, x), passed in zip(arguments, [*inputs, *keywords.values()], strict=True):
                if isinstance(x := guest.own(x), Tensor):
                    node = recorder.mirror.node_for(x)
                    recorder.run.twins[passed] = node
                    labels |= {} if isinstance(x, Parameter) else {node: name}
            result = fn(*given, **named)
            pairs = [(x, guest.own(x)) for x in leaves_of(result)]
            results = [ours for _, ours in pairs if isinstance(ours, Tensor)]
            if not results and not recorder.run.passes and not recorder.stopped:
                must = f"The function must return a tensor, not {type(result).__name__}."
                raise ArgumentError(" ".join(recorder.run.notes) or must)
            outputs = [] if recorder.stopped else list(map(recorder.mirror.node_for, results))
            losses = [x for x, ours in pairs if is_loss(ours)]
            if backward and losses and not (recorder.has_walked or guest.add_backward(losses[0])):
                _add_backward(recorder, losses[0], started)
        return finish(recorder, outputs, labels)


def _add_backward(recorder: Recorder, loss: Tensor, started: int) -> None:
    """Nobody asked for this pass, so it ends at what was there before, and calls no older hook."""
    seeds, made = [engine.seed(loss)], ancestors([loss.node], since=started)
    read = {loss.node, *(node.inputs[position] for node in made for position in node.wanted)}
    ends = {node for node in read if isinstance(node, Leaf) or node.order < started}
    with using() as block:
        for hooks in filter(None, (node.hooks for node in ends)):
            older = {key: hooks.pop(key) for key in list(hooks) if key < started}
            block.afterwards.append(partial(hooks.update, older))
            recorder.run.notes += [_NO_HOOKS] if older else []
        recorder.follow(seeds, partial(engine.walk, seeds, ends), returns=False)


def _argument(x: Any, for_graph: bool) -> Any:
    """Each argument is a leaf of its own, so that the Run starts where the function does."""
    if isinstance(x, np.ndarray) and not for_graph:
        return wrap(to_array(x, dt.float32 if x.dtype.kind == "f" else None))
    if isinstance(x, Tensor) and engine.history_of(x) is not None:
        with using(recorder=None, tape=None):
            return x.detach().requires_grad_(x.requires_grad)
    return x
