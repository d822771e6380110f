"""The checks of lesson 1: tensors, strides and broadcasting."""

from collections.abc import Sequence

from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like
from minidl.ops.creation import tensor


def _jumps(index: Sequence[int], strides: Sequence[int]) -> list[int]:
    return [steps * stride for steps, stride in zip(index, strides, strict=True)]


@exercise("place-in-memory")
def _(place: Answer) -> None:
    """That one sum serves every view: transposed, sliced or repeated."""
    expect_like(
        place,
        lambda index, strides: sum(_jumps(index, strides)),
        inputs=[
            ((2, 1), (4, 1)),
            ((3, 1), (1, 4)),
            ((1, 1), (4, 2)),
            ((2, 3), (0, 1)),
            ((1, 2, 3), (12, 4, 1)),
            ((4,), (5,)),
        ],
        mistakes=[
            (lambda i, s: i[0] * s[0] + i[1] * s[1], "Make it work for any number of axes."),
            (lambda i, s: i[0] * s[0] + i[1], "The last stride is not always 1."),
            (_jumps, "Those are the jumps along each axis. Now add them up."),
            (lambda i, s: i[0] * s[0], "Only the first axis is counted."),
            (lambda i, s: i[-1] * s[-1], "Only the last axis is counted."),
        ],
    )


@exercise("row-shares")
def _(shares: Answer) -> None:
    """Every row adds up to 1, even in a square table, where a slip raises no error."""
    tables = [[[1.0, 3], [6, 2]], [[1.0, 1, 2], [5, 0, 5]], [[2.0, 3, 5, 6, 4]], [[4.0], [7]] * 3]
    expect_like(
        shares,
        lambda counts: counts / counts.sum(1)[:, None],
        inputs=map(tensor, tables),
        mistakes=[
            (
                lambda counts: counts / counts.sum(1),
                "Broadcasting lines shapes up from the right, so totals of shape (rows,) meet the "
                "columns. What shape would meet the rows?",
            ),
            (
                lambda counts: counts / counts.sum(0),
                "You divide by each column's total. Which axis runs along a row?",
            ),
            (
                lambda counts: counts / counts.sum(0)[:, None],
                "The totals stand in a column, as they should, but they are the columns' totals. "
                "Which axis runs along a row?",
            ),
            (
                lambda counts: counts / counts.sum(),
                "Your whole table adds up to 1. Each row needs a total of its own.",
            ),
        ],
    )


@exercise("column-minus-row")
def _(error: Answer) -> None:
    """Each prediction now meets its own mark, and no other."""
    students = [
        ([[0.0], [4]], [1.0, 2], [[1.0]], 0.0),
        ([[1.0], [2], [3]], [3.0, 5, 7], [[2.0]], 5.0),
        ([[1.0, 0], [3, 2], [2, 7]], [0.0, 4, -1], [[2.0], [-1]], 1.0),
    ]
    expect_like(
        error,
        lambda x, y, w, b: (((x - x.mean(0)) @ w + b - y[:, None]) ** 2).mean(),
        inputs=[tuple(map(tensor, case)) for case in students],
        mistakes=[
            (
                lambda x, y, w, b: (((x - x.mean(0)) @ w + b - y) ** 2).mean(),
                "The bug is still there: every prediction meets every mark. With n students, what "
                "shape have your misses?",
            ),
            (
                lambda x, y, w, b: ((x @ w + b - y[:, None]) ** 2).mean(),
                "The bug is gone, but `x` is no longer centred. That line was right as it was.",
            ),
            (
                lambda x, y, w, b: (((x - x.mean()) @ w + b - y[:, None]) ** 2).mean(),
                "The bug is gone, but each column of `x` should lose its own mean, as it did.",
            ),
        ],
    )
