"""The Kullback-Leibler divergence: how far one distribution is from another."""

from typing import Literal

from minidl.core.errors import ArgumentError
from minidl.core.tensor import Tensor
from minidl.ops.loss_checks import paired, warn_if_made_by
from minidl.ops.regression_loss import reduced

__all__: list[str] = []

Averaging = Literal["mean", "batchmean", "sum", "none"]


def kl_div(
    input: Tensor, target: Tensor, *, reduction: Averaging = "mean", log_target: bool = False
) -> Tensor:
    """From log-probabilities to target probabilities. "batchmean" is the divergence of a row.

    >>> F.kl_div(md.tensor([[-1.0, -0.5]]), md.tensor([[1.0, 0.0]]), reduction="batchmean")
    tensor(1.)
    """
    if reduction not in ("mean", "batchmean", "sum", "none"):
        raise ArgumentError(f"reduction is 'mean', 'batchmean', 'sum' or 'none': {reduction!r}.")
    guess, target = paired("kl_div", input, target)
    warn_if_made_by("softmax", guess, "But kl_div takes logarithms first. Use log_softmax.")
    if log_target:
        each = target.exp() * (target - guess)
    else:  # a target of 0 adds 0, although its logarithm is -inf
        each = target * (target.masked_fill(target == 0, 1).log() - guess)
    if reduction == "batchmean":
        total: Tensor = each.sum() / (each.shape[0] if each.ndim else 1)
        return total
    return reduced(each, reduction)
