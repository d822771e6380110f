"""Class labels: how they are checked, and the ops that read one score for each label.

Scores are (batch, classes) and labels (batch,). Any further axes, such as an image's, come last in
both, and a single example may leave out the batch. A label equal to `ignore_index` does not count.
"""

from typing import Annotated, Any

import numpy as np

from minidl.core.errors import BoundsError, DTypeError, ShapeError
from minidl.core.features.attributes import at_least
from minidl.engine import Array, Shape, Spec, Tensor, array_of, dt, op, rules
from minidl.ops.called import called
from minidl.ops.compare import keep_where
from minidl.ops.creation import as_tensor
from minidl.ops.losses.regression import Reduction, reduced

__all__: list[str] = []


def class_axis(rank: int) -> int:
    return 1 if rank > 1 else 0


def _shape_advice(scores: Shape, labels: Shape, wanted: Shape) -> str:
    if labels == (*wanted, 1):
        return " Drop their last axis with .squeeze(-1)."
    if len(scores) > 2 and labels == scores[:-1]:
        return (
            " The classes must be on axis 1, and here they seem to be last. Pass "
            f"scores.reshape(-1, {scores[-1]}) and labels.reshape(-1)."
        )
    if labels == scores and len(scores) > 1:
        return " If they are one-hot, turn them into class numbers with .argmax(1)."
    return ""


def label_loss_spec(scores: Spec, labels: Spec, ignore_index: int, reduction: Reduction) -> Spec:
    if not scores.ndim:
        raise ShapeError("It needs a score for each class, not a single number.")
    if labels.dtype not in dt.INTEGERS:
        raise DTypeError(
            f"Labels are class numbers, so they must be integers, not {labels.dtype}. "
            "Call .long() on them."
        )
    axes = [axis for axis in range(scores.ndim) if axis != class_axis(scores.ndim)]
    wanted = tuple(scores.shape[axis] for axis in axes)
    problem = f"Scores of shape {scores.shape} need labels of shape {wanted}, not {labels.shape}."
    problem += _shape_advice(scores.shape, labels.shape, wanted)
    if labels.ndim != len(wanted):
        raise ShapeError(problem)
    for index, axis in enumerate(axes):
        rules.same_size(scores.shape[axis], labels.shape[index], problem, [(0, axis), (1, index)])
    if reduction != "none" or not wanted:
        return Spec((), scores.dtype)
    return Spec(wanted, scores.dtype, max(scores.lod_level, labels.lod_level))


def all_below(numbers: Array, limit: int) -> bool:
    """Whether all are from 0 to limit - 1. Read as unsigned, a negative one is huge: one pass."""
    unsigned = numbers.astype(np.int64, copy=False).view(np.uint64)
    return not numbers.size or bool(np.maximum.reduce(unsigned, None) < limit)


def _require_classes(labels: Array, classes: int) -> None:
    if not all_below(labels, classes):
        low, high = labels.min(), labels.max()
        hint = " Do they count from 1? Then subtract 1." if low > 0 and high == classes else ""
        if classes == 1:
            hint = " With one score for yes or no, the loss to use is BCEWithLogitsLoss."
        raise BoundsError(
            f"The label {low if low < 0 else high} is out of range: with {classes} classes, "
            f"labels run from 0 to {classes - 1}.{hint}"
        )


class Labelled:
    """Where the labels point among scores of some shape, and which of them count."""

    def __init__(self, labels: Array, shape: Shape, ignore_index: int) -> None:
        classes = shape[class_axis(len(shape))]
        self.counted: Array | None = None  # None if all do, which is usual and quicker
        self.count = labels.size
        if 0 <= ignore_index < classes or not all_below(labels, classes):
            self.counted = labels != ignore_index
            self.count = int(np.count_nonzero(self.counted))
            _require_classes(labels[self.counted], classes)
            labels = np.where(self.counted, labels, 0)
        grid = (
            [np.arange(len(labels))] if labels.ndim == 1 else np.indices(labels.shape, sparse=True)
        )
        self.places = (*grid[:1], labels, *grid[1:])  # scores[places] has one score for each label

    def reduce(self, losses: Array, reduction: Reduction) -> Any:
        losses = losses if self.counted is None else np.where(self.counted, losses, 0)
        if reduction == "none":
            return losses
        total = np.add.reduce(losses, None)
        return total / self.count if reduction == "mean" else total

    def share(self, incoming: Array, reduction: Reduction) -> Any:
        """The part of the loss's gradient that falls to each label. It may be one number."""
        each = incoming / self.count if reduction == "mean" else incoming
        return each if self.counted is None else np.where(self.counted, each, 0)


class TextbookLabels:
    """The same for the textbook's formulas, which mention ignored labels only if there are any."""

    def __init__(self, labels: Tensor, shape: Shape, ignore_index: int) -> None:
        self.axis = class_axis(len(shape))
        self.labels, self.classes = labels, shape[self.axis]
        self.count: Any = labels.spec.numel
        self.counted: Tensor | None = None
        if not labels.is_symbolic and (ignored := int((array_of(labels) == ignore_index).sum())):
            self.count, self.counted = (
                self.count - ignored,
                called("counted", labels != ignore_index),
            )
            self.labels = keep_where(labels, self.counted)

    def at_labels(self, scores: Tensor) -> Tensor:
        return scores.gather(self.axis, self.labels.unsqueeze(self.axis)).squeeze(self.axis)

    def one_hot(self, dtype: dt.DType) -> Tensor:
        rows = _one_hot(self.labels, self.classes).to(dtype)
        return rows.movedim(-1, self.axis) if rows.ndim > 2 else rows

    def reduce(self, each: Tensor, reduction: Reduction) -> Tensor:
        if self.counted is None:
            return reduced(each, reduction)
        each = keep_where(each, self.counted)
        return each.sum() / self.count if reduction == "mean" else reduced(each, reduction)

    def share(self, slopes: Tensor, incoming: Tensor, reduction: Reduction) -> Tensor:
        if self.counted is not None:
            slopes = keep_where(slopes, self.counted.unsqueeze(self.axis))
        slopes = (incoming.unsqueeze(self.axis) if incoming.ndim else incoming) * slopes
        return slopes / self.count if reduction == "mean" and self.count != 1 else slopes


@op(
    name="nll_loss",
    infer=label_loss_spec,
    dtypes=dt.FLOATS,
    selectors=["labels"],
    flops=lambda out, log_probs, labels, **attributes: labels.numel,
    loss_of="log-probabilities",
    axes={"log_probs": "class | _ class ...", "labels": "... =class"},
)
def nll(
    log_probs: Array, labels: Array, /, ignore_index: int = -100, reduction: Reduction = "mean"
) -> Any:
    """Each example's loss is minus the log-probability that it gave to its right class.

    >>> F.nll_loss(md.tensor([[-0.1, -2.5]]), md.tensor([1]))
    tensor(2.5)
    """
    labelled = Labelled(labels, log_probs.shape, ignore_index)
    return labelled.reduce(-log_probs[labelled.places], reduction)


@nll.textbook
def _(log_probs: Tensor, labels: Tensor, ignore_index: int, reduction: Reduction) -> Tensor:
    right = TextbookLabels(labels, log_probs.shape, ignore_index)
    return -right.reduce(right.at_labels(log_probs), reduction)


@nll.gradient("log_probs")
def _(
    grad: Tensor, labels: Tensor, log_probs_shape: Shape, ignore_index: int, reduction: Reduction
) -> Tensor:
    """Only the right class was read, and the loss falls as its log-probability rises."""
    return nll_loss_grad(grad, labels, log_probs_shape, ignore_index, reduction)


@op(
    infer=lambda incoming, labels, shape, **others: Spec(shape, incoming.dtype),
    dtypes=dt.FLOATS,
    selectors=["labels"],
)
def nll_loss_grad(
    incoming: Array,
    labels: Array,
    /,
    shape: tuple[int, ...],
    ignore_index: int,
    reduction: Reduction,
) -> Array:
    """The gradient of nll_loss: zeros, with minus each example's share at its label.

    >>> md.registry["nll_loss_grad"](md.tensor(1.0), md.tensor([1]), (1, 3), -100, "mean")
    tensor([[ 0., -1.,  0.]])
    """
    labelled = Labelled(labels, shape, ignore_index)
    out = np.zeros(shape, incoming.dtype)
    out[labelled.places] -= labelled.share(incoming, reduction)
    return out


@nll_loss_grad.textbook
def _(
    incoming: Tensor, labels: Tensor, shape: Shape, ignore_index: int, reduction: Reduction
) -> Tensor:
    right = TextbookLabels(labels, shape, ignore_index)
    return right.share(-right.one_hot(incoming.dtype), incoming, reduction)


@nll_loss_grad.gradient("incoming")
def _(grad: Tensor, labels: Tensor, ignore_index: int, reduction: Reduction) -> Tensor:
    """Only the places of the labels were filled, so only they hand anything back."""
    return nll(grad, labels, ignore_index, reduction)


def _one_hot_spec(labels: Spec, num_classes: int) -> Spec:
    if labels.dtype not in dt.INTEGERS:
        raise DTypeError(f"Labels must be integers, not {labels.dtype}. Call .long() on them.")
    return Spec((*labels.shape, num_classes), dt.int64, labels.lod_level)


@op(name="one_hot", infer=_one_hot_spec, axes={"labels": "... =class", "out": "... class"})
def _one_hot(labels: Array, /, num_classes: Annotated[int, at_least(1)]) -> Array:
    """For each label, a row of zeros with a 1 at that position.

    >>> F.one_hot(md.tensor([2, 0]), 3)
    tensor([[0, 0, 1],
            [1, 0, 0]])
    """
    _require_classes(labels, num_classes)
    return np.equal(labels[..., None], np.arange(num_classes)).astype(np.int64)


def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, a row of zeros with a 1 at that position. By default, as short as can be."""
    labels = as_tensor(input)
    if num_classes == -1:
        if labels.is_symbolic or labels.spec.numel == 0:
            raise ShapeError("There are no labels here to count the classes by. Give num_classes.")
        num_classes = max(int(labels.max()), 0) + 1
    return _one_hot(labels, num_classes)
