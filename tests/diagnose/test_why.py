"""Why this number: the cells, the arithmetic and the check."""

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.graph.text import number


def leaf(values):
    return md.tensor(values, md.float32, requires_grad=True)


def cells(answer):
    return {source.name: source.cells for source in answer.sources.values()}


def test_a_product_is_a_row_times_a_column_even_where_terms_are_zero():
    x, W = leaf([[1, 0, -2], [4, 5, 6]]), leaf([[0, 1], [3, 1], [2, 1]])
    answer = md.why(x @ W, at=(0, 0))
    assert answer.arithmetic == "1×0 + 0×3 + (−2)×2 = −4"
    assert cells(answer) == {"x": [(0, 0), (0, 1), (0, 2)], "W": [(0, 0), (1, 0), (2, 0)]}


def test_a_gradient_is_incoming_times_slope():
    x, W = leaf([[1, 0], [4, 5]]), leaf([[0, 1], [3, 1]])
    y = x @ W
    loss = (y * md.tensor([[2.0, 0.0], [7.0, -3.0]])).sum()
    answer = md.why(loss, of=W, at=(1, -1), grad=True)
    assert (answer.cell, answer.arithmetic) == ("W.grad[1, 1]", "0×0 + (−3)×5 = −15")
    assert cells(answer) == {"x": [(0, 1), (1, 1)], "y.grad": [(0, 1), (1, 1)]}
    assert (answer.check.verdict, answer.check.slope) == ("agrees", pytest.approx(-15))
    assert md.why(loss, of=y, at=(1, 0), grad=True).value == 7
    assert md.why(loss, of="y", at=(1, 0)).value == 15
    assert W.grad is None


def test_a_tensor_used_twice_has_two_parts():
    x = leaf([3.0])
    answer = md.why((x * 2 + x.exp()).sum(), of=x, grad=True)
    assert [part.value for part in answer.parts] == pytest.approx([np.exp(3), 2])
    assert answer.arithmetic == "20.1 from exp + 2 from mul ≈ 22.1"
    assert answer.check.verdict == "agrees"


@pytest.mark.parametrize(
    ("fn", "at", "expected"),
    [
        (lambda x: x.sum(1), 0, "1 + (−2) + 4 = 3"),
        (lambda x: x.mean(0), 2, "(4 + 0) ÷ 2 = 2"),
        (lambda x: x.amax(1), 0, "Among [1, −2, 4], max picks x[0, 2] = 4"),
        (lambda x: x.argmin(1), 0, "argmin of [1, −2, 4] = 1"),
        (lambda x: x.T, (2, 0), "A copy of x[0, 2] = 4"),
        (lambda x: x.relu(), (0, 1), "max(−2, 0) = 0"),
        (lambda x: x - x[1], (0, 1), "−2 − 5 = −7"),
        (lambda x: x.softmax(1), (0, 0), "exp(1) ÷ (exp(1) + exp(−2) + exp(4)) ≈ 0.0473"),
        (lambda x: x.long() @ x.long().T, (0, 1), "1×3 + (−2)×5 + 4×0 = −7"),
        (lambda x: F.linear(x, x, x[:, 0]), (0, 1), "1×3 + (−2)×5 + 4×0 + 3 = −4"),
    ],
)
def test_arithmetic(fn, at, expected):
    assert md.why(fn, md.tensor([[1.0, -2, 4], [3, 5, 0]]), at=at).arithmetic == expected


def test_only_a_nan_that_took_part_shows_in_the_arithmetic():
    x, W = leaf([[1, 2]]), leaf([[3, np.nan], [4, np.inf]])
    assert md.why(x @ W, at=(0, 0)).arithmetic == "1×3 + 2×4 = 11"
    assert md.why(x @ W, at=(0, 1)).arithmetic == "1×NaN + 2×inf = NaN"
    answer = md.why((x @ W).sum(), of=x, at=(0, 1), grad=True)
    assert (answer.arithmetic, answer.check.verdict) == ("1×4 + 1×inf = inf", "not finite")


def test_an_op_without_float64_is_explained_but_not_checked():
    @md.op(dtypes=[md.float32])
    def narrow_double(x):
        return 2 * x

    narrow_double.gradient("x")(lambda grad: 2 * grad)
    assert verdict(narrow_double, 1.0).verdict == "no float64"


def test_windows_are_found_without_knowing_the_op():
    x, w = md.arange(36.0).reshape(1, 1, 6, 6), md.zeros(1, 1, 2, 2)
    conv = md.why(lambda x, w: F.conv2d(x, w, dilation=2), x, w, at=(0, 0, 1, 2))
    assert cells(conv)["x"] == [(0, 0, 1, 2), (0, 0, 1, 4), (0, 0, 3, 2), (0, 0, 3, 4)]
    pool = md.why(lambda x: F.max_pool2d(x, 3), x, at=(0, 0, 1, 0))
    assert cells(pool)["x"] == [(0, 0, i, j) for i in (3, 4, 5) for j in (0, 1, 2)]


def test_a_long_sum_is_cut_short_and_still_adds_up():
    answer = md.why(lambda x: x @ x, md.arange(100.0))
    assert answer.terms.shape == (100, 2)
    assert answer.arithmetic == "96×96 + 97×97 + 98×98 + 99×99 + (96 more, together 2.9e5) ≈ 3.28e5"


def verdict(fn, value, dtype=md.float32):
    x = md.tensor([value], dtype, requires_grad=True)
    return md.why(lambda x: fn(x).sum(), x, of="x", grad=True).check


def test_the_check_is_honest():
    kink = verdict(md.relu, 0.0)
    assert (kink.verdict, kink.below, kink.above) == ("kink", 0, pytest.approx(1))
    assert "✓" not in str(kink)
    assert verdict(md.abs, 0.0).verdict == "kink"  # although its central difference is right
    assert verdict(md.floor, 1.0).verdict == "kink"
    assert verdict(md.relu, 1e-3).verdict == "agrees"
    assert verdict(lambda x: 50 * x * x, 0.0).verdict == "agrees"  # a curve, not a kink
    assert verdict(lambda x: x * x.detach(), 3.0).verdict == "cut"
    assert verdict(md.sqrt, 0.0).verdict == "not finite"
    assert verdict(lambda x: x * 1e-14 + 1, 1.0).verdict == "too small"
    assert verdict(lambda x: (x * (2 + 1j)).abs(), 1 + 2j, md.complex64).verdict == "agrees"


def test_a_learners_wrong_rule_is_shown_up():
    @md.op
    def forgetful_cube(x):
        return x**3

    @forgetful_cube.gradient("x")
    def _(x):
        return 3 * x * x

    x = leaf([2.0, 1.0])
    answer = md.why((forgetful_cube(x) * 5).sum(), of=x, at=0, grad=True)
    assert answer.arithmetic == (
        "The rule of forgetful_cube returned 12, but the chain rule gives 5×12 = 60"
    )
    assert answer.check.verdict == "differs"


def test_a_rule_made_of_a_kernel_with_no_gradient_is_explained():
    @md.op
    def running_total(x):
        return np.cumsum(x)

    @md.op
    def running_total_back(g):
        return np.cumsum(g[::-1])[::-1]

    running_total.gradient("x")(lambda grad: running_total_back(grad))
    x = leaf([1, 1, 1])
    answer = md.why((running_total(x) * md.tensor([1.0, 2, 4])).sum(), of=x, at=1, grad=True)
    assert cells(answer) == {"running_total.grad": [(1,), (2,)]}
    assert answer.terms == pytest.approx(np.array([[2, 1], [4, 1]]))


def test_dropout_and_batch_norm_are_checked_and_left_as_they_were():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3))
    x = md.randn(6, 3)
    md.manual_seed(1)
    answer = md.why(lambda x: model(x).tanh().sum(), x, of=model[0].weight, at=(1, 2), grad=True)
    drawn = md.rand(3).tolist()
    md.manual_seed(1)
    assert answer.check.verdict == "agrees"
    assert drawn == md.rand(3).tolist()
    assert model[1].running_mean.tolist() == [0] * 4
    assert model[0].weight.grad is None


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"of": "ww"}, md.ArgumentError, "Did you mean 'w'"),
        ({"of": "w", "at": 2}, IndexError, r"w is \(2,\)"),
        ({"of": "w"}, IndexError, "not one of its cells"),
        ({"of": "w", "at": 0.5}, md.ArgumentError, "integers"),
        ({"of": md.ones(1)}, md.ArgumentError, "not computed from"),
        ({"of": "x", "at": 0, "grad": True}, md.GradientError, "No gradient reaches x"),
    ],
)
def test_bad_questions(keywords, error, message):
    w, x = leaf([1, 2]), md.ones(2)
    loss = (w * x).sum()
    with pytest.raises(error, match=message):
        md.why(loss, **keywords)


def test_numbers_are_written_briefly():
    values = [2.0, -0.0, 0.12345, 1234.56, 1.5e-7, 2.5e9, 10**12, np.nan, -np.inf, 1 - 2j]
    written = "2 0 0.123 1235 1.5e-7 2.5e9 1000000000000 NaN -inf 1-2j"
    assert [number(value) for value in values] == written.split()


def test_shares_and_cells_are_named_so_that_they_can_be_told_apart():
    x = md.tensor(1.0, requires_grad=True)
    h = x * 3
    a = h + 1
    b = h * 2
    assert md.why(a * b, of="h", grad=True).arithmetic == "8 from b + 6 from a = 14"
    twice = md.why(x * x, of=x, grad=True).arithmetic
    assert twice == "1 from mul (operand 1) + 1 from mul (operand 2) = 2"
    X, W = md.ones(1, 2), md.ones(2, 3, requires_grad=True)
    assert "Cells used: X[0, 0], X[0, 1]; W[0, 2], W[1, 2]" in repr(md.why(X @ W, at=(0, 2)))
