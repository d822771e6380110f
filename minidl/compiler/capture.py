"""Capturing a call: run the function once without data, and keep its graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minidl import engine
from minidl.compiler.graphs import Constant, altered
from minidl.compiler.guards.values import own_attributes
from minidl.compiler.results import Place, View, take_apart, views_among
from minidl.core.errors import ArgumentError
from minidl.core.features.convert import to_array
from minidl.core.features.nested import leaves_of, map_leaves
from minidl.core.features.runtime_attributes import Mode
from minidl.engine import Leaf, Node, Tape, Tensor, array_of, dt, state, using, wrap
from minidl.graph.graph import Graph, Traced
from minidl.graph.input import Input
from minidl.graph.naming import Unique
from minidl.graph.trace import argument_names, call_on_inputs
from minidl.nn.module import Module

Caller: TypeAlias = Callable[[Sequence[Any], dict[str, Any]], Any]


class FromArray(Tensor):
    """An argument that was given as a NumPy array."""


class Capture(NamedTuple):
    graph: Graph
    tensors: list[Tensor]  # the arguments, one for each input of the graph
    wants: list[bool]  # their `requires_grad`, which the function may have switched for itself
    result: Any  # what the function returned, with a Place for each tensor
    views: list[View]  # those of the tensors that share their memory
    modes: list[Mode]  # the train-or-eval switches that it depends on


def arrays_as_tensors(fn: Any, arguments: Any) -> Any:
    """As in eager code, a float array takes the dtype of the tensors that it is going to meet."""
    found = leaves_of(arguments)
    found += Module.parameters(fn) if isinstance(fn, Module) else []
    floats = [x.dtype for x in found if isinstance(x, Tensor) and x.dtype in dt.FLOATS]

    dtype = floats[0] if floats else dt.float32

    def convert(x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        return wrap(to_array(x, dtype if x.dtype.kind == "f" else None), kind=FromArray)

    return map_leaves(convert, arguments)


def capture(
    fn: Callable[..., Any],
    args: Sequence[Any],
    keywords: dict[str, Any],
    call: Caller | None = None,
) -> Capture:
    """Trace `fn` on Inputs like the tensors among its arguments. Nothing is computed.

    `call(args, keywords)`, if it is given, stands in for calling `fn` itself.
    """
    unique, count = Unique(), len(args)
    names = map(unique, [*argument_names(fn, args), *keywords])
    named = dict(zip(names, [*args, *keywords.values()], strict=True))

    def run(**given: Any) -> Any:  # by name, since that is what the Inputs are called after
        values = list(given.values())
        own = dict(zip(keywords, values[count:], strict=True))
        return call(values[:count], own) if call else fn(*values[:count], **own)

    block = engine.leaving_no_trace()
    with block, using(grad_enabled=(grad_enabled := state.grad_enabled)):
        tensors, inputs, returned, tape, pins = call_on_inputs(run, (), named, [], True)
        # Each edit that the tape recorded counts as one change.
        has_effect = len(block.afterwards) > len(tape.updates) or state.grad_enabled != grad_enabled
    if has_effect:
        raise ArgumentError(
            "This function seeds a generator, switches gradients, sets a .grad or replaces a "
            "tensor's .data. Only ops are compiled, so that would happen once and never again."
        )
    outputs, result = take_apart(returned)
    _check_outputs(outputs, tape)
    views = views_among(outputs, inputs, tape.started) if call else []  # md.fuse has no views
    # A Graph leaves its modes open. Fix them, or backward could run in another than forward.
    pins |= tape.fix_modes()
    ends = _seal(tape, outputs, inputs, tensors)
    model = fn if isinstance(fn, Module) else None
    traced = Traced(model, tape.nodes, tape.updates, {}, keeps_unused=True)
    graph = Graph(inputs, ends[0] if isinstance(result, Place) else ends, _traced=traced)
    wants = [x.requires_grad for x in inputs]
    return Capture(_reading_new_state(graph), tensors, wants, result, views, list(pins))


def _check_outputs(outputs: list[Tensor], tape: Tape) -> None:
    """The tensors that a call makes have nothing but their numbers and their history."""
    for x in outputs:
        if engine.made_at(x) > tape.started:
            if x.requires_grad and x.is_leaf:
                raise ArgumentError("The function returns a weight that it has made.")
            if any(name[0] != "_" and name != "name" for name in own_attributes(x)):
                raise ArgumentError("The function sets an attribute of a tensor that it returns.")


def _seal(
    tape: Tape, outputs: list[Tensor], inputs: list[Tensor], tensors: list[Tensor]
) -> list[Tensor]:
    """Make a leaf of everything that was computed before the trace, and return the outputs.

    A tensor that the function closes over is read afresh on each call, and its history is not
    ours to repeat. One that the function made from Python numbers is a constant. One from a graph
    that is being built around this call has no data to read, so it joins the `inputs`.
    """
    earlier = tape.captured | {x.node: x for x in outputs if x.node.order < tape.started}
    leaves = {x.node: x.node for x in inputs}

    def sealed(node: Any) -> Any:
        if not isinstance(node, Node) or not (isinstance(node, Leaf) or node in earlier):
            return node
        if node not in leaves:
            x: Any = node.tensor if isinstance(node, Leaf) else earlier[node]
            if x is None or x.is_symbolic:
                tensors.append(engine.tensor_for(node))
                inputs.append(x := Input.like(node.spec, None, tensors[-1].requires_grad))
            elif engine.made_at(x) > tape.started and not x.requires_grad:
                x = wrap(array_of(x).copy(), x.spec, engine.lod_of(x), kind=Constant)
            leaves[node] = x.node if isinstance(x, Input) else Leaf(x)
        return leaves[node]

    tape.rewire(sealed)
    return [engine.tensor_for(sealed(x.node)) for x in outputs]


def _reading_new_state(graph: Graph) -> Graph:
    """A function that returns a buffer which it has edited returns the new values."""
    stored = {id(buffer): node for buffer, node in graph.updates}
    ends = [stored.get(id(x.tensor), x) if isinstance(x, Leaf) else x for x in graph.outputs]
    return altered(graph, graph.nodes, ends)
