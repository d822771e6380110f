"""Kinds of fault that autodiff engines are prone to, each tried against PyTorch."""

import numpy as np
import pytest

import minidl as md
from tests.peers import agree

INF, NAN = np.inf, np.nan
SQUARE = np.random.default_rng(1).normal(size=(4, 4))  # square, so a misplaced axis still fits
CUBE = np.random.default_rng(2).normal(size=(2, 2, 2))
EXTREME = [-2000, -90, 0, 90, 2000]


def F(T):
    return T.nn.functional


def repeated(step, x, times):
    for _ in range(times):
        x = step(x)
    return x


def twice_through_one_graph(T, x):
    loss = (x.exp() * 2).sum()
    loss.backward(retain_graph=True)
    return loss


def edited_gradient_of_a_sum(T, x):
    x.mean().backward()
    x.grad[1] += 1
    return x * x


def penalty_on_a_gradient(T, x):
    (slope,) = T.autograd.grad((x @ x).sigmoid().sum(), x, create_graph=True)
    return slope.abs().clamp(max=0.3) ** 2


FAULTS = {
    "paths of unequal length": (lambda T, x: repeated(lambda h: h.sin() * h + x, x, 4), SQUARE),
    "exponentially many paths": (lambda T, x: repeated(lambda h: h - h / 2, x, 80) * 2.0**80, 3),
    "a chain deeper than the stack": (lambda T, x: repeated(lambda h: -h, x, 3001), 3),
    "stale inner gradients": (twice_through_one_graph, [0.5, 1]),
    "a gradient that is a broadcast view": (edited_gradient_of_a_sum, [1, 2]),
    "a gradient of a gradient": (penalty_on_a_gradient, SQUARE),
    "a cut path": (lambda T, x: x.detach() ** x + T.no_grad()(T.exp)(x), [1, 2]),
    "broadcasting both ways": (lambda T, x: x[:, :1, None] / x[0] + x[0, 0], SQUARE),
    "unsorted negative axes": (lambda T, x: [x.sum((-1, -3)), x.amin((2, -2), True)], CUBE),
    "vectors in a product": (lambda T, x: [x @ x[0, 0], x[0, 1] @ x, x[1, 0] @ x[1, 1]], CUBE),
    "reducing nothing": (lambda T, x: [x[:0].sum(), x[:0].prod(0), x[:, :0].mean(1)], SQUARE),
    "constants among the pieces": (lambda T, x: T.cat([x, x.detach(), x[:, :0], x], -1), SQUARE),
    "one element under two indices": (lambda T, x: [x[[3, -1]], x[[0, -4], [-1, 3]]], SQUARE),
    "indices apart": (lambda T, x: [x[[1, 0], :, [0, 0]], x[x > 9], x[..., None, 1]], CUBE),
    "ties": (lambda T, x: [x.min(), x.amin(0), x.min(0).values, x.minimum(x[0])], [1, 5, 1]),
    "zeros in a product": (lambda T, x: [x[:2].prod(), x.prod(), x[1:2].prod()], [3, 0, 0]),
    "a norm of zero": (lambda T, x: [x.norm(), x.std(), x.abs().sum()], [0, 0, 0]),
    "the branch not taken": (lambda T, x: T.where(x > 0, x.sqrt(), -x), [0, 9, -1]),
    "an infinite gradient into a closed gate": (lambda T, x: x.relu().sqrt(), [-1, 0, 4]),
    "NaN passing through": (lambda T, x: [x.relu(), x.amin(), x.clamp(0, 1), 2 / x], [NAN, 0]),
    "a row that is all masked": (lambda T, x: x.softmax(-1), [[-INF] * 2, [-INF, 1]]),
    "huge logits": (lambda T, x: [x.sigmoid(), x.log_softmax(0), x.logsumexp(0)], EXTREME),
    "huge activations": (lambda T, x: [F(T).softplus(x), F(T).gelu(x), F(T).elu(x)], EXTREME),
    "a NumPy number on the left": (lambda T, x: np.float32(2) ** x - np.int32(3) * x, [1, 2]),
    "a real leaf of a complex result": (lambda T, x: ((x * 1j + 2).log().conj() * x).imag, [1, 2]),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FAULTS)
def test_agrees_with_pytorch(torch, name, dtype):
    fn, values = FAULTS[name]
    agree(torch, fn, np.array(values, dtype))


@pytest.mark.parametrize("other", [np.array([2.0, 4.0]), np.array([2, 4]), [2.0, 4.0]], ids=repr)
def test_an_array_on_either_side_leaves_float32_as_it_is(other):
    x = md.tensor([1.0, 2.0], requires_grad=True)
    y = other * x + x / other - (other - x) + md.where(other > x, x, other)
    y.sum().backward()
    assert (y.dtype, y.tolist(), x.grad.tolist()) == (md.float32, [2.5, 8.5], [4.5, 6.25])


def test_lerp_reaches_its_far_end_exactly():
    start, end = md.tensor([1e8]), md.tensor([1.0])
    assert md.lerp(start, end, 1.0).item() == md.lerp(start, end, md.ones(1)).item() == 1
