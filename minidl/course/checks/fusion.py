"""The checks of lesson 12: accumulations, meta-ops and passes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.errors import DTypeError
from minidl.course.exercises import exercise, expect, require
from minidl.engine import Tensor
from minidl.graph import Graph, trace
from minidl.ops.creation import tensor
from minidl.ops.reduce.accumulation import Accumulation


@exercise("extent-accumulation")
def _(extent: Any) -> None:
    """It gives the same answer however the numbers are cut into blocks."""
    require(isinstance(extent, Accumulation), "Make it with md.Accumulation(start=..., ...).")
    require(extent.finish, "It needs a `finish`, to turn the partial result into one number.")
    start = "`start` must lose to every element, both as the lowest and as the highest."
    cases = [
        ([3.0, -1, 4, -5, 9, 2, 6], "Carry the lowest and the highest, and subtract in `finish`."),
        ([5e6, 7e6, 6e6], start),
        ([-4.0, -9, -2, -3], start),
        ([2.0], start),
    ]
    join = "`combine` joins two partial results, where `update` takes in one element."
    for numbers, hint in cases:
        for block in (7, 1, 3):
            try:
                got = extent.watch(np.array(numbers), block=block).result
            except (TypeError, ValueError, IndexError) as error:
                require(False, f"It raised: {error}\nEach step gets whole arrays, and {join}")
            advice = hint if hint is start else f"{hint} {join}"
            expect(got, np.ptp(numbers), f"For {numbers} in blocks of {block}: {advice}")


@exercise("fused-error")
def _(rms_error: Callable[..., Any]) -> None:
    """One node does it all."""
    rng = np.random.default_rng(0)
    for shape in [(5,), (3, 4)]:
        guess, truth = rng.normal(size=(2, *shape))
        wanted = np.linalg.norm(guess - truth) / np.sqrt(guess.size)
        hint = "The steps run from left to right: subtract, square, mean, root."
        expect(rms_error(tensor(guess), tensor(truth)), wanted, hint)
    ops = [node.op.name for node in trace(rms_error, tensor(guess), tensor(truth)).nodes]
    require(ops == ["fused"], f"The number is right, but it runs {ops}. Put all inside md.fuse.")


def _shared(x: Tensor) -> Tensor:
    probabilities = x.softmax(1)
    return probabilities * probabilities.log()


# A function, the ops that should be left of it, and the hint if they are not.
_PROGRAMS: list[tuple[Callable[[Tensor], Tensor], str, str]] = [
    (lambda x: x.softmax(1).log(), "log_softmax", "Replace a log whose input is a softmax."),
    (lambda x: x.softmax(0).log(), "log_softmax", "Use the softmax's own axis."),
    (lambda x: (x * 2).softmax(1).log().exp(), "exp log_softmax mul", "Keep the ops around it."),
    (lambda x: x.log() + x.sigmoid().log(), "add log log sigmoid", "Leave other logs alone."),
    (lambda x: x.softmax(1).sqrt(), "softmax sqrt", "Leave a softmax alone if no log reads it."),
    (_shared, "log_softmax mul softmax", "Replace the log even if the softmax has other readers."),
]


@exercise("log-softmax-pass")
def _(steady_log_softmax: Callable[..., Any]) -> None:
    """It replaces every log of a softmax, and nothing else."""
    x = tensor([[1.0, 2.0, 0.5], [3.0, 0.2, 4.0]])
    for program, left, hint in _PROGRAMS:
        graph = trace(program, x)
        hint = f"{hint} The graph was:\n{graph}"
        try:
            result = steady_log_softmax(graph)
        except DTypeError:
            require(False, "Ops take tensors, not nodes. `new(node)` gives the tensor for a node.")
        if not isinstance(result, Graph):
            expect(result, "a Graph", "Return what `rewrite` returns.")
        expect(sorted(node.op.name for node in result.nodes), left.split(), hint)
        expect(result(x), program(x), f"The result has changed. {hint}")
