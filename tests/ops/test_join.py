"""The rules of concat and rowwise_add: shapes, unknown sizes, LoDs, gradients and cost."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from tests.peers import DTYPES, agree, arrays, shapes


def ragged(lod, width=2):
    return md.tensor(np.ones((lod[-1][-1], width)), lod=lod, requires_grad=True)


@given(st.data(), shapes(min_dims=1), st.lists(st.integers(0, 3), min_size=1, max_size=4))
def test_concat_of_any_pieces(torch, data, shape, lengths):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    place = axis % len(shape)
    pieces = [data.draw(arrays((*shape[:place], n, *shape[place + 1 :]), DTYPES)) for n in lengths]
    agree(torch, lambda T, *xs: T.cat([*xs, xs[0]], axis), *pieces, gradient=False)
    agree(
        torch,
        lambda T, *xs: T.cat([*xs, xs[0]], axis),
        *(abs(1.0 * x + np.zeros(1)) for x in pieces),
    )


@pytest.mark.parametrize(
    ("sizes", "axis", "message"),
    [
        ([], 0, "at least one"),
        ([(2,), (2, 1)], 0, "equally many axes"),
        ([(), ()], 0, "0-d"),
        ([(2, 3)], 2, "no axis 2"),
        ([(2, 3)], -3, "no axis -3"),
        ([(2, 3), (2, 4)], 0, "3 and 4"),
        ([(2, 3), (0, 4)], 0, "3 and 4"),
    ],
)
@pytest.mark.parametrize("make", [md.zeros, md.Input])
def test_concat_refuses(make, sizes, axis, message):
    with pytest.raises(md.ShapeError, match=message):
        md.concat([make(size) for size in sizes], axis)


def test_concat_can_start_from_an_empty_list_tensor(torch):
    agree(torch, lambda T, x: T.cat([T.tensor([]), x], 1), np.ones((2, 3), "float32"))
    agree(torch, lambda T, x: T.cat([x, T.empty(0)]), np.ones((2, 3), "float32"))


def test_concat_of_one_tensor_is_a_copy():
    x = md.zeros(2)
    md.concat([x]).add_(1)
    assert x.tolist() == [0, 0]


def test_unknown_sizes_add_along_the_axis():
    x = md.Input(("n", 4))
    joined = md.concat([x, md.ones(3, 4)])
    assert joined.shape == (x.shape[0] + 3, 4)
    assert md.Graph(x, joined)(md.ones(5, 4)).shape == (8, 4)


def test_an_unknown_adopts_the_known_size_and_is_checked_later():
    x = md.Input((None, 4))
    joined = md.concat([x, md.ones(3, 1)], axis=1)
    assert joined.shape == (3, 5)
    with pytest.raises(md.ShapeError):
        md.Graph(x, joined)(md.ones(2, 4))


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        ([[0, 2, 3]], [[0, 1, 4]], [[0, 2, 3, 4, 7]]),
        ([[0, 2], [0, 1, 3]], [[0, 0, 1], [0, 2]], [[0, 2, 2, 3], [0, 1, 3, 5]]),
        ([[0]], [[0, 0, 1]], [[0, 0, 1]]),
    ],
)
@pytest.mark.parametrize("axis", [0, -2])
def test_concat_of_rows_appends_each_level(first, second, joined, axis):
    a, b = ragged(first), ragged(second)
    out = md.concat([a, b], axis)
    out.sum().backward()
    assert (out.lod, a.grad.lod, b.grad.lod) == (joined, first, second)


def test_concat_of_columns_shares_the_lod():
    a, plain = ragged([[0, 2, 3]]), md.ones(3, 1, dtype=md.float64, requires_grad=True)
    out = md.concat([plain, a, a], axis=1)
    out.sum().backward()
    assert (out.lod, a.grad.lod, plain.grad.lod) == (a.lod, a.lod, [])
    with pytest.raises(md.ShapeError, match="different sequences"):
        md.concat([a, ragged([[0, 1, 3]])], axis=1)


@pytest.mark.parametrize("other", [ragged([[0, 1], [0, 3]]), md.ones(3, 2)])
def test_concat_refuses_different_depths(other):
    with pytest.raises(md.ShapeError, match="different depths"):
        md.concat([ragged([[0, 2, 3]]), other])


def test_concat_of_ten_thousand_takes_linear_work():
    def calls(count):
        xs, made = [md.ones(1, requires_grad=True) for _ in range(count)], 0
        weights = md.arange(float(count))

        def tally(*event):
            nonlocal made
            made += 1

        sys.setprofile(tally)
        try:
            (md.concat(xs) * weights).sum().backward()
        finally:
            sys.setprofile(None)
        assert [x.grad.item() for x in xs] == weights.tolist()
        return made

    assert calls(10_000) < 11 * calls(1000)


def test_rowwise_add_and_its_gradients():
    X, b = ragged([[0, 1, 3]]), md.tensor([1, 2], md.float64, requires_grad=True)
    out = md.rowwise_add(X, b)
    incoming = md.arange(6).double().reshape(3, 2)
    out.backward(incoming)
    assert (out.tolist(), out.lod) == ([[2, 3]] * 3, X.lod)
    assert (X.grad.tolist(), X.grad.lod) == (incoming.tolist(), X.lod)
    assert (b.grad.tolist(), b.grad.lod) == ([6, 9], [])


@pytest.mark.parametrize(
    "sizes",
    [
        [(2, 3), (1,)],
        [(2, 1), (3,)],
        [(2, 3), (1, 3)],
        [(2, 3), ()],
        [(3,), (3,)],
        [(1, 2, 3), (3,)],
    ],
)
@pytest.mark.parametrize("make", [md.zeros, md.Input])
def test_rowwise_add_never_broadcasts(make, sizes):
    with pytest.raises(md.ShapeError):
        md.rowwise_add(*map(make, sizes))


@pytest.mark.parametrize(
    "use",
    [
        md.abs,
        md.erf,
        md.isnan,
        md.zeros_like,
        md.Tensor.float,
        lambda x: x[:, 0],
        lambda x: x.clamp(0, 1) ** 2,
        lambda x: x.masked_fill(x > 0, 1),
        lambda x: x.clone().add_(1),
        lambda x: x.unsqueeze(1).flatten(1),
    ],
)
def test_ops_that_keep_rows_keep_the_lod(use):
    assert use(ragged([[0, 1, 3]])).lod == [[0, 1, 3]]
