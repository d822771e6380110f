"""Complex pairs, addmm, fmod, tensor_split and their kin: against PyTorch, and inside graphs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
from tests.cases import complex_normal, normal
from tests.everywhere import assert_works_everywhere
from tests.peers import COMPLEX, FLOATS, INTEGERS, agree, arrays, axis_of, broadcastable, shapes


@given(arrays(dtypes=COMPLEX, edges=True))
def test_complex_numbers_as_pairs(torch, z):
    agree(torch, lambda T, z: (T.view_as_real(z), T.view_as_complex(T.view_as_real(z).flip(-1))), z)


def test_an_edit_passes_through_the_pairs(torch):
    def run(T, x, z):
        x, z = x * 1, z * 1
        T.view_as_complex(x).mul_(2j)
        T.view_as_real(z)[..., 0] = 5
        return x, z

    agree(torch, run, normal(3, 2), complex_normal(3))


def test_pairs_that_lie_apart_are_copied():
    z = md.view_as_complex(md.tensor([[1.0, 2.0], [3.0, 4.0]]).T)
    assert z.tolist() == [1 + 3j, 2 + 4j]
    with pytest.raises(md.GradientError, match="had to be copied"):
        z.mul_(2)


@given(broadcastable())
def test_polar(torch, xs):
    agree(torch, lambda T, r, angle: T.polar(r.abs(), angle), *xs, may_refuse=True)


@settings(max_examples=80)
@given(broadcastable(dtypes=(*INTEGERS, *FLOATS)), st.sampled_from([None, 3, 0.3, -1.5, np.inf]))
def test_fmod(torch, xs, number):
    agree(torch, lambda T, a, b: a.fmod(number or b), *xs, may_refuse=True)


def test_fmod_is_exact_and_has_a_slope_at_zero(torch):
    agree(torch, lambda T, a: T.fmod(a, 0.1), np.array([0.0, -1e-30, 1e15, -1e15, 0.3]))
    agree(torch, lambda T, a: a.fmod_(7), np.array([-(2**63), 2**63 - 1]))


@pytest.mark.parametrize("shape", [(), (4,), (2, 1), (2, 4), (3,), (1, 2, 4)])
@pytest.mark.parametrize("scales", [{}, {"beta": 0.5, "alpha": -2}, {"beta": 0}])
def test_addmm(torch, shape, scales):
    start = normal(*shape) * (np.nan if scales == {"beta": 0} else 1)
    inputs = np.asarray(start), normal(2, 3), normal(3, 4)
    agree(torch, lambda T, x, a, b: x.addmm(a, b, **scales), *inputs, may_refuse=True)


@given(arrays(shapes(1, max_side=7)), st.integers(0, 9) | st.lists(st.integers(-8, 8)), st.data())
def test_tensor_split(torch, x, cuts, data):
    axis = data.draw(axis_of(x))
    agree(torch, lambda T, x: T.tensor_split(x, cuts, dim=axis), x, may_refuse=True)
    agree(torch, lambda T, x: x.tensor_split(T.tensor(cuts).long(), axis), x, may_refuse=True)


@given(arrays(shapes(min_side=1)), st.lists(st.integers(-3, 3), max_size=3), st.data())
def test_index_fill(torch, x, places, data):
    axis, index = data.draw(axis_of(x)), np.array(places, "int64")
    agree(torch, lambda T, x, i: (x * 1).index_fill_(axis, i, -2), x, index, may_refuse=True)


def test_index_fill_counts_a_repeated_place_once(torch):
    inputs = normal(2, 3), np.array([2, 0, 2]), normal()
    agree(torch, lambda T, x, index, value: T.index_fill(x, 1, index, value), *inputs)


@pytest.mark.parametrize("shape", [(), (5,), (2, 2)])
@pytest.mark.parametrize("index", [np.array(0), np.array([0]), np.array(2)])
@pytest.mark.parametrize("source", [(), (3,)])
def test_a_single_number_counts_as_a_vector_of_one(torch, shape, index, source):
    for fn in (
        lambda T, x, i, s: (x * 1).scatter_(0, i, value=1),
        lambda T, x, i, s: (x.scatter(0, i, s.detach()), x.scatter_add(-1, i, s.detach())),
        lambda T, x, i, s: x.gather(0, i),
    ):
        agree(torch, fn, normal(*shape), index, normal(*source), may_refuse=True)


def test_exponential_has_the_right_quantiles():
    draws = md.zeros(40_000).exponential_(4).numpy()
    shares = np.array([0.1, 0.5, 0.9])
    np.testing.assert_allclose(np.quantile(draws, shares), -np.log1p(-shares) / 4, rtol=0.05)
    assert draws.min() > 0
    with pytest.raises(md.ArgumentError, match="above 0"):
        md.zeros(1).exponential_(0)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: md.addmm(x[0], x, md.ones(4, 4), beta=2),
        lambda x: x.fmod(0.3),
        lambda x: x.tensor_split(3)[1],
        lambda x: (x * 1).index_fill_(0, md.tensor([-1]), 2),
        lambda x: (x[0] * 1).scatter_(0, x[1].argmax(), value=1),
        lambda x: x / md.empty_like(x).exponential_(),
    ],
)
def test_in_the_stepper_a_graph_and_the_compiler(fn):
    assert_works_everywhere(fn, md.randn(5, 4))


ONE, NAN = np.ones(2, "float32"), np.array([np.nan])


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        (ONE, ONE + 5e-6, {}),
        (ONE, ONE + 2e-5, {}),
        (np.ones(2), np.ones(2) + 5e-6, {}),
        (ONE, ONE + 0.1, {"rtol": 0, "atol": 0.2}),
        (ONE, ONE, {"rtol": 0}),
        (ONE, np.ones(2), {}),
        (ONE, np.ones(2) + 5e-6, {"check_dtype": False}),
        (ONE, ONE[:1], {}),
        (NAN, NAN, {}),
        (NAN, NAN, {"equal_nan": True}),
        (np.array([2**60]), np.array([2**60 + 1]), {}),
        (np.array(True), np.array(False), {}),
        (ONE * 1j, ONE * 1.001j, {}),
        (ONE, 1.0, {}),
        (1.0, 1.0 + 1e-9, {}),
        (1, 1.0, {}),
        (None, None, {}),
    ],
)
def test_assert_close_gives_pytorchs_verdict(torch, a, b, options):
    def verdict(T):
        x, y = ({"k": [T.tensor(v) if isinstance(v, np.ndarray) else v]} for v in (a, b))
        try:
            return T.testing.assert_close(x, y, **options)
        except (AssertionError, TypeError, ValueError) as error:
            return isinstance(error, AssertionError)

    assert verdict(md) is verdict(torch)


def test_assert_close_names_the_place():
    with pytest.raises(AssertionError, match=r"\['w'\]: 1 of 2 .* at \[1\]: 3.0, where 1.0"):
        md.testing.assert_close({"w": md.tensor([1.0, 3.0])}, {"w": md.ones(2)})
    with pytest.raises(AssertionError, match=r"^mine: Only one side has the items \[1\]"):
        md.testing.assert_close([1], [1, 2], msg=lambda text: f"mine: {text}")
