"""Every form of indexing, to read and to assign, and gather and scatter."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minidl as md
from tests.peers import agree, arrays, shapes


@st.composite
def keys(draw, shape):
    """Integers, slices, None, Ellipsis, lists, arrays of indices and masks, mixed."""
    rng, parts, axis = np.random.default_rng(draw(st.integers(0, 999))), [], 0
    while axis < len(shape) and draw(st.integers(0, 5)):
        size = shape[axis]
        kind = draw(
            st.sampled_from(["int", "slice", "new", "list", "array", "mask", "dots", "bool"])
        )
        if kind == "int":
            parts.append(draw(st.integers(-size - 1, size)))
        elif kind == "slice":
            bound = st.none() | st.integers(-5, 5)
            parts.append(slice(draw(bound), draw(bound), draw(st.sampled_from([None, 1, 2]))))
        elif kind in ("list", "array") and size:
            picked = rng.integers(-size, size, draw(st.sampled_from([(2,), (1,), (2, 1), (0,)])))
            parts.append(picked.tolist() if kind == "list" else picked)
        elif kind == "mask":
            parts.append(rng.random(shape[axis : axis + draw(st.integers(1, 2))]) < 0.5)
            axis += parts[-1].ndim - 1
        elif kind == "dots":
            return (*parts, ..., *draw(st.sampled_from([(), (-1,), ([0, 0],)])))
        else:
            parts.append(True if kind == "bool" else None)
            axis -= 1
        axis += 1
    return tuple(parts)


def as_tensors(T, key):
    return tuple(T.tensor(part) if isinstance(part, np.ndarray) else part for part in key)


@settings(max_examples=150)
@given(st.data(), arrays(shapes(max_dims=4, min_side=1)))
def test_reading(torch, data, x):
    key = data.draw(keys(x.shape))
    agree(torch, lambda T, x: x[as_tensors(T, key)], x, may_refuse=True)


@settings(max_examples=100)
@given(st.data(), arrays(shapes(min_side=1), dtypes=["float64"]), st.booleans())
def test_assigning(torch, data, x, gradient):
    key = data.draw(keys(x.shape))

    def assign(T, x, v):
        places = as_tensors(T, key)
        filled, scaled, zeroed = x * 1, x * 1, x * 1
        filled[places] = v
        scaled[places] = x[places] * 3
        zeroed[places] = 0
        return filled, scaled, zeroed

    agree(torch, assign, x, np.array(2.5), gradient=gradient, may_refuse=True)


@settings(max_examples=100)
@given(st.data(), arrays(dtypes=["float64"]))
def test_basic_keys_are_numpys_even_with_negative_steps(data, array):
    key = data.draw(hnp.basic_indices(array.shape, allow_newaxis=True))
    x, expected = md.tensor(array), array.copy()
    np.testing.assert_array_equal(x[key].numpy(), array[key], strict=True)
    x[key] += 1
    expected[key] += 1
    np.testing.assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize(
    "key",
    [
        range(2),
        np.int64(1),
        (range(2), np.array([2, 0])),
        [True, False],
        np.ix_([1], [0, 2]),
        [],
        False,
    ],
    ids=str,
)
def test_other_things_that_numpy_takes_as_a_key(key):
    array = np.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(md.tensor(array)[key].numpy(), array[key], strict=True)


def test_tensors_as_bounds_and_in_lists():
    x, i = md.arange(6), md.tensor(2)
    assert x[i : i + 2].tolist() == x[[i, i + 1]].tolist() == [2, 3]


@settings(max_examples=60)
@given(st.data(), arrays(shapes(min_side=1), dtypes=["float64", "int64"]))
def test_gather_and_scatter(torch, data, x):
    axis = data.draw(st.integers(-max(x.ndim, 1), max(x.ndim - 1, 0)))
    shape = tuple(data.draw(st.integers(1, size)) for size in x.shape)
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    size = x.shape[axis] if x.ndim else 1
    index = np.asarray(rng.integers(0, size, shape))
    distinct = np.asarray(rng.random(shape).argsort(axis)) if x.ndim else index
    source = data.draw(arrays(shape, [x.dtype]))

    def uses(T, x, index, distinct, source):
        written = [x.scatter(axis, distinct, source), T.scatter(x, axis, index, 2)]
        added = [x.scatter_add(axis, index, source), (x * 1).scatter_add_(axis, index, source)]
        return [T.gather(x, dim=axis, index=index), *written, *added]

    agree(torch, uses, x, index, distinct, source)


@given(st.data(), arrays(shapes(min_dims=1, min_side=1)))
def test_index_select_and_index_add(torch, data, x):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    index = np.array(data.draw(st.lists(st.integers(0, x.shape[axis] - 1), max_size=3)), np.int64)

    def uses(T, x, index):
        picked = T.index_select(x, axis, index)
        return picked, x.index_add(axis, index, picked.tanh(), alpha=2)

    agree(torch, uses, x, index)


def test_scatter_takes_a_corner_of_a_larger_source(torch):
    fn = lambda T, x: T.zeros_like(x).scatter_(1, T.tensor([[2, 0]]), x)  # noqa: E731
    agree(torch, fn, np.arange(6).reshape(2, 3))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x[2], "Index 2 is outside axis 0"),
        (lambda x: x[:, [0, 3]], "Index 3 is outside axis 1"),
        (lambda x: x[0, 0, 0], "Too many indices"),
        (lambda x: x[md.tensor([0.0])], "must be integers"),
        (lambda x: x[1.0], "must be integers"),
        (lambda x: x[0.5:], "must be integers"),
        (lambda x: x["name"], "text"),
        (lambda x: x[md.tensor([True])], "A mask must have the shape"),
        (lambda x: x[md.tensor([1, 0], md.uint8)], "uint8"),
        (lambda x: x[[0, 1], [0, 1, 2]], "do not fit together"),
        (lambda x: x.gather(1, md.tensor([[-1]])), "Index -1 is outside"),
        (lambda x: x.gather(1, md.tensor([0])), "as many axes"),
        (lambda x: x.gather(1, md.zeros(3, 1).long()), "size 3"),
        (lambda x: x.scatter(1, md.tensor([[0, 1]]), md.ones(1, 1)), "no element"),
        (lambda x: x.__setitem__(0, md.ones(2)), "does not fit(.|\n)*line"),
        (lambda x: x.__setitem__([0, 5], 1), "Index 5(.|\n)*line"),
    ],
)
def test_mistakes_are_named_and_change_nothing(mistake, message):
    x = md.zeros(2, 3)
    with pytest.raises(md.MinidlError, match=message):
        mistake(x)
    assert not x.numpy().any()


@pytest.mark.parametrize("key", [5, (5, slice(2)), [5, 6], md.tensor([5])], ids=str)
def test_assigning_costs_the_size_of_the_value(key):
    x = md.zeros(500_000, 4)
    tracemalloc.start()
    x[key] = 1
    x[key] += md.ones(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x[5, 0] == 2
    assert peak < x.numpy().nbytes / 20
