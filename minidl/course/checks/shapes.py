"""The checks of lesson 3: shapes before data. The engine's own rules say what is right."""

from collections.abc import Callable
from functools import partial
from typing import Any

from minidl.core.errors import ShapeError
from minidl.core.features.dtypes import float64
from minidl.core.features.sizes import Size, Unknown, evaluate
from minidl.course.exercises import exercise, expect, require
from minidl.engine import Shape, Spec, rules
from minidl.graph import Input
from minidl.ops.arithmetic import rowwise_add
from minidl.ops.join import concat
from minidl.ops.linalg import mmul

_N, _M = Unknown.named("n"), Unknown.named("m")
_PERHAPS = "An unknown size may prove equal to another. Let md.rules.same_size compare them."


def _specs(*shapes: Shape) -> list[Spec]:
    return [Spec(shape, float64) for shape in shapes]  # not the default, so a lost dtype shows


def _compare(theirs: Callable[[], Any], ours: Callable[[], Spec], case: str, hint: str) -> None:
    """Hold one call of the learner's rule against the same call of the engine's."""
    try:
        wanted, needed = rules.with_assumptions(ours)
    except ShapeError:
        _require_refusal(theirs, case, hint)
        return
    try:
        got, noted = rules.with_assumptions(theirs)
    except ShapeError as error:
        require(False, f"{case} should fit, but your rule raised ShapeError: {error}\n{hint}")
    if not isinstance(got, Spec):
        expect(got, wanted, "Return an md.Spec(shape, dtype).")
    require(noted or not needed, f"{case}: nothing would check these sizes later. {_PERHAPS}")
    # Of two sizes that must prove equal, either is a right answer.
    equal: dict[str, Size] = {"n": _N, "m": _M}
    for pair in needed:
        unknown, other = pair if isinstance(pair[0], Unknown) else pair[::-1]
        equal[str(unknown)] = other
    require(
        [evaluate(size, equal) for size in got.shape] == [evaluate(s, equal) for s in wanted.shape],
        f"{case} should give {wanted.shape}, but your rule gave {got.shape}. {hint}",
    )
    require(got.dtype == wanted.dtype, "The shape is right. Give the Spec its inputs' dtype too.")


def _require_refusal(theirs: Callable[[], Any], case: str, hint: str) -> None:
    try:
        outcome = f"returned {theirs()}"
    except ShapeError:
        return
    except (IndexError, ValueError) as error:
        outcome = f"raised {error!r}"
    require(False, f"{case} should raise md.ShapeError, but your rule {outcome}. {hint}")


@exercise("rowwise-add-shape")
def _(rule: Callable[..., Any]) -> None:
    """Your rule agrees with the engine's, on unknown sizes too."""
    cases: list[tuple[Shape, Shape, str]] = [
        ((4, 3), (3,), "The vector is as long as one row, and the result is as large as X."),
        ((_N, 5), (5,), "The number of rows can be anything."),
        ((4, 3), (4,), "The vector must be as long as a row, not as a column."),
        ((4, 3), (1,), "Unlike +, this op never stretches a size of 1."),
        ((4, 1), (4,), "Unlike +, this op never stretches a size of 1."),
        ((3, 3), (3, 1), "Check b.ndim: a vector has one axis."),
        ((3,), (3,), "Check X.ndim first: a matrix has two axes."),
        ((2, 3, 3), (3,), "Check X.ndim: a matrix has exactly two axes."),
        ((4, _N), (3,), _PERHAPS),
        ((4, _N), (_M,), _PERHAPS),
    ]
    assert rowwise_add.infer
    for matrix, vector, hint in cases:
        specs, case = _specs(matrix, vector), f"X {matrix} with b {vector}"
        _compare(partial(rule, *specs), partial(rowwise_add.infer, *specs), case, hint)


@exercise("concat-shape")
def _(rule: Callable[..., Any]) -> None:
    """Your rule agrees with the engine's, for any number of pieces and axes."""
    cases: list[tuple[list[Shape], int, str]] = [
        ([(4, 2), (4, 3)], 1, "Sizes add up along the joining axis, and only there."),
        ([(2, 3), (5, 3)], 0, "Sizes add up along the joining axis, which is 0 here."),
        ([(4, 2), (4, 3), (4, 1)], 1, "There can be more than two pieces."),
        ([(4, 2)], 0, "There can be just one piece."),
        ([(2,), (3,)], 0, "The pieces can be vectors."),
        ([(2, 3, 4), (2, 5, 4)], 1, "The pieces can have more than two axes."),
        ([(4, 2), (4, 3)], -1, "Axis -1 is the last one. Turn it into a count from the front."),
        ([(4, 2), (5, 3)], 1, "The pieces must match on every axis but the joining one."),
        ([(4, 2), (1, 2)], 1, "concat never stretches a size of 1."),
        ([(4, 2), (4, 2), (5, 2)], 1, "Check every piece, the last one too."),
        ([(2, 3, 4), (2, 3, 5)], 0, "Check every other axis, the last one too."),
        ([(4, 2), (4,)], 0, "First check that all the pieces have the same ndim."),
        ([(4, 2), (4, 2, 1)], 1, "First check that all the pieces have the same ndim."),
        ([(_N, 3), (_M, 3), (2, 3)], 0, "Unknown sizes can be added with +."),
        ([(_N, 2), (_N, 3)], 1, "An unknown size is equal to itself."),
        ([(_N, 2), (_M, 3)], 1, _PERHAPS),
        ([(_N, 2), (4, 3)], 1, _PERHAPS),
    ]
    assert concat.infer
    for shapes, axis, hint in cases:
        theirs, ours = (partial(f, _specs(*shapes), axis) for f in (rule, concat.infer))
        _compare(theirs, ours, f"Joining {shapes} along axis {axis}", hint)


@exercise("make-it-fit")
def _(parameter_shapes: Callable[..., Any]) -> None:
    """The network fits together, and no data was needed to prove it."""
    for widths in [(3, 5, 20, 10), (32, 16, 7, 2), (1, 1, 4, 1)]:
        shapes = parameter_shapes(*widths)
        if not isinstance(shapes, tuple | list) or len(shapes) != 3:
            expect(shapes, "three shapes", "Return the shapes of W1, b1 and W2.")
        require(
            all(isinstance(shape, tuple | list) for shape in shapes),
            f"You gave {shapes}. Each shape is a tuple, and a vector's needs a comma, as in (5,).",
        )
        left, right, wanted_hidden, wanted_scores = (Input(("batch", n)) for n in widths)
        W1, b1, W2 = map(Input, shapes)
        said = f"For the widths {widths} you gave {shapes}."
        whole = concat([left, right], axis=1)
        mixed = _fitted(mmul, whole, W1, wanted_hidden.shape, f"{said}\nLook at W1")
        hidden = _fitted(rowwise_add, mixed, b1, wanted_hidden.shape, f"{said}\nLook at b1")
        both = concat([hidden, left], axis=1)
        _fitted(mmul, both, W2, wanted_scores.shape, f"{said}\nLook at W2")


def _fitted(op: Callable[..., Any], x: Any, parameter: Input, wanted: Shape, said: str) -> Any:
    hint = f"{said}: it meets a tensor of shape {x.shape}, and must turn it into {wanted}."
    require(parameter.spec.is_known, f"{said}: a parameter's sizes are all known numbers.")
    try:
        result = op(x, parameter)
    except ShapeError:
        require(False, hint)
    require(result.shape == wanted, hint)
    return result
