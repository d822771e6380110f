"""What the tests of PyTorch code all ask of a Run."""

import numpy as np

from minidl.engine import Leaf


def ops_of(run):
    return [node.op.name for node in run.nodes if not isinstance(node, Leaf)]


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours.numpy(), theirs.detach().numpy())


def assert_gradients(run, weights, within=1e-4):
    """Each to within a part of the largest of all, since some are 0 but for rounding."""
    real = {weight: weight.grad.to_dense().float() for weight in weights if weight.grad is not None}
    allowed = within * max(grad.abs().max().item() for grad in real.values())
    assert allowed > 0
    for weight, grad in real.items():
        np.testing.assert_allclose(run.grad(weight).numpy(), grad.numpy(), rtol=0, atol=allowed)
