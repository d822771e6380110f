"""A data set is anything with a length whose examples can be fetched by number."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.random import Generator, draw_seed
from minidl.engine import Tensor

__all__ = ["Dataset", "Subset", "TensorDataset", "random_split"]

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    """The base of data sets. Subclass it, and define `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        for x in tensors:
            refuse_pytorch(x)
            if not isinstance(x, Tensor):
                raise DTypeError(f"It takes tensors, not a {type(x).__name__}. Use md.tensor(...).")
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

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, list):
            return self.dataset[[int(self.indices[i]) for i in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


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
