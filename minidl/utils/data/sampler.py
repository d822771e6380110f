"""A sampler tells a DataLoader which examples to serve. Any sized iterable of numbers will do."""

from collections.abc import Iterator, Sequence
from typing import Any

from minidl.core.features.random import Generator
from minidl.engine import dt
from minidl.ops.creation import as_tensor
from minidl.utils.data.dataset import shuffled

__all__ = ["SubsetRandomSampler", "WeightedRandomSampler"]


class SubsetRandomSampler:
    """The examples at `indices`, in a new order for each pass."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[place] for place in shuffled(len(self), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler:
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

    def __iter__(self) -> Iterator[int]:
        drawn = self.weights.multinomial(len(self), self.replacement, generator=self.generator)
        return map(int, drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples
