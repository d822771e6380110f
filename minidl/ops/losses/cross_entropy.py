"""The losses for choosing one class of several: how surprised is the model by the right answer?

Cross-entropy is log_softmax and then nll_loss. Taken together their gradient is simply the
probabilities minus the one-hot label, which is why the two are one node.
"""

from typing import Any, Literal

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.warnings import warn
from minidl.engine import Array, Spec, Tensor, dt, op
from minidl.ops.casts import cast
from minidl.ops.compare import keep_where
from minidl.ops.layers.softmax import log_softmax, softmax
from minidl.ops.losses.checks import as_tensors, paired, warn_if_made_by
from minidl.ops.losses.labels import (
    Labelled,
    TextbookLabels,
    class_axis,
    label_loss_spec,
    nll,
    nll_loss_grad,
)
from minidl.ops.losses.regression import Reduction, checked_reduction, reduced
from minidl.ops.reduce.summation import row_max, row_sum

__all__: list[str] = []

_SOFTMAX_TWICE = (
    "But cross_entropy applies softmax itself. Applied twice, it flattens the probabilities, so "
    "the loss can never come near 0 and learning is slow. Pass the raw scores."
)
_ONE_CLASS = (
    "cross_entropy has one score for each example here, and softmax of one score is always 1. So "
    "the loss is 0 and nothing is learned. For yes or no, use BCEWithLogitsLoss."
)
_LOG_IS_MISSING = "But nll_loss takes the logarithms of probabilities. Use log_softmax instead."


def _flops(out: Spec, *inputs: Spec, **attributes: Any) -> Any:
    return 4 * inputs[-2].numel


@op(
    name="cross_entropy",
    infer=label_loss_spec,
    dtypes=dt.FLOATS,
    selectors=["labels"],
    flops=_flops,
    axes={"logits": "class | _ class ...", "labels": "... =class"},
    loss_of="scores",
    advice="With every label ignored, the mean loss is 0 / 0. Skip such a batch.",
)
def _cross_entropy(
    logits: Array, labels: Array, /, ignore_index: int = -100, reduction: Reduction = "mean"
) -> Any:
    """Each example's loss is minus the log of the probability that its right class got.

    >>> F.cross_entropy(md.tensor([[0.0, 0.0]]), md.tensor([1]))
    tensor(0.6931)
    """
    labelled, axis = Labelled(labels, logits.shape, ignore_index), class_axis(logits.ndim)
    shifted = logits - row_max(logits, axis)  # the same probabilities, and exp cannot overflow
    right = shifted[labelled.places]
    totals = row_sum(np.exp(shifted, out=shifted), axis).squeeze(axis)
    return labelled.reduce(np.log(totals) - right, reduction)


@_cross_entropy.definition
def _(logits: Tensor, labels: Tensor, ignore_index: int, reduction: Reduction) -> Tensor:
    return nll(log_softmax(logits, class_axis(logits.ndim)), labels, ignore_index, reduction)


@_cross_entropy.textbook
def _(logits: Tensor, labels: Tensor, ignore_index: int, reduction: Reduction) -> Tensor:
    right = TextbookLabels(labels, logits.shape, ignore_index)
    return -right.reduce(right.at_labels(softmax(logits, right.axis)).log(), reduction)


@_cross_entropy.gradient("logits")
def _(
    grad: Tensor, logits: Tensor, labels: Tensor, ignore_index: int, reduction: Reduction
) -> Tensor:
    """In each example, a score's slope is its probability, less 1 for the right class."""
    return cross_entropy_grad(grad, logits, labels, ignore_index=ignore_index, reduction=reduction)


@op(
    infer=lambda incoming, logits, labels, **attributes: logits,
    dtypes=dt.FLOATS,
    selectors=["labels"],
    flops=_flops,
)
def cross_entropy_grad(
    incoming: Array, logits: Array, labels: Array, /, ignore_index: int, reduction: Reduction
) -> Any:
    """The gradient of cross_entropy: the probabilities, minus 1 at each label.

    >>> gradient = md.registry["cross_entropy_grad"]
    >>> gradient(md.tensor(1.0), md.zeros(1, 2), md.tensor([1]), -100, "mean")
    tensor([[ 0.5, -0.5]])
    """
    labelled, axis = Labelled(labels, logits.shape, ignore_index), class_axis(logits.ndim)
    share = labelled.share(incoming, reduction)
    out = logits - row_max(logits, axis)
    np.exp(out, out=out)
    out *= (np.expand_dims(share, axis) if share.ndim else share) / row_sum(out, axis)
    out[labelled.places] -= share
    return out


@cross_entropy_grad.definition
def _(
    incoming: Tensor, logits: Tensor, labels: Tensor, ignore_index: int, reduction: Reduction
) -> Tensor:
    axis = class_axis(logits.ndim)
    at_labels = nll_loss_grad(incoming, labels, logits.shape, ignore_index, reduction)
    return at_labels - softmax(logits, axis) * at_labels.sum(axis, keepdim=True)


@cross_entropy_grad.textbook
def _(
    incoming: Tensor, logits: Tensor, labels: Tensor, ignore_index: int, reduction: Reduction
) -> Tensor:
    right = TextbookLabels(labels, logits.shape, ignore_index)
    errors = softmax(logits, right.axis) - right.one_hot(logits.dtype)
    return right.share(errors, incoming, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss for raw scores, with the classes on axis 1.

    The target holds class numbers, or else probabilities shaped like the scores. `weight` says how
    much each class counts, and `label_smoothing` spreads that much of each target over all classes.
    """
    logits, target = as_tensors(input, target)
    warn_if_made_by("softmax", logits, _SOFTMAX_TWICE)
    if not 0 <= label_smoothing <= 1:
        raise ArgumentError(f"label_smoothing must be between 0 and 1, not {label_smoothing}.")
    if target.dtype.kind == "f" and _could_be_probabilities(logits, target):
        if ignore_index >= 0:
            raise ArgumentError("ignore_index needs class numbers, and this target is float.")
        return _with_probabilities(logits, target, weight, reduction, label_smoothing)
    if weight is None and not label_smoothing:
        return _cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)

    losses = _cross_entropy(logits, target, ignore_index, "none")
    counted, weights = _label_weights(logits, target, weight, ignore_index)
    losses = losses * weights
    if label_smoothing:
        any_class = _weighted_surprise(logits, weight).mean(class_axis(logits.ndim))
        losses = (1 - label_smoothing) * losses + label_smoothing * keep_where(any_class, counted)
    return _weighted_reduction(losses, weights, reduction)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """As cross_entropy, for scores that have been through log_softmax already."""
    log_probs, target = as_tensors(input, target)
    warn_if_made_by("softmax", log_probs, _LOG_IS_MISSING)
    if weight is None:
        return nll(log_probs, target, ignore_index=ignore_index, reduction=reduction)
    losses = nll(log_probs, target, ignore_index, "none")
    _, weights = _label_weights(log_probs, target, weight, ignore_index)
    return _weighted_reduction(losses * weights, weights, reduction)


def _could_be_probabilities(logits: Tensor, target: Tensor) -> bool:
    """A float column beside several classes is far more likely to be labels of the wrong dtype."""
    if target.ndim != logits.ndim or not logits.ndim:
        return False
    axis = class_axis(logits.ndim)
    return bool(target.shape[axis] != 1 or logits.shape[axis] == 1)


def _with_probabilities(
    logits: Tensor, target: Tensor, weight: Tensor | None, reduction: Reduction, smoothing: float
) -> Tensor:
    logits, target = paired("cross_entropy", logits, target, broadcast=False)
    axis = class_axis(logits.ndim)
    if logits.shape[axis] == 1:
        warn(_ONE_CLASS)
    if smoothing:
        target = (1 - smoothing) * target + target.new_full((), smoothing) / logits.shape[axis]
    return reduced((target * _weighted_surprise(logits, weight)).sum(axis), reduction)


def _class_weights(scores: Tensor, weight: Tensor) -> Tensor:
    weight, classes = as_tensors(scores, weight)[1], scores.shape[class_axis(scores.ndim)]
    comparable = isinstance(classes, int) and weight.spec.is_known
    if weight.ndim != 1 or (comparable and weight.shape != (classes,)):
        raise ShapeError(f"weight needs one number a class, so ({classes},), not {weight.shape}.")
    weight = weight.reshape(classes) if weight.shape != (classes,) else weight
    return weight if weight.dtype == scores.dtype else cast(weight, scores.dtype)


def _weighted_surprise(logits: Tensor, weight: Tensor | None) -> Tensor:
    """What the loss would be for each class, if it were the right one."""
    surprise = -log_softmax(logits, class_axis(logits.ndim))
    if weight is None:
        return surprise
    return surprise * _class_weights(logits, weight).reshape(-1, *[1] * (logits.ndim - 2))


def _label_weights(
    scores: Tensor, labels: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """Which labels count, and how much."""
    labels = labels.long()
    counted = labels != ignore_index
    if weight is None:
        return counted, cast(counted, scores.dtype)
    return counted, keep_where(_class_weights(scores, weight)[keep_where(labels, counted)], counted)


def _weighted_reduction(losses: Tensor, weights: Tensor, reduction: Reduction) -> Tensor:
    is_mean = checked_reduction(reduction) == "mean"
    return losses.sum() / weights.sum() if is_mean else reduced(losses, reduction)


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
