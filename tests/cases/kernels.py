import numpy as np

import minidl as md
import minidl.nn.functional as F
from tests.cases import Case, complex_normal, normal, positive

ROWS, LOD = normal(3, 4), [[0, 2, 3]]
IMAGES, FILTERS = normal(2, 2, 4, 3), normal(3, 2, 2, 2)
QKV = [normal(2, 3, 2, seed=seed) for seed in range(3)]
KERNEL = ((1, 2), (1, 3))
MEAN, VARIANCE = normal(2), positive(2)


def batch_norm(training):
    def normalise(x, weight, bias):
        return F.batch_norm(x, md.tensor(MEAN), md.tensor(VARIANCE), weight, bias, training)

    return normalise


def stretched(x):
    """Only the definitions of batch norm's gradients use these two."""
    rows, statistics = md.tensor(normal(3, 2)), md.tensor(np.array([MEAN, VARIANCE]))
    stretch = md.registry["channel_stretch"](rows, rows, statistics)
    return x * stretch * md.registry["channel_scale"](statistics)


def attention(**options):
    return lambda *tensors: F.scaled_dot_product_attention(*tensors, **options)


def windows(x):
    return md.registry["windows"](x, counts=(2, 2), kernel=(2, 2), padding=(1, 0))


def at_the_winners(x):
    largest, indices = F.max_pool2d(x, 2, return_indices=True)
    return largest * indices


CASES = [
    Case("linear", F.linear, [normal(2, 2, 3), normal(2, 3), normal(2)]),
    Case("linear-vector", F.linear, [normal(3), normal(2, 3), normal(2)]),
    Case("linear-lod", F.linear, [(ROWS, LOD), normal(2, 4)]),
    Case("linear-complex", F.linear, [complex_normal(2, 3), complex_normal(2, 3, seed=1)]),
    Case("softmax", lambda x: F.softmax(x, dim=0), [ROWS]),
    Case("softmax-lod", lambda x: F.softmax(x, dim=1), [(ROWS, LOD)]),
    Case("log_softmax", lambda x: F.log_softmax(x, dim=-1), [ROWS]),
    Case("gelu", F.gelu, [ROWS]),
    Case("gelu-tanh", lambda x: F.gelu(x, approximate="tanh"), [ROWS]),
    Case(
        "layer_norm",
        lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        [(ROWS, LOD), normal(4), normal(4, seed=1)],
    ),
    Case("layer_norm-two-axes", lambda x: F.layer_norm(x, x.shape[1:]), [normal(2, 2, 3)]),
    Case("batch_norm", batch_norm(True), [normal(2, 2, 3), normal(2), normal(2, seed=1)]),
    Case("batch_norm-eval", batch_norm(False), [normal(3, 2), normal(2), normal(2, seed=1)]),
    Case("channel_stretch", stretched, [normal(2)]),
    Case("is_training", lambda x: x * md.registry["is_training"](training=True), [ROWS]),
    Case("conv1d", lambda x, w: F.conv1d(x, w, stride=2), [normal(2, 2, 5), normal(2, 2, 2)]),
    Case("conv1d-integers", F.conv1d, [np.arange(8).reshape(1, 2, 4), np.ones((3, 2, 2), int)]),
    Case(
        "conv2d",
        lambda x, weight, bias: F.conv2d(x, weight, bias, stride=(3, 1), padding=(1, 0)),
        [IMAGES, FILTERS, normal(3)],
    ),
    Case(
        "conv2d-groups",
        lambda x, weight: F.conv2d(x, weight, padding="same", dilation=(2, 1), groups=2),
        [IMAGES, normal(2, 1, 2, 2)],
        fixed_axes=KERNEL,
    ),
    Case(
        "conv_transpose2d",
        lambda *xs: F.conv_transpose2d(*xs, stride=(2, 1), output_padding=1, dilation=(1, 2)),
        [normal(2, 3, 2, 2), FILTERS, normal(2)],
    ),
    Case("windows", windows, [IMAGES]),
    Case("max_pool2d", lambda x: F.max_pool2d(x, 2, 1, padding=(1, 0)), [IMAGES]),
    Case("max_pool2d-indices", at_the_winners, [IMAGES]),
    Case("avg_pool2d", lambda x: F.avg_pool2d(x, (3, 2), 2, (1, 0), True, False), [IMAGES]),
    Case("adaptive_avg_pool2d", lambda x: F.adaptive_avg_pool2d(x, (3, 2)), [IMAGES]),
    Case("attention-causal-dropout", attention(is_causal=True, dropout_p=0.25), QKV),
    Case("attention-added-mask", attention(scale=0.5), [*QKV, normal(3, 3)]),
    Case("attention-hidden-row", attention(), [*QKV, np.tri(3, k=-1, dtype=bool)]),
]
