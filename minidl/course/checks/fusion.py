"""The checks of lesson 12: accumulations, meta-ops and passes."""

from functools import partial
from typing import Any

import numpy as np

from minidl.compiler import rewrite, runs
from minidl.course.differences import shown
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like, require, written
from minidl.engine import Node, Tensor
from minidl.graph import Graph, trace
from minidl.ops.creation import tensor
from minidl.ops.layers.softmax import log_softmax
from minidl.ops.reduce.accumulation import Accumulation


def _extent(**changes: Any) -> Accumulation:
    parts: dict[str, Any] = {
        "start": (np.inf, -np.inf),
        "update": lambda ends, x: (np.minimum(ends[0], x), np.maximum(ends[1], x)),
        "combine": lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
        "finish": lambda ends: ends[1] - ends[0],
    }
    return Accumulation(**parts | changes)


@exercise("extent-accumulation")
def _(extent: Any) -> None:
    """It gives the same answer however the numbers are cut into blocks."""
    require(isinstance(extent, Accumulation), "Make it with `md.Accumulation(start=..., ...)`.")
    require(extent.finish, "It needs a `finish`, to turn the partial result into one number.")
    lists = [[2.0], [-4.0, -9, -2, -3], [5e6, 7e6, 6e6], [3.0, -1, 4, -5, 9, 2, 6]]
    start = "`start` must lose to every element, both as the lowest and as the highest."
    arrays = "The steps are given whole arrays, so use `np.minimum` and `np.maximum`."
    expect_like(
        extent,
        _extent(),
        by=lambda extent, numbers, block: extent.watch(numbers, block=block).result,
        inputs=[(np.array(numbers), block) for numbers in lists for block in (7, 1, 3)],
        mistakes=[
            *((_extent(start=s), start) for s in [(0.0, 0.0), (np.inf, 0.0), (-np.inf, np.inf)]),
            (_extent(finish=lambda ends: ends[0] - ends[1]), "Subtract the other way round."),
            (
                _extent(combine=lambda a, b: (a[0] + b[0], a[1] + b[1])),
                "`combine` adds the ends. It should keep the lower low and the higher high.",
            ),
            (
                _extent(combine=_extent().update),
                "`combine` is given two partial results, where `update` is given one and a value.",
            ),
            (_extent(update=lambda ends, x: (min(ends[0], x), max(ends[1], x))), arrays),
            (_extent(combine=lambda a, b: (min(a[0], b[0]), max(a[1], b[1]))), arrays),
        ],
    )


@exercise("fused-error")
def _(rms_error: Answer) -> None:
    """One node does it all."""
    vectors = tensor([1.0, 5.0]), tensor([2.0, -2.0])
    expect_like(
        rms_error,
        lambda guess, truth: ((guess - truth) ** 2).mean().sqrt(),
        inputs=[vectors, tuple(map(tensor, np.random.default_rng(0).normal(size=(2, 3, 4))))],
        mistakes=[
            (lambda a, b: ((a - b) ** 2).mean(), "The last step, the root, is missing."),
            (lambda a, b: ((a - b) ** 2).sum().sqrt(), "That uses the sum. We want the mean."),
            (lambda a, b: (a - b).abs().mean(), "The root comes last, after the mean."),
            (lambda a, b: (a - b).mean().abs(), "Square each difference before the mean."),
        ],
    )
    ops = [node.op.name for node in trace(rms_error, *vectors).nodes]
    require(ops == ["fused"], f"The number is right, but it runs {ops}. Put all inside `md.fuse`.")


def _steady(graph: Graph, replacement: Answer, reads: str | None = "softmax") -> Graph:
    """The pass. `replacement(log, its input, new)` is the line that builds the new tensor."""

    def rule(node: Node, new: Answer) -> Any:
        if runs(node, "log") and (reads is None or runs(node.inputs[0], reads)):
            return replacement(node, node.inputs[0], new)
        return None

    return rewrite(graph, rule)


def _shared(x: Tensor) -> Any:
    probabilities = x.softmax(1)
    return probabilities * probabilities.log()


def _after(steady: Answer, graph: Graph, x: Tensor) -> dict[str, Any]:
    result = written(steady(graph))
    require(isinstance(result, Graph), f"Expected a Graph, but got {shown(result)}.")
    ops = sorted(node.op.name for node in result.nodes)
    return {"the new graph's ops": ops, "its result": result(x)}


@exercise("log-softmax-pass")
def _(steady_log_softmax: Answer) -> None:
    """It replaces every log of a softmax, and nothing else."""

    def joined(log: Node, softmax: Node, new: Answer, axis: int | None = None) -> Any:
        return log_softmax(new(softmax.inputs[0]), softmax.attrs["axis"] if axis is None else axis)

    programs: list[Answer] = [
        lambda x: x.softmax(1).log(),
        lambda x: x.softmax(0).log(),
        lambda x: (x * 2).softmax(1).log().exp(),
        lambda x: x.log() + x.sigmoid().log(),
        lambda x: x.softmax(1).sqrt(),
        _shared,
    ]
    wrong_lines: list[tuple[Answer, str]] = [
        *((partial(joined, axis=axis), "Use the softmax's own axis.") for axis in (0, 1)),
        (
            lambda log, softmax, new: log_softmax(new(softmax), softmax.attrs["axis"]),
            "The softmax is still there. `log_softmax` should read the softmax's own input.",
        ),
        (
            lambda log, softmax, new: joined(log, softmax, new, log.attrs["axis"]),
            "A log has no axis. It is among the softmax's attributes.",
        ),
        (
            lambda log, softmax, new: joined(log, softmax, lambda node: node),
            "Ops take tensors, not nodes. `new(node)` gives the tensor for a node.",
        ),
        (
            lambda log, softmax, new: None,
            "Every graph comes back unchanged. Look for a log whose input runs softmax.",
        ),
    ]
    x = tensor([[1.0, 2.0], [3.0, 0.5]])
    expect_like(
        steady_log_softmax,
        partial(_steady, replacement=joined),
        by=_after,
        inputs=[(trace(program, x), x) for program in programs],
        mistakes=[
            *((partial(_steady, replacement=line), hint) for line, hint in wrong_lines),
            (
                partial(_steady, replacement=joined, reads=None),
                "A log may read something other than a softmax. Leave such a log alone.",
            ),
        ],
    )
