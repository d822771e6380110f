"""Losses that measure how far numbers are from their targets."""

from typing import Annotated, Any, Literal, get_args

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.attributes import Check
from minidl.engine import Array, Family, Spec, Tensor, dt, op, rules
from minidl.ops.compare import where
from minidl.ops.losses.checks import paired

__all__: list[str] = []

Reduction = Literal["mean", "sum", "none"]


def checked_reduction(reduction: Reduction) -> Reduction:
    if reduction not in get_args(Reduction):
        raise ArgumentError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    return reduction


def reduced(losses: Tensor, reduction: Reduction) -> Tensor:
    """One loss for each element, as their mean, their sum, or just as they are."""
    if checked_reduction(reduction) == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def one_target_each(prediction: Spec, target: Spec) -> Spec:
    """The shape rule of a loss before its reduction."""
    problem = f"The prediction is {prediction.shape}, so the target must be too."
    if prediction.ndim != target.ndim:
        raise ShapeError(problem)
    for axis, sizes in enumerate(zip(prediction.shape, target.shape, strict=True)):
        rules.same_size(*sizes, problem, [(0, axis), (1, axis)])
    return rules.broadcast(prediction, target)


def _mse_spec(prediction: Spec, target: Spec, reduction: Reduction) -> Spec:
    each = one_target_each(prediction, target)
    return each if reduction == "none" else Spec((), each.dtype)


def _mse_flops(out: Spec, *inputs: Spec, reduction: Reduction) -> Any:
    return 3 * inputs[-1].numel


@op(
    name="mse_loss",
    infer=_mse_spec,
    dtypes=dt.FLOATS,
    promote="common",
    flops=_mse_flops,
    loss_of="numbers",
)
def _mse_loss(prediction: Array, target: Array, /, reduction: Reduction = "mean") -> Any:
    """Each error is squared, so that all count against the model, and large ones most.

    >>> F.mse_loss(md.tensor([1.0, 5.0]), md.tensor([1.0, 1.0]))
    tensor(8.)
    """
    squares = np.square(prediction - target)
    if reduction == "none":
        return squares
    total = np.add.reduce(squares, None)
    return total / squares.size if reduction == "mean" else total


@_mse_loss.definition
def _(prediction: Tensor, target: Tensor, reduction: Reduction) -> Tensor:
    error = prediction - target
    return reduced(error * error, reduction)


@_mse_loss.gradient("prediction")
def _(grad: Tensor, prediction: Tensor, target: Tensor, reduction: Reduction) -> Tensor:
    """The slope of a squared error is twice the error, so the worst guesses are pushed hardest."""
    return mse_loss_grad(grad, prediction, target, reduction=reduction)


@_mse_loss.gradient("target")
def _(grad: Tensor, prediction: Tensor, target: Tensor, reduction: Reduction) -> Tensor:
    """The target is pulled towards the prediction, just as hard as the other way round."""
    return mse_loss_grad(grad, target, prediction, reduction=reduction)


@op(
    infer=lambda incoming, prediction, target, reduction: one_target_each(prediction, target),
    dtypes=dt.FLOATS,
    flops=_mse_flops,
    fresh=True,
)
def mse_loss_grad(
    incoming: Array, prediction: Array, target: Array, /, reduction: Reduction
) -> Any:
    """The gradient of mse_loss: twice each error, shared out if the loss was a mean.

    >>> md.registry["mse_loss_grad"](md.tensor(1.0), md.tensor([5.0]), md.tensor([1.0]), "sum")
    tensor([8.])
    """
    count = max(prediction.size, 1) if reduction == "mean" else 1
    return (prediction - target) * (incoming * (2 / count))


@mse_loss_grad.definition
def _(incoming: Tensor, prediction: Tensor, target: Tensor, reduction: Reduction) -> Tensor:
    slopes = incoming * (2 * (prediction - target))
    return slopes / prediction.spec.numel if reduction == "mean" else slopes


def mse_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """The mean of the squared errors."""
    return _mse_loss(*paired("mse_loss", input, target), reduction=reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """The mean of the errors' sizes. An outlier pulls no harder than any other point."""
    prediction, target = paired("l1_loss", input, target)
    return reduced((prediction - target).abs(), reduction)


@op(infer=rules.same_as_input, family=Family.TRANSFORM, dtypes=dt.FLOATS, result="losses")
def smooth_abs(x: Array, /, beta: Annotated[float, Check(lambda b: b > 0, "positive")]) -> Any:
    """Like abs, but with the corner rounded into a parabola within beta of zero.

    >>> md.registry["smooth_abs"](md.tensor([0.5, -3.0]), beta=1.0)
    tensor([0.125, 2.5  ])
    """
    size = np.abs(x)
    return np.where(size < beta, 0.5 * x * x / beta, size - 0.5 * beta)


@smooth_abs.textbook
def _(x: Tensor, beta: float) -> Tensor:
    return where(x.abs() < beta, x * x / (2 * beta), x.abs() - beta / 2)


@smooth_abs.gradient("x")
def _(grad: Tensor, x: Tensor, beta: float) -> Tensor:
    """The slope grows with the error, but never beyond 1 in either direction."""
    return grad * (x / beta).clamp(-1, 1)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: Reduction = "mean", beta: float = 1.0
) -> Tensor:
    """Squared for errors below beta, and like l1_loss for larger ones."""
    prediction, target = paired("smooth_l1_loss", input, target)
    error = prediction - target
    return reduced(error.abs() if beta == 0 else smooth_abs(error, beta=beta), reduction)
