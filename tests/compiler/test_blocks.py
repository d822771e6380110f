import threading
import tracemalloc

import numpy as np
import pytest

import minidl as md
from minidl.compiler.codegen import blocks
from tests.compiler.helpers import assert_like_eager, leaf, tiny_blocks


def eight_ops(x):
    return (((x * 1.5 + 0.25).relu() - 0.5).abs() * 0.75 + 1.0) * 2.0


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "argmax", "var", "logsumexp"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_reductions_in_blocks_that_do_not_fit_evenly(name, axis):
    def fn(x, b):
        y = (x.permute(2, 0, 1) + b).relu()  # many ties, in a layout that is not NumPy's usual
        return getattr(y, name)((0, 1, 2) if (name, axis) == ("logsumexp", None) else axis) * 2

    with tiny_blocks(size=7):
        compiled = assert_like_eager(fn, leaf(3, 5, 4), leaf(3, 1))
    assert "reduce_blocks" in compiled.source


def test_a_reduction_of_two_inputs():
    with tiny_blocks():
        compiled = assert_like_eager(lambda a, b: md.dot(a.exp(), b), leaf(11), leaf(11, seed=1))
    assert "reduce_blocks" in compiled.source


def test_large_results_are_bit_for_bit_those_of_eager_code():
    values = np.random.default_rng(0).normal(size=blocks.LARGE + 12345).astype(np.float32)
    values[:6] = values[-6:] = np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0
    for fn in (eight_ops, lambda x: (x * 1.0).relu()):
        x = md.tensor(values)
        assert md.compile(fn)(x).numpy().tobytes() == fn(x).numpy().tobytes()


def test_the_result_does_not_depend_on_the_thread_count(monkeypatch):
    threads = set()

    @md.op(infer=md.rules.same_as_input, family=md.Family.TRANSFORM)
    def blocks_test_spy(x):
        threads.add(threading.get_ident())
        return x / 0  # must raise no warning on a worker either

    x = leaf(1777, 1801, dtype=np.float32)
    compiled = md.compile(lambda x: [x.exp().sum(), x.tanh().mean(0), eight_ops(x)])
    spying, seen = md.fuse(blocks_test_spy, lambda x: x + 1), set()
    for count in (1, 2, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        results = compiled(x)
        results += md.autograd.grad(results[0] + results[1].sum(), x)
        seen.add(tuple(y.numpy().tobytes() for y in results))
        threads.clear()
        spying(x.detach())
        assert len(threads) <= count and (threading.get_ident() in threads) == (count == 1)
    assert len(seen) == 1


def peak_bytes(work):
    work()  # compiling is not what is measured
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("threads", ["1", "64"])
def test_a_chain_on_16m_floats_needs_under_4_mb_beyond_its_result(monkeypatch, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    x, limit = md.full((1 << 24,), 0.5).requires_grad_(), 4e6
    chain, total = md.compile(eight_ops), md.compile(lambda x: eight_ops(x).sum())
    columns, by_hand = md.compile(lambda x: x.abs().sum(0)), md.fuse(eight_ops, md.sigmoid)

    def with_backward():
        x.grad = None
        total(x).backward()

    assert peak_bytes(lambda: chain(x.reshape(2, -1).T)) < 4 * 2**24 + limit
    assert peak_bytes(lambda: by_hand(x)) < 4 * 2**24 + limit
    assert peak_bytes(lambda: total(x)) < limit
    assert peak_bytes(lambda: columns(x.reshape(256, -1))) < limit
    assert peak_bytes(with_backward) < 4 * 2**24 + limit
