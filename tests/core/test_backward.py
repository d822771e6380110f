import gc
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import minidl as md
from minidl import nn, optim
from minidl.core.backward import grad


def leaf(data):
    return md.tensor(data, dtype=md.float64, requires_grad=True)


@pytest.fixture
def no_cycle_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_a_value_on_paths_of_unequal_length_gets_all_its_gradient_first():
    x = leaf(3.0)
    h = x * 2
    (h * h * h + h).backward()
    assert x.grad.item() == (3 * 36 + 1) * 2


def test_each_node_is_visited_once():
    x = y = leaf(1.0)
    for _ in range(60):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**60


def test_a_chain_of_100_000_ops_runs_and_is_freed_without_recursion(no_cycle_collector):
    x = y = leaf(0.0)
    for _ in range(100_000):
        y = y + 0.5
    first = weakref.ref(x.node)
    y.backward()
    assert (y.item(), x.grad.item()) == (50_000, 1)
    del y
    assert first() is None


def test_a_long_chain_of_views_is_edited_and_freed_without_recursion():
    base = view = md.zeros(2)
    for _ in range(3 * sys.getrecursionlimit()):
        view = view[:]
    base += leaf([1.0, 2.0]).sum().to(md.float32)
    assert view.tolist() == [3, 3]
    assert view.requires_grad


def test_derivatives_of_any_order():
    x = leaf(2.0)
    y, found = x * x * x * x, []
    for _ in range(4):
        (y,) = grad(y, [x], create_graph=True)
        found.append(y.item())
    assert found == [32, 48, 48, 24]


def test_backward_again_needs_retain_graph_and_then_doubles():
    x = leaf(2.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 8
    with pytest.raises(md.GradientError, match=r"already run.*y = x \* x.*retain_graph=True"):
        y.backward()
    assert x.grad.item() == 8


def test_gradients_never_share_memory():
    a, b, given = leaf([1.0, 2.0]), leaf([3.0, 4.0]), md.ones(2, dtype=md.float64)
    (a + b).backward(given)
    a.grad.zero_()
    assert b.grad.tolist() == given.tolist() == [1, 1]
    first, second = grad((a + b).sum(), [a, b])
    first.zero_()
    assert second.tolist() == [1, 1]


def test_a_failed_backward_leaves_every_grad_alone():
    a, b = leaf(1.0), leaf(2.0)
    h = a * 1
    loss = h * h + b
    h += 1
    with pytest.raises(md.GradientError):
        loss.backward()
    assert (a.grad, b.grad) == (None, None)


def test_hooks_see_the_whole_gradient_and_can_replace_it():
    x, seen = leaf([1.0, 2.0]), []
    h = x * 2
    h.retain_grad()
    h.register_hook(lambda g: seen.append(g.tolist()) or g * 10)
    handle = x.register_hook(lambda g: g + 1)
    (h + h * 3).sum().backward()
    assert (seen, h.grad.tolist(), x.grad.tolist()) == ([[4, 4]], [40, 40], [81, 81])
    handle.remove()
    x.grad = None
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_no_grad_as_block_decorator_and_generator():
    x = leaf(1.0)

    @md.no_grad()
    def steps():
        yield x * 2
        yield x * 3

    for y in steps():
        assert not y.requires_grad
        assert (x * 2).requires_grad
    assert not md.no_grad(lambda: x * 2)().requires_grad
    with md.no_grad(), md.enable_grad():
        assert (x * 2).requires_grad
    with md.set_grad_enabled(False):
        assert not md.is_grad_enabled()
    assert md.is_grad_enabled()


def test_no_grad_in_one_thread_leaves_another_alone():
    x, results = leaf(1.0), []
    with md.no_grad():
        thread = threading.Thread(target=lambda: results.append(x * 2))
        thread.start()
        thread.join()
    assert results[0].requires_grad


@pytest.mark.parametrize("one", [1, 1.0, True])
def test_equal_python_numbers_do_not_share_a_cached_plan(one):
    expected = {int: md.int64, float: md.float32, bool: md.bool}[type(one)]
    for _ in (1, 1.0, True):
        md.tensor([True]) * _, md.full((1,), _)
    assert (md.tensor([True]) * one).dtype == md.full((1,), one).dtype == expected


def test_a_kernel_that_returns_its_input_does_not_alias_it():
    same = md.Op(lambda x: x[:], name="same")
    x = md.zeros(2)
    same(x).add_(1)
    assert x.tolist() == [0, 0]


def training_step(batch):
    model = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))
    optimizer = optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = (model(md.randn(batch, 64)) - md.randn(batch, 1)).abs().mean()
        loss.backward()
        optimizer.step()
        return loss

    return step


def growth(work, times):
    tracemalloc.start()
    try:
        for _ in range(20):
            work()
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(times):
            work()
        return tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()


def test_memory_is_flat_over_2000_steps_without_the_cycle_collector(no_cycle_collector):
    # One leaked object a step would be 100 kB.
    step = training_step(batch=8)
    for _ in range(2000):  # Python keeps up to 2,000 spare tuples of each size
        step()
    assert growth(step, 2000) < 20_000


def test_keeping_every_loss_keeps_neither_activations_nor_batches(no_cycle_collector):
    step, history = training_step(batch=2048), []
    one_column = 2048 * np.dtype("float32").itemsize
    assert growth(lambda: history.append(step()), 50) / 50 < one_column


def test_backward_through_many_slices_makes_memory_in_proportion():
    x = md.ones(500, 8, requires_grad=True)
    shared = x + 0
    loss = md.stack([row * i for i, row in enumerate(shared)]).sum() + (shared + x).sum()
    with md.profile() as costs:
        loss.backward()
    assert x.grad[:, 0].tolist() == [i + 2 for i in range(500)]
    assert sum(row.backward_bytes for row in costs.by_op) < 20 * x.numpy().nbytes
