from contextlib import contextmanager

import numpy as np
import pytest

import minidl as md
from minidl.compiler.codegen import blocks, lowering
from minidl.core.backward import grad


@contextmanager
def tiny_blocks(wanted=True, size=4):
    with pytest.MonkeyPatch.context() as patch:
        if wanted:
            patch.setattr(blocks, "LARGE", 1)
            patch.setattr(blocks, "BLOCK", size)
            patch.setattr(blocks, "BLOCKS_A_TASK", 2)
            patch.setattr(lowering, "_kernels", {})
        yield


def ops(graph):
    return [node.op.name for node in graph.nodes]


def leaf(*shape, seed=0, dtype=np.float64):
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return md.tensor(np.asarray(values, dtype), requires_grad=True)


def assert_close(got, expected):
    if expected is None or got is None:
        assert got is expected
        return
    assert (got.shape, got.dtype, got.lod) == (expected.shape, expected.dtype, expected.lod)
    is_single = got.dtype in (md.float32, md.complex64)
    tolerance = {"rtol": 1e-4, "atol": 1e-5} if is_single else {"rtol": 1e-9, "atol": 1e-11}
    np.testing.assert_allclose(got.numpy(), expected.numpy(), **tolerance)


def values_and_gradients(fn, args, wrt=(), order=1):
    md.manual_seed(0)
    result = fn(*args)
    found = outputs = list(result) if isinstance(result, tuple | list) else [result]
    wrt = [x for x in (*args, *wrt) if isinstance(x, md.Tensor) and x.requires_grad]
    flags = [y.requires_grad for y in outputs]
    for level in range(order):
        outputs = [y for y in outputs if y is not None and y.requires_grad]
        if outputs:
            seeds = [leaf(*y.shape, seed=level + 1).detach().to(y.dtype) for y in outputs]
            outputs = grad(outputs, wrt, seeds, create_graph=level + 1 < order, allow_unused=True)
            found = [*found, *outputs]
    return flags, found


def assert_like_eager(fn, *args, wrt=(), order=1, ours=None):
    """The same values, and the same gradients up to `order`. Returns the compiled function."""
    ours = ours or md.compile(fn)
    flags, expected = values_and_gradients(fn, args, wrt, order)
    for _ in range(2):  # the second call comes from the cache
        our_flags, got = values_and_gradients(ours, args, wrt, order)
        assert our_flags == flags
        for a, b in zip(got, expected, strict=True):
            assert_close(a, b)
    return ours
