import numpy as np
import pytest

import minidl as md
from minidl.utils.data import DataLoader, Dataset, TensorDataset, random_split


def numbers(count=10):
    return TensorDataset(md.arange(count), md.arange(count) * 2.0)


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [4, 4, 2]), (True, [4, 4])])
def test_batches(drop_last, sizes):
    loader = DataLoader(numbers(), batch_size=4, drop_last=drop_last)
    assert [len(x) for x, _ in loader] == sizes
    assert len(loader) == len(sizes)


def test_shuffling_keeps_pairs_differs_each_pass_and_follows_its_generator():
    def two_passes():
        loader = DataLoader(numbers(), 10, shuffle=True, generator=md.Generator().manual_seed(1))
        return [[part.tolist() for part in batch] for _ in range(2) for batch in loader]

    (x, y), (again, _) = two_passes()
    assert sorted(x) == list(range(10)) != x != again
    assert y == [2 * value for value in x]
    assert two_passes() == two_passes()


def test_editing_a_batch_leaves_the_data_alone():
    data = numbers()
    next(iter(DataLoader(data, 3)))[0].zero_()
    assert data[2][0].item() == 2


def test_a_subclass_with_its_own_getitem_is_asked_for_each_example():
    class Centred(TensorDataset):
        def __getitem__(self, index):
            return self.tensors[0][index] - self.tensors[0][index].mean()

    (batch,) = DataLoader(Centred(md.tensor([[0.0, 2.0], [10.0, 14.0]])), 2)
    assert batch.tolist() == [[-1, 1], [-2, 2]]


def test_collation_is_pytorchs(torch):
    def first_batch(T):
        examples = [
            {"x": T.ones(2) * i, "rest": (i, i / 2, np.full(3, i, "float32"), f"s{i}", i > 0)}
            for i in range(3)
        ]
        batch = next(iter(T.utils.data.DataLoader(examples, 3)))
        fields = [batch["x"], *batch["rest"]]
        return [f if isinstance(f, tuple) else (f.tolist(), f.numpy().dtype) for f in fields]

    assert first_batch(md) == first_batch(torch)


def test_examples_of_different_shapes_name_the_cure():
    class Words(Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return md.zeros(index + 1)

    with pytest.raises(md.ShapeError, match="collate_fn"):
        next(iter(DataLoader(Words(), 2)))


@pytest.mark.parametrize(("lengths", "sizes"), [([7, 3], [7, 3]), ([0.34, 0.33, 0.33], [4, 3, 3])])
def test_random_split_uses_each_example_once(lengths, sizes):
    parts = random_split(numbers(), lengths)
    assert list(map(len, parts)) == sizes
    seen = [x for part in parts for batch, _ in DataLoader(part, 2) for x in batch.tolist()]
    assert sorted(seen) == list(range(10))


def test_sizes_that_do_not_add_up_are_refused():
    with pytest.raises(md.ArgumentError, match="add up to the 10 examples"):
        random_split(numbers(), [5, 4])
    with pytest.raises(md.ShapeError, match=r"\[2, 3\]"):
        TensorDataset(md.zeros(2), md.zeros(3))
