import numpy as np

import minidl.nn.functional as F
from minidl import nn
from tests.cases import Case, normal, positive

A, B = normal(4, 3), normal(4, 3, seed=1)
LABELS, SOME_IGNORED = np.array([2, 0, 1, 2]), np.array([2, -100, 0, 2])
CHANCES = 1 / (1 + np.exp(-A))
WEIGHTS = positive(3)
ROWS = [[0, 1, 4]]


def recurrent(kind, **options):
    """The outputs of a layer with fixed weights, as a function of its input."""
    layer = kind(2, 2, **options).double().requires_grad_(False)
    for seed, parameter in enumerate(layer.parameters()):
        parameter.copy_(normal(*parameter.shape, seed=seed))
    return lambda x: layer(x)[0]


CASES = [
    Case("leaky_relu", lambda x: F.leaky_relu(x, 0.2), [A]),
    Case("elu", lambda x: F.elu(x, 0.7), [A]),
    Case("silu", F.silu, [A]),
    Case("softplus", lambda x: F.softplus(x, 2.0, 1.5), [A]),
    Case("relu-in-place", lambda x: F.relu(x * 2, inplace=True), [A]),
    Case("dropout", lambda x: F.dropout(x, 0.4), [A]),
    Case("dropout2d", lambda x: F.dropout2d(x, 0.4), [normal(2, 3, 2, 1)]),
    Case("embedding", F.embedding, [np.array([[3, 0], [3, 1]]), A]),
    Case("embedding-lod", F.embedding, [(LABELS, ROWS), A]),
    Case("embedding-padding", lambda i, w: F.embedding(i, w, 2), [LABELS, A], smooth=False),
    Case("one_hot", lambda x, labels: x * F.one_hot(labels, 3), [A, LABELS]),
    Case("pad", lambda x: F.pad(x, (1, -1, 0, 2), value=0.5), [A]),
    Case("pad-reflect", lambda x: F.pad(x, (2, 1), "reflect"), [A]),
    Case("normalize", F.normalize, [A]),
    Case("mse_loss", F.mse_loss, [A, B]),
    Case("mse_loss-each", lambda a, b: F.mse_loss(a, b, reduction="none"), [(A, ROWS), B]),
    Case("smooth_l1_loss", F.smooth_l1_loss, [A, B]),
    Case("nll_loss", F.nll_loss, [A, SOME_IGNORED]),
    Case("cross_entropy", F.cross_entropy, [A, LABELS]),
    Case(
        "cross_entropy-each",
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        [(A, ROWS), (SOME_IGNORED, ROWS)],
    ),
    Case("cross_entropy-grid", F.cross_entropy, [normal(2, 3, 2), SOME_IGNORED.reshape(2, 2)]),
    Case(
        "cross_entropy-weighted",
        lambda x, labels, w: F.cross_entropy(x, labels, w, label_smoothing=0.2),
        [A, SOME_IGNORED, WEIGHTS],
    ),
    Case(
        "cross_entropy-probabilities",
        lambda x, p: F.cross_entropy(x, p, label_smoothing=0.2),
        [A, CHANCES],
    ),
    Case("binary_cross_entropy", F.binary_cross_entropy, [CHANCES, CHANCES[::-1].copy()]),
    Case("binary_cross_entropy_with_logits", F.binary_cross_entropy_with_logits, [B, CHANCES]),
    Case("rnn", recurrent(nn.RNN, bidirectional=True), [normal(2, 2, 2)], fixed_axes=((0, 0),)),
    Case("gru", recurrent(nn.GRU), [normal(2, 2, 2)], fixed_axes=((0, 0),)),
    Case("lstm", recurrent(nn.LSTM, batch_first=True), [normal(2, 2, 2)], fixed_axes=((0, 1),)),
]
