"""The checks of lesson 2: programs as graphs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.features.sizes import Unknown
from minidl.course.exercises import exercise, expect, require
from minidl.engine import Tensor
from minidl.graph import Graph, Input, trace
from minidl.ops.creation import tensor


@exercise("error-graph")
def _(graph: Any) -> None:
    """You built it once, with no data, and it runs on vectors of any length."""
    require(
        isinstance(graph, Graph),
        f"This is a {type(graph).__name__}. Give the Inputs and the result to md.Graph.",
    )
    require(len(graph.inputs) == 2, f"It needs two Inputs, and it has {len(graph.inputs)}.")
    for node in graph.inputs:
        require(len(node.shape) == 1, f"{node.name} is {node.shape}, but a vector has one axis.")
        require(
            isinstance(node.shape[0], Unknown),
            f"{node.name} only takes vectors of length {node.shape[0]}. Give that size a name.",
        )
    require(len(graph.outputs) == 1, "The graph should have one output: the error.")
    cases = [([1.0, 5], [2.0, 2], 5.0), ([0.0, 1, 2, 3], [2.0, 1, 0, 1], 3.0), ([4.0], [1.0], 9.0)]
    for guess, truth, wanted in cases:
        got = graph(guess, truth)
        got = got if isinstance(got, Tensor) else got[0]
        hint = "Square each difference first, and then take the mean."
        if got.ndim == 0 and np.isclose(got.item(), wanted * len(guess)):
            hint = "That is the sum of the squares. We want their mean."
        expect(got.detach(), wanted, f"For {guess} and {truth}: {hint}")


@exercise("topological-order")
def _(running_order: Callable[..., Any]) -> None:
    """Every node comes after its parents, however the graph was jumbled."""
    cases: list[dict[str, list[str]]] = [
        {"toast": ["bread"], "bread": []},
        {"end": ["left", "right"], "left": ["start"], "right": ["start"], "start": []},
        {"a": ["b"], "b": ["c"], "c": ["d"], "d": ["e"], "e": []},
        {"sum": ["x", "slow"], "x": [], "slow": ["step"], "step": ["x"], "last": ["sum"]},
        {"square": ["x", "x"], "x": []},
        {"tea": ["water"], "toast": ["bread"], "water": [], "bread": [], "plate": []},
    ]
    for parents in cases:
        order = running_order({name: list(needs) for name, needs in parents.items()})
        if not isinstance(order, list | tuple):
            expect(order, "a list of names", "Return the names in a list.")
        said = f"For {parents} you gave {order}."
        for name in order:
            require(name in list(parents), f"{said}\n{name!r} is not the name of a node.")
        for name in parents:
            require(name in order, f"{said}\n{name!r} is missing. Did you stop too soon?")
            require(order.count(name) == 1, f"{said}\n{name!r} is there more than once.")
        for name, needs in parents.items():
            for parent in needs:
                require(
                    order.index(parent) < order.index(name),
                    f"{said}\n{name!r} comes before its parent {parent!r}. "
                    "A node is ready only when all its parents are in the list.",
                )


@exercise("run-a-graph")
def _(run: Callable[..., Any]) -> None:
    """You have written an interpreter: a program that runs programs."""
    cases: list[tuple[Callable[[Tensor, Tensor], Tensor], str]] = [
        (lambda x, y: x - y, "Hand the kernel its operands in the order of node.inputs."),
        (lambda x, y: (x + y) * (x - y), "Store each node's result, for later nodes to read."),
        (
            lambda x, y: 1 - x * 2 + y,
            "node.inputs can hold plain numbers. Pass them on as they are.",
        ),
        (lambda x, y: (x * y).sum(1), "The kernel also needs the node's attributes, node.attrs."),
    ]
    arrays = np.array([[[1, 2, 3], [4, 5, 6]], [[2, 0, 1], [-1, 3, 2]]], np.float32)
    for function, hint in cases:
        graph = trace(function, Input((2, 3), name="x"), Input((2, 3), name="y"))
        try:
            got = run(graph, *(array.copy() for array in arrays))
        except (KeyError, TypeError) as error:
            require(False, f"{graph}\nYour code raised {error!r} on this graph. {hint}")
        expect(got, function(*map(tensor, arrays)), f"{graph}\n{hint}")
