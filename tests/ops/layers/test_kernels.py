"""The tuned kernels against PyTorch, over their options, sizes and extreme inputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
import minidl.nn.functional as F
from minidl.ops.layers import conv as conv_kernels
from minidl.ops.layers import pool as max_pool
from tests.cases import normal
from tests.peers import FLOATS, agree, arrays, axis_of, shapes

INF, NAN = np.inf, np.nan
thorough = settings(max_examples=80)


def number(data, low, high):
    return data.draw(st.integers(low, high))


def numbers(data, low, high, count=2):
    return tuple(number(data, low, high) for _ in range(count))


def tensors(data, *sizes, edges=False):
    """Arrays of one float dtype. A size of None gives None."""
    dtypes = (data.draw(st.sampled_from(FLOATS)),)
    return [None if size is None else data.draw(arrays(size, dtypes, edges)) for size in sizes]


def maybe(data, size):
    return size if data.draw(st.booleans()) else None


def batch(data):
    return data.draw(st.sampled_from([(2,), (3,), (1,), (0,), ()]))


def calling(name, **options):
    return lambda T, *xs: getattr(T.nn.functional, name)(*xs, **options)


@given(st.data())
def test_linear(torch, data):
    inputs, outputs = numbers(data, 0, 4)
    rows = data.draw(shapes())
    xs = tensors(data, (*rows, inputs), (outputs, inputs), maybe(data, (outputs,)))
    agree(torch, calling("linear"), *xs)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@thorough
@given(data=st.data(), edges=st.booleans())
def test_softmax(torch, name, data, edges):
    x = data.draw(arrays(edges=edges))
    agree(torch, calling(name, dim=data.draw(axis_of(x))), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_of_huge_scores_and_long_rows(torch, name, dtype):
    agree(torch, calling(name, dim=1), np.array([[-900, 0, 900], [1e30, 1e30, -INF]], dtype))
    agree(torch, calling(name, dim=1), normal(2, 1500).astype(dtype), tolerance=1e-3)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_gelu(torch, approximate, dtype):
    sweep = np.linspace(-12, 12, 70_000)  # more than one block
    for x in (sweep, sweep.reshape(2, -1).T, 0.5, [], [-900, 900, -1e15, 1e15, NAN]):
        agree(torch, calling("gelu", approximate=approximate), np.array(x, dtype))


def test_gelus_fitted_slope_is_as_close_as_its_comment_says():
    x = md.linspace(-8, 8, 100_001)
    slope_at = md.registry["gelu_grad"]
    fitted, true = (slope_at(md.ones_like(y), y) for y in (x, x.double()))
    assert (fitted - true).abs().max() < 4e-7
    assert (fitted[x <= -6] == 0).all() and (fitted[x >= 6] == 1).all()


@thorough
@given(st.data())
def test_layer_norm(torch, data):
    last = data.draw(shapes(1, 2, 1))
    x, *affine = tensors(
        data, (*data.draw(shapes(0, 2)), *last), maybe(data, last), maybe(data, last)
    )
    eps = data.draw(st.sampled_from([1e-2, 0.5]))
    agree(torch, calling("layer_norm", eps=eps), x, last, *affine)


def test_norms_survive_a_large_mean():
    x = md.tensor(1e4 + normal(256, 256), dtype=md.float32)
    assert md.allclose(F.layer_norm(x, 256).std(1, correction=0), md.ones(256), atol=1e-3)
    normalised = F.batch_norm(x, None, None, training=True)
    assert md.allclose(normalised.std(0, correction=0), md.ones(256), atol=1e-3)


@thorough
@given(data=st.data(), training=st.booleans())
def test_batch_norm(torch, data, training):
    channels = (number(data, 1, 3),)
    size = (number(data, 1, 4), *channels, *data.draw(shapes(0, 2, 1, 3)))
    xs = tensors(data, size, channels, channels, maybe(data, channels), maybe(data, channels))

    def normalise(T, x, mean, root, weight, bias):
        if T is torch:  # its gradient is scrambled for some permuted inputs with axes of size 1
            x = x.flatten().reshape(x.shape)
        running = mean.detach().clone(), (root * root).detach()
        return T.nn.functional.batch_norm(x, *running, weight, bias, training, 0.3, 0.01), *running

    agree(torch, normalise, *xs, may_refuse=True)


@pytest.mark.parametrize("axes", [1, 2])
@thorough
@given(data=st.data())
def test_conv(torch, axes, data):
    groups, inputs, outputs = numbers(data, 1, 3, count=3)
    x, weight, bias = tensors(
        data,
        (*batch(data), groups * inputs, *numbers(data, 3, 8, axes)),
        (groups * outputs, inputs, *numbers(data, 1, 3, axes)),
        maybe(data, (groups * outputs,)),
    )
    padding = data.draw(st.sampled_from([numbers(data, 0, 3, axes), 1, "same", "valid"]))
    stride = 1 if padding == "same" else numbers(data, 1, 3, axes)
    options = {"stride": stride, "dilation": numbers(data, 1, 2, axes), "groups": groups}
    agree(
        torch, calling(f"conv{axes}d", padding=padding, **options), x, weight, bias, may_refuse=True
    )


@thorough
@given(st.data())
def test_conv_transpose2d(torch, data):
    groups, inputs, outputs = numbers(data, 1, 2, count=3)
    xs = tensors(
        data,
        (*batch(data), groups * inputs, *numbers(data, 3, 5)),
        (groups * inputs, outputs, *numbers(data, 1, 3)),
        maybe(data, (groups * outputs,)),
    )
    stride, dilation = numbers(data, 1, 3), numbers(data, 1, 3)
    extra = tuple(number(data, 0, max(pair) - 1) for pair in zip(stride, dilation, strict=True))
    options = {"stride": stride, "dilation": dilation, "output_padding": extra, "groups": groups}
    agree(torch, calling("conv_transpose2d", padding=numbers(data, 0, 1), **options), *xs)


@given(data=st.data())
def test_depthwise_and_pointwise_blocks(torch, data):
    """Rows long enough for the dot products, through layers that keep the images batch-last."""
    channels, kernel = number(data, 1, 3), numbers(data, 1, 3)
    filters, mix = normal(channels, 1, *kernel), normal(2, channels, 1, 1)
    options = {"stride": numbers(data, 1, 2), "dilation": numbers(data, 1, 2)}
    options |= {"padding": numbers(data, 0, 3), "groups": channels}

    def block(T, x, filters, mix, weight):
        F = T.nn.functional
        mixed = F.conv2d(F.conv2d(x, filters, **options), mix)
        return F.conv2d(F.batch_norm(mixed, None, None, weight, training=True), mix.transpose(0, 1))

    agree(torch, block, normal(16, channels, 6, 9), filters, mix, normal(2), tolerance=1e-8)


@pytest.mark.parametrize("columns", [1, 7, 20, 50])
def test_results_do_not_depend_on_the_tiles(torch, monkeypatch, columns):
    monkeypatch.setattr(conv_kernels, "_TILE", 0)
    monkeypatch.setattr(conv_kernels, "_FEWEST_COLUMNS", columns)
    monkeypatch.setattr(max_pool, "_BLOCK", columns * 10)
    x = normal(3, 4, 9, 7)
    agree(torch, calling("conv2d", stride=(2, 1), padding=1, groups=2), x, normal(6, 2, 3, 3))
    agree(torch, calling("max_pool2d", kernel_size=3, stride=2), x)


def pool_options(data, axes):
    kernel = numbers(data, 1, 3, axes)
    return {
        "kernel_size": kernel,
        "stride": maybe(data, numbers(data, 1, 3, axes)),
        "padding": tuple(number(data, 0, n // 2) for n in kernel),
        "ceil_mode": data.draw(st.booleans()),
    }


@pytest.mark.parametrize("axes", [1, 2])
@thorough
@given(data=st.data(), edges=st.booleans())
def test_max_pool(torch, axes, data, edges):
    (x,) = tensors(data, (*batch(data), 2, *numbers(data, 3, 7, axes)), edges=edges)
    options = pool_options(data, axes) | {"dilation": numbers(data, 1, 2, axes)}
    agree(torch, calling(f"max_pool{axes}d", return_indices=True, **options), x, may_refuse=True)


@pytest.mark.parametrize("value", [0, -INF, NAN])
def test_max_pool_of_equal_values_never_picks_the_padding(torch, value):
    x = np.full((1, 1, 4, 4), value, float)
    agree(torch, calling("max_pool2d", kernel_size=3, stride=2, padding=1), x)


@thorough
@given(data=st.data(), include=st.booleans(), divisor=st.sampled_from([None, None, 3]))
def test_avg_pool2d(torch, data, include, divisor):
    (x,) = tensors(data, (*batch(data), 2, *numbers(data, 3, 7)), edges=data.draw(st.booleans()))
    options = pool_options(data, 2) | {"count_include_pad": include, "divisor_override": divisor}
    options["stride"] = options["stride"] or ()
    agree(torch, calling("avg_pool2d", **options), x)


@given(st.data())
def test_adaptive_avg_pool2d(torch, data):
    (x,) = tensors(data, (*batch(data), 2, *numbers(data, 1, 7)), edges=data.draw(st.booleans()))
    size = data.draw(st.sampled_from([numbers(data, 1, 8), 1, (None, 2)]))
    agree(torch, calling("adaptive_avg_pool2d", output_size=size), x)


@thorough
@given(data=st.data(), kind=st.sampled_from(["plain", "causal", "bool", "float"]))
def test_attention(torch, data, kind):
    lead, (queries, keys, width, out) = data.draw(shapes(0, 2, 0, 2)), numbers(data, 1, 4, count=4)
    sizes = (*lead, queries, width), (*lead, keys, width), (*lead, keys, out)
    *qkv, mask = tensors(data, *sizes, (*lead[1:], queries, keys))
    mask = {"bool": mask > 0, "float": mask}.get(kind)  # some rows hide every key
    options = {"is_causal": kind == "causal", "scale": maybe(data, 0.7)}
    agree(torch, calling("scaled_dot_product_attention", **options), *qkv, mask)


@pytest.mark.parametrize("size", [1, 59, 61, 900])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_with_large_scores(torch, size, is_causal):
    q, k = np.array([[1], [-1], [0.01]], "float32"), np.array([[1], [0.99], [-1]], "float32")
    call = calling("scaled_dot_product_attention", is_causal=is_causal, scale=size)
    agree(torch, call, q, k, normal(3, 2).astype("float32"), tolerance=2e-3)


def test_attention_with_shared_heads(torch):
    q, k, v = normal(2, 4, 3, 5), normal(2, 2, 6, 5), normal(2, 2, 6, 3)
    agree(torch, calling("scaled_dot_product_attention", enable_gqa=True), q, k, v)


def test_attention_drops_weights_and_scales_up_the_rest():
    zeros = md.zeros(40, 1)
    weights = F.scaled_dot_product_attention(zeros, zeros, md.eye(40), dropout_p=0.2).numpy()
    assert 0.15 < (weights == 0).mean() < 0.25
    np.testing.assert_allclose(weights[weights != 0], 1 / 40 / 0.8, rtol=1e-6)
