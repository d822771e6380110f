"""A Run made after the fact, by computing a tensor's history again from its leaves.

That works after backward() has freed its activations, and changes nothing. But the leaves may have
changed since, and hooks and some edits are not part of the history. So a replay is held against
every real tensor that can still be reached, and where they differ, its notes say so.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.features import source
from minidl.engine import Handoff, Leaf, Node, Tensor, array_of, using, walk
from minidl.graph.graph import Graph
from minidl.graph.identity import agree
from minidl.graph.input import Input
from minidl.graph.interpreter import Interpreter
from minidl.graph.naming import layer_paths, name_nodes, variable_names
from minidl.graph.recording.finishing import find_aliases
from minidl.graph.run import Pass, Run, Step
from minidl.nn.parameter import Parameter

_ADVICE = "To see what really happens, run the code inside a “with md.record() as run:” block."
_ROUNDING = 1e-5  # of the largest element: a compiled function adds in another order


def replay_graph(graph: Graph) -> Run:
    return _replay([*graph.inputs, *graph.leaves, *graph.nodes], graph.outputs, {})[0]


def replay_history(target: Tensor, nodes: list[Node], backward: bool) -> Run:
    name = variable_names().get(id(target))
    run, copies = _replay(nodes, [target.node], {target.node: name} if name else {})
    if backward:
        _add_backward(run)
    run.notes += _Check(run, copies, target).notes()
    return run


def _replay(
    nodes: list[Node], outputs: list[Node], labels: dict[Node, str]
) -> tuple[Run, dict[Node, Node]]:
    paths = layer_paths(nodes)
    names = name_nodes(nodes, paths, labels)
    leaves = {node: node.tensor for node in nodes if isinstance(node, Leaf)}
    has_data = all(x is not None and not x.is_symbolic for x in leaves.values())
    wanted = {node.inputs[position] for node in nodes for position in node.wanted}
    quiet: dict[str, Any] = {"layer": None, "observers": (), "recorder": None, "expanding": False}
    with engine.leaving_no_trace(), engine.taping(False, grad_enabled=True, **quiet):
        again = Interpreter({leaf: _stand_in(leaf, leaf in wanted) for leaf in leaves})
        again.run(nodes, symbolic=not has_data)
    copies = {node: again.values[node].node for node in nodes}
    run = Run(
        nodes=list(copies.values()),
        outputs=[copies[node] for node in outputs],
        names={copies[node]: name for node, name in names.items()},
        paths=paths,
        values={copies[node]: again.values[node] for node in nodes},
        parameters={copies[node] for node, x in leaves.items() if isinstance(x, Parameter)},
        originals={copies[node]: x for node, x in leaves.items() if x is not None},
        steps=[Step("forward", new) for new in copies.values() if not isinstance(new, Leaf)],
        is_replay=True,
    )
    for node, copy in copies.items():
        run.twins[node] = copy
    find_aliases(run, with_variables=False)
    run.read_labels()
    return run, copies


def _stand_in(leaf: Leaf, was_wanted: bool) -> Tensor:
    x = leaf.tensor
    if x is None or x.is_symbolic or x.spec != leaf.spec:
        return Input.like(leaf.spec, requires_grad=was_wanted)
    return engine.snapshot(x).requires_grad_(x.requires_grad)


def is_loss(x: Any) -> bool:
    return isinstance(x, Tensor) and x.requires_grad and x.spec.numel == 1 and x.dtype.kind == "f"


def _add_backward(run: Run) -> None:
    root = run.outputs[0]
    loss = run.values[root]
    if loss.is_symbolic or not is_loss(loss):
        return
    handoffs: list[Handoff] = []
    with engine.leaving_no_trace(), using(tape=None, observers=(), recorder=None):
        run.grads = walk([engine.seed(loss)], set(run.nodes), watch=handoffs.append)
    run.passes = [only := Pass({root: run.grads[root]}, grads=run.grads)]
    run.steps.append(Step("backward", root, within=only))
    run.steps += [Step("backward", h.node, h, within=only) for h in handoffs]


class _Check:
    """Holds a replay against the real graph. `copies` leads from that graph's nodes to its own."""

    def __init__(self, run: Run, copies: dict[Node, Node], target: Tensor) -> None:
        self.run, self.copies, self.target = run, copies, target

    def notes(self) -> list[str]:
        if len(self.copies) == 1:
            return [
                "This tensor has no history: only ops that need a gradient are recorded. To see "
                "them all, pass the function and its inputs, as in md.draw(fn, x) or "
                "md.step(fn, x)."
            ]
        uses = [
            (x, n) for n in self.copies for x in n.inputs if isinstance(x, Leaf) and not n.is_copy
        ]
        if gone := [x for x, _ in uses if x.tensor is None or x.tensor.spec != x.spec]:
            return [
                f"Shapes only: the data of {self._listed(gone)} is gone. A batch is kept only for "
                "the latest backward pass, or while you hold it in a variable."
            ]
        if self.run.is_symbolic:
            return []
        found = list(self._values(uses))
        found += self._gradients(is_explained=bool(found))
        self.run.is_doubtful = bool(found)
        found += self._first_nan()
        return [" ".join([*found, _ADVICE])] if found else []

    def _values(self, uses: list[tuple[Leaf, Node]]) -> Iterator[str]:
        # A layer in train mode has updated its running statistics, and a replay does not use them.
        read = [(x, n) for x, n in uses if x.tensor is not None and not _is_statistic(x, n)]
        if edited := [
            x for x, n in read if x.tensor is not None and engine.edited_after(x.tensor, n.order)
        ]:
            yield (
                f"{self._listed(edited)} changed after this was computed. These are the numbers "
                "that the current values give."
            )
            return
        for node, x in sorted(self._reachable(), key=lambda pair: pair[0].order):
            if _differ(self.run.values[self.copies[node]], x):
                site = engine.edited_after(x, node.order)
                cause = "something on the way was changed where autodiff does not see it"
                cause = f"it was edited at {source.locate(site)}" if site else cause
                yield f"The {self._listed([node])} of this replay is not the real one: {cause}."
                return

    def _reachable(self) -> Iterator[tuple[Node, Tensor]]:
        """The real results that are still held: by a variable, or for a gradient rule."""
        held = [self.target, *(x for _, x in source.variables())]
        held += [x for node in self.copies if type(node.saved) is list for x in node.saved]
        for x in {id(x): x for x in held if isinstance(x, Tensor) and not x.is_symbolic}.values():
            if (node := engine.history_of(x)) and node in self.copies and not _is_stale(x):
                yield node, x

    def _gradients(self, is_explained: bool) -> Iterator[str]:
        run = self.run
        hooked = [node for node, copy in self.copies.items() if node.hooks and copy in run.grads]
        if hooked:
            yield f"A replay runs no hooks, so it misses the one on {self._listed(hooked)}."
        unlike = []
        for node, copy in self.copies.items():
            x = node.retained() if node.retained else None
            real = None if x is None else engine.grad_of(x)
            if real is not None and copy in run.grads and _differ(run.grads[copy], real):
                run.untrue[copy] = engine.snapshot(real)
                unlike.append(node)
        if unlike:
            yield f"The real .grad of {self._listed(unlike)} differs from the gradient here."
        if unlike and not (hooked or is_explained):
            yield "It may be from another pass, be the sum of several, or have been clipped."

    def _first_nan(self) -> Iterator[str]:
        given = ((n, self.run.values[c]) for n, c in self.copies.items() if isinstance(n, Leaf))
        if spoilt := [n for n, x in given if x.dtype.kind in "fc" and np.isnan(array_of(x)).any()]:
            yield f"The NaN in {self._listed(spoilt)} came from before what a replay can see."

    def _listed(self, nodes: Iterable[Node]) -> str:
        texts = list(dict.fromkeys(self.run.names[self.copies[node]].text for node in nodes))
        return ", ".join(texts[:3]) + (f" and {len(texts) - 3} more" if len(texts) > 3 else "")


def _is_stale(x: Tensor) -> bool:
    """A view whose base has been edited since still has its old node, until it is next used."""
    return engine.origin_of(x) is not None and bool(engine.edited_after(x, engine.made_at(x)))


def _differ(replayed: Tensor, real: Tensor) -> bool:
    return replayed.spec != real.spec or not agree(array_of(replayed), array_of(real), _ROUNDING)


def _is_statistic(leaf: Leaf, reader: Node) -> bool:
    is_learned = isinstance(leaf.tensor, Parameter)
    return reader.attrs.get("training") is True and reader.inputs[0] is not leaf and not is_learned
