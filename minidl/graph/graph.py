"""Graph: a program held as data. It is an ordered list of nodes, and running it is a loop."""

from __future__ import annotations

import copy
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from minidl import engine
from minidl.core.errors import ArgumentError, MinidlError, did_you_mean
from minidl.core.features.random import default_generator
from minidl.core.features.runtime_attributes import Mode
from minidl.engine import Leaf, Node, Tensor, Update, state
from minidl.graph import building, freezing, members
from minidl.graph.arguments import bind_arguments
from minidl.graph.building import Traced
from minidl.graph.gradient import backward_program
from minidl.graph.interpreter import Interpreter
from minidl.graph.naming import layer_paths
from minidl.graph.printing import program
from minidl.graph.summary import Summary, summarize
from minidl.nn.module import Module

__all__ = ["Graph", "Traced"]


class UnknownNameError(MinidlError, KeyError, ValueError):
    __str__ = Exception.__str__  # KeyError would show the sentence in quotes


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
        self, inputs: Tensor | Sequence[Tensor], outputs: Any, *, _traced: Traced | None = None
    ) -> None:
        super().__init__()
        traced, declared = _traced or Traced(), building.checked_inputs(inputs)
        results, self.layout = building.flattened(outputs)
        if not results:
            raise ArgumentError("A Graph needs at least one output. Is a `return` missing?")
        arguments, ends = [x.node for x in declared], [x.node for x in results]
        originals, updates = building.gather(arguments, ends, traced)
        self._paths = (
            layer_paths(originals, numbered=True) if traced.paths is None else traced.paths
        )
        names = building.name_all(originals, self._paths, _traced)
        leaves = [node for node in originals[len(arguments) :] if isinstance(node, Leaf)]
        building.check_leaves(leaves, names)

        copies = building.copy_nodes(originals, updates, names)
        self.inputs: list[Node] = [copies[node] for node in arguments]
        self.leaves: list[Leaf] = [new for leaf in leaves if isinstance(new := copies[leaf], Leaf)]
        self.nodes: list[Node] = [node for node in copies.values() if not isinstance(node, Leaf)]
        self.outputs: list[Node] = [copies[node] for node in ends]
        latest = {id(buffer): Update(buffer, copies[node]) for buffer, node in updates}
        self.updates: list[Update] = list(latest.values())
        self.pins: dict[Mode, bool] = dict(traced.pins)
        for pins in {id(n.layer.pins): n.layer.pins for n in self.nodes if n.layer}.values():
            self.pins |= pins

        examples = traced.examples or [()] * len(declared)  # so that `wrt=` knows them again
        self._examples = [
            [weakref.ref(x) for x in (own, *others)]
            for own, others in zip(declared, examples, strict=True)
        ]
        self._nested = {names[n]: at for n in originals if (at := freezing.copied_from.get(n))}
        self._tell_nested_graphs()
        self._indexed: building.Index | None = None
        members.adopt_layers(self, originals, traced.module)
        members.adopt_tensors(self, self.leaves, self.updates)
        self._homes = members.homes([traced.module or self, *self.modules()], self.leaves)

    def _tell_nested_graphs(self) -> None:
        vars(self).setdefault("_nested_in", weakref.WeakSet())
        for inner in {graph for graph, _ in self._nested.values()}:
            vars(inner).setdefault("_nested_in", weakref.WeakSet()).add(self)

    @property
    def _index(self) -> building.Index:
        """A rewrite replaces the graph's lists and never edits them, so that is easy to notice."""
        lists = self.inputs, self.leaves, self.nodes, self.outputs, self.updates
        if self._indexed is None or not all(map(operator.is_, lists, self._indexed.made_from)):
            self._indexed = building.index(*lists)
        return self._indexed

    # Running.

    def forward(self, /, *args: Any, **keywords: Any) -> Any:
        return self.run(args, keywords)

    def run(
        self,
        args: Sequence[Any],
        keywords: dict[str, Any] | None = None,
        visit: Callable[[Interpreter, Node], object] | None = None,
    ) -> Any:
        """Run the nodes in order. A `visit` stands in for each, and must `give` it a value."""
        self.check_ready()
        run = Interpreter()
        given = bind_arguments(self.inputs, args, keywords or {}, run)
        if state.tape is None and any(x.is_symbolic for x in given):
            # Record everything, or a node that reads only buffers would become a constant.
            with engine.taping():
                return self.run(given, None, visit)
        symbolic = any(x.is_symbolic for x in given) or engine.is_tracing()
        unchecked = tuple(run.postponed)  # sizes of symbolic arguments that must prove to fit
        self._give_leaves(run, symbolic)
        step = visit or (self._nest if symbolic else None)
        run.run(
            self.nodes,
            step and partial(step, run),
            last_uses=None if step else self._index.last_uses,
        )
        return self.pack(self._finish(run, symbolic, unchecked))

    def _give_leaves(self, run: Interpreter, symbolic: bool) -> None:
        changing = set() if symbolic else {id(update.buffer) for update in self.updates}
        for leaf in self.leaves:
            x = leaf.tensor
            assert x is not None  # a graph's leaf holds on to its tensor
            if id(x) in changing:  # backward must see the values that forward saw
                x = x.clone() if x.requires_grad else engine.snapshot(x)
                x.name = leaf.name
            run.values[leaf] = x

    def _nest(self, run: Interpreter, node: Node) -> None:
        made = run.repeat(node, symbolic=True).node
        if made.op is node.op:
            freezing.copied_from[made] = self, str(node.name)
        if node.gradient_of in run.values:
            engine.annotate(made, gradient_of=run.values[node.gradient_of].node)

    def _finish(self, run: Interpreter, symbolic: bool, unchecked: tuple[Any, ...]) -> list[Tensor]:
        """Store the state, and return the outputs' values."""
        changing = {id(buffer): node for buffer, node in self.updates}
        results = []
        for node in self.outputs:
            value = run.values[node]
            # An outer graph finds our updates and checks on the outputs, so each is a new node.
            if isinstance(node, Leaf) and (changing or unchecked):
                value = run.values[changing.get(id(node.tensor), node)].clone()
            if unchecked:
                engine.require_equal(value.node, unchecked)
            results.append(value)
        for buffer, node in self.updates:
            for alongside in results if symbolic else results[:1]:
                engine.update_state(buffer, run.values[node], alongside)
        return results

    def pack(self, values: Sequence[Any]) -> Any:
        """The outputs' values in the form that they were declared in: alone, or in a tuple."""
        return building.pack(self.layout, values)

    def check_ready(self) -> None:
        """Raise if something that the nodes took for granted is no longer so."""
        for mode, built_in in self.pins.items():
            if bool(mode) != built_in:
                then, now = ("train", "eval") if built_in else ("eval", "train")
                raise ArgumentError(
                    f"This graph was built in {then} mode by code that read self.training, so it "
                    f"holds only that branch and cannot run in {now} mode. Build it again."
                )
        self._check_tensors()

    def _check_tensors(self) -> None:
        for leaf in self.leaves:
            if leaf.tensor is not None and leaf.tensor.spec != leaf.spec:
                raise ArgumentError(
                    f"{leaf.name} was {leaf.spec} when this graph was built, and is now "
                    f"{leaf.tensor.spec}. Build it again."
                )
        for table, name, tensor in self._homes:
            if table.get(name) is not tensor:
                raise ArgumentError(
                    f"A layer's {name!r} has been replaced, and this graph still reads the old "
                    "one. Build it again, or write new values into the old one with .copy_()."
                )

    # Finding things.

    def __getitem__(self, name: str) -> Node:
        """The node with this name."""
        if name not in self:
            known = [*self._index.by_name, *(path for path, _ in self._layers())]
            hint = did_you_mean(str(name), known) or f" It has {', '.join(known[:12])}."
            if name in known:
                hint = f" {name!r} is a layer."
            raise UnknownNameError(f"This graph has no node named {name!r}.{hint}")
        return self._index.by_name[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._index.by_name

    __iter__ = None  # or Python would try graph[0], graph[1], ... Use graph.nodes.

    def _layers(self) -> Iterator[tuple[str, Module]]:
        """Every layer, by the path that pictures show and by the one in the state_dict."""
        shown = ((path, module) for module, path in self._paths.items())
        return (pair for pair in (*self.named_modules(remove_duplicate=False), *shown) if pair[0])

    # Learning.

    def freeze(self, *names: str) -> Self:
        """Keep the parameters of these layers or nodes still. Gradients still pass through them.

        With no names, all of them. A shared parameter is frozen for whatever else holds it too.
        """
        freezing.freeze(self, names, True)
        return self

    def unfreeze(self, *names: str) -> Self:
        """Let the parameters of these layers or nodes learn again. With no names, all of them."""
        freezing.freeze(self, names, False)
        return self

    def stop_gradient(self, *names: str) -> Self:
        """Let these layers or nodes learn, but send no gradient upstream from them."""
        freezing.stop_gradient(self, names)
        return self

    def gradient(self, wrt: Any = None) -> Graph:
        """The backward program: a Graph with the same inputs, which returns a tuple of gradients.

        They are for the trainable parameters, in the order of `parameters()`, or else for the
        Inputs and parameters in `wrt`, each given as itself or by name.
        """
        inputs, gradients, traced = backward_program(self, wrt)
        return Graph(inputs, gradients, _traced=traced)

    # Showing and copying.

    def summary(self, /, **sizes: int) -> Summary:
        """Shapes, parameters, FLOPs and bytes. `summary(batch=32)` fills in an unknown size."""
        return summarize(self, sizes)

    def __repr__(self) -> str:
        return program(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        new = memo[id(self)] = object.__new__(type(self))
        memo[id(default_generator)] = default_generator
        for node in (*self.inputs, *self.leaves, *self.nodes):  # alone, deepcopy would recurse
            if id(node) not in memo:
                memo[id(node)] = building.deep_copy(node, memo)
        vars(new).update(copy.deepcopy(self._own_attributes(), memo))
        new._tell_nested_graphs()
        return new

    def __copy__(self) -> Self:
        new = object.__new__(type(self))
        vars(new).update(self._own_attributes(), _nested={}, _nested_in=weakref.WeakSet())
        return new

    def _own_attributes(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "_nested_in"} | {"_indexed": None}

    def __reduce__(self) -> Any:
        raise ArgumentError("A Graph cannot be pickled. Use md.save, or copy.deepcopy.")
