"""Capturing a call: run the function once without data, and keep its graph and its assumptions."""

import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from minidl.compiler.graphs import Constant, altered, handle
from minidl.compiler.reach import Link, links_from
from minidl.compiler.structure import map_leaves
from minidl.core.errors import ArgumentError, GradientError
from minidl.core.features import dtypes as dt
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.runtime_attributes import Mode, late_parts
from minidl.core.node import Leaf, Node, Scope
from minidl.core.state import Tape, state, using
from minidl.core.tensor import Tensor, refresh
from minidl.graph.graph import Graph, Traced
from minidl.graph.input import Input
from minidl.graph.naming import Unique
from minidl.graph.trace import argument_names, attributes_kept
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
    found: list[Any] = []
    map_leaves(found.append, arguments)
    found += fn.parameters() if isinstance(fn, Module) else []
    floats = [x.dtype for x in found if isinstance(x, Tensor) and x.dtype in dt.FLOATS]

    dtype = floats[0] if floats else dt.float32

    def convert(x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        return Tensor._of(to_array(x, dtype if x.dtype.kind == "f" else None))

    return map_leaves(convert, arguments)


def capture(
    fn: Callable[..., Any],
    args: Sequence[Any],
    keywords: dict[str, Any],
    for_one_call: bool = False,
) -> Capture:
    """Trace `fn` on Inputs like the tensors among its arguments. Nothing is computed."""
    tensors: list[Tensor] = []
    inputs: list[Tensor] = []
    unique = Unique()

    def stand_in(name: str, value: Any) -> Any:
        def replace(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x if for_one_call else _checked_argument(name, x)
            refresh(x)
            tensors.append(x)
            inputs.append(Input.like(x.spec, unique(name), x.requires_grad))
            return inputs[-1]

        return map_leaves(replace, value)

    args, keywords = arrays_as_tensors(fn, (args, keywords))
    args = [stand_in(name, x) for name, x in zip(argument_names(fn, args), args, strict=True)]
    keywords = {name: stand_in(name, x) for name, x in keywords.items()}
    tape, root = Tape(symbolic=True, fixes_modes=True), Scope(None, None)
    roots = [] if for_one_call else [fn, *args, *keywords.values()]
    with ExitStack() as stack:
        for module in _outermost(_modules_among(roots, links_from(roots))):
            stack.enter_context(attributes_kept(module, tape))
        stack.enter_context(_only_ops(tape))
        with using(tape=tape, layer=root, expanding=True, repeating=None, differentiating=None):
            outputs, result = _outputs(fn(*args, **keywords))
    for x, real in zip(inputs, tensors, strict=True):
        x._requires_grad = real.requires_grad  # the function may have switched it on for itself
    _fix_modes(tape, root)
    ends = _seal(tape, outputs, inputs, tensors)
    model = fn if isinstance(fn, Module) else None
    traced = Traced(model, tape.nodes, tape.updates, root.pins, keeps_unused=True)
    graph = Graph(inputs, ends[0] if isinstance(result, Place) else ends, _traced=traced)
    links = links_from(roots)  # again, since the function may have made a layer or a table
    return Capture(_reading_new_state(graph), tensors, result, _modules_among(roots, links), links)


def _modules_among(roots: Sequence[Any], links: Sequence[Link]) -> list[Module]:
    found = [*roots, *(link.value for link in links)]
    return list(dict.fromkeys(x for x in found if isinstance(x, Module)))


def _outermost(modules: Sequence[Module]) -> list[Module]:
    inner = {child for module in modules for child in module.children()}
    return [module for module in modules if module not in inner]


@contextmanager
def _only_ops(tape: Tape) -> Iterator[None]:
    """Undo and refuse any change of state that is not an op: no later call would repeat it."""
    undo: list[Callable[[], object]] = []
    try:
        with using(undo=undo, grad_enabled=state.grad_enabled):
            yield
    finally:
        with using(undo=None):
            for revert in reversed(undo):
                revert()
    if len(undo) > len(tape.updates):  # each edit that the tape recorded logs one entry too
        raise ArgumentError(
            "This function seeds a generator, sets a .grad or replaces a tensor's .data. Only ops "
            "are compiled, so that would happen once and never again. Do it outside the function."
        )


def _checked_argument(name: str, value: Any) -> Any:
    refuse_pytorch(value)
    try:
        hash(value)
    except TypeError:
        raise ArgumentError(
            f"The argument {name} holds a {type(value).__name__}, which could change unnoticed. "
            "Pass tensors and plain values, in tuples, lists, dicts or dataclasses."
        ) from None
    return value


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
            refresh(x)
            places[id(x)] = Place(len(outputs))
            outputs.append(x)
        return places[id(x)]

    result = map_leaves(replace, returned)
    if not outputs:
        raise ArgumentError("The function returns no tensor, so there is nothing to compile.")
    return outputs, result


def _fix_modes(tape: Tape, root: Scope) -> None:
    """A Graph leaves its modes open. Fix them, or backward could run in another than forward."""
    for node in tape.nodes:
        if modes := {name: mode for name, mode in node.attrs.items() if isinstance(mode, Mode)}:
            root.pins.update({mode: mode.training for mode in modes.values()})
            node.attrs = node.attrs | {name: mode.training for name, mode in modes.items()}
            node.is_late = bool(list(late_parts(tuple(node.attrs.values()))))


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
                tensors.append(handle(node))
                inputs.append(x := Input.like(node.spec, None, tensors[-1].requires_grad))
            elif x._born > tape.started and not x.requires_grad:
                x = Constant._of(x._array.copy(), x.spec, x._lod)
            leaves[node] = x.node if isinstance(x, Input) else Leaf(x)
        return leaves[node]

    for node in tape.nodes:
        node.inputs = tuple(map(sealed, node.inputs))
    return [handle(sealed(x.node)) for x in outputs]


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
