"""Serving a data set in batches: a sampler picks keys, and their examples are joined.

Nothing is asked of the sampler or the data set before it is needed, so either may be endless.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.core.features.random import Generator
from minidl.utils.data.collate import default_collate, default_convert, how_to_convert
from minidl.utils.data.dataset import IterableDataset, Subset, TensorDataset, as_key
from minidl.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    length_of,
    positive,
)

__all__ = ["DataLoader", "get_worker_info"]


class DataLoader:
    """Iterate over a data set in batches. With `shuffle`, the order is new for each pass.

    With `batch_size=None`, examples come one by one, with no batch axis. Batches are made in this
    process: the options for PyTorch's workers and pinned memory are accepted, and do nothing.
    """

    _batch_sampler: Iterable[Iterable[Any]] | None = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Iterable[Any] | None = None,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        generator: Generator | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        worker_init_fn: Callable[[int], object] | None = None,
        timeout: float = 0,
        multiprocessing_context: object = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        has_keys = sampler is not None or batch_sampler is not None
        if shuffle and has_keys:
            raise ArgumentError("A sampler chooses the order, so it cannot go with shuffle=True.")
        if batch_sampler is not None:
            if batch_size != 1 or sampler is not None or drop_last:
                raise ArgumentError(
                    "A batch_sampler makes the batches, so it cannot go with batch_size, sampler "
                    "or drop_last."
                )
            batch_size = None
        if batch_size is None and drop_last:
            raise ArgumentError("With batch_size=None there is no last batch for drop_last.")
        if isinstance(dataset, IterableDataset):
            if shuffle or has_keys:
                raise ArgumentError("An IterableDataset has its own order: no shuffle or sampler.")
        elif not (has_keys and collate_fn):
            _check_dataset(dataset, ["__getitem__"] if has_keys else ["__len__", "__getitem__"])
        self.dataset, self.drop_last = dataset, drop_last
        self.batch_size = None if batch_size is None else positive("batch_size", batch_size)
        self.shuffle, self.generator = shuffle, generator
        self.sampler, self._batch_sampler = sampler, batch_sampler
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.worker_init_fn = worker_init_fn
        is_batched = batch_size is not None or batch_sampler is not None
        default: Callable[[Any], Any] = default_collate if is_batched else default_convert
        self.collate_fn = collate_fn or default

    @property
    def sampler(self) -> Iterable[Any]:
        """What gives the keys. A stream has none, and gives its examples in their place."""
        given: Iterable[Any] | None = vars(self)["sampler"]
        if given is not None:
            return given
        if isinstance(self.dataset, IterableDataset):
            return self.dataset
        if self.shuffle:
            return RandomSampler(self.dataset, generator=self.generator)
        return SequentialSampler(self.dataset)

    @sampler.setter
    def sampler(self, sampler: Iterable[Any] | None) -> None:
        vars(self)["sampler"] = sampler  # under its own name, as older pickles have it

    @property
    def batch_sampler(self) -> Iterable[Iterable[Any]] | None:
        """What gives the keys of each batch, or None if examples come one by one."""
        if self.batch_size is None:
            return self._batch_sampler
        return BatchSampler(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return length_of(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        batches = self.batch_sampler
        if isinstance(self.dataset, IterableDataset):
            yield from map(self.collate_fn, self.dataset if batches is None else batches)
        elif batches is None:
            for key in self.sampler:
                yield self.collate_fn(self.dataset[key])
        else:
            for keys in batches:
                yield self._batch([as_key(key) for key in keys])

    def _batch(self, keys: list[Any]) -> Any:
        is_plain = self.collate_fn is default_collate and set(map(type, keys)) == {int}
        if is_plain and _holds_plain_tensors(self.dataset):
            return list(self.dataset[keys])  # one indexing op for the batch, not one an example
        return self.collate_fn([self.dataset[key] for key in keys])


def get_worker_info() -> None:
    """Always None, which in PyTorch means that the data is loaded in the main process."""


def _check_dataset(dataset: Any, methods: list[str]) -> None:
    kind = type(dataset).__name__
    is_column = getattr(dataset, "ndim", None) == 1  # as a pandas Series is: a fine data set
    if (line := how_to_convert(dataset)) and not is_column:
        raise ArgumentError(f"A {kind} is not a data set. {line} Tensors go in a TensorDataset.")
    if not all(hasattr(dataset, method) for method in methods):
        raise ArgumentError(
            f"A data set needs {' and '.join(methods)}, or to be an IterableDataset: {kind}."
        )


def _holds_plain_tensors(dataset: Any) -> bool:
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return getattr(type(dataset), "__getitem__", None) is TensorDataset.__getitem__
