"""Samplers, streams, keys of any kind, and what a DataLoader says of things that it cannot take."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image

import minidl as md
from minidl.utils import data
from minidl.utils.data import DataLoader, RandomSampler, TensorDataset


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return (value.tolist(), value.numpy().dtype) if hasattr(value, "numpy") else value


def numbers(T, count=7):
    return T.utils.data.TensorDataset(T.arange(count), T.arange(count) * 2.0)


def stream(T, examples):
    class Stream(T.utils.data.IterableDataset):
        def __iter__(self):
            assert T.utils.data.get_worker_info() is None
            return iter(examples)

    return Stream()


NAMED = {"a": np.float32([1, 2]), "b": np.float32([3, 4]), "c": np.float32([5, 6])}
LOADERS = {
    "endless sampler": lambda T, D: D.DataLoader(numbers(T), 3, sampler=itertools.cycle([4, 1])),
    "endless batches": lambda T, D: D.DataLoader(numbers(T), batch_sampler=itertools.repeat([2])),
    "endless stream": lambda T, D: D.DataLoader(stream(T, itertools.count()), 2),
    "stream": lambda T, D: D.DataLoader(stream(T, range(5)), 2, drop_last=True),
    "unbatched stream": lambda T, D: D.DataLoader(stream(T, NAMED.values()), None),
    "batch sampler": lambda T, D: D.DataLoader(
        numbers(T), batch_sampler=D.BatchSampler(D.SequentialSampler(range(7)), 3, False)
    ),
    "tensors of keys": lambda T, D: D.DataLoader(numbers(T), batch_sampler=T.arange(5).split(2)),
    "lists as keys": lambda T, D: D.DataLoader(numbers(T), None, sampler=[[0, 2], [1]]),
    "lists as keys, batched": lambda T, D: D.DataLoader(numbers(T), sampler=[[0, 2], [1]]),
    "unbatched": lambda T, D: D.DataLoader([{"x": (np.ones(2), np.int32(1), 2, "s")}], None),
    "unbatched, collated": lambda T, D: D.DataLoader("abc", None, collate_fn=str.upper),
    "string keys": lambda T, D: D.DataLoader(NAMED, 2, sampler=["c", "a", "b"]),
    "subset of string keys": lambda T, D: D.DataLoader(D.Subset(NAMED, np.array(["b", "a"])), 2),
    "sum": lambda T, D: D.DataLoader(numbers(T, 2) + numbers(T, 0) + numbers(T, 3), 2),
    "sum, backwards": lambda T, D: D.DataLoader(numbers(T, 2) + numbers(T), sampler=[-1, -8]),
    "series": lambda T, D: D.DataLoader(pd.Series([1.5, 2.5, 3.5]), 2),
    "worker_init_fn": lambda T, D: D.DataLoader(numbers(T), 4, worker_init_fn=pytest.fail),
}


@pytest.mark.parametrize("name", LOADERS)
def test_batches_and_their_count_are_pytorchs(torch, name):
    def served(T):
        loader = LOADERS[name](T, T.utils.data)
        try:
            count = len(loader)
        except TypeError:
            count = None
        return count, plain(list(itertools.islice(loader, 5)))

    assert served(md) == served(torch)


def test_a_sampler_is_asked_for_no_more_than_the_batch():
    keys = iter(range(7))
    next(iter(DataLoader(numbers(md), 2, sampler=keys)))
    assert next(keys) == 2


def test_random_samplers():
    drawn = list(RandomSampler(range(4), num_samples=10))
    assert sorted(drawn[:4]) == sorted(drawn[4:8]) == [0, 1, 2, 3]
    assert len(drawn) == 10
    counts = np.bincount(list(RandomSampler(range(3), replacement=True, num_samples=3000)))
    assert counts.sum() == 3000
    assert 0 < np.ptp(counts) < 150
    assert next(iter(RandomSampler(range(1), True, 10**15))) == 0
    assert set(data.WeightedRandomSampler([0, 1, 0, 3], 50)) == {1, 3}
    assert list(RandomSampler([])) == []


def test_a_loaders_settings_can_be_read_and_changed():
    loader = DataLoader(numbers(md), 2, shuffle=True)
    assert (len(loader.sampler), len(loader.batch_sampler)) == (7, 4)
    loader.batch_size, loader.shuffle = 7, False
    assert [x.tolist() for x, _ in loader] == [list(range(7))]


@pytest.mark.parametrize(
    ("thing", "line"),
    [
        (Image.new("RGB", (2, 2)), r"ToTensor\(\)"),
        (pd.DataFrame(np.eye(2)), "to_numpy"),
        (scipy.sparse.csr_matrix(np.eye(2)), "toarray"),
    ],
)
def test_a_foreign_thing_gets_the_line_that_converts_it(thing, line):
    for mistake in (DataLoader, TensorDataset, lambda x: list(DataLoader([(x, 0)]))):
        with pytest.raises(md.MinidlError, match=line):
            mistake(thing)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_sampler": [[0]], "batch_size": 2},
        {"batch_sampler": [[0]], "shuffle": True},
        {"batch_size": None, "drop_last": True},
        {"batch_size": 0},
    ],
)
def test_options_that_clash_are_refused(options):
    with pytest.raises(md.ArgumentError, match="batch_size|shuffle"):
        DataLoader(numbers(md), **options)
