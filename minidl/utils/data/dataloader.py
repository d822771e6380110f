"""Serving a data set in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.random import Generator
from minidl.engine import Tensor, wrap
from minidl.ops.join import stack
from minidl.utils.data.dataset import Subset, TensorDataset, shuffled

__all__ = ["DataLoader", "default_collate"]


def default_collate(batch: Sequence[Any]) -> Any:
    """Turn a list of examples into one example whose tensors have a batch axis in front."""
    first = batch[0]
    refuse_pytorch(first)
    if isinstance(first, Tensor | np.ndarray):
        if len(shapes := {example.shape for example in batch}) > 1:
            raise ShapeError(
                f"Examples of shapes {sorted(shapes)[:4]} cannot share a batch. Pad them, or give "
                "the DataLoader a collate_fn, such as one that calls md.ragged."
            )
        if isinstance(first, Tensor):
            return stack(list(batch))
    if isinstance(first, np.ndarray | np.number | np.bool_ | int | float):
        return wrap(to_array(np.array(batch)))  # as in PyTorch, Python floats give float64
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise ShapeError(f"Examples of lengths {sorted(lengths)[:4]} cannot share a batch.")
        fields = [default_collate(field) for field in zip(*batch, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    raise DTypeError(f"A {type(first).__name__} cannot be put in a batch. Give a collate_fn.")


class DataLoader:
    """Iterate over a data set in batches. With `shuffle`, the order is new for each pass.

    Batches are made in this process. `num_workers` and `pin_memory`, which change only PyTorch's
    speed, are accepted so that code written for it runs.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = False,
        sampler: Any = None,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ArgumentError(f"batch_size must be a whole number above 0, not {batch_size!r}.")
        if shuffle and sampler is not None:
            raise ArgumentError("A sampler chooses the order, so it cannot go with shuffle=True.")
        if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
            raise ArgumentError(
                f"A data set needs __len__ and __getitem__: {type(dataset).__name__}."
            )
        self.dataset, self.batch_size, self.drop_last = dataset, int(batch_size), drop_last
        self.shuffle, self.sampler, self.generator = shuffle, sampler, generator
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.collate_fn = collate_fn or default_collate

    def __len__(self) -> int:
        examples = len(self.dataset if self.sampler is None else self.sampler)
        whole, rest = divmod(examples, self.batch_size)
        return whole + 1 if rest and not self.drop_last else whole

    def __iter__(self) -> Iterator[Any]:
        order = list(range(len(self.dataset)) if self.sampler is None else map(int, self.sampler))
        if self.shuffle:
            order = shuffled(len(order), self.generator)
        at_once = self.collate_fn is default_collate and _holds_plain_tensors(self.dataset)
        for start in range(0, len(self) * self.batch_size, self.batch_size):
            chosen = order[start : start + self.batch_size]
            if at_once:  # one indexing op for the batch, not one for each example
                yield list(self.dataset[chosen])
            else:
                yield self.collate_fn([self.dataset[index] for index in chosen])


def _holds_plain_tensors(dataset: Any) -> bool:
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return getattr(type(dataset), "__getitem__", None) is TensorDataset.__getitem__
