"""The whole transformer, against PyTorch."""

import numpy as np
import pytest

import minidl as md
from minidl import nn
from tests.cases import normal
from tests.everywhere import assert_works_everywhere
from tests.nn.test_weighted_layers import built, weight_gradients
from tests.peers import agree

SIZES = 6, 2, 2, 2, 5, 0.0


@pytest.mark.parametrize(
    "options",
    [{}, {"batch_first": True, "norm_first": True}, {"activation": "gelu", "bias": False}],
)
@pytest.mark.parametrize("batch", [(), (2,)])
def test_values_gradients_and_keys_match_pytorch(torch, options, batch):
    def sequence(time):
        return normal(*((*batch, time) if options.get("batch_first") else (time, *batch)), 6)

    def run(T, src, tgt):
        model = built(T, "Transformer", *SIZES, **options)
        padding = [T.tensor(np.arange(n) == n - 1).expand(*batch, n) for n in (4, 3, 4)]
        future = model.generate_square_subsequent_mask(3, dtype=T.float64)
        out = model(src, tgt, None, future.isinf(), T.eye(3, 4).bool(), *padding)
        hinted = model(src, tgt, tgt_mask=future, tgt_is_causal=True)
        return out, hinted, future, *weight_gradients(T, model, out)

    agree(torch, run, sequence(4), sequence(3), tolerance=1e-7)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_it_starts_as_pytorchs(torch):
    torch.manual_seed(0)
    ours, theirs = (T.nn.Transformer(64, 2, 1, 2, 256).state_dict() for T in (md, torch))
    assert list(ours) == list(theirs)
    for key, value in theirs.items():
        np.testing.assert_allclose(ours[key].std().item(), value.std().item(), 0.2, err_msg=key)


def test_in_the_stepper_a_graph_and_the_compiler():
    model = nn.Transformer(6, 2, 1, 1, 5, 0.0)

    def translate(src, tgt):
        return model(src, tgt, tgt_mask=model.generate_square_subsequent_mask(tgt.size(0)))

    assert_works_everywhere(translate, md.randn(4, 2, 6), md.randn(3, 2, 6))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.RMSNorm(3),
        lambda: nn.GroupNorm(2, 4),
        lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
        lambda: nn.PReLU(4),
    ],
)
def test_the_newer_blocks_in_the_stepper_a_graph_and_the_compiler(make):
    assert_works_everywhere(make(), md.randn(2, 4, 3, 3))
