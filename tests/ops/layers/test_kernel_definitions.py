"""Each tuned kernel gives what its plain definition gives, on every call that its cases make."""

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl.core.state import using
from tests.cases import normal
from tests.cases.kernels import CASES

TUNED = """
    linear softmax softmax_grad log_softmax log_softmax_grad gelu gelu_grad layer_norm
    linear_weight_grad layer_norm_weight_grad batch_statistics_grad channel_scale channel_stretch
    batch_norm_grad batch_norm_statistics_grad batch_norm_weight_grad
    layer_norm_grad batch_statistics batch_norm conv1d conv2d conv_transpose2d conv2d_weight_grad
    max_pool2d max_pool2d_grad avg_pool2d adaptive_avg_pool2d attention_weights
"""


def calls_of(op):
    calls = []

    def note(called, inputs, attrs, out, seconds):
        if called is op:
            calls.append(([x if x is None else x.detach() for x in inputs], attrs, out.detach()))

    with using(observers=(note,)):
        for case in CASES:
            with md.no_grad():  # an op with no rules of its own runs its kernel only here
                case(*case.tensors())
            out = case(*case.tensors())
            if out.requires_grad:
                out.backward(md.tensor(normal(*out.shape), dtype=out.dtype))
    return calls


@pytest.mark.parametrize("name", TUNED.split())
def test_kernel_equals_definition(name):
    op = md.registry[name]
    calls = calls_of(op)
    assert calls
    for inputs, attrs, out in calls:
        plain = op.plain(*inputs, **attrs)
        assert (plain.shape, plain.dtype) == (out.shape, out.dtype)
        np.testing.assert_allclose(plain.numpy(), out.numpy(), rtol=1e-10, atol=1e-12)


def test_images_and_their_gradients_stay_stored_batch_last():
    """If an op in between lost that order, every kernel after it would have to copy."""
    x, weight = md.randn(5, 2, 8, 8), md.randn(4, 2, 3, 3, requires_grad=True)
    orders = {}

    def note(op, inputs, attrs, out, seconds):
        if out.ndim == 4 and out.shape[0] == 5:
            orders[op.name] = out.numpy().transpose(1, 2, 3, 0).flags.c_contiguous

    with using(observers=(note,)):
        features = F.batch_norm(F.conv2d(x, weight), None, None, training=True)
        pooled = F.avg_pool2d(F.max_pool2d(features.relu(), 2), 2)
        F.conv2d(pooled, md.ones(1, 4, 1, 1)).backward(md.ones(5, 1, 1, 1))
    assert "max_pool2d_grad" in orders
    assert all(orders.values()), orders
