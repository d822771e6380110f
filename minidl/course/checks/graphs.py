"""The checks of lesson 2: programs as graphs."""

import graphlib
from functools import partial
from typing import Any

import numpy as np

from minidl.core.features.sizes import Unknown
from minidl.course.differences import shown
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like, require, written
from minidl.engine import Array, Node, Tensor
from minidl.graph import Graph, Input, trace
from minidl.ops.creation import tensor

Parents = dict[str, list[str]]


@exercise("error-graph")
def _(graph: Any) -> None:
    """You built it once, with no data, and it runs on vectors of any length."""
    kind = type(graph).__name__
    require(isinstance(graph, Graph), f"This is a {kind}. Make it with `md.Graph(inputs, result)`.")
    require(len(graph.inputs) == 2, f"It needs two Inputs, and it has {len(graph.inputs)}.")
    for node in graph.inputs:
        require(len(node.shape) == 1, f"{node.name} is {node.shape}, but a vector has one axis.")
        require(
            isinstance(node.shape[0], Unknown),
            f"{node.name} only takes vectors of length {node.shape[0]}. Write a name in place of "
            "the size. `.mean()` and `x.shape[0]` work without knowing it, though `len(x)` cannot.",
        )
    require(len(graph.outputs) == 1, "The graph should have one output: the error.")

    def error(guess: Tensor, truth: Tensor) -> Any:
        result = graph(guess, truth)
        return result if isinstance(result, Tensor) else result[0]

    pairs = [([1.0, 5], [2.0, 2]), ([0.0, 1, 2, 3], [2.0, 1, 0, 4]), ([4.0], [1.0])]
    unsquared = "The differences are not squared."
    expect_like(
        error,
        lambda guess, truth: ((guess - truth) ** 2).mean(),
        inputs=[tuple(map(tensor, pair)) for pair in pairs],
        mistakes=[
            (lambda a, b: ((a - b) ** 2).sum(), "That is the sum. A mean divides it by the count."),
            (lambda a, b: (a - b) ** 2, "Those are the squares. Now take their mean."),
            (lambda a, b: (a - b).mean() ** 2, "Square each difference first, then take the mean."),
            (lambda a, b: (a - b).mean(), unsquared),
            (lambda a, b: (b - a).mean(), unsquared),
            (lambda a, b: (a - b).abs().mean(), unsquared),
        ],
    )


def _can_run(running_order: Answer, parents: Parents) -> bool:
    needs = {name: list(names) for name, names in parents.items()}  # an answer may use it up
    order = written(running_order(parents))
    said = f"You gave {shown(order)}"
    require(isinstance(order, list | tuple), f"{said}, which is not a list of names.")
    for name in order:
        require(name in list(needs), f"{said}, but {name!r} is not the name of a node.")
    for name in needs:
        require(name in order, f"{said}, but {name!r} is missing.")
        require(order.count(name) == 1, f"{said}, but {name!r} is there more than once.")
    for name in needs:
        for parent in needs[name]:
            is_ready = order.index(parent) < order.index(name)
            require(is_ready, f"{said}, but {name!r} comes before its parent {parent!r}.")
    return True


def _by_level(parents: Parents) -> list[str]:
    return list(graphlib.TopologicalSorter(parents).static_order())


def _in_passes(parents: Parents, passes: int = 9, enough: Answer = all) -> list[str]:
    order: list[str] = []
    for name in list(parents) * passes:
        if name not in order and (not parents[name] or enough(p in order for p in parents[name])):
            order.append(name)
    return order


@exercise("topological-order")
def _(running_order: Answer) -> None:
    """Every node comes after its parents, however the graph was jumbled."""
    backwards = "Your order is backwards: every node comes before its parents."
    expect_like(
        running_order,
        _by_level,
        by=_can_run,
        inputs=[
            {"toast": ["bread"], "bread": []},
            {"end": ["left", "right"], "left": ["start"], "right": ["start"], "start": []},
            {"a": ["b"], "b": ["c"], "c": ["d"], "d": ["e"], "e": []},
            {"sum": ["x", "slow"], "x": [], "slow": ["step"], "step": ["x"], "last": ["sum"]},
            {"square": ["x", "x"], "x": []},
            {"tea": ["water"], "toast": ["bread"], "water": [], "bread": [], "plate": []},
        ],
        mistakes=[
            (
                lambda parents: sorted(parents, key=lambda name: len(parents[name])),
                "What counts is not how many parents a node has, but whether they have all run.",
            ),
            (
                partial(_in_passes, passes=1),
                "One pass is not enough. A node that was not ready may be ready next time round.",
            ),
            (partial(_in_passes, enough=any), "A node must wait for all its parents, not for one."),
            (lambda parents: _by_level(parents)[::-1], backwards),
            (lambda parents: _in_passes(parents)[::-1], backwards),
        ],
    )


def _loop(call: Answer) -> Answer:
    """The exercise's loop. `call(node, values, operands)` is the line that the learner writes."""

    def run(graph: Graph, x: Array, y: Array) -> Any:
        values: dict[Any, Any] = dict(zip(graph.inputs, (x, y), strict=True))
        for node in graph.nodes:
            operands = [values[item] if isinstance(item, Node) else item for item in node.inputs]
            values[node] = call(node, values, operands)
        return values[graph.outputs[0]]

    return run


@exercise("run-a-graph")
def _(run: Answer) -> None:
    """You have written an interpreter: a program that runs programs."""
    programs: list[Answer] = [
        lambda x, y: x - y,
        lambda x, y: (x + y) * (x - y),
        lambda x, y: 1 - x * 2 + y,
        lambda x, y: (x * y).sum(1),
    ]
    inputs = Input((2, 3), name="x"), Input((2, 3), name="y")
    arrays = np.array([[[1, 2, 3], [4, 5, 6]], [[2, 0, 1], [-1, 3, 2]]], np.float32)
    expect_like(
        run,
        _loop(lambda n, values, operands: n.op.kernel(*operands, **n.attrs)),
        inputs=[(trace(program, *inputs), *arrays) for program in programs],
        mistakes=[
            (
                _loop(lambda n, values, operands: n.op.kernel(operands, **n.attrs)),
                "The kernel got your whole list as one argument. A star spreads it out: "
                "`kernel(*operands)`.",
            ),
            (
                _loop(lambda n, values, operands: n.op.kernel(*operands)),
                "The kernel also needs the node's attributes, as `**node.attrs`.",
            ),
            (
                _loop(lambda n, values, operands: n.op.kernel(*operands[::-1], **n.attrs)),
                "Hand the kernel its operands in the order of `node.inputs`.",
            ),
            (
                _loop(lambda n, values, _: n.op.kernel(*(values[i] for i in n.inputs), **n.attrs)),
                "A plain number is not in `values`. Pass it on as it is.",
            ),
            (
                _loop(lambda n, values, _: n.op.kernel(*(values[p] for p in n.parents), **n.attrs)),
                "The plain numbers in `node.inputs` are left out. Pass them on, in their places.",
            ),
        ],
    )
