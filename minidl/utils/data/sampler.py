"""A sampler tells a DataLoader which examples to serve. Any iterable of keys will do."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.core.features.random import Generator
from minidl.engine import dt
from minidl.ops.creation import as_tensor
from minidl.ops.random import randint
from minidl.utils.data.dataset import shuffled

__all__ = [
    "BatchSampler", "RandomSampler", "Sampler", "SequentialSampler", "SubsetRandomSampler",
    "WeightedRandomSampler",
]  # fmt: skip

Key = TypeVar("Key", covariant=True)

_DRAWS_AT_ONCE = 1024  # so that a huge num_samples costs nothing up front


def positive(name: str, count: Any) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ArgumentError(f"{name} must be a whole number above 0, not {count!r}.")
    return int(count)


class Sampler(Generic[Key]):
    """The base of samplers. Subclass it, and define `__iter__` and, if it ends, `__len__`."""

    def __init__(self, data_source: object = None) -> None:
        """Older PyTorch code passes its data set up, to no effect."""

    def __iter__(self) -> Iterator[Key]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class SequentialSampler(Sampler[int]):
    """Every example, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Examples in a new order for each pass. Without replacement, all come before any repeats."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._count = None if num_samples is None else positive("num_samples", num_samples)

    @property
    def num_samples(self) -> int:
        return self._count or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return islice(self._endless(len(self.data_source)), len(self))

    def _endless(self, total: int) -> Iterator[int]:
        if total == 0:
            raise ArgumentError(f"It cannot draw {len(self)} examples from an empty data set.")
        while True:
            if self.replacement:
                yield from randint(total, (_DRAWS_AT_ONCE,), generator=self.generator).tolist()
            else:
                yield from shuffled(total, self.generator)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[Any]):
    """The examples at `indices`, in a new order for each pass."""

    def __init__(self, indices: Sequence[Any], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[Any]:
        return (self.indices[place] for place in shuffled(len(self), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draw examples in proportion to their weights, so that a rare class is seen more often."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights, self.num_samples = as_tensor(weights, dt.float64), num_samples
        self.replacement, self.generator = replacement, generator
        if self.weights.ndim != 1:
            raise ArgumentError(f"It takes one weight for each example, not {self.weights.shape}.")

    def __iter__(self) -> Iterator[int]:
        drawn = self.weights.multinomial(len(self), self.replacement, generator=self.generator)
        return map(int, drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Group what a sampler gives into lists, asking for no more than the next list needs."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = positive("batch_size", batch_size)

    def __iter__(self) -> Iterator[list[Any]]:
        keys = iter(self.sampler)
        while batch := list(islice(keys, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(length_of(self.sampler), self.batch_size)
        return whole + 1 if rest and not self.drop_last else whole


def length_of(source: Iterable[Any]) -> int:
    if not isinstance(source, Sized):
        raise ArgumentError(f"The batches cannot be counted: {type(source).__name__} has no len().")
    return len(source)
