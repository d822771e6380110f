"""A data set is anything with a length whose examples can be fetched by number."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.random import Generator, draw_seed
from minidl.engine import Tensor
from minidl.utils.data.collate import how_to_convert

__all__ = ["ConcatDataset", "Dataset", "IterableDataset", "Subset", "TensorDataset", "random_split"]

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    """The base of data sets. Subclass it, and define `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __add__(self, other: Any) -> "ConcatDataset":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Example]):
    """The base of streams, whose examples come only in turn. Subclass it, and define `__iter__`."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        for x in tensors:
            refuse_pytorch(x)
            if not isinstance(x, Tensor):
                cure = how_to_convert(x) or "Use md.tensor(...)."
                raise DTypeError(f"It takes tensors, not a {type(x).__name__}. {cure}")
            if x.spec.lod_level:
                raise ShapeError(
                    "Rows of a ragged tensor are not examples. Keep sequences in a list."
                )
        if len({len(x) for x in tensors}) != 1:
            rows = [len(x) for x in tensors]
            raise ShapeError(f"Each tensor needs one row for each example, but they have {rows}.")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """The examples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[Any]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, list):
            return self.dataset[[as_key(self.indices[i]) for i in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Any]):
    """Several data sets, one after another. `first + second` makes one."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(d, IterableDataset) for d in self.datasets):
            raise ArgumentError("It joins one or more data sets with numbered examples, no stream.")
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no example {index} among {len(self)}.")
        index = as_key(index) % len(self)
        part = bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def as_key(key: Any) -> Any:
    """A whole number becomes an int, whatever holds it. Any other key, such as a name, stays."""
    if isinstance(key, Tensor | np.ndarray | np.number | float) and np.size(key) == 1:
        number = np.asarray(key).item()
        return int(number) if isinstance(number, float) and number.is_integer() else number
    return key


def shuffled(count: int, generator: Generator | None) -> list[int]:
    refuse_pytorch(generator)
    order: list[int] = np.random.default_rng(draw_seed(generator)).permutation(count).tolist()
    return order


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset]:
    """Divide a data set at random. `lengths` are counts, or fractions that add up to 1."""
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(counts), 1) and sum(counts) <= 1 + 1e-9:
        counts = [math.floor(total * fraction) for fraction in counts]
        for extra in range(total - int(sum(counts))):
            counts[extra % len(counts)] += 1
    if sum(counts) != total or any(count < 0 or count % 1 for count in counts):
        raise ArgumentError(
            f"The lengths {list(lengths)} must be counts that add up to the {total} examples, "
            "or fractions that add up to 1."
        )
    order = shuffled(total, generator)
    edges = pairwise(accumulate(map(int, counts), initial=0))
    return [Subset(dataset, order[start:stop]) for start, stop in edges]
