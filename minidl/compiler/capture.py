"""Capturing a call: run the function once without data, and keep its graph and its assumptions."""

import enum
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.compiler.graphs import Constant, altered
from minidl.compiler.reach import Link, links_from
from minidl.core.errors import ArgumentError, GradientError
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.nested import leaves_of, map_leaves
from minidl.engine import Leaf, Node, Tape, Tensor, array_of, dt, state, using, wrap
from minidl.graph.graph import Graph, Traced
from minidl.graph.input import Input
from minidl.graph.trace import argument_names, call_on_inputs
from minidl.nn.module import Module

_PLAIN = (Number, str, bytes, type(None), np.generic, np.dtype, enum.Enum)


class Place:
    """Where in the function's result a tensor was: it is the graph's output of this index."""

    def __init__(self, index: int) -> None:
        self.index = index


class Capture(NamedTuple):
    graph: Graph
    tensors: list[Tensor]  # the arguments, one for each input of the graph
    result: Any  # what the function returned, with a Place for each tensor
    modules: list[Module]  # those that the function is, is given, or can reach
    links: list[Link]  # how it reaches them, and its other tensors


def arrays_as_tensors(fn: Any, arguments: Any) -> Any:
    """As in eager code, a float array takes the dtype of the tensors that it is going to meet."""
    found = leaves_of(arguments)
    found += fn.parameters() if isinstance(fn, Module) else []
    floats = [x.dtype for x in found if isinstance(x, Tensor) and x.dtype in dt.FLOATS]

    dtype = floats[0] if floats else dt.float32

    def convert(x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        return wrap(to_array(x, dtype if x.dtype.kind == "f" else None))

    return map_leaves(convert, arguments)


def capture(
    fn: Callable[..., Any],
    args: Sequence[Any],
    keywords: dict[str, Any],
    for_one_call: bool = False,
) -> Capture:
    """Trace `fn` on Inputs like the tensors among its arguments. Nothing is computed."""
    args, keywords = arrays_as_tensors(fn, (args, keywords))
    for name, value in (*zip(argument_names(fn, args), args, strict=True), *keywords.items()):
        for x in () if for_one_call else leaves_of(value):
            _check_argument(name, x)
    plain = map_leaves(lambda x: None if isinstance(x, Tensor) else x, [*args, *keywords.values()])
    roots = [] if for_one_call else [fn, *plain]
    models = _outermost(_modules_among(roots, links_from(roots)))
    block = engine.leaving_no_trace()
    with block, using(grad_enabled=state.grad_enabled):
        tensors, inputs, returned, tape, pins = call_on_inputs(fn, args, keywords, models, True)
        changes = len(block.afterwards)
    outputs, result = _outputs(returned)
    if changes > len(tape.updates):  # each edit that the tape recorded counts as one
        raise ArgumentError(
            "This function seeds a generator, sets a .grad or replaces a tensor's .data. Only ops "
            "are compiled, so that would happen once and never again. Do it outside the function."
        )
    for x, real in zip(inputs, tensors, strict=True):
        engine.want_gradient(
            x, real.requires_grad
        )  # the function may have switched it on for itself
    # A Graph leaves its modes open. Fix them, or backward could run in another than forward.
    pins |= tape.fix_modes()
    ends = _seal(tape, outputs, inputs, tensors)
    model = fn if isinstance(fn, Module) else None
    traced = Traced(model, tape.nodes, tape.updates, pins, keeps_unused=True)
    graph = Graph(inputs, ends[0] if isinstance(result, Place) else ends, _traced=traced)
    links = links_from(roots)  # again, since the function may have made a layer or a table
    return Capture(_reading_new_state(graph), tensors, result, _modules_among(roots, links), links)


def _modules_among(roots: Sequence[Any], links: Sequence[Link]) -> list[Module]:
    found = [*roots, *(link.value for link in links)]
    return list(dict.fromkeys(x for x in found if isinstance(x, Module)))


def _outermost(modules: Sequence[Module]) -> list[Module]:
    inner = {child for module in modules for child in module.children()}
    return [module for module in modules if module not in inner]


def _check_argument(name: str, value: Any) -> None:
    refuse_pytorch(value)
    try:
        hash(value)
    except TypeError:
        raise ArgumentError(
            f"The argument {name} holds a {type(value).__name__}, which could change unnoticed. "
            "Pass tensors and plain values, in tuples, lists, dicts or dataclasses."
        ) from None


def _outputs(returned: Any) -> tuple[list[Tensor], Any]:
    """The distinct tensors in a result, and the result with a Place where each of them was."""
    outputs: list[Tensor] = []
    places: dict[int, Place] = {}

    def replace(x: Any) -> Any:
        if isinstance(x, _PLAIN):
            return x
        if not isinstance(x, Tensor):
            raise ArgumentError(
                f"The function returns a {type(x).__name__}, which a graph cannot compute. Return "
                "tensors and plain values, in tuples, lists, dicts or dataclasses."
            )
        if id(x) not in places:
            places[id(x)] = Place(len(outputs))
            outputs.append(x)
        return places[id(x)]

    result = map_leaves(replace, returned)
    if not outputs:
        raise ArgumentError("The function returns no tensor, so there is nothing to compile.")
    return outputs, result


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
    if state.grad_enabled and any(buffer.requires_grad for buffer, _ in graph.updates):
        raise GradientError(
            "This function edits a weight in place, so its gradient cannot be compiled. Edit the "
            "weight outside the function, or call the function under md.no_grad()."
        )
    ends = [stored.get(id(x.tensor), x) if isinstance(x, Leaf) else x for x in graph.outputs]
    return altered(graph, graph.nodes, ends)
