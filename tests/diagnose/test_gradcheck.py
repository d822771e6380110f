import numpy as np
import pytest

import minidl as md
from minidl import nn
from tests.cases import all_cases, complex_normal, normal, positive


def own(kernel, **rules):
    """An op of a learner's, kept out of the registry."""
    options = {name: rules.pop(name) for name in ("infer",) if name in rules}
    op = md.Op(kernel, name="mine", **options)
    for name, rule in rules.items():
        op.gradient(name)(rule)
    return op


def cube(rule):
    return own(lambda x: x**3, x=rule)


def product(a=lambda grad, b: grad @ b.T, b=lambda grad, a: a.T @ grad):
    return own(lambda a, b: a @ b, a=a, b=b)


def scale_rows(rule):
    return own(lambda x, s: x * s[:, None], x=lambda grad, s: grad * s[:, None], s=rule)


def add_bias(rule):
    return own(lambda x, b: x + b, x=lambda grad: grad, b=rule)


X, SQUARES = [positive(2, 3)], [normal(3, 3), normal(3, 3, seed=1)]
OBLONGS = [normal(2, 3), normal(3, 4)]
PLANTED = {
    "the incoming gradient is not used": [
        (cube(lambda x: 3 * x * x), X),
        (own(lambda x: np.exp(x), x=lambda out: out), X),
        (own(lambda x: x.sum(), x=lambda x: md.ones_like(x)), X),
        (product(b=lambda a, out: a.T @ md.ones_like(out)), OBLONGS),
    ],
    "a wrong sign": [
        (own(lambda x: np.cos(x), x=lambda grad, x: grad * x.sin()), X),
        (own(lambda x: 1 / x, x=lambda grad, out: grad * out * out), [np.array(2.0)]),
        (own(lambda a, b: a - b, a=lambda grad: grad, b=lambda grad: grad), [*X, normal(3)]),
    ],
    "a constant factor": [
        (cube(lambda grad, x: grad * x * x), X),
        (own(lambda x: np.sqrt(x), x=lambda grad, out: grad / out), X),
        (own(lambda x: x.mean(), x=lambda grad, x_shape: grad.expand(x_shape)), X),
        (cube(lambda grad, x: 3.003 * grad * x * x), X),
        (own(lambda x: 1e-6 * x * x, x=lambda grad, x: 1e-6 * grad * x), X),
    ],
    "a missing transpose": [
        (product(a=lambda grad, b: grad @ b), SQUARES),
        (product(b=lambda grad, a: a @ grad), SQUARES),
        (product(b=lambda grad, a: grad.T @ a), SQUARES),
        (product(a=lambda grad, b: grad @ b), OBLONGS),
        (product(b=lambda grad, a: grad.T @ a), OBLONGS),
        (own(lambda x: x.T, x=lambda grad: grad), SQUARES[:1]),
        (own(lambda x: x.T, x=lambda grad: grad), X),
        (own(lambda x: x.T, x=lambda grad, x_shape: grad.reshape(x_shape)), X),
    ],
    "a broadcast not summed": [
        (add_bias(lambda grad: grad[0]), [*X, normal(3)]),
        (add_bias(lambda grad: grad.mean(0)), [*X, normal(3)]),
        (add_bias(lambda grad: grad[0]), [normal(32, 20), normal(20)]),
        (add_bias(lambda grad: grad.mean(0)), [normal(32, 20), normal(20)]),
        (add_bias(lambda grad: grad[0, 0]), [*X, np.array(2.0)]),
        (add_bias(lambda grad: grad.sum(1)), [*X, normal(3)]),
        (scale_rows(lambda grad, x: grad * x), [*X, normal(2)]),
        (scale_rows(lambda grad, x: grad * x), [SQUARES[0], normal(3)]),
        (scale_rows(lambda grad, x: (grad * x)[:, 0]), [*X, normal(2)]),
    ],
    "a missing conjugate": [(cube(lambda grad, x: grad * 3 * x * x), [complex_normal(3)])],
    "a wrong formula": [(cube(lambda grad, x: grad * 3 * x), X)],
    "not finite": [(cube(lambda grad, x: grad * (-x).log()), X)],
    "no gradient arrives": [(lambda x: x.detach() * 2, X)],
}


@pytest.mark.parametrize(
    ("fault", "op", "inputs"), [(fault, *case) for fault in PLANTED for case in PLANTED[fault]]
)
def test_a_planted_fault_is_named_alone_and_inside_a_longer_function(fault, op, inputs):
    for fn in (op, lambda *xs: (op(*xs) * 0.1).tanh().sum() + xs[0].sum()):
        report = md.gradcheck(fn, *inputs)
        assert not report
        if fn is op or isinstance(op, md.Op):
            assert report.faults == [fault]
            assert f"Likely fault: {fault}" in repr(report)


def test_the_report_shows_both_numbers_side_by_side():
    report = md.gradcheck(own(lambda x: x * x, x=lambda grad, x: grad * x), md.tensor([1.0, 2.0]))
    (comparison,) = report.comparisons
    np.testing.assert_allclose(comparison.analytic * 2, comparison.numeric)
    heading, row = (line.split() for line in repr(report).splitlines()[2:4])
    assert heading == ["cell", "analytic", "numeric"]
    assert float(row[2]) == pytest.approx(2 * float(row[1]), rel=1e-4)
    assert "0.5 times" in repr(report)


@pytest.mark.parametrize("case", [c for c in all_cases() if c.smooth], ids=lambda case: case.name)
def test_no_builtin_op_is_accused(case):
    if any(x.requires_grad for x in case.tensors()) and case(*case.tensors()).dtype.kind in "fc":
        report = md.gradcheck(case.fn, *case.tensors())
        assert report, report


def test_kinks_are_allowed_for_but_do_not_hide_a_fault():
    assert md.gradcheck(lambda x: x.relu() + x.abs() + x.max(), md.zeros(4))
    assert not md.gradcheck(own(lambda x: np.abs(x), x=lambda grad: grad), md.zeros(6))


def test_what_cannot_be_measured_does_not_pass():
    assert md.gradcheck(md.log, md.tensor([-1.0, -2.0])).faults == ["nothing could be measured"]


def test_extreme_scales():
    assert md.gradcheck(md.log, md.tensor([1e-9, 1.0, 1e9]))
    assert md.gradcheck(lambda x: x * x + 1e6, md.tensor([1e-7, 0.0, 3.0]))


def test_second_order_finds_a_rule_that_leaves_the_graph():
    op = cube(lambda grad, x: 3 * grad * (x * x).detach())
    assert md.gradcheck(op, *X)
    assert "second derivative for `x` is wrong" in repr(md.gradcheck(op, *X, order=2))
    assert md.gradcheck(cube(lambda grad, x: 3 * grad * (x * x).conj()), complex_normal(2), order=2)


def test_a_float32_model_with_dropout_is_checked_and_left_alone():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh())
    x = md.randn(5, 3)
    before = {name: (t.dtype, t.tolist()) for name, t in model.state_dict().items()}
    assert md.gradcheck(model, x)
    assert {name: (t.dtype, t.tolist()) for name, t in model.state_dict().items()} == before
    assert all(p.grad is None for p in model.parameters())


def test_check_op_passes_a_good_op():
    good = own(lambda x: x**3, x=lambda grad, x: 3 * grad * x * x, infer=md.rules.same_as_input)
    report = md.check_op(good, md.randn(2, 3))
    assert report
    assert "✓ The second derivative for `x` is right" in repr(report)
    assert md.check_op(md.concat, [md.randn(2, 1), md.randn(2, 2)], axis=1)
    assert "no shape rule" in repr(md.check_op(product(), *OBLONGS))


def doubled_in_place(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        (own(lambda x: x.T, infer=md.rules.same_as_input), "a wrong shape rule"),
        (own(lambda x: x * np.sqrt(2), infer=md.rules.same_as_input), "a wrong dtype"),
        (own(lambda x: x + np.zeros(3)), "a wrong dtype"),
        (own(doubled_in_place), "an edited input"),
        (cube(lambda grad, x: -3 * grad * x * x), "a wrong sign"),
        (own(lambda x: x * 2), "no rule"),
    ],
)
def test_check_op_names_each_problem_and_leaves_the_input_alone(op, fault):
    x = md.tensor(X[0])
    assert md.check_op(op, x).faults == [fault]
    np.testing.assert_equal(x.numpy(), X[0])


@pytest.mark.parametrize("seed", range(4))
def test_the_incoming_gradient_is_never_the_learners_own_data(seed):
    x = np.random.default_rng(seed).normal(size=(3, 5))
    assert md.gradcheck(lambda x: nn.functional.layer_norm(x, (5,)), x, order=2)
    assert not md.gradcheck(own(lambda x: 2 * x, x=lambda x: 2 * x), x)


def test_tensors_inside_a_list_are_checked_and_named():
    assert md.gradcheck(md.concat, [normal(2), normal(3)])
    report = md.gradcheck(lambda x, ys: x * ys[0] + ys[1].detach(), *X, [normal(3), normal(3)])
    assert [c.name for c in report.comparisons if c.fault] == ["`ys[1]`"]


def test_a_slip_that_shows_only_in_a_later_call_of_the_op():
    def power(x, /, n: float):
        return x**n

    op = own(power, x=lambda grad, x, n: grad * 2 * x ** (n - 1))
    assert md.gradcheck(lambda x: op(x, 2.0) + op(x, 3.0), *X).faults == ["a constant factor"]


def test_a_factor_is_told_from_a_formula_at_equal_inputs():
    for x in (md.tensor(2.0), md.full((3,), 2.0)):
        assert md.gradcheck(cube(lambda grad, x: grad * x * x), x).faults == ["a constant factor"]
        assert md.gradcheck(cube(lambda grad, x: grad * 3 * x), x).faults == ["a wrong formula"]


def test_the_last_cell_of_a_large_input_is_always_tried():
    keep = md.tensor(np.arange(1600) < 1599)
    assert not md.gradcheck(cube(lambda grad, x: 3 * grad * x * x * keep), positive(1600))


def test_check_op_tries_other_shapes_and_the_family():
    turned = own(lambda x: x.T, x=lambda grad: grad.T, infer=md.rules.same_as_input)
    assert md.check_op(turned, normal(3, 3)).faults == ["a wrong shape rule"]
    square_only = own(lambda x: x + x.T, x=lambda grad: grad + grad.T, infer=md.rules.same_as_input)
    assert md.check_op(square_only, normal(3, 3))
    centred = md.Op(lambda x: x - x.mean(), name="centred", family=md.Family.TRANSFORM)
    assert md.check_op(centred, normal(3, 3)).faults == ["a wrong family"]
    assert md.check_op(md.registry["mul"], normal(3, 3), normal(3, 3, seed=1))


def test_a_rule_that_edits_its_gradient_is_reported_not_raised():
    assert md.check_op(own(lambda x: 2 * x, x=lambda grad: grad.mul_(2)), *X).faults == [
        "the rule fails"
    ]
