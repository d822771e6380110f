"""The manual's table of arguments is what a comparison with PyTorch finds."""

import pytest

import minidl as md
from scripts import pytorch_signatures as signatures


def test_the_manual_lists_every_difference(torch):
    listed = signatures.TABLE.search(signatures.PAGE.read_text(encoding="utf-8"))[0]
    assert listed == signatures.table(), "Run python -m scripts.pytorch_signatures"


def test_functions_without_a_signature_are_compared_too(torch):
    compared = {label for label, _, theirs in signatures.pairs() if signatures.overloads(theirs)}
    assert {"addmm", "Tensor.scatter_", "F.conv2d", "nn.Transformer.forward"} <= compared
    assert signatures.differences(md.gather, torch.gather) == ("`sparse_grad`", "", "")


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (lambda a, b=1: 0, ("", "", "")),
        (lambda a: 0, ("`b`", "", "")),
        (lambda a, *, b=1: 0, ("", "`b`", "")),
        (lambda a, c=1: 0, ("", "", "`b` is `c`")),
        (lambda a, b=2: 0, ("", "", "`b` defaults to `2`")),
        (lambda a, c=0, b=1: 0, ("", "", "`b` is argument 3")),
    ],
)
def test_each_kind_of_difference_is_found(ours, expected):
    assert signatures.differences(ours, lambda a, b=1: 0) == expected
