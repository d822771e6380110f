import numpy as np

import minidl as md
from tests.cases import Case, normal

ROWS = (normal(5, 2), [[0, 2, 2, 5]])
NESTED = (normal(5, 2), [[0, 1, 3], [0, 2, 2, 5]])
REPEATS = (np.zeros(3, np.int64), [[0, 2, 2, 3]])


def pooling(kind):
    return Case(f"sequence_pool-{kind}", lambda x: md.sequence_pool(x, kind), [NESTED])


CASES = [
    *map(pooling, ["sum", "mean", "sqrt", "max", "first", "last"]),
    Case("sequence_softmax", md.sequence_softmax, [ROWS]),
    Case("sequence_expand-rows", md.sequence_expand, [normal(3, 2), REPEATS]),
    Case("sequence_expand-sequences", md.sequence_expand, [ROWS, REPEATS]),
    Case("sequence_pad", lambda x: md.sequence_pad(x, 0.5)[0], [NESTED]),
    Case("sequence_unpad", md.sequence_unpad, [normal(3, 2, 2), np.array([1, 0, 2])]),
    Case("sequence_pad-and-unpad", lambda x: md.sequence_unpad(*md.sequence_pad(x)), [NESTED]),
]
