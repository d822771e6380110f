import numpy as np

import minidl as md
from tests.cases import Case, complex_normal, normal, positive

A, B = normal(2, 3), normal(2, 3, seed=1)


def assign(x, v):
    h = x * 1
    h[0] = v
    h[:, [0, 2]] += v[:2]
    return h


def hidden_edit(x):
    h = x * 2
    with md.no_grad():
        h += 1
    return h


CASES = [
    Case("add", lambda a, b: a + b, [A, normal(3)]),
    Case("sub", lambda a, b: a - b, [A, normal(2, 1)]),
    Case("mul", lambda a, b: a * b, [A, B]),
    Case("mul-complex", lambda a, b: a * b.conj(), [complex_normal(2), complex_normal(2, seed=1)]),
    Case("mul-real-by-complex", lambda a, b: a * b, [normal(2), complex_normal(2)]),
    Case("div", lambda a, b: a / b, [A, positive(3)]),
    Case("div-by-size", lambda a: a / a.shape[0], [A]),
    Case("neg", lambda a: -a, [A]),
    Case("rowwise_add", md.rowwise_add, [A, normal(3)]),
    Case("concat", lambda a, b: md.concat([a, b, a], axis=-1), [A, normal(2, 2)]),
    Case("concat-lod", lambda a, b: md.concat([a, b]), [(A, [[0, 1, 2]]), (B, [[0, 2]])]),
    Case("mmul", lambda a, b: a @ b, [A, normal(3, 2)]),
    Case("slice", lambda a: a[1:, None, -1], [A]),
    Case("index", lambda a, i: a[:, i], [A, np.array([2, -1, 0])]),
    Case("mask", lambda a: a[a > 0], [A]),
    Case("assign", assign, [A, normal(3)], fixed_axes=((0, 1), (1, 0))),
    Case("hidden-edit", hidden_edit, [A]),
    Case("detach", lambda a: a.detach() * a.clone(), [A], smooth=False),
    Case("reshape", lambda a: a.T.reshape(-1), [A]),
    Case("expand", lambda a: a.expand(2, -1, 3), [normal(2, 1)]),
    Case("where", lambda a, b: md.where(a > b, a * a, b), [A, B]),
    Case("relu", md.relu, [A]),
    Case("tanh", md.tanh, [A]),
    Case("exp", md.exp, [A]),
    Case("log", md.log, [positive(2, 3)]),
    Case("sum", lambda a: a.sum(1), [A]),
    Case("mean", lambda a: a.mean(0, keepdim=True), [A]),
]
