"""Binary cross-entropy: the loss for yes-or-no questions, from probabilities or from raw scores.

Prefer raw scores. A sigmoid rounds to exactly 0 or 1 quite soon, and its logarithm is then lost.
"""

from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Array, Family, Tensor, dt, op, rules
from minidl.ops.called import called
from minidl.ops.casts import cast
from minidl.ops.losses.checks import as_tensors, paired, warn_if_made_by
from minidl.ops.losses.regression import Reduction, one_target_each, reduced

__all__: list[str] = []

_SIGMOID_TWICE = (
    "But binary_cross_entropy_with_logits applies sigmoid itself. Applied twice, it keeps every "
    "probability between 0.5 and 0.73, so the model can never say no. Pass the raw scores."
)


def _require_probabilities(name: str, values: Array, advice: str) -> None:
    if values.size and not 0 <= values.min() <= values.max() <= 1:
        raise ArgumentError(
            f"The {name} must lie between 0 and 1, but they run from {values.min():.4g} to "
            f"{values.max():.4g}.{advice}"
        )


@op(
    name="binary_cross_entropy",
    infer=one_target_each,
    dtypes=dt.FLOATS,
    promote="common",
    result="losses",
    loss_of="probabilities",
    flops=lambda out, *inputs: 8 * out.numel,
)
def _from_probability(probability: Array, target: Array, /) -> Any:
    """Minus the logarithm of the probability given to the right answer, but at most 100.

    >>> F.binary_cross_entropy(md.tensor([0.5, 0.0]), md.ones(2), reduction="none")
    tensor([  0.6931, 100.    ])
    """
    advice = " For raw scores, use binary_cross_entropy_with_logits."
    _require_probabilities("predictions", probability, advice)
    _require_probabilities("targets", target, "")
    if_yes = np.minimum(-np.log(probability), 100)
    if_no = np.minimum(-np.log1p(-probability), 100)
    return target * if_yes + (1 - target) * if_no


@_from_probability.textbook
def _(probability: Tensor, target: Tensor) -> Tensor:
    return -(target * probability.log() + (1 - target) * (1 - probability).log())


@_from_probability.gradient("probability")
def _(grad: Tensor, probability: Tensor, target: Tensor) -> Tensor:
    """The slope is the error, made steeper the surer the prediction was."""
    return grad * (probability - target) / (probability * (1 - probability)).clamp(min=1e-12)


@_from_probability.textbook_gradient("probability")
def _(grad: Tensor, probability: Tensor, target: Tensor) -> Tensor:
    return grad * (probability - target) / (probability * (1 - probability))


@_from_probability.gradient("target")
def _(grad: Tensor, probability: Tensor) -> Tensor:
    """Moving the target towards yes trades the loss for a no against the loss for a yes."""
    return grad * ((-probability).log1p() - probability.log())


@op(
    name="binary_cross_entropy_with_logits",
    infer=rules.broadcast,
    family=Family.PAIRWISE,
    dtypes=dt.FLOATS,
    promote="common",
    result="losses",
    loss_of="scores",
)
def _from_logit(logit: Array, target: Array, /) -> Any:
    """Sigmoid and then binary cross-entropy, arranged so that exp never overflows.

    >>> scores = md.tensor([0.0, -900.0])
    >>> F.binary_cross_entropy_with_logits(scores, md.ones(2), reduction="none").tolist()[1]
    900.0
    """
    return np.maximum(logit, 0) - logit * target + np.log1p(np.exp(-np.abs(logit)))


@_from_logit.textbook
def _(logit: Tensor, target: Tensor) -> Tensor:
    p = called("p", logit.sigmoid())
    return -(target * p.log() + (1 - target) * (1 - p).log())


@_from_logit.gradient("logit")
def _(grad: Tensor, logit: Tensor, target: Tensor) -> Tensor:
    """The slope is simply the error: the predicted probability minus the target."""
    return grad * (logit.sigmoid() - target)


@_from_logit.gradient("target")
def _(grad: Tensor, logit: Tensor) -> Tensor:
    """The higher the score, the more the loss falls as the target moves towards yes."""
    return -grad * logit


def _times(losses: Tensor, weight: Tensor | None, name: str) -> Tensor:
    """Weighted losses. A weight may be stretched to fit them, but never they to fit it."""
    if weight is None:
        return losses
    weight = as_tensors(losses, weight)[1]
    sizes = zip(reversed(losses.shape), reversed(weight.shape), strict=False)
    if weight.ndim > losses.ndim or any(size == 1 and other != 1 for size, other in sizes):
        raise ShapeError(f"{name} is {weight.shape}, which does not broadcast to {losses.shape}.")
    return losses * (weight if weight.dtype == losses.dtype else cast(weight, losses.dtype))


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """The loss for probabilities of a yes, against targets between 0 and 1."""
    losses = _from_probability(*paired("binary_cross_entropy", input, target, broadcast=False))
    return reduced(_times(losses, weight, "weight"), reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The loss for raw scores. `pos_weight` says how many times a yes counts, for each column."""
    logit, target = paired("binary_cross_entropy_with_logits", input, target, broadcast=False)
    warn_if_made_by("sigmoid", logit, _SIGMOID_TWICE)
    if pos_weight is None:
        losses = _from_logit(logit, target)
    else:
        target = target if target.dtype.kind == "f" else cast(target, logit.dtype)
        if_yes = _times(_from_logit(logit, 1), pos_weight, "pos_weight")
        losses = target * if_yes + (1 - target) * _from_logit(logit, 0)
    return reduced(_times(losses, weight, "weight"), reduction)
