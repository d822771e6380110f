"""The checks of lesson 18, on PyTorch models. They use minidl's tensors, and need no PyTorch."""

from functools import partial

from minidl import tensor
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like
from minidl.engine import Tensor


def _squares(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, None] - b) ** 2


@exercise("distances")
def _(distances_between: Answer) -> None:
    """That is `cdist`, in ops whose every step you can follow."""
    points = [
        ([[0.0, 0], [1, 1]], [[3.0, 4], [1, -1]]),
        ([[1.0, 2, 3], [0, -1, 2]], [[1.0, 0, 0], [2, 2, 5], [-3, 1, 1], [0, 4, 2]]),
    ]
    expect_like(
        distances_between,
        lambda a, b: _squares(a, b).sum(-1).sqrt(),
        inputs=[tuple(map(tensor, pair)) for pair in points],
        mistakes=[
            (lambda a, b: _squares(a, b).sum(-1), "Those are the squares of the distances."),
            (lambda a, b: _squares(a, b).mean(-1).sqrt(), "Add the squares up, with no mean."),
            (lambda a, b: _squares(a, b).sqrt().sum(-1), "Add up the squares before the root."),
            (lambda a, b: _squares(a, b).sum(1).sqrt(), "Sum over the features: the last axis."),
            (lambda a, b: _squares(b, a).sum(-1).sqrt(), "That is (m, n). Rows belong to `a`."),
            (
                lambda a, b: ((a - b) ** 2).sum(-1).sqrt(),
                "Each row of `a` meets only one row of `b`. Give `a` a new axis, so that "
                "broadcasting makes every pair.",
            ),
        ],
        tolerance=1e-4,
    )


def _port(
    x: Tensor, weight: Tensor, bias: Tensor, turn: bool = True, fewer: int = 0, eps: float = 1e-5
) -> Tensor:
    mixed = x @ (weight.T if turn else weight) + bias
    centred = mixed - mixed.mean(1, keepdim=True)
    variance = (centred * centred).sum(1, keepdim=True) / (mixed.shape[1] - fewer)
    normed: Tensor = centred / (variance + eps).sqrt()
    return normed.tanh()


@exercise("faithful-port")
def _(port: Answer) -> None:
    """It computes what PyTorch does. See what `md.compare` says now."""
    weight = tensor([[1.0, 2, 0], [0, -1, 3], [2, 0, 1]])
    transposed = "A Linear keeps its weight as (outputs, inputs), and computes `x @ weight.T`."
    expect_like(
        port,
        _port,
        inputs=[
            (tensor([[1.0, 0, 2]]), weight, tensor([0.5, 0, -1])),
            (tensor([[1.0, -1, 3], [0, 0, 0]]), weight, tensor([0.002, 0, -0.001])),
        ],
        mistakes=[
            (partial(_port, turn=False, fewer=1), f"Both mistakes are still there. {transposed}"),
            (partial(_port, turn=False), f"The norm is right now. {transposed}"),
            (
                partial(_port, fewer=1),
                "The first layer is right now. `.var` divides by n − 1. What does layer norm "
                "divide by?",
            ),
            (partial(_port, eps=0), "Keep the 1e-5 under the root. It matters in a flat row."),
        ],
        tolerance=1e-4,
    )
