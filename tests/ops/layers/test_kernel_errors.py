"""What the layers say to a beginner's mistakes. A fix that they suggest must work."""

import re

import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn


@pytest.mark.parametrize(
    ("layer", "shape", "cause", "fix"),
    [
        (nn.Linear(784, 10), (8, 1, 28, 28), "flatten missing", ".flatten(1)"),
        (nn.Linear(784, 10), (28, 28), "one example", ".reshape(1, -1)"),
        (nn.Linear(1, 10), (50,), "column", ".unsqueeze(1)"),
        (nn.Linear(3, 10), (3, 50), "transpose", ".T"),
        (nn.Conv2d(3, 4, 3), (8, 28, 28, 3), "channels last", ".permute(0, 3, 1, 2)"),
        (nn.Conv2d(3, 4, 3), (28, 28, 3), "channels last", ".permute(2, 0, 1)"),
        (nn.Conv2d(1, 4, 3), (8, 28, 28), "channel axis missing", ".unsqueeze(1)"),
        (nn.Conv2d(1, 4, 3), (28, 28), "batch and channel axes missing", "[None, None]"),
        (nn.Conv2d(1, 4, 3), (8, 784), "flattened", ".reshape(-1, 1, 28, 28)"),
        (nn.Conv1d(5, 4, 3), (8, 20, 5), "channels last", ".permute(0, 2, 1)"),
        (nn.Conv1d(1, 4, 3), (8, 20), "channel axis missing", ".unsqueeze(1)"),
        (nn.ConvTranspose2d(3, 4, 3), (8, 9, 9, 3), "channels last", ".permute(0, 3, 1, 2)"),
        (nn.BatchNorm1d(5), (8, 20, 5), "channels last", ".permute(0, 2, 1)"),
        (nn.BatchNorm2d(3), (3, 8, 8), "batch axis missing", ".unsqueeze(0)"),
        (nn.MaxPool2d(2), (8, 8), "missing axes", "[None, None]"),
    ],
)
def test_the_cause_is_named_and_the_fix_works(layer, shape, cause, fix):
    x = md.randn(shape)
    with pytest.raises(md.ShapeError, match=f"{cause}.*{re.escape(fix)}"):
        layer(x)
    assert layer(eval(f"x{fix}")).isfinite().all()


@pytest.mark.parametrize(
    ("layer", "shape", "clash"),
    [
        (nn.Linear(5, 2), (8, 3, 4), ((0, 2), (1, 1))),
        (nn.Conv2d(3, 4, 3), (8, 2, 9, 9), ((0, 1), (1, 1))),
        (nn.BatchNorm1d(3), (8, 2), ((0, 1), (1, 0))),
        (nn.LayerNorm(3), (8, 2), ((0, 1),)),
    ],
)
def test_a_plain_mismatch_is_marked_and_gets_no_guess(layer, shape, clash):
    with pytest.raises(md.ShapeError) as caught:
        layer(md.zeros(shape))
    assert caught.value.clash == clash
    assert "?" not in str(caught.value)


@pytest.mark.parametrize(
    "layer", [nn.Linear(3, 2), nn.Conv2d(3, 2, 1), nn.LayerNorm(3), nn.BatchNorm2d(3)]
)
def test_float64_data_in_a_float32_layer(layer):
    x = md.ones(2, 3, 3, 3, dtype=md.float64)
    with pytest.raises(md.DTypeError, match=r"data is float64.*weights are float32.*\.float\(\)"):
        layer(x)
    assert layer(x.float()).dtype == md.float32


IMAGES, TOKENS = md.ones(2, 2, 3, 3), md.ones(2, 3, 4)


def attend(**options):
    return nn.MultiheadAttention(4, 2)(TOKENS, TOKENS, TOKENS, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv2d(2, 2, 1)(IMAGES.to(md.uint8)), r"uint8.*\.float\(\)"),
        (lambda: nn.Conv2d(2, 2, 5)(IMAGES), r"spans \(5, 5\), but the image is only \(3, 3\)"),
        (lambda: nn.Conv2d(3, 4, 1, groups=2), "divide both"),
        (lambda: nn.Conv2d(2, 2, 3, stride=2, padding="same"), "stride"),
        (lambda: nn.Conv2d(2, 2, 3, padding="full"), "'same' or 'valid'"),
        (lambda: nn.Conv2d(2, 2, 3, padding_mode="edge"), "padding_mode"),
        (lambda: nn.Conv2d(2, 2, 1.5), "kernel_size must be an integer"),
        (lambda: nn.Conv2d(2, 2, 1, stride=0), "stride must be at least 1"),
        (lambda: nn.Linear(-1, 2), "negative"),
        (lambda: F.conv2d(IMAGES, md.ones(2, 2, 1, 1), md.ones(1)), r"bias must be \(2,\)"),
        (lambda: F.conv2d(IMAGES, md.ones(3, 1, 1, 1), groups=2), "2 equal groups"),
        (lambda: F.conv2d(IMAGES, md.ones(2, 2)), "weight must have 4 axes"),
        (lambda: md.registry["conv2d"](IMAGES, IMAGES, stride=(-1, 1)), "at least 1"),
        (lambda: nn.ConvTranspose2d(2, 2, 3, output_padding=1)(IMAGES), "less than the stride"),
        (lambda: nn.ConvTranspose2d(2, 2, 2, 2)(IMAGES, (9, 9)), r"from \(6, 6\) to \(7, 7\)"),
        (lambda: F.max_pool2d(IMAGES, 2, padding=2), "at most half"),
        (lambda: F.avg_pool2d(IMAGES, 2, divisor_override=0), "cannot be 0"),
        (lambda: nn.BatchNorm1d(2)(md.ones(1, 2)), r"model\.eval\(\)"),
        (lambda: nn.BatchNorm1d(2)(IMAGES), "use BatchNorm2d"),
        (lambda: F.batch_norm(IMAGES, None, None), "needs a running_mean"),
        (lambda: F.softmax(IMAGES), "dim=-1"),
        (lambda: F.softmax(IMAGES, 4), "no axis 4"),
        (lambda: F.gelu(IMAGES, approximate="fast"), "'none', 'tanh'"),
        (lambda: F.scaled_dot_product_attention(TOKENS, IMAGES, IMAGES), "differ in width"),
        (lambda: F.scaled_dot_product_attention(*[TOKENS] * 3, md.ones(3, 3).long()), r"\.bool"),
        (lambda: F.scaled_dot_product_attention(*[TOKENS] * 3, md.ones(4, 4)), "must broadcast"),
        (lambda: nn.MultiheadAttention(5, 2), "divisible"),
        (lambda: attend(attn_mask=md.ones(3, 3)), r"attn_mask must be \(2, 2\)"),
        (lambda: attend(key_padding_mask=md.ones(2, 3)), r"key_padding_mask must be \(3, 2\)"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(md.MinidlError, match=message):
        call()
