import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from tests.peers import COMPLEX, DTYPES, FLOATS, INTEGERS, agree, arrays, axis_of, shapes

INF, NAN = np.inf, np.nan
ORDERED = (*INTEGERS, *FLOATS)


@st.composite
def axes_of(draw, x):
    """One axis or several, in any order, counted from either end."""
    rank = max(x.ndim, 1)
    chosen = draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    chosen = tuple(axis - rank * draw(st.booleans()) for axis in chosen)
    return chosen[0] if draw(st.booleans()) else chosen


@pytest.mark.parametrize(
    ("name", "dtypes", "edges"),
    [
        ("sum", DTYPES, True),
        ("mean", DTYPES, False),
        ("amax", ("bool", *ORDERED), True),
        ("amin", ("bool", *ORDERED), True),
        ("logsumexp", ORDERED, True),
        ("all", ("bool", "int64", *FLOATS, *COMPLEX), True),
        ("any", ("bool", "int64", *FLOATS, *COMPLEX), True),
        ("var", (*FLOATS, *COMPLEX, "int64"), False),
        ("std", (*FLOATS, *COMPLEX), False),
    ],
)
@given(data=st.data(), keepdim=st.booleans())
def test_over_several_axes(torch, name, dtypes, edges, data, keepdim):
    x = data.draw(arrays(dtypes=dtypes, edges=edges))
    dim = data.draw(axes_of(x))
    agree(torch, lambda T, x: getattr(x, name)(dim=dim, keepdim=keepdim), x, may_refuse=True)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "argmax", "argmin", "mean"])
@given(data=st.data())
def test_over_everything(torch, name, data):
    x = data.draw(arrays(dtypes=ORDERED, edges=name != "prod"))
    agree(torch, lambda T, x: getattr(T, name)(x), x, may_refuse=True)


@pytest.mark.parametrize("name", ["prod", "max", "min", "argmax", "argmin"])
@given(data=st.data(), keepdim=st.booleans())
def test_along_one_axis(torch, name, data, keepdim):
    x = data.draw(arrays(dtypes=ORDERED, edges=name != "prod"))
    dim = data.draw(axis_of(x))
    agree(torch, lambda T, x: getattr(x, name)(dim, keepdim), x, may_refuse=True)


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "prod"])
@given(data=st.data(), with_zeros=st.booleans())
def test_running_totals_and_products_with_zeros(torch, name, data, with_zeros):
    x = data.draw(arrays(dtypes=DTYPES))
    x, dim = np.asarray(x * (x.real > 0)) if with_zeros else x, data.draw(axis_of(x))
    agree(torch, lambda T, x: getattr(x, name)(dim), x)


@pytest.mark.parametrize("p", ["fro", 2, 1, 0, 3, 1.5, 0.5, -2, INF, -INF])
@given(data=st.data(), keepdim=st.booleans())
def test_norm(torch, p, data, keepdim):
    x = data.draw(arrays(shapes(min_side=int(p in (INF, -INF, -2))), (*FLOATS, *COMPLEX)))
    dim = data.draw(st.none() | axis_of(x))
    agree(torch, lambda T, x: T.norm(x, p, dim, keepdim), x, gradient=p != 0)


@given(data=st.data(), descending=st.booleans())
def test_sort(torch, data, descending):
    x = data.draw(arrays(dtypes=("bool", *ORDERED), edges=True))
    options = {"dim": data.draw(axis_of(x)), "descending": descending, "stable": True}
    agree(torch, lambda T, x: [*x.sort(**options), x.argsort(**options)], x)


@given(data=st.data(), k=st.integers(0, 4), largest=st.booleans())
def test_topk(torch, data, k, largest):
    x = data.draw(arrays(shapes(min_dims=1)))
    dim = data.draw(axis_of(x))
    agree(torch, lambda T, x: x.topk(k, dim, largest), x, may_refuse=True)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("last", [0, NAN])
def test_topk_of_long_rows_is_the_start_of_the_stable_sort(largest, last):
    x = md.randint(0, 100, (300, 3)).float()
    x[-1] = last
    assert x.topk(9, 0, largest).indices.tolist() == x.argsort(0, largest)[:9].tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda T, x: x.sum(dtype=T.float64),
        lambda T, x: x.detach().sum(1, dtype=T.int32),
        lambda T, x: x.long().mean(dtype=T.float32),
        lambda T, x: x.prod(0, dtype=T.float64),
        lambda T, x: x.detach().cumsum(1, dtype=T.int32),
        lambda T, x: x.norm(dtype=T.float64),
        lambda T, x: x.var(False),
        lambda T, x: x.var(1, False, True),
        lambda T, x: x.std(0, unbiased=True),
        lambda T, x: x.std(dim=None, correction=2.5, keepdim=True),
        lambda T, x: x.var(0, correction=5).detach(),
        lambda T, x: T.max(x, x.flip(0)),
        lambda T, x: x.min(other=x[0]),
        lambda T, x: [x.max(1).values, x.min(dim=0).indices],
        lambda T, x: x.sum(axis=[0, 1], keepdims=True),
        lambda T, x: x.argmax(keepdim=True),
        lambda T, x: x.amax(),
    ],
)
def test_pytorchs_arguments(torch, call):
    agree(torch, call, np.float32([[0.5, -1.5, 2], [3, 0.25, -4]]))


@pytest.mark.parametrize(
    ("values", "call"),
    [
        ([[4, 1, 4], [4, 4, 4]], lambda x: [x.amax(1), x.max(), x.max(1)[0], x.norm(INF)]),
        ([0, 0], lambda x: [x.norm(), x.std(), x.norm(1), x.norm(3), x.norm(0.5)]),
        ([0, 2], lambda x: [x.norm(1.5), x.norm(0.5), x.norm(3)]),
        ([NAN, 0], lambda x: x.amax(0)),
        ([NAN, 0, NAN], lambda x: x.max()),
        ([NAN, 1], lambda x: x.norm()),
        ([NAN, 1], lambda x: x.std()),
        ([[-INF, -INF], [0, 2], [-900, 900]], lambda x: x.logsumexp(1)),
        ([3], lambda x: x.var()),
        (np.zeros((0, 2)), lambda x: [x.sum(0), x.prod(0), x.mean(0), x.var(0), x.amax(1)]),
    ],
)
def test_conventions_at_ties_zeros_and_nan(torch, values, call):
    agree(torch, lambda T, x: call(x), np.array(values, float))


def test_equal_elements_have_no_spread_although_their_mean_is_rounded():
    x = md.tensor([0.1] * 3, md.float64, requires_grad=True)
    x.std().backward()
    assert (x.var().item(), x.grad.tolist()) == (0, [0, 0, 0])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_large_sums_in_every_layout(order):
    stored = np.random.default_rng(0).normal(size=(3, 261, 5))
    for x in (md.tensor(stored).permute(order), md.tensor(stored)[:, ::2].permute(order)):
        for axes in (a for n in (1, 2, 3) for a in itertools.combinations(range(3), n)):
            for keepdims in (True, False):
                expected = x.numpy().sum(axes, keepdims=keepdims)
                np.testing.assert_allclose(x.sum(axes, keepdims), expected, atol=1e-11, strict=True)


def test_float32_keeps_its_accuracy_over_long_axes():
    count = 1_000_003
    tenths = md.full((count, 4), 0.1)
    for x in (tenths, tenths[:, ::2], md.tensor([0.1]).expand(count, 2)):
        np.testing.assert_allclose(x.mean(0), 0.1, rtol=3e-6)
        np.testing.assert_allclose(x.norm(dim=0), 0.1 * count**0.5, rtol=3e-6)
    np.testing.assert_allclose(tenths.cumsum(0)[-1], 0.1 * count, rtol=1e-6)
    np.testing.assert_allclose(md.dot(tenths[:, 0], tenths[:, 1]), 0.01 * count, rtol=1e-6)
    far_from_zero = md.randn(1000) + 10_000
    np.testing.assert_allclose(far_from_zero.var(), far_from_zero.double().var(), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.sum(2), "no axis 2"),
        (lambda x: x.sum((0, -2)), "one axis twice"),
        (lambda x: x[:0].amax(0), "Axis 0 is empty"),
        (lambda x: x.max((0, 1)), "use amax"),
        (lambda x: x.max(0.0), "use clamp"),
        (lambda x: x.norm("nuc"), "'nuc' is not supported"),
        (lambda x: x.long().norm(), "Call .float()"),
        (lambda x: x.var(unbiased=True, correction=1), "not both"),
        (lambda x: md.mean([x.requires_grad_(), x]), "md.stack"),
        (lambda x: x.topk(4), "only 3 elements"),
        (lambda x: x.topk(-1), "at least 0"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(md.MinidlError, match=message):
        call(md.ones(2, 3))


def test_a_graph_checks_sizes_when_data_arrives():
    x = md.Input(("n",))
    with pytest.raises(md.ShapeError, match="k is 3"):
        md.Graph(x, x.topk(3).values)(md.ones(2))
    with pytest.raises(md.ShapeError, match="empty"):
        md.Graph(x, x.max())(md.ones(0))
