import minidl as md
from tests.cases import Case, complex_normal, normal, positive

CASES = [
    Case("fuse: predicate", md.fuse(lambda x: x + 10, md.abs, md.log), [normal(2, 3)]),
    Case("fuse: inverted predicate", md.fuse(md.mul, md.tanh), [normal(2, 3), normal(3)]),
    Case("fuse: reduce", md.fuse(md.exp, lambda x: x.mean(1)), [normal(2, 3)]),
    Case("fuse: postulate", md.fuse(lambda x: x.sum(0), md.sqrt), [positive(2, 3)]),
    Case("fuse: complex", md.fuse(lambda z: z * 2j, md.exp, md.abs), [complex_normal(3)]),
    Case("fuse: ragged", md.fuse(md.exp, md.tanh), [(normal(3, 2), [[0, 1, 3]])]),
]
