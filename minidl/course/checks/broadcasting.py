"""The checks of lesson 1: tensors, strides and broadcasting."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.core.errors import MistakeWarning, ShapeError
from minidl.course.exercises import exercise, expect, require
from minidl.ops.creation import tensor


@exercise("place-in-memory")
def _(place: Callable[..., Any]) -> None:
    """That one sum serves every view: transposed, sliced or repeated."""
    memory = np.arange(24)  # each number is its own place
    table = memory[:12].reshape(3, 4)
    cases = [
        (table, (2, 1), "Each step along an axis jumps by that axis's stride."),
        (table, (0, 3), "Each step along an axis jumps by that axis's stride."),
        (table.T, (3, 1), "The last stride is not always 1: this is a transpose."),
        (table[:, ::2], (1, 1), "The last stride is not always 1: this is a slice."),
        (np.broadcast_to(table[0], (3, 4)), (2, 3), "A stride of 0 jumps nowhere."),
        (memory.reshape(2, 3, 4), (1, 2, 3), "There are three axes here, and each one counts."),
        (memory[::5], (4,), "There is only one axis here."),
    ]
    for view, index, hint in cases:
        strides = tuple(step // view.itemsize for step in view.strides)
        expect(place(index, strides), view[index], f"place({index}, {strides}): {hint}")


@exercise("row-shares")
def _(shares: Callable[..., Any]) -> None:
    """Every row adds up to 1, even in a square table, where a slip raises no error."""
    as_column = (
        "Broadcasting lines shapes up from the right, so totals of shape (rows,) meet the columns. "
        "What shape would meet the rows?"
    )
    cases: list[tuple[Any, Any]] = [
        ([[1.0, 3], [6, 2]], [[0.25, 0.75], [0.75, 0.25]]),
        ([[1.0, 1, 2], [5, 0, 5]], [[0.25, 0.25, 0.5], [0.5, 0, 0.5]]),
        ([[2.0, 3, 5]], [[0.2, 0.3, 0.5]]),
        ([[4.0], [7], [9]], [[1.0], [1], [1]]),
    ]
    for counts, wanted in cases:
        try:
            got = shares(tensor(counts))
        except ShapeError as error:
            require(False, f"For {counts}: {error}\n{as_column}")
        hint = as_column
        if np.shape(got) == np.shape(wanted):
            if np.allclose(np.asarray(got).sum(0), 1):
                hint = "Your columns add up to 1, not your rows. Which axis runs along a row?"
            elif np.isclose(np.asarray(got).sum(), 1):
                hint = "Your whole table adds up to 1. Each row needs a total of its own."
        expect(got, np.array(wanted), f"For {counts}: {hint}")


@exercise("column-minus-row")
def _(error: Callable[..., Any]) -> None:
    """Each prediction now meets its own mark, and no other."""
    # x, y, w, b; then the right error, and the error with the bug still in.
    cases = [
        ([[1.0], [2], [3]], [3.0, 5, 7], [[2.0]], 5.0, 0.0, 16 / 3),
        ([[0.0], [4]], [1.0, 2], [[1.0]], 0.0, 4.5, 6.5),
        ([[1.0, 0], [3, 2], [2, 7]], [0.0, 4, -1], [[2.0], [-1]], 1.0, 8 / 3, 40 / 3),
    ]
    for x, y, w, b, right, buggy in cases:
        with warnings.catch_warnings(action="ignore", category=MistakeWarning):  # it would tell
            got = error(tensor(x), tensor(y), tensor(w), tensor(b))
        hint = "Keep the rest as it was: centre x, predict, and take the mean of the squares."
        if np.shape(got) != ():
            hint = "The error is one number: the mean over all the students."
        elif got is not None and got is not ... and np.isclose(float(got), buggy):
            hint = "The bug is still there. With n students, how many misses do you compute?"
        expect(got, right, f"For x = {x}, y = {y}, w = {w} and b = {b}: {hint}")
