"""Linear, convolution, pooling, norm and attention layers: against PyTorch, and inside graphs."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from tests.cases import normal
from tests.peers import agree

IMAGES = (3, 4, 7, 6)
LAYERS = [
    ("Linear", (6, 2), {}, IMAGES),
    ("Linear", (6, 2), {"bias": False}, (0, 6)),
    ("Conv1d", (4, 2, 3), {"stride": 2, "padding": 1}, (3, 4, 9)),
    ("Conv1d", (4, 2, 2), {"padding": "same", "padding_mode": "circular"}, (4, 9)),
    ("Conv2d", (4, 6, 3), {}, IMAGES),
    ("Conv2d", (4, 6, (2, 3)), {"dilation": 2, "groups": 2, "bias": False}, IMAGES),
    ("Conv2d", (4, 6, 3), {"padding": (1, 2), "padding_mode": "reflect"}, IMAGES),
    ("Conv2d", (4, 6, 2), {"padding": "same", "padding_mode": "replicate"}, IMAGES),
    ("ConvTranspose2d", (4, 6, 3, 2, 1, 1, 2), {}, IMAGES),
    ("MaxPool1d", (2,), {}, (3, 4, 9)),
    ("MaxPool2d", (3, 2, 1), {"ceil_mode": True}, IMAGES),
    ("AvgPool2d", (3, 2, 1), {"count_include_pad": False}, IMAGES),
    ("AdaptiveAvgPool2d", ((2, None),), {}, IMAGES),
    ("LayerNorm", (6,), {}, IMAGES),
    ("LayerNorm", ([7, 6],), {"bias": False, "eps": 0.1}, IMAGES),
    ("LayerNorm", (6,), {"elementwise_affine": False}, IMAGES),
    ("BatchNorm1d", (4,), {}, (5, 4)),
    ("BatchNorm1d", (4,), {"momentum": None, "affine": False}, (5, 4, 2)),
    ("BatchNorm2d", (4,), {"momentum": 0.4, "eps": 0.1}, IMAGES),
    ("BatchNorm2d", (4,), {}, (0, 4, 2, 2)),
    ("BatchNorm2d", (4,), {"track_running_stats": False}, IMAGES),
    ("RMSNorm", (6,), {}, IMAGES),
    ("RMSNorm", ([7, 6],), {"eps": 0.1, "elementwise_affine": False}, IMAGES),
    ("GroupNorm", (2, 4), {}, IMAGES),
    ("GroupNorm", (1, 4), {"bias": False}, (5, 4)),
    ("GroupNorm", (4, 4), {"affine": False, "eps": 0.1}, (0, 4, 3)),
    ("InstanceNorm1d", (4,), {"affine": True}, (5, 4, 3)),
    ("InstanceNorm2d", (4,), {}, IMAGES),
    ("InstanceNorm2d", (4,), {"affine": True, "track_running_stats": True}, IMAGES),
    ("InstanceNorm2d", (4,), {"momentum": 0.5, "track_running_stats": True}, IMAGES[1:]),
    ("PReLU", (), {}, IMAGES),
    ("PReLU", (4, 0.1), {}, IMAGES),
]
every_layer = pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)


def built(T, name, *args, **options):
    """A float64 layer whose weights are the same in both libraries."""
    layer = getattr(T.nn, name)(*args, **options).double()
    with T.no_grad():
        for seed, parameter in enumerate(layer.parameters()):
            parameter.copy_(T.tensor(normal(*parameter.shape, seed=seed)))
    return layer


def weight_gradients(T, layer, out):
    wanted = list(layer.parameters())
    return T.autograd.grad((out * out).sum(), wanted, retain_graph=True) if wanted else ()


@every_layer
def test_training_then_eval_matches_pytorch(torch, name, args, options, shape):
    def run(T, x):
        layer = built(T, name, *args, **options)
        outs = [layer(x), layer(x * 2 + 1), layer.eval()(x)]
        return *outs, *weight_gradients(T, layer, sum(outs)), *layer.state_dict().values()

    agree(torch, run, normal(*shape), tolerance=1e-9)


@every_layer
def test_repr_and_state_dict_match_pytorch(torch, name, args, options, shape):
    ours, theirs = (getattr(T.nn, name)(*args, **options) for T in (md, torch))
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for key, value in theirs.state_dict().items():
        assert ours.state_dict()[key].numpy().dtype == value.numpy().dtype


@every_layer
def test_graph_follows_the_mode_and_updates_like_the_layer(name, args, options, shape):
    layer = built(md, name, *args, **options)
    twin = copy.deepcopy(layer)
    sizes = ("batch", *shape[1:]) if len(shape) > 2 or name != "Conv1d" else shape
    graph = md.trace(twin, md.Input(sizes, md.float64))
    for step, training in enumerate([True, False, True, False]):
        x, y = (md.tensor(normal(*shape, seed=step), requires_grad=True) for _ in range(2))
        expected, got = layer.train(training)(x), graph.train(training)(y)
        (expected.sin().sum() + got.sin().sum()).backward()
        states = zip(twin.state_dict().values(), layer.state_dict().values(), strict=True)
        for ours, theirs in [(got, expected), (y.grad, x.grad), *states]:
            np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), atol=1e-12)


def test_batch_norm_used_twice_in_a_graph_updates_twice():
    layer, twin, x = nn.BatchNorm1d(3), nn.BatchNorm1d(3), md.randn(5, 3)
    md.trace(lambda x: twin(x) + twin(x + 4), x)(x)
    layer(x), layer(x + 4)
    for ours, theirs in zip(twin.buffers(), layer.buffers(), strict=True):
        assert md.allclose(ours, theirs)


@every_layer
def test_a_numpy_array_works_like_a_tensor(name, args, options, shape):
    x, layer = normal(*shape).astype("float32"), getattr(nn, name)(*args, **options)
    assert md.equal(layer(x), layer(md.tensor(x)))


def test_a_refused_batch_leaves_the_statistics_alone():
    layer = nn.BatchNorm1d(3)
    with pytest.raises(md.ShapeError):
        layer(md.ones(1, 3))
    assert [b.tolist() for b in layer.buffers()] == [[0, 0, 0], [1, 1, 1], 0]


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("Linear", (100, 900), {}),
        ("Conv1d", (12, 900, 3), {}),
        ("Conv2d", (12, 900, 3), {"groups": 3}),
        ("ConvTranspose2d", (12, 900, 3), {}),
        ("MultiheadAttention", (512, 4), {"add_bias_kv": True}),
        ("MultiheadAttention", (128, 4), {"kdim": 30, "vdim": 500}),
    ],
)
def test_weights_start_as_in_pytorch(torch, name, args, options):
    torch.manual_seed(0)
    ours, theirs = (getattr(T.nn, name)(*args, **options).state_dict() for T in (md, torch))
    assert list(ours) == list(theirs)
    for key, value in theirs.items():
        spreads = (np.quantile(abs(w.numpy()), [0.5, 0.95]) for w in (ours[key], value))
        np.testing.assert_allclose(*spreads, rtol=0.2, err_msg=key)


def test_conv_transpose_goes_back_to_the_size_asked_for():
    assert nn.ConvTranspose2d(1, 1, 3, 2)(md.ones(1, 1, 4, 4), (9, 10)).shape == (1, 1, 9, 10)


@settings(max_examples=60)
@given(st.data())
def test_multihead_attention(torch, data):
    def flip():
        return data.draw(st.booleans())

    options = {name: flip() for name in ("bias", "add_bias_kv", "add_zero_attn", "batch_first")}
    options |= {"kdim": 5, "vdim": 3} if flip() else {"kdim": 6, "vdim": 6}
    batch = (2,) if flip() else ()
    q, k, v = (
        normal(*((*batch, time) if options["batch_first"] else (time, *batch)), width, seed=seed)
        for seed, (time, width) in enumerate([(3, 6), (4, options["kdim"]), (4, options["vdim"])])
    )
    masks = [normal(*batch, 4), normal(3 * 2 ** len(batch), 3, 4) if flip() else normal(3, 4)]
    if flip():
        masks = [(mask > 0) & (np.arange(4) > 0) for mask in masks]
    padding, pairs = (mask if flip() else None for mask in masks)
    need_weights, average = flip(), flip()

    def run(T, q, k, v, padding, pairs):
        layer = built(T, "MultiheadAttention", 6, 3, **options)
        out, weights = layer(q, k, v, padding, need_weights, pairs, average)
        assert (weights is not None) == need_weights
        return out, *[weights][:need_weights], *weight_gradients(T, layer, out)

    agree(torch, run, q, k, v, padding, pairs, tolerance=1e-8)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.out = nn.LayerNorm(8), nn.Linear(8, 3)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.5, batch_first=True)

    def forward(self, x):
        h = self.norm(x)
        return self.out(F.gelu(x + self.attention(h, h, h, is_causal=True)[0]))


def test_a_transformer_block_traces_with_unknown_batch_and_time():
    block = Block()
    graph = md.trace(block, md.Input(("batch", "time", 8)))
    for size in [(2, 5, 8), (1, 1, 8), (0, 3, 8)]:
        x = md.randn(size)
        assert md.allclose(graph.eval()(x), block.eval()(x))
    x = md.randn(2, 5, 8)
    assert not md.allclose(graph.train()(x), graph(x))
    assert md.allclose(graph.eval()(x)[:, :3], graph(x[:, :3]), atol=1e-6)  # blind to the future
