"""The checks of lesson 5: backward through tensors. Autodiff says what is right."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minidl.core.errors import ShapeError
from minidl.course.exercises import exercise, expect, require
from minidl.engine import Tensor
from minidl.func import grad as gradient_of
from minidl.func import hessian, vjp
from minidl.ops.arithmetic import rowwise_add
from minidl.ops.creation import tensor
from minidl.ops.join import concat
from minidl.ops.linalg import mmul


def _examples(*shapes: tuple[int, ...]) -> list[Tensor]:
    """Small whole numbers, so that a hint can be followed by hand."""
    generator = np.random.default_rng(0)
    return [tensor(generator.integers(-4, 6, shape).astype(np.float32)) for shape in shapes]


def _expect_each(got: Any, wanted: Sequence[Tensor], case: str, hints: Sequence[str]) -> None:
    if got is ... or got is None:
        expect(got, wanted[0], case)
    require(
        isinstance(got, tuple | list) and len(got) == len(wanted),
        f"{case}\nReturn one gradient for each input, in a tuple or a list: {len(wanted)} in all.",
    )
    for theirs, ours, hint in zip(got, wanted, hints, strict=True):
        expect(theirs, ours, f"{case}\n{hint}")


@exercise("rowwise-add-backward")
def _(backward: Callable[..., Any]) -> None:
    """What is repeated going forward is added up going backward."""
    hints = [
        "The gradient of P: each of its cells reaches one cell of the result, with slope 1.",
        "The gradient of b: b[j] reaches column j in every row, and the shares of roads add up.",
    ]
    for rows, columns in [(2, 3), (3, 3), (1, 4), (5, 1)]:
        grad, P, b = _examples((rows, columns), (rows, columns), (columns,))
        wanted = vjp(rowwise_add, P, b)[1](grad)
        _expect_each(backward(grad.clone()), wanted, f"For grad = {grad.tolist()}:", hints)


@exercise("mmul-backward")
def _(backward: Callable[..., Any]) -> None:
    """Two matrix products give every gradient, however many weights there are."""
    hints = [
        "The gradient of X comes first. X[i, k] meets row k of W, and reaches row i of the result.",
        "The gradient of W: W[k, j] meets column k of X, and reaches column j of the result.",
    ]
    for n, k, m in [(2, 3, 4), (3, 3, 3), (1, 4, 2), (5, 2, 1)]:
        grad, X, W = _examples((n, m), (n, k), (k, m))
        wanted = vjp(mmul, X, W)[1](grad)
        case = f"For grad {grad.shape}, X {X.shape} and W {W.shape}:"
        try:
            got = backward(grad, X, W)
        except ShapeError as error:
            advice = f"Which two make {X.shape}, and which {W.shape}, if you may transpose one?"
            require(False, f"{case}\n{error}\n{advice}")
        _expect_each(got, wanted, case, hints)


@exercise("concat-backward")
def _(backward: Callable[..., Any]) -> None:
    """What is joined going forward is cut apart going backward."""
    cases = [
        ([1, 2], 1, "It gets the columns that it gave, and stays a matrix."),
        ([2, 1, 3], 1, "Each piece starts where all the pieces before it end."),
        ([3, 2], 0, "Along axis 0, the pieces are rows."),
        ([1, 2, 1, 2], 0, "Each piece starts where all the pieces before it end."),
        ([4], 1, "A piece on its own gets everything."),
    ]
    for sizes, axis, hint in cases:
        *pieces, grad = _examples(*((2, n) if axis else (n, 2) for n in [*sizes, sum(sizes)]))
        (wanted,) = vjp(lambda xs, axis=axis: concat(xs, axis), pieces)[1](grad)
        case = f"For grad {grad.shape}, sizes {sizes} and axis {axis}:"
        hints = [f"Piece {place} is wrong. {hint}" for place in range(len(sizes))]
        _expect_each(backward(grad.clone(), list(sizes), axis), wanted, case, hints)


@exercise("gradient-change")
def _(gradient_change: Callable[..., Any]) -> None:
    """That is a Hessian-vector product: second derivatives without the table."""
    cases: list[tuple[str, Callable[[Tensor], Tensor], tuple[int, ...]]] = [
        ("(x * x * x).sum()", lambda x: (x * x * x).sum(), (3,)),
        ("x[0] * x[1] * x[1]", lambda x: x[0] * x[1] * x[1], (2,)),
        ("(x @ x).sum()", lambda x: (x @ x).sum(), (2, 2)),
    ]
    for text, f, shape in cases:
        x, v = _examples(shape, shape)
        table = np.asarray(hessian(f)(x))
        got = gradient_change(f, x, v)
        require(not isinstance(got, tuple), "jvp returns a pair. Return only the tangent.")
        hint = "Which function's tangent do you want? Hand that function to jvp, with x and v."
        if isinstance(got, Tensor):
            got = got.detach()
            if got.shape == ():
                hint = (
                    "That is one number, like the change in f. We want the change in its gradient."
                )
            elif got.shape == shape and np.allclose(got, gradient_of(f)(x)):
                hint = "That is the gradient itself. We want its tangent."
        case = f"For f(x) = {text}, x = {x.tolist()} and v = {v.tolist()}:"
        expect(got, np.tensordot(table, np.asarray(v), len(shape)), f"{case}\n{hint}")
