import gc
import weakref

import numpy as np
import pytest

import minidl as md
from minidl.autograd import Function
from minidl.graph.recording import record
from tests.cases import normal
from tests.peers import agree


def function(T, forward, backward, **more):
    methods = {"forward": forward, "backward": backward, **more}
    return type("Mine", (T.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()})


def exponential(T):
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        return y

    return function(T, forward, lambda ctx, grad: grad * ctx.saved_tensors[0]).apply


def scaled_square(T):
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[1])
        ctx.scale = inputs[0]

    def backward(ctx, grad):
        return None, 2 * ctx.scale * ctx.saved_tensors[0] * grad

    square = function(T, lambda scale, x: scale * x * x, backward, setup_context=setup_context)
    return lambda x: square.apply(3, x)


def several_outputs(T):
    def forward(ctx, x):
        y, sign = x.exp(), x.sign()
        ctx.save_for_backward(y)
        ctx.mark_non_differentiable(sign)
        return y, x.argmax(), x.sum().float(), sign, "text", x * 2

    def backward(ctx, d_exp, d_index, d_sum, d_sign, d_text, d_unused):
        assert d_text is None
        return d_exp * ctx.saved_tensors[0] + d_sum + d_index + d_sign + 2 * d_unused

    def use(x):
        y, index, total, sign, text, _ = function(T, forward, backward).apply(x)
        assert (text, sign.requires_grad, total.dtype) == ("text", False, T.float32)
        return y * total * sign + index

    return use


def reversal(T):
    return function(T, lambda ctx, x: x.view_as(x), lambda ctx, grad: -grad).apply


EXAMPLES = pytest.mark.parametrize("make", [exponential, scaled_square, several_outputs, reversal])


@EXAMPLES
def test_function_equals_pytorchs_to_second_order(torch, make):
    def both_orders(T, x):
        y = make(T)(x * x - 1)
        return y, *T.autograd.grad((y * y).sum(), x, create_graph=True)

    agree(torch, both_orders, normal(2, 3), tolerance=1e-5)


@EXAMPLES
def test_function_replays_after_backward(make):
    x = md.tensor(normal(3), requires_grad=True)
    loss = make(md)(x).sum()
    loss.backward()
    recording = record(loss)
    assert "Mine" in [node.op.name for node in recording.nodes if node.inputs]
    np.testing.assert_allclose(recording.grads[recording.nodes[0]], x.grad)
    assert recording.replay(double=True)[recording.outputs[0]].item() == pytest.approx(loss.item())
    assert "Mine" in md.draw(loss).svg
    assert "Mine" not in md.registry


def test_a_replay_repeats_the_random_draws():
    def forward(ctx, x):
        ctx.noise = md.rand(3)
        return x * ctx.noise

    x = md.ones(3, requires_grad=True)
    loss = function(md, forward, lambda ctx, grad: grad * ctx.noise).apply(x).sum()
    loss.backward()
    recording = record(loss)
    assert recording.grads[recording.nodes[0]].tolist() == x.grad.tolist()


def test_forward_and_backward_run_once_and_know_what_is_needed():
    seen = []

    def forward(ctx, a, b, c):
        seen.append((ctx.needs_input_grad, md.is_grad_enabled()))
        return a + b, a - b

    def backward(ctx, first, second):
        seen.append("backward")
        return first + second, None, None

    a = md.ones(2, requires_grad=True)
    sum(function(md, forward, backward).apply(a, md.ones(2), 5)).sum().backward()
    assert seen == [((True, False, False), False), "backward"]
    assert a.grad.tolist() == [2, 2]


def test_backward_may_edit_its_gradient():
    x = md.ones(2, requires_grad=True)
    double = function(md, lambda ctx, x: 2 * x, lambda ctx, grad: grad.mul_(2))
    (double.apply(x) + x).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_backward_frees_the_context():
    contexts = []

    def forward(ctx, x):
        contexts.append(weakref.ref(ctx))
        return x * 1

    gc.disable()
    try:
        y = function(md, forward, lambda ctx, grad: grad).apply(md.ones((), requires_grad=True))
        y.backward(retain_graph=True)
        assert contexts[0]() is not None
        y.backward()
        assert contexts[0]() is None
    finally:
        gc.enable()
    with pytest.raises(md.GradientError, match="already run"):
        y.backward()


def test_an_edit_of_a_saved_tensor_is_noticed():
    h = md.ones(2, requires_grad=True) * 1
    y = scaled_square(md)(h)
    h += 1
    with pytest.raises(md.GradientError, match="edited in place"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, grad: grad, "each of the 2 arguments"),
        (lambda ctx, grad: (grad, grad), "None for those"),
        (lambda ctx, grad: (md.ones(5), None), r"returned \(5,\)"),
        (lambda ctx, grad: (grad.numpy(), None), "not a Tensor"),
    ],
)
def test_a_wrong_backward_is_explained(backward, message):
    y = function(md, lambda ctx, x, n: x * n, backward).apply(md.ones(2, requires_grad=True), 3)
    with pytest.raises(md.MinidlError, match=message):
        y.sum().backward()


def test_a_backward_in_numpy_refuses_a_second_derivative():
    double = function(md, lambda ctx, x: 2 * x, lambda ctx, grad: md.tensor(2 * grad.numpy()))
    assert md.func.grad(double.apply)(md.tensor(1.0)).item() == 2
    with pytest.raises(md.GradientError, match="cannot be differentiated"):
        md.func.jvp(double.apply, (md.ones(2),), (md.ones(2),))


def test_function_explains_what_it_cannot_do():
    class Edit(Function):
        @staticmethod
        def forward(ctx, x):
            return x.mul_(2)

    with pytest.raises(md.NoValueError, match="@md.op"):
        md.trace(Edit.apply, md.ones(2))
    with pytest.raises(md.GradientError, match="edits an input"):
        Edit.apply(md.ones(2, requires_grad=True) * 1)
    with pytest.raises(md.ArgumentError, match=r"Edit.apply"):
        Edit()(md.ones(2))


def test_backward_from_several_tensors(torch):
    def both(T, x):
        h = x.tanh()
        T.autograd.backward([h.sum(), h * x, h], [None, T.ones_like(x) * 3, x.detach()])
        return x.grad

    agree(torch, both, normal(3))
