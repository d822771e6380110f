import numpy as np

import minidl as md
from tests.cases import Case, complex_normal, normal

A, CUBE, Z = normal(2, 3), normal(2, 3, 2), complex_normal(2, 3)
WITH_ZEROS = np.array([[2.0, 5.0, -1.0], [4.0, 0.0, 5.0], [0.0, 7.0, 0.0], [0.0, 0.0, 0.0]])

CASES = [
    Case("sum-two-axes", lambda a: a.sum((-1, 0)), [CUBE]),
    Case("sum-of-ragged-rows", lambda a: a.sum(1), [(A, [[0, 0, 2]])]),
    Case("mean-all", lambda a: a.mean(), [A]),
    Case("prod", lambda a: a.prod(1), [A]),
    Case("prod-with-zeros", lambda a: a.prod(1), [WITH_ZEROS]),
    Case("prod-complex", lambda a: a.prod(0), [Z]),
    Case("logsumexp", lambda a: a.logsumexp(-1), [A]),
    Case("all-any", lambda a: a.sum(1) * (a > 0).any(1) + (a > 0).all(1), [A]),
    Case("cumsum", lambda a: a.cumsum(1), [A]),
    Case("cumprod", lambda a: a.cumprod(1), [WITH_ZEROS]),
    Case("amax", lambda a: a.amax((0, 2)), [CUBE]),
    Case("min-all", lambda a: a.min(), [A]),
    Case("max-along", lambda a: a.max(1).values, [A]),
    Case("min-along", lambda a: a.min(0, keepdim=True).values, [A]),
    Case("sort", lambda a: a.sort(descending=True).values, [A]),
    Case("topk", lambda a: a.topk(2).values, [A]),
    Case("norm", lambda a: a.norm(dim=1), [A]),
    Case("norm-p-complex", lambda a: a.norm(3), [Z]),
    Case("var", lambda a: a.var(1), [A]),
    Case("std", lambda a: a.std(correction=0.5), [A]),
    Case("std-complex", lambda a: a.std(1), [Z]),
    Case("dot", md.dot, [complex_normal(3), complex_normal(3, seed=1)]),
    Case("outer", md.outer, [normal(2), normal(3)]),
    Case("mmul-batches", lambda a, b: md.mmul(a, b, transpose_b=True), [CUBE, normal(4, 2)]),
    Case("mmul-transposed", lambda a, b: md.mmul(a, b, True, True), [Z, complex_normal(3, 2)]),
    Case("mmul-vector", lambda a, b: a @ b, [normal(3), CUBE]),
    Case("einsum", lambda a, b: md.einsum("bij,jik->kb", a, b), [CUBE, normal(2, 3, 4)]),
    Case("einsum-diagonal", lambda a, b: md.einsum("iji,...j->...i", a, b), [CUBE, A]),
]
