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


def edit_diagonal(x):
    h = x * 1
    h.diagonal(1).mul_(3)
    return h


def of_one(names, x):
    return [Case(f"{name}-{x.dtype}", getattr(md, name), [x]) for name in names.split()]


COLUMNS = np.array([[2, 0], [1, 1]])
CASES += [
    *of_one("abs sign floor ceil trunc round erf sigmoid expm1 sin cos tan atan sinh cosh", A),
    *of_one("sqrt rsqrt log1p log2 log10 reciprocal", positive(2, 3)),
    *of_one("abs real imag exp log sqrt sigmoid sin square", complex_normal(2)),
    *of_one("asin acos", np.tanh(A) * 0.9),
    Case("atan2", md.atan2, [A, normal(3)]),
    Case("pow", md.pow, [positive(2, 3), normal(3)]),
    Case("pow-numbers", lambda a: a**2 + a**3 + a**0 + 2**a, [A]),
    Case("floor_divide", md.floor_divide, [A, positive(3)]),
    Case("remainder", md.remainder, [A, positive(3)]),
    Case("maximum", md.maximum, [A, normal(3)]),
    Case("minimum", md.minimum, [A, B]),
    Case("clamp", lambda a: a.clamp(min=0.1) + a.clamp(max=0.2), [A]),
    Case("clamp-tensors", md.clamp, [A, B, normal(3)]),
    Case("logic", lambda a, b: a * (((a < b) & (a <= 0)) | ((a >= 1) ^ ~(a != b))), [A, B]),
    Case("masked_fill", lambda a: a.masked_fill(a.isnan() | (a > 0), 2), [A]),
    Case("cast", lambda a: a * a.long(), [A * 3]),
    Case("contiguous", lambda a: a.T.contiguous().view(-1), [A]),
    Case("stack", lambda a, b: md.stack([a, b], -1).flatten(1), [A, B]),
    Case("chunk", lambda a: md.mul(*a.chunk(2)), [A]),
    Case("repeat", lambda a: a.repeat(2, 1).flip(0).roll(1, 1), [A]),
    Case("repeat_interleave", lambda a, n: a.repeat_interleave(n, 0), [A, np.array([2, 1])]),
    Case("tril", lambda a: a.tril() + a.triu(2), [A]),
    Case("diagonal", lambda a: a.diagonal(-1, 2, 0), [normal(2, 2, 3)]),
    Case("diag", lambda a: a.diag(1), [normal(2)]),
    Case("edit-diagonal", edit_diagonal, [A]),
    Case("gather", lambda a, i: a.gather(1, i), [A, COLUMNS]),
    Case("scatter", lambda a, i, b: a.scatter(1, i, b), [A, COLUMNS[:, :1], normal(2, 1)]),
    Case("scatter_add", lambda a, i, b: a.scatter_add(-1, i, b), [A, COLUMNS, normal(2, 2)]),
    Case("bincount", md.bincount, [np.array([2, 0, 2]), normal(3)]),
    Case("arange", lambda a: a * md.arange(a.shape[1]) + md.linspace(0, 1, a.shape[1]), [A]),
    Case("ones_like-lod", lambda a: a + md.ones_like(a), [(A, [[0, 1, 2]])]),
    Case("rand", lambda a: a * md.rand_like(a) + md.randn_like(a) * md.randint_like(a, 5), [A]),
    Case("randperm", lambda a: a[md.randperm(a.shape[0])], [A]),
    Case("bernoulli", lambda a: a * md.bernoulli(a.sigmoid()), [A]),
    Case("multinomial", lambda a: a.gather(1, md.multinomial(a.exp(), 2)), [A]),
]
