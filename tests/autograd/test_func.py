import numpy as np
import pytest

import minidl as md
from minidl import nn
from minidl.func import grad, hessian, jacrev, jvp, vjp
from tests.cases import complex_normal, normal
from tests.peers import agree


def layer(x, w):
    return (x @ w).tanh() * x.sum()


def loss(x, w):
    return layer(x, w).cos().sum()


def flat(tree):
    branches = tree.values() if isinstance(tree, dict) else tree
    is_tree = isinstance(tree, dict | tuple | list)
    return [x for branch in branches for x in flat(branch)] if is_tree else [tree]


TRANSFORMS = {
    "grad": lambda f, x, w: f.grad(loss)(x, w),
    "argnums": lambda f, x, w: f.grad(loss, argnums=(-1, 0))(x, w),
    "keyword": lambda f, x, w: f.grad(loss)(x, w=w),
    "dict": lambda f, x, w: f.grad(lambda p: loss(p["x"], p["w"][0]))({"x": x, "w": [w]}),
    "aux": lambda f, x, w: f.grad(lambda x: (loss(x, w), {"h": x * 2}), has_aux=True)(x),
    "same-twice": lambda f, x, w: f.grad(lambda a, b: (a * b * b).sum())(x, x),
    "closure": lambda f, x, w: f.grad(lambda a: (a * x * x).sum())(x),
    "unused": lambda f, x, w: f.grad(lambda x, w: x.norm(), (0, 1))(x, w),
    "grad-of-grad": lambda f, x, w: f.grad(lambda w: f.grad(loss)(x, w).norm())(w),
    "vjp": lambda f, x, w: f.vjp(layer, x, w)[1](w[0]),
    "vjp-of-two": lambda f, x, w: f.vjp(lambda x: (x * x, x.exp()), x)[1]((x, x + 1)),
    "jvp": lambda f, x, w: f.jvp(layer, (x, w), (x * 2, w.cos())),
    "jvp-aux": lambda f, x, w: f.jvp(lambda x: ([x, w], x * 3), (x,), (x.sin(),), has_aux=True),
    "jvp-of-grad": lambda f, x, w: f.jvp(lambda x: f.grad(loss)(x, w), (x,), (x.cos(),)),
    "jvp-of-jvp": lambda f, x, w: f.jvp(lambda a: f.jvp(lambda b: b**3, (a,), (a,))[1], (x,), (x,)),
    "jacrev": lambda f, x, w: f.jacrev(layer, (0, 1))(x, w),
    "jacrev-of-two": lambda f, x, w: f.jacrev(lambda w: (layer(x, w), w.sum()))(w),
    "jacrev-aux": lambda f, x, w: f.jacrev(lambda x: (x.sin(), x + 1), has_aux=True)(x),
    "hessian": lambda f, x, w: f.hessian(loss, (0, 1))(x, w),
    "hessian-of-linear": lambda f, x, w: f.hessian(lambda x: x.sum())(x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("gradient", [False, True], ids=["plain", "differentiated-again"])
def test_transforms_equal_pytorchs(torch, name, gradient):
    def run(T, x, w):
        results = flat(TRANSFORMS[name](T.func, x, w))
        assert x.grad is None
        assert gradient or not any(y.requires_grad for y in results)
        return results

    agree(torch, run, normal(3), normal(3, 2), gradient=gradient)


def test_complex_jvp_equals_pytorchs(torch):
    def run(T, z, v):
        return T.func.jvp(lambda z: z * z.conj() * z, (z,), (v,))

    agree(torch, run, complex_normal(2), complex_normal(2, seed=1), gradient=False)


def test_nested_derivatives_are_not_confused():
    one = md.tensor(1.0)
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(one).item() == 1
    assert grad(grad(grad(lambda x: x**4)))(one).item() == 24


def test_no_grad_outside_only_drops_the_history():
    x = md.tensor(2.0, requires_grad=True)
    with md.no_grad():
        second = hessian(lambda x: x**3)(x)
    assert (second.item(), second.requires_grad) == (12, False)


def test_parameters_keep_their_grad_and_can_learn_through_a_transform():
    model = nn.Linear(2, 1)
    slope = grad(lambda x: model(x).sum())(md.ones(2))
    assert model.weight.grad is None
    slope.sum().backward()
    assert model.weight.grad.tolist() == [[1, 1]]


def test_a_vjp_can_be_used_again():
    y, pull_back = vjp(md.exp, md.zeros(2))
    assert [pull_back(y * k)[0].tolist() for k in (1, 2)] == [[1, 1], [2, 2]]


def test_constant_and_empty_outputs():
    assert grad(lambda x: md.tensor(1.0))(md.ones(2)).tolist() == [0, 0]
    assert jvp(lambda x: x.argmax(), (md.ones(2),), (md.ones(2),))[1].item() == 0
    assert jacrev(lambda x: x[:0])(md.ones(2)).shape == (0, 2)


def test_a_transform_can_be_traced():
    slope = md.trace(grad(lambda x: x.sin().sum()), md.Input(("n",)))
    np.testing.assert_allclose(slope(md.arange(3.0)), np.cos([0, 1, 2]), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: grad(md.exp)(x), "one real number"),
        (lambda x: grad(md.sum)(x.long()), "Only floats"),
        (lambda x: grad(md.sum)(1.0), "not of float"),
        (lambda x: grad(md.sum, 1)(x), "argnums=1"),
        (lambda x: grad(md.sum, (0, -1))(x), "different ones"),
        (lambda x: grad(md.sum, has_aux=True)(x), r"\(output, aux\)"),
        (lambda x: jvp(md.exp, x, x), "tuple of primals"),
        (lambda x: jvp(md.exp, (x,), (x[:1],)), r"is \(1,\)"),
        (lambda x: vjp(md.exp, x)[1]((x, x)), "arranged like"),
        (lambda x: jacrev(md.exp)(x * 1j), "real numbers only"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(md.MinidlError, match=message):
        call(md.ones(2))
