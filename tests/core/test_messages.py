"""Each mistake's message, and a correct look-alike that stays quiet (warnings are errors here)."""

import warnings

import pytest

import minidl as md
from minidl import nn, optim


def message(kind, work):
    with pytest.raises(kind) as caught:
        work()
    return str(caught.value)


@pytest.mark.parametrize("make", [md.zeros, md.Input])
def test_a_shape_mistake_names_the_op_the_operands_their_shapes_and_the_line(make):
    def work():
        pixels, weights = make((4, 5)), md.zeros(3, 5)
        return pixels @ weights

    lines = message(md.ShapeError, work).splitlines()
    assert lines[0].startswith("mmul: ")
    assert lines[1:3] == ["  pixels is (4, 5) float32", "  weights is (3, 5) float32"]
    assert lines[3] == f"  at line {work.__code__.co_firstlineno + 2}: return pixels @ weights"
    assert lines[4:] == ["With weights.T the shapes would fit, and give (4, 3)."]


def test_a_shape_error_is_what_pytorch_code_catches():
    assert issubclass(md.ShapeError, ValueError)
    assert issubclass(md.ShapeError, RuntimeError)


def test_a_fix_is_suggested_only_if_it_works():
    a, b, rows = md.zeros(4, 5), md.zeros(3, 7), md.zeros(4)
    for hopeless in (lambda: a @ b, lambda: md.rowwise_add(a, rows[:3])):
        assert "would fit" not in message(md.ShapeError, hopeless)
    assert "With rows[:, None] the shapes would fit" in message(md.ShapeError, lambda: a + rows)


def test_an_operand_without_a_name_is_shown_as_written():
    a = md.zeros(4, 5)
    assert "a.relu() is (4, 5)" in message(md.ShapeError, lambda: a.relu() @ a)


def test_a_clash_names_its_layer():
    model = nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.ReLU(), nn.Linear(4, 1)))
    text = message(md.ShapeError, lambda: model(md.zeros(5, 2)))
    assert "in the layer 1.1 (Linear)" in text
    assert "1.1.weight is (1, 4)" in text


def test_code_without_source_still_gets_a_message():
    text = message(md.ShapeError, lambda: eval("a @ a", {"a": md.zeros(2, 3)}))
    assert "a is (2, 3)" in text


def test_an_edit_of_a_saved_value_says_which_where_used_and_where_edited():
    w = md.ones(2, requires_grad=True)
    hidden = w * 2
    loss = (hidden * hidden).sum()
    hidden += 1
    text = message(md.GradientError, loss.backward)
    assert text.startswith("hidden was edited in place")
    assert "used by mul at line" in text
    assert "loss = (hidden * hidden).sum()" in text
    assert text.splitlines()[2].endswith("hidden += 1")


def test_an_edit_of_a_value_that_was_not_saved_is_fine():
    w = md.ones(2, requires_grad=True)
    hidden = w * 2
    loss = (hidden + 1).sum()
    hidden += 1
    loss.backward()
    assert w.grad.tolist() == [2, 2]


def test_backward_on_many_numbers_or_on_a_constant():
    errors, constant = md.ones(3, requires_grad=True) * 2, md.tensor(1.0)
    assert "errors is (3,) float32. Reduce it" in message(
        md.GradientError, lambda: errors.backward()
    )
    assert "constant does not depend on" in message(md.GradientError, lambda: constant.backward())


def test_a_symbolic_tensor_says_why_it_has_no_value():
    x = md.Input((), name="x")
    for use in (lambda: x.item(), lambda: 1 if x > 0 else 0, lambda: x.numpy()):
        assert "no values yet" in message(md.NoValueError, use)


def test_a_pytorch_tensor_is_recognised(torch):
    theirs = torch.ones(2)
    for use in (
        lambda: md.ones(2) + theirs,
        lambda: md.tensor(theirs),
        lambda: optim.SGD([theirs]),
    ):
        assert "PyTorch's, not minidl's" in message(md.DTypeError, use)


def test_a_column_minus_a_row_warns_once_for_each_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for rows in (4, 4, 3):
            prediction, target = md.zeros(rows, 1), md.zeros(rows)
            prediction - target
        target - prediction
    first, second = caught
    assert (first.category, first.filename) == (md.MistakeWarning, __file__)
    assert second.lineno == first.lineno + 1
    assert "prediction is (4, 1) and target is (4,), so they broadcast to (4, 4)" in str(
        first.message
    )


def test_a_reshaped_target_against_a_flat_prediction_warns():
    target, prediction = md.zeros(4).unsqueeze(1), md.zeros(4, requires_grad=True)
    with pytest.warns(md.MistakeWarning, match="target.squeeze"):
        prediction - target


def test_deliberate_pairwise_differences_are_quiet():
    x, y = md.zeros(4), md.zeros(4, requires_grad=True)
    column = x.reshape(-1, 1)
    for table in (x[:, None] - x, x - x.unsqueeze(1), x[:, None] - y, y[:, None] - x, column - x):
        assert table.shape == (4, 4)
    assert (md.zeros(1, 1) - md.zeros(1)).shape == (1, 1)


def by_optimizer(w):
    optim.SGD([w], lr=0.1).step()


def in_place(w):
    with md.no_grad():
        w -= 0.1 * w.grad


def through_data(w):
    w.data -= 0.1 * w.grad


def new_data(w):
    w.data = w.data - 0.1 * w.grad


updates = pytest.mark.parametrize("update", [by_optimizer, in_place, through_data, new_data])


@updates
def test_a_forgotten_zero_grad_warns_at_the_update_that_suffers(update):
    w = md.ones(2, requires_grad=True)
    (w * w).sum().backward()
    update(w)
    (w * w).sum().backward()
    with pytest.warns(md.MistakeWarning, match=r"update of w uses a gradient that still holds"):
        update(w)


@updates
@pytest.mark.parametrize(
    "clear",
    [
        lambda w: setattr(w, "grad", None),
        lambda w: w.grad.zero_(),
        lambda w: w.grad.data.zero_(),
        lambda w: setattr(w, "grad", md.zeros(2)),
        lambda w: setattr(w.grad, "data", md.zeros(2)),
    ],
)
def test_accumulating_over_batches_is_quiet(update, clear):
    w = md.ones(2, requires_grad=True)
    for _ in range(3):
        for _ in range(2):
            w.sum().backward()
        update(w)
        clear(w)
    assert w.tolist() == pytest.approx([0.4, 0.4])


@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_gan_that_clears_each_network_before_its_own_pass_is_quiet(set_to_none):
    d, g = md.ones(1, requires_grad=True), md.ones(1, requires_grad=True)
    optimizers = [optim.SGD([d], lr=0.1), optim.SGD([g], lr=0.1)]
    for optimizer in optimizers * 3:
        optimizer.zero_grad(set_to_none)
        (d + g).sum().backward()
        optimizer.step()
        if optimizer is optimizers[1]:
            d.data.clamp_(-5, 5)
    assert (d.item(), g.item()) == pytest.approx((0.7, 0.7))
