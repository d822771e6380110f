"""The checks of lesson 5: backward through tensors."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minidl.course.differences import labelled
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like
from minidl.engine import Tensor
from minidl.func import grad as gradient_of
from minidl.func import jvp
from minidl.ops.creation import tensor


def _examples(*shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
    """Small whole numbers, so that a result can be followed by hand."""
    rng = np.random.default_rng(0)
    return tuple(tensor(rng.integers(-4, 6, shape).astype(np.float32)) for shape in shapes)


@exercise("rowwise-add-backward")
def _(backward: Answer) -> None:
    """What is repeated going forward is added up going backward."""
    expect_like(
        backward,
        lambda grad: (grad, grad.sum(0)),
        inputs=[_examples(shape) for shape in [(2, 2), (2, 3), (1, 4), (5, 1)]],
        returns=("the gradient of P", "the gradient of b"),
        mistakes=[
            (lambda g: (g, g.sum(1)), "`b[j]` reaches a column. You add up along the rows."),
            (lambda g: (g, g.sum()), "`b[j]` reaches column j alone, so each needs its own sum."),
            (
                lambda g: (g, g.mean(0)),
                "The shares of several roads add up. They are not averaged.",
            ),
            (lambda g: (g, g), "`b` was used in every row, so it collects a share from each."),
            (
                lambda g: (g, g.sum(0, keepdims=True)),
                "The numbers are right, but a gradient has its tensor's shape: `b` is a vector.",
            ),
            (lambda g: (g.sum(0), g), "The gradient of `P` comes first."),
        ],
    )


def _both(for_X: Answer, for_W: Answer, grad: Tensor, X: Tensor, W: Tensor) -> Any:
    return for_X(grad, W), for_W(grad, X)


@exercise("mmul-backward")
def _(backward: Answer) -> None:
    """Two matrix products give every gradient, however many weights there are."""
    # For each input: the right rule, and then wrong ones.
    for_X: list[tuple[Answer, str]] = [
        (lambda grad, W: grad @ W.T, "is right"),
        (lambda grad, W: grad @ W, "lacks a transpose: it must come out as (n, k)"),
        (lambda grad, W: W.T @ grad, "has its factors in the wrong order"),
        (lambda grad, W: W @ grad.T, "comes out transposed"),
        (lambda grad, W: W.T, "is not multiplied by `grad`"),
    ]
    for_W: list[tuple[Answer, str]] = [
        (lambda grad, X: X.T @ grad, "is right"),
        (lambda grad, X: X @ grad, "lacks a transpose: it must come out as (k, m)"),
        (lambda grad, X: grad @ X.T, "has its factors in the wrong order"),
        (lambda grad, X: grad.T @ X, "comes out transposed"),
        (lambda grad, X: X.T, "is not multiplied by `grad`"),
    ]
    mistakes: list[tuple[Answer, str]] = [
        (partial(_both, x, w), f"The gradient of `X` {of_X}. That of `W` {of_W}.")
        for (x, of_X), (w, of_W) in itertools.product(for_X, for_W)
    ]
    right, _ = mistakes.pop(0)
    mistakes.append((lambda *args: right(*args)[::-1], "Both are right, in the other order."))
    # On squares a wrong rule gives numbers, which tell it from the others. Elsewhere all just fail.
    returns = "the gradient of X", "the gradient of W"
    squares = [_examples(*[(n, n)] * 3) for n in (2, 3)]
    expect_like(backward, right, squares, mistakes, returns=returns)
    oblongs = [_examples((n, m), (n, k), (k, m)) for n, k, m in [(2, 3, 4), (1, 4, 2), (5, 2, 1)]]
    expect_like(backward, right, oblongs, returns=returns)


def _cut(grad: Tensor, sizes: list[int], axis: int, start: Answer = sum) -> list[Tensor]:
    """`start` says where a piece begins, from the sizes of those before it."""
    parts = [slice(start(sizes[:i]), start(sizes[:i]) + size) for i, size in enumerate(sizes)]
    return [grad[:, part] if axis else grad[part] for part in parts]


@exercise("concat-backward")
def _(backward: Answer) -> None:
    """What is joined going forward is cut apart going backward."""
    cases: Sequence[tuple[list[int], int]] = [
        ([1, 2], 1),
        ([2, 1, 3], 1),
        ([3, 2], 0),
        ([1, 2, 1, 2], 0),
        ([4], 1),
    ]
    either = "The pieces are columns if `axis` is 1, and rows if it is 0."
    expect_like(
        backward,
        _cut,
        inputs=[
            (*_examples((2, sum(sizes)) if axis else (sum(sizes), 2)), sizes, axis)
            for sizes, axis in cases
        ],
        mistakes=[
            (partial(_cut, start=lambda _: 0), "Each piece starts where the one before it ends."),
            (
                partial(_cut, start=lambda before: sum(before[-1:])),
                "A piece starts after all the pieces before it, not only the last of them.",
            ),
            (lambda grad, sizes, axis: _cut(grad, sizes, 0), either),
            (lambda grad, sizes, axis: _cut(grad, sizes, 1), either),
            (lambda grad, sizes, axis: _cut(grad, sizes, 1 - axis), either),
        ],
    )


@exercise("gradient-change")
def _(gradient_change: Answer) -> None:
    """That is a Hessian-vector product: second derivatives without the table."""
    of_f = "That is how fast `f` changes. Which function's change do you want?"
    expect_like(
        gradient_change,
        lambda f, x, v: jvp(gradient_of(f), (x,), (v,))[1],
        inputs=[
            (labelled("(x * x * x).sum()", lambda x: (x * x * x).sum()), *_examples((3,), (3,))),
            (labelled("x[0] * x[1] ** 2", lambda x: x[0] * x[1] ** 2), *_examples((2,), (2,))),
            (labelled("(x @ x).sum()", lambda x: (x @ x).sum()), *_examples((2, 2), (2, 2))),
        ],
        mistakes=[
            (
                lambda f, x, v: jvp(gradient_of(f), (x,), (v,)),
                "`jvp` returns a pair. Return only the tangent.",
            ),
            (
                lambda f, x, v: gradient_of(f)(x),
                "That is the gradient itself. Its tangent is the second of `jvp`'s two results.",
            ),
            (lambda f, x, v: jvp(f, (x,), (v,))[1], of_f),
            (lambda f, x, v: jvp(f, (x,), (v,)), of_f),
        ],
    )
