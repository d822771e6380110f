"""Which results share memory or keep their history, and what small edits and picks cost."""

import numpy as np
import pytest

import minidl as md
from minidl import engine
from tests.cases import normal
from tests.peers import agree

NOT_VIEWS = [
    "x.max(-1).values", "x.min(0).values", "x.repeat(1, 2, 1)", "x.tile(2)", "x.roll(1)",
    "F.conv1d(x, x)", "F.max_pool1d(x, 2)",
    "F.max_pool2d(x, 2)", "F.avg_pool2d(x, 2)", "F.adaptive_avg_pool2d(x, 2)",
]  # fmt: skip
EDITS = ["y.mul_(2)", "y[0] = 0", "y.data.clamp_(-1, 1)", "with T.no_grad(): y.mul_(2)"]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("result", NOT_VIEWS)
def test_a_result_keeps_its_hook_and_its_grad_after_an_edit(torch, result, edit):
    def program(T, x):
        names = {"T": T, "F": T.nn.functional, "x": x}
        y = names["y"] = eval(result, names)
        y.retain_grad()
        y.register_hook(lambda grad: -grad)
        exec(edit, names)
        (y * y).sum().backward()
        return y.detach(), y.grad

    # A pool's gradient rule reads its result, so there an edit is refused rather than wrong.
    try:
        agree(torch, program, normal(2, 4, 4))
    except md.GradientError as error:
        assert "max_pool" in result and "edited in place" in str(error)


@pytest.mark.parametrize("edit", ["y.mul_(2)", "h.mul_(2)", "y[0] = 0"])
def test_a_true_view_retains_the_gradient_of_its_new_values(torch, edit):
    def program(T, x):
        h = x * 1
        y = h[:2]
        y.retain_grad()
        exec(edit)
        (y * y).sum().backward()
        return y.grad

    agree(torch, program, normal(4))


@pytest.mark.parametrize("convert", ["T.Tensor(h)", "T.FloatTensor(h)", "h.new(h)"])
def test_an_old_constructor_keeps_the_gradient(torch, convert):
    agree(torch, lambda T, w: eval(convert, {"T": T, "h": w * 3}) + w, np.ones(2, np.float32))


def test_a_conversion_to_another_dtype_or_shape_keeps_the_gradient():
    w = md.ones((), dtype=md.float64, requires_grad=True)
    (md.Tensor(w * 3) + md.full((2,), w)).sum().backward()
    assert w.grad.item() == 8
    assert md.trace(lambda x: md.Tensor(x) * 2, md.ones(1))(md.ones(1)).tolist() == [2]


LOOPS = [
    "out[t] = h", "out[:, t] = h", "out[t] += h", "out[t].copy_(h)", "out[t, 1:].mul_(h[1:])",
    "out[t] = out[t - 1] * 2 + h", "out[T.tensor([t, -1 - t])] = h",
    "out[t] = 0; out[-t] = h", "out[t][t] = h[t]",
    "h = h + big[T.tensor([t, t, -1])].sum(0)",
    "h = h + big[T.tensor(t), T.tensor([1, 1, -2, 0, 3, 3])]",
    "h = h + big[:, T.tensor([[t], [t]])].sum((1, 2))",
    "h = h + big.gather(0, T.tensor([[t, 0, t, 1, 2, 3]] * 2)).sum(0)",
    "h = h + T.nn.functional.embedding(T.tensor([t, t, 1]), big).sum(0)",
    "h = h + T.nn.functional.embedding(T.tensor(t), big, padding_idx=-5)",
    "out.view(-1)[t] = h[0]", "out.T[t] = h", "out.T[t] = out[t] * 2 + h",
    "out.diagonal()[t] = h[0]",
]  # fmt: skip


def looped(line, steps):
    def program(T, w, big):
        names = {"T": T, "out": big * 1, "big": big, "h": w}
        for names["t"] in range(steps):
            names["h"] = names["h"].sin()
            exec(line, names)
        return names["out"], names["h"]

    return program


@pytest.mark.parametrize("line", LOOPS)
def test_a_loop_of_edits_or_picks(torch, line):
    agree(torch, looped(line, 6), normal(6), normal(6, 6))


@pytest.mark.parametrize("line", LOOPS)
def test_the_shortcuts_change_no_bit(line):
    w, big = (md.tensor(a, md.float32, requires_grad=True) for a in (normal(6), normal(6, 6)))
    out, h = looped(line, 6)(md, w, big)
    loss = (out * out).sum() + h.sum()
    by_rules = md.autograd.grad(loss, [w, big], create_graph=True)
    for got, expected in zip(md.autograd.grad(loss, [w, big]), by_rules, strict=True):
        assert got.tolist() == expected.tolist()


@pytest.mark.parametrize("line", LOOPS)
def test_a_loop_does_not_copy_the_whole_for_each_step(line, monkeypatch):
    calls = []
    copying = "put", "unindex", "unslice", "scatter", "clone", "embedding_grad"
    for op in (engine.registry[name] for name in copying):

        def counted(*args, kernel=op.kernel, **keywords):
            result = kernel(*args, **keywords)
            calls.append(result.size == 36)
            return result

        monkeypatch.setattr(op, "kernel", counted)

    def whole_copies(steps):
        calls.clear()
        out, h = looped(line, steps)(
            md, md.ones(6, requires_grad=True), md.ones(6, 6).requires_grad_()
        )
        (out.sum() + h.sum()).backward()
        return sum(calls)

    assert whole_copies(6) == whole_copies(3)


def test_a_gradient_that_is_kept_is_not_edited_on_its_way_through_a_view(torch):
    def kept(T):
        w = T.ones(3, 3, requires_grad=True)
        whole = w * 2
        row, turned = whole[0], whole.T
        turned.retain_grad()
        (row.sum() + turned[0].sum() + turned[1].sum() * 3).backward()
        return turned.grad.tolist(), w.grad.tolist()

    assert kept(md) == kept(torch)


def test_a_gradient_that_a_reshape_had_to_copy_can_still_pass_an_edit():
    w = md.ones(6, requires_grad=True)
    flat = w * 2
    flat[0] = 1
    turned = flat.view(3, 2).T
    (turned[0].sum() + turned[1].sum() * 3).backward()
    assert w.grad.tolist() == [0, 6, 2, 6, 2, 6]


def test_a_failed_edit_in_a_loop_changes_nothing():
    w = md.ones(2, requires_grad=True)
    out = md.zeros(3, 2)
    out[0] = w
    out[1] = 2 * w
    with pytest.raises(IndexError):
        out[md.tensor([1, 3])] = w
    out.sum().backward()
    assert (out.tolist(), w.grad.tolist()) == ([[1, 1], [2, 2], [0, 0]], [3, 3])


def test_a_gradient_kept_between_edits_is_whole():
    w = md.ones(2, requires_grad=True)
    out = md.zeros(3, 2)
    out[0] = w
    out[1] = w
    between = out[...]
    seen = []
    out.register_hook(seen.append)
    out[2] = w
    out.retain_grad()
    (3 * between).sum().backward()
    assert seen[0].tolist() == [[3, 3], [3, 3], [0, 0]]
    assert out.grad.tolist() == [[3, 3]] * 3
