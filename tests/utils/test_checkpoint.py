import gc
import tracemalloc

import numpy as np
import pytest

import minidl as md
from minidl import nn
from minidl.graph.recording import record
from minidl.utils.checkpoint import checkpoint


def plainly(function, *args, **keywords):
    return function(*args, **keywords)


def assert_same_either_way(experiment):
    """`experiment(call)` returns tensors, which must not depend on whether it checkpoints."""
    results = []
    for call in (plainly, checkpoint):
        md.manual_seed(0)
        results.append([*experiment(call), md.rand(1)])
    for plain, checkpointed in zip(*results, strict=True):
        np.testing.assert_allclose(checkpointed, plain, rtol=1e-5, atol=1e-6)


def block():
    layers = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(0.5)
    return nn.Sequential(*layers, nn.Linear(4, 4), nn.Tanh())


@pytest.mark.parametrize("input_wants_gradient", [True, False])
def test_same_gradients_masks_and_running_statistics(input_wants_gradient):
    def experiment(call):
        model, x = block(), md.randn(8, 4, requires_grad=input_wants_gradient)
        y = call(model, call(model, x))
        model.eval()  # too late to matter
        y.square().sum().backward()
        gradients = [p.grad for p in (x, *model.parameters()) if p.requires_grad]
        return [y, *gradients, *model.buffers()]

    assert_same_either_way(experiment)


class Cube(md.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad * ctx.saved_tensors[0] ** 2


def test_closures_keywords_edits_nesting_and_second_derivatives():
    def experiment(call):
        x = md.randn(3, 3, requires_grad=True)
        outer = x.sin()

        def part(h, *, scale):
            h = call(md.tanh, h * outer) + md.rand(3)
            h[0] *= scale
            return {"a": Cube.apply(h[h > 0.3]), "b": h.max(1).values}

        result = call(part, x.exp(), scale=2)
        (slope,) = md.autograd.grad(result["a"].sum() * result["b"].sum(), x, create_graph=True)
        slope.norm().backward()
        return [slope, x.grad]

    assert_same_either_way(experiment)


def test_the_function_runs_once_and_the_loss_still_replays():
    calls, x = [], md.ones(2, 2, requires_grad=True)
    loss = checkpoint(lambda h: calls.append(1) or h.exp().sin(), x, use_reentrant=False).sum()
    loss.backward()
    recording = record(loss)
    assert (calls, recording.grads[recording.nodes[0]].tolist()) == ([1], x.grad.tolist())


def test_it_holds_less_memory_and_leaves_no_cycles():
    def part(h):
        for _ in range(6):
            h = nn.functional.dropout(h.tanh(), 0.1)
        return h

    def memory(call):
        x = h = md.randn(100, 250, requires_grad=True)
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(6):
                h = call(part, h)
            held = tracemalloc.get_traced_memory()[0]
            h.sum().backward()
            h = call(part, x)  # and one that never runs backward
            del h
            return np.array([held, *tracemalloc.get_traced_memory()]) / x.numpy().nbytes
        finally:
            tracemalloc.stop()
            gc.enable()

    (held, left, peak), (plain_held, _, plain_peak) = memory(checkpoint), memory(plainly)
    assert held < plain_held / 6
    assert peak < plain_peak / 2
    assert left < 3


def test_an_input_edited_since_is_refused():
    h = md.ones(2, 2, requires_grad=True) * 1
    y = checkpoint(md.exp, h)
    h += 1
    with pytest.raises(md.GradientError, match="checkpoint needs its old value"):
        y.sum().backward()


def test_it_can_be_traced_and_given_inputs():
    model, x, placeholder = block().eval(), md.randn(5, 4), md.Input((5, 4))
    traced = md.trace(lambda x: checkpoint(model, x).sum(), md.Input(("batch", 4)))
    built = md.Graph(placeholder, checkpoint(model, placeholder).sum())
    (expected,) = md.autograd.grad(model(x).sum(), model[0].weight)
    for graph in (traced, built):
        np.testing.assert_allclose(graph.gradient()(x)[0], expected, rtol=1e-5, atol=1e-7)
