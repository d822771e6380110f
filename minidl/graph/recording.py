"""A recording: every value and every gradient of one run, for the views to show.

It is made by replaying the nodes on copies of their leaves, and then keeping what the real
backward walk reports. So it works after backward() has freed its activations, and it leaves the
learner's gradients, buffers and random state as they were.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.engine import Handoff, Leaf, Node, Tensor, ancestors, dt, using, walk, wrap
from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.interpreter import Interpreter
from minidl.graph.naming import Name, layer_paths, name_nodes, variable_names
from minidl.graph.run import Run, Step
from minidl.graph.trace import argument_names, tensors_in, trace
from minidl.nn.parameter import Parameter


def record(target: Any, *inputs: Any, backward: bool = True, most_ops: int | None = None) -> Run:
    """Record a tensor's history, a Graph's shapes, or a function or Module called on `inputs`.

    If the first output is one real number that wants a gradient, its backward pass is included.
    """
    refuse_pytorch(target)
    labels: dict[Node, str] = {}
    if isinstance(target, Tensor):
        if inputs:
            raise ArgumentError("A tensor has already been computed, so it takes no inputs.")
        engine.refresh(target)
        nodes, outputs = ancestors([target.node]), [target.node]
        if name := variable_names().get(id(target)):
            labels[target.node] = name
    elif not callable(target):
        raise ArgumentError(f"Expected a tensor, Graph, Module or function, not {target!r:.60}.")
    elif any(isinstance(x, Tensor) and x.is_symbolic for x in inputs):
        return record(trace(target, *inputs), backward=backward, most_ops=most_ops)
    elif isinstance(target, Graph) and not inputs and target.inputs:
        nodes, outputs = [*target.inputs, *target.leaves, *target.nodes], target.outputs
    else:
        nodes, outputs, labels = _run_once(target, inputs)
    if most_ops is not None and (count := sum(not isinstance(n, Leaf) for n in nodes)) > most_ops:
        raise ArgumentError(
            f"This graph has {count:,} ops, and views take up to {most_ops:,}. Pass one layer or "
            "fewer time steps, or .detach() a state that is carried along."
        )
    recording = _replay(nodes, outputs, labels)
    if backward:
        _add_backward(recording)
    return recording


def _run_once(fn: Any, inputs: Sequence[Any]) -> tuple[list[Node], list[Node], dict[Node, str]]:
    # Each argument is a leaf of its own, so that the recording starts where the function does.
    given = [_argument(x, isinstance(fn, Graph)) for x in inputs]
    labels = {
        x.node: name
        for x, name in zip(given, argument_names(fn, given), strict=True)
        if isinstance(x, Tensor) and not isinstance(x, Parameter)
    }
    with engine.leaving_no_trace(), engine.taping(False, grad_enabled=True):
        result = fn(*given)
        outputs = [x.node for x in tensors_in(result)]
    if not outputs:
        raise ArgumentError(f"The function must return a tensor, not {type(result).__name__}.")
    return ancestors(outputs), outputs, labels


def _argument(x: Any, for_graph: bool) -> Any:
    if isinstance(x, np.ndarray) and not for_graph:
        return wrap(to_array(x, dt.float32 if x.dtype.kind == "f" else None))
    if isinstance(x, Tensor) and engine.history_of(x) is not None:
        return x.detach().requires_grad_(x.requires_grad)
    return x


def _replay(nodes: list[Node], outputs: list[Node], labels: dict[Node, str]) -> Run:
    paths = layer_paths(nodes)
    names = name_nodes(nodes, paths, labels)
    leaves = {node: node.tensor for node in nodes if isinstance(node, Leaf)}
    has_data = all(x is not None and not x.is_symbolic for x in leaves.values())
    wanted = {node.inputs[position] for node in nodes for position in node.wanted}
    settings: dict[str, Any] = {
        "grad_enabled": True,
        "layer": None,
        "observers": (),
        "expanding": False,
    }
    with engine.leaving_no_trace(), engine.taping(False, **settings):
        run = Interpreter({leaf: _stand_in(leaf, leaf in wanted) for leaf in leaves})
        run.run(nodes, symbolic=not has_data)
    copies = {node: run.values[node].node for node in nodes}
    return Run(
        nodes=list(copies.values()),
        outputs=[copies[node] for node in outputs],
        names={copies[node]: name for node, name in names.items()},
        paths=paths,
        values={copies[node]: run.values[node] for node in nodes},
        parameters={copies[node] for node, x in leaves.items() if isinstance(x, Parameter)},
        originals={copies[node]: x for node, x in leaves.items() if x is not None},
        notes=_notes(nodes, names),
        steps=[Step("forward", new) for new in copies.values() if not isinstance(new, Leaf)],
    )


def _stand_in(leaf: Leaf, was_wanted: bool) -> Tensor:
    x = leaf.tensor
    if x is None or x.is_symbolic or x.spec != leaf.spec:
        return Input.like(leaf.spec, requires_grad=was_wanted)
    return engine.snapshot(x).requires_grad_(x.requires_grad)


def _notes(nodes: list[Node], names: dict[Node, Name]) -> list[str]:
    if len(nodes) == 1:
        return [
            "This tensor has no history: only ops that need a gradient are recorded. To see them "
            "all, pass the function and its inputs, as in md.draw(fn, x) or md.step(fn, x)."
        ]
    uses = [(x, n) for n in nodes for x in n.inputs if isinstance(x, Leaf) and not n.is_copy]
    gone = [x for x, _ in uses if x.tensor is None or x.tensor.spec != x.spec]
    # A layer in train mode has updated its own running statistics, and a replay does not use them.
    read = [(x, n) for x, n in uses if not _is_statistic(x, n)]
    edited = [x for x, n in read if x.tensor is not None and engine.edited_after(x.tensor, n.order)]

    def listed(leaves: list[Leaf]) -> str:
        texts = list(dict.fromkeys(names[leaf].text for leaf in leaves))
        return ", ".join(texts[:3]) + (f" and {len(texts) - 3} more" if len(texts) > 3 else "")

    if gone:
        return [
            f"Shapes only: the data of {listed(gone)} is gone. A batch is kept only for the latest "
            "backward pass, or while you hold it in a variable."
        ]
    if edited:
        return [
            f"{listed(edited)} changed after this was computed. These are the numbers that the "
            "current values give."
        ]
    return []


def _is_statistic(leaf: Leaf, reader: Node) -> bool:
    is_learned = isinstance(leaf.tensor, Parameter)
    return reader.attrs.get("training") is True and reader.inputs[0] is not leaf and not is_learned


def _add_backward(recording: Run) -> None:
    root = recording.outputs[0]
    loss = recording.values[root]
    if loss.is_symbolic or not loss.requires_grad or loss.spec.numel != 1 or loss.dtype.kind != "f":
        return
    handoffs: list[Handoff] = []
    with engine.leaving_no_trace(), using(tape=None, observers=()):
        found = walk([engine.seed(loss)], set(recording.nodes), watch=handoffs.append)
    recording.grads = found
    recording.steps += [Step("backward", root), *(Step("backward", h.node, h) for h in handoffs)]
