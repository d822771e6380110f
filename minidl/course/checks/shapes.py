"""The checks of lesson 3: shapes before data. The engine's own rules say what is right."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from minidl.core.errors import ShapeError
from minidl.core.features.dtypes import float64
from minidl.core.features.sizes import Size, Unknown, evaluate
from minidl.course.differences import Words, shown
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like, require, written
from minidl.engine import Shape, Spec, rules
from minidl.ops.arithmetic import rowwise_add
from minidl.ops.join import concat

_N, _M = Unknown.named("n"), Unknown.named("m")
_DTYPE = "The shapes are right. Give the Spec its inputs' dtype too."


def _specs(*shapes: Shape) -> list[Spec]:
    return [Spec(shape, float64) for shape in shapes]  # not the default, so a lost dtype shows


def _ruling(rule: Answer, *arguments: Any) -> Words:
    """What a shape rule decides, and what it leaves to be checked when data arrives."""
    try:
        spec, pairs = rules.with_assumptions(partial(rule, *arguments))
    except ShapeError:
        return Words("md.ShapeError")
    require(isinstance(written(spec), Spec), f"Expected an `md.Spec`, but got {shown(spec)}.")
    # Of two sizes that must prove equal, either is a right answer.
    equal: dict[str, Size] = {"n": _N, "m": _M}
    for pair in pairs:
        kept, other = sorted(pair, key=str)
        equal[str(other)] = kept
    notes = [
        f", if {name} proves to be {size}" for name, size in equal.items() if name != str(size)
    ]
    shape = tuple(evaluate(size, equal) for size in spec.shape)
    return Words(shown(Spec(shape, spec.dtype)) + "".join(notes))


def _compare_plainly(a: Size, b: Size, problem: str) -> Size:
    if a != b:
        raise ShapeError(problem)
    return a


def _compare_and_test(a: Size, b: Size, problem: str) -> Size:
    if not rules.same_size(a, b, problem):
        raise ShapeError(problem)
    return a


def _with_unknowns(rule: Answer) -> list[tuple[Answer, str]]:
    """The rule, with each of the wrong ways to compare sizes."""
    return [
        (
            partial(rule, compare=_compare_plainly),
            "Two unknown sizes may prove equal, though `==` says that they are not. Let "
            "`md.rules.same_size` compare them.",
        ),
        (
            partial(rule, compare=_compare_and_test),
            "`same_size` returns a size, not True or False, and it raises the ShapeError itself. "
            "Call it without an `if`.",
        ),
    ]


def _rowwise_add(
    X: Spec, b: Spec, *, ranks: bool = True, axis: int = 1, compare: Answer = rules.same_size
) -> Spec:
    if ranks and (X.ndim, b.ndim) != (2, 1):
        raise ShapeError("It takes a matrix and a vector.")
    compare(X.shape[axis], b.shape[0], "The sizes differ.")
    return X


@exercise("rowwise-add-shape")
def _(rule: Answer) -> None:
    """Your rule agrees with the engine's, on unknown sizes too."""

    def stage(pairs: Sequence[tuple[Shape, Shape]], mistakes: Sequence[Any] = ()) -> None:
        inputs = [tuple(_specs(*pair)) for pair in pairs]
        expect_like(rule, rowwise_add.infer, inputs, mistakes, by=lambda f, X, b: _ruling(f, X, b))

    stage(
        [((4, 3), (3,)), ((2, 5), (5,)), ((4, 3), (4,)), ((4, 3), (1,)), ((4, 1), (4,))],
        [
            (lambda X, b: Spec(_rowwise_add(X, b).shape), _DTYPE),
            (lambda X, b: X, "Nothing checks that the vector is as long as a row."),
            (partial(_rowwise_add, axis=0), "The vector must be as long as a row, not a column."),
            (rules.broadcast, "Unlike `+`, this op never stretches a size of 1."),
        ],
    )
    ranks = "First check the number of axes: a matrix has two, and a vector one."
    stage(
        [((3, 3), (3, 1)), ((3,), (3,)), ((2, 3, 3), (3,))],
        [(partial(_rowwise_add, ranks=False, axis=axis), ranks) for axis in (1, -1)],
    )
    stage([((4, _N), (_M,)), ((_N, 5), (5,))], _with_unknowns(_rowwise_add))
    stage([((4, _N), (3,)), ((4, 3), (_N,))])


def _concat(
    pieces: list[Spec], axis: int, *, ranks: bool = True, compare: Answer = rules.same_size
) -> Spec:
    shape = list(pieces[0].shape)
    for piece in pieces[1:]:
        if ranks and piece.ndim != len(shape):
            raise ShapeError("The pieces must have equally many axes.")
        for i, size in enumerate(shape):
            other = piece.shape[i]
            shape[i] = size + other if i == axis else compare(size, other, "The sizes differ.")
    return Spec(tuple(shape), pieces[0].dtype)


@exercise("concat-shape")
def _(rule: Answer) -> None:
    """Your rule agrees with the engine's, for any number of pieces and axes."""

    def stage(cases: Sequence[tuple[list[Shape], int]], mistakes: Sequence[Any] = ()) -> None:
        inputs = [(_specs(*shapes), axis) for shapes, axis in cases]
        expect_like(
            rule,
            concat.infer,
            inputs,
            mistakes,
            by=lambda f, pieces, axis: _ruling(f, pieces, axis),
        )

    stage(
        [
            ([(4, 2), (4, 3)], 1),
            ([(2, 3), (5, 3)], 0),
            ([(4, 2), (4, 3), (4, 1)], 1),
            ([(4, 2)], 0),
            ([(2,), (3,)], 0),
            ([(2, 3, 4), (2, 5, 4)], 1),
            ([(4, 2), (5, 3)], 1),
            ([(4, 2), (1, 2)], 1),
            ([(4, 2), (4, 2), (5, 2)], 1),
            ([(2, 3, 4), (2, 3, 5)], 0),
        ],
        [
            (lambda pieces, axis: Spec(_concat(pieces, axis).shape), _DTYPE),
            (
                partial(_concat, compare=lambda a, b, problem: a),
                "The joined sizes add up. Now check that the pieces match on all the other axes.",
            ),
            (lambda pieces, axis: _concat(pieces[:2], axis), "There can be more than two pieces."),
            (
                lambda pieces, axis: _concat([pieces[0], *pieces], axis),
                "The first piece is counted twice.",
            ),
        ],
    )
    stage(
        [([(4, 2), (4, 3)], -1), ([(4, 2), (4, 2)], -2), ([(2, 3, 4), (2, 5, 4)], -2)],
        [(_concat, "A negative axis counts from the end. Turn it into a count from the front.")],
    )
    stage(
        [([(4, 2), (4,)], 0), ([(4, 2), (4, 2, 1)], 1), ([(4,), (4, 2)], 0)],
        [
            (
                partial(_concat, ranks=False),
                "Check that all the pieces have the same number of axes.",
            )
        ],
    )
    stage([([(_N, 2), (_M, 3)], 1), ([(_N, 3), (_M, 3), (2, 3)], 0)], _with_unknowns(_concat))
    stage([([(_N, 2), (_N, 3)], 1), ([(_N, 2), (4, 3)], 1)])


@exercise("make-it-fit")
def _(parameter_shapes: Answer) -> None:
    """The network fits together, and no data was needed to prove it."""
    expect_like(
        parameter_shapes,
        lambda n_left, n_right, n_hidden, n_scores: (
            (n_left + n_right, n_hidden),
            (n_hidden,),
            (n_hidden + n_left, n_scores),
        ),
        inputs=[(3, 5, 20, 10), (32, 16, 7, 2), (1, 1, 4, 1)],
        returns=("W1", "b1", "W2"),
        mistakes=[
            (
                lambda a, b, h, s: ((a + b, h), h, (h + a, s)),
                "`(5)` is just the number 5. A vector's shape needs a comma, as in `(5,)`.",
            ),
            (
                lambda a, b, h, s: ((a + b, h), (1, h), (h + a, s)),
                "`rowwise_add` takes a vector, which has only one axis.",
            ),
            (
                lambda a, b, h, s: ((a + b, h), (h,), (h, s)),
                "`W2` meets `both`, which is wider than `hidden`.",
            ),
            (
                lambda a, b, h, s: ((a + b, h), (h,), (h + b, s)),
                "`both` has `left` in it, not `right`.",
            ),
            (
                lambda a, b, h, s: ((h, a + b), (h,), (s, h + a)),
                "In `mmul(x, W)`, W is (the width that comes in, the width that goes out).",
            ),
        ],
    )
