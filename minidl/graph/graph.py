"""Graph: a program held as data. It is an ordered list of nodes, and running it is a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minidl.core.apply import as_operands
from minidl.core.errors import ArgumentError, did_you_mean
from minidl.core.late import Mode
from minidl.core.node import Leaf, Node, Update, ancestors
from minidl.core.state import state
from minidl.core.tensor import Tensor, refresh
from minidl.graph.arguments import bind_arguments
from minidl.graph.input import Input
from minidl.graph.naming import Unique, name_nodes, outermost_modules, variable_names
from minidl.graph.run import Run, unknown_names
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.ops.inplace import update_state


class Graph(Module):
    """The ops that lead from some Inputs to some outputs, as a Module that can be run and trained.

    inputs   a Leaf for each argument, in the order declared
    leaves   a Leaf for each parameter, buffer and constant, which is read afresh on every run
    nodes    the op nodes, in running order
    outputs  the nodes whose values are returned
    updates  (buffer, node) pairs: state that each run stores
    pins     the train or eval modes that Python code branched on while the graph was built
    """

    def __init__(
        self,
        inputs: Tensor | Sequence[Tensor],
        outputs: Tensor | Sequence[Tensor],
        *,
        _traced: Traced | None = None,
    ) -> None:
        super().__init__()
        self.returns_tuple = not isinstance(outputs, Tensor)
        declared, results = _tensors(inputs, "input"), _tensors(outputs, "output")
        if not all(isinstance(x, Input) for x in declared):
            raise ArgumentError("A Graph's inputs must be made with md.Input. Or use md.trace.")
        if len(set(map(id, declared))) < len(declared):
            raise ArgumentError("The same Input is listed twice. Make one for each argument.")
        traced = _traced or Traced()
        arguments, ends = [x.node for x in declared], [x.node for x in results]
        originals, updates = _gather([*arguments, *ends], traced)
        self._adopt(originals, traced.module)
        names = name_nodes(originals, strict=_traced is None)
        for node in originals:
            if isinstance(node, Leaf) and isinstance(node.tensor, Input) and node not in arguments:
                raise ArgumentError(
                    f"An output needs the Input {names[node].text!r}, which is not one of this "
                    "graph's inputs. Add it to the first argument."
                )
        copies = _copy(originals, updates)
        for node, twin in copies.items():
            twin.name = names[node].text
        self.inputs: list[Node] = [copies[node] for node in arguments]
        self.outputs: list[Node] = [copies[node] for node in ends]
        self.nodes = [node for node in copies.values() if not isinstance(node, Leaf)]
        self.leaves = [n for n in copies.values() if isinstance(n, Leaf) and n not in self.inputs]
        latest = {id(buffer): Update(buffer, copies[node]) for buffer, node in updates}
        self.updates = list(latest.values())
        self.pins = traced.pins | {
            m: v for n in originals if n.layer for m, v in n.layer.pins.items()
        }
        self._adopt_loose_parameters()

    def _adopt(self, nodes: list[Node], model: Module | None) -> None:
        """Share the layers that made the nodes. A traced model's keep their state_dict keys."""
        if model is not None:
            self._parameters.update(model._parameters)
            self._buffers.update(model._buffers)
            self._modules.update(model._modules)
            self._mode = model._mode
        unique, variables = Unique(self._member_names()), variable_names()
        held = set(self.modules())
        for module in outermost_modules(nodes):
            if module is not model and module not in held:
                name = variables.get(id(module)) or type(module).__name__.lower()
                self._modules[unique(name)] = module

    def _adopt_loose_parameters(self) -> None:
        held, unique = set(map(id, self.parameters())), Unique(self._member_names())
        for leaf in self.leaves:
            if isinstance(leaf.tensor, Parameter) and id(leaf.tensor) not in held:
                self._parameters[unique(str(leaf.name).replace(".", "_"))] = leaf.tensor

    def _member_names(self) -> list[str]:
        return [*self._parameters, *self._buffers, *self._modules]

    def forward(self, *args: Any, **keywords: Any) -> Any:
        return self.run(args, keywords)

    def run(
        self,
        args: Sequence[Any],
        keywords: dict[str, Any] | None = None,
        visit: Callable[[Run, Node], object] | None = None,
    ) -> Any:
        """Run the nodes in order. A `visit` stands in for each, and must `give` it a value."""
        self._check_modes()
        run = Run()
        given = bind_arguments(self.inputs, args, keywords or {}, run)
        symbolic = any(x.is_symbolic for x in given) or bool(state.tape and state.tape.symbolic)
        for leaf in self.leaves:
            run.values[leaf] = leaf.tensor  # type: ignore[assignment]
        for node in self.nodes:
            if visit is None:
                run.repeat(node, symbolic=symbolic)
            else:
                visit(run, node)
        results = [run.values[node] for node in self.outputs]
        for buffer, node in self.updates:
            update_state(buffer, run.values[node], results[0])
        return tuple(results) if self.returns_tuple else results[0]

    def _check_modes(self) -> None:
        for mode, built_in in self.pins.items():
            if bool(mode) != built_in:
                then, now = ("train", "eval") if built_in else ("eval", "train")
                raise ArgumentError(
                    f"This graph was built in {then} mode by code that read self.training, so it "
                    f"holds only that branch and cannot run in {now} mode. Build it again."
                )

    def __getitem__(self, name: str) -> Node:
        nodes = {str(node.name): node for node in (*self.inputs, *self.leaves, *self.nodes)}
        if name not in nodes:
            raise KeyError(f"This graph has no node named {name!r}.{did_you_mean(name, nodes)}")
        return nodes[name]


class Traced:
    """What `trace` saw besides the outputs."""

    def __init__(self, module: Module | None = None) -> None:
        self.module = module
        self.nodes: list[Node] = []
        self.updates: list[Update] = []
        self.pins: dict[Mode, bool] = {}


def _tensors(values: Any, role: str) -> list[Tensor]:
    listed = list(values) if isinstance(values, list | tuple) else [values]
    for value in listed:
        if not isinstance(value, Tensor):
            as_operands([value])  # says so if it is PyTorch's
            raise ArgumentError(f"A Graph's {role}s must be tensors, not {type(value).__name__}.")
        refresh(value)
    if role == "output" and not listed:
        raise ArgumentError("A Graph needs at least one output.")
    return listed


def _gather(roots: list[Node], traced: Traced) -> tuple[list[Node], list[Update]]:
    """All that the roots need: their ancestors, state updates, and the sources of their sizes."""
    sources: dict[str, Node] = {}
    for node in reversed(traced.nodes):
        sources |= dict.fromkeys(unknown_names(node.shape), node)
    given = {name for node in roots if isinstance(node, Leaf) for name in unknown_names(node.shape)}
    updates = [*traced.updates, *(update for node in traced.nodes for update in node.updates)]
    while True:
        nodes = ancestors([*roots, *(update.node for update in updates)])
        known = set(nodes)
        updates = list(
            {u.node: u for u in [*updates, *(u for n in nodes for u in n.updates)]}.values()
        )
        mentioned = (unknown_names(tuple(n.attrs.values())) for n in nodes if n.is_late)
        sized = [sources[name] for name in set().union(*mentioned) - given if name in sources]
        missing = [node for node in (*sized, *(u.node for u in updates)) if node not in known]
        if not missing:
            return nodes, sorted(updates, key=lambda update: update.node.order)
        roots = [*roots, *missing]


def _copy(nodes: Iterable[Node], updates: list[Update]) -> dict[Node, Node]:
    """The graph's own nodes: free of saved values, and named without touching another graph's.

    Buffers are only written when a run ends, so a read after an update takes the update's node.
    """
    written = {update.node: update.buffer for update in updates}
    copies: dict[Node, Node] = {}
    current: dict[int, Node] = {}  # by id of the buffer

    def source(x: Any) -> Any:
        if isinstance(x, Leaf) and id(x.tensor) in current:
            return current[id(x.tensor)]
        return copies[x] if isinstance(x, Node) else x

    for node in nodes:
        copies[node] = node.twin(tuple(map(source, node.inputs)))
        if node in written:
            current[id(written[node])] = copies[node]
    return copies
