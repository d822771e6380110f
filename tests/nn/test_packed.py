"""Packed and ragged sequences, through the recurrent layers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
from minidl import nn
from minidl.nn.utils import rnn
from tests.cases import normal
from tests.everywhere import assert_works_everywhere
from tests.nn.test_recurrent import flat
from tests.peers import agree

some_lengths = st.lists(st.integers(1, 5), min_size=1, max_size=5)


@given(some_lengths, st.booleans(), st.booleans(), st.sampled_from([None, 7]))
def test_packing_and_padding(torch, lengths, batch_first, is_sorted, total):
    lengths = sorted(lengths, reverse=True) if is_sorted else lengths

    def run(T, x):
        utils = T.nn.utils.rnn
        packed = utils.pack_padded_sequence(x, T.tensor(lengths), batch_first, is_sorted)
        listed = utils.unpack_sequence(packed)
        padded, found = utils.pad_packed_sequence(packed, not batch_first, -2.0, total)
        again = utils.pack_sequence(listed, is_sorted)
        left = utils.pad_sequence(listed, batch_first, 3.0, "left")
        cut = utils.unpad_sequence(x.clone(), found, batch_first)
        return [y for y in (*packed, *listed, padded, found, *again, left, *cut) if y is not None]

    x = normal(len(lengths), max(lengths), 2)
    agree(torch, run, x if batch_first else x.swapaxes(0, 1))


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
@settings(max_examples=15)
@given(lengths=some_lengths, both_ways=st.booleans(), with_state=st.booleans())
def test_layers(torch, name, lengths, both_ways, with_state):
    layers = {
        T: getattr(T.nn, name)(2, 3, 2, bidirectional=both_ways).double() for T in (md, torch)
    }
    layers[md].load_state_dict({k: v.numpy() for k, v in layers[torch].state_dict().items()})
    count = with_state * (1 + (name == "LSTM"))
    state = [normal(2 + 2 * both_ways, len(lengths), 3, seed=seed) for seed in range(count)]

    def run(T, x, *state):
        packed = T.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        out, end = layers[T](packed, state if len(state) == 2 else next(iter(state), None))
        return [T.nn.utils.rnn.pad_packed_sequence(out)[0], *flat(end)]

    agree(torch, run, normal(5, len(lengths), 2), *state)
    for ours, theirs in zip(layers[md].parameters(), layers[torch].parameters(), strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad.numpy(), 1e-10, 1e-10)


def test_each_ragged_sequence_is_read_alone():
    layer, start = nn.GRU(2, 3, bidirectional=True), md.randn(2, 4, 3)
    sequences = [md.randn(length, 2) for length in (2, 0, 4, 2)]
    out, end = layer(md.ragged(sequences), start)
    alone = [
        layer(x, start[:, i]) if len(x) else (x[:, :1].expand(0, 6), start[:, i])
        for i, x in enumerate(sequences)
    ]
    assert out.lod == [[0, 2, 2, 6, 8]]
    np.testing.assert_allclose(out.detach(), md.cat([y for y, _ in alone]).detach(), atol=1e-6)
    md.testing.assert_close(end, md.stack([h for _, h in alone], 1))
    assert rnn.pack_sequence(md.ragged([[1, 2], [3]])).data.tolist() == [1, 3, 2]


def test_graphs_the_compiler_and_the_stepper():
    layer = nn.LSTM(2, 3, bidirectional=True)

    def encode(x):
        out, (h, _) = layer(rnn.pack_padded_sequence(x, [2, 4, 1], enforce_sorted=False))
        return rnn.pad_packed_sequence(out)[0].sum(0) + h.transpose(0, 1).flatten(1)

    assert_works_everywhere(encode, md.randn(4, 3, 2))


def test_compiled_code_follows_lengths_that_change():
    layer, lengths = nn.GRU(2, 3), md.tensor([3, 1])

    def encode(x):
        return layer(rnn.pack_padded_sequence(x, lengths))[1]

    compiled = md.compile(encode)
    with pytest.warns(UserWarning, match="runs uncompiled"):
        compiled(X)
    lengths[1] = 2
    md.testing.assert_close(compiled(X), encode(X))


def test_a_packed_sequence_can_be_rebuilt_around_new_data():
    packed = rnn.pack_sequence([md.tensor([1]), md.tensor([2, 3])], enforce_sorted=False)
    doubled = rnn.PackedSequence(packed.data * 2, packed.batch_sizes, packed.sorted_indices)
    assert [x.tolist() for x in rnn.unpack_sequence(doubled.to("cpu").float())] == [[2], [4, 6]]


X = md.ones(3, 2, 2)
PACKED = rnn.pack_padded_sequence(X, [3, 1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rnn.pack_padded_sequence(X, [1, 3]), "enforce_sorted=False"),
        (lambda: rnn.pack_padded_sequence(X, [3, 0]), "number 1 has a length of 0"),
        (lambda: rnn.pack_padded_sequence(X, [4, 1]), "of up to 4"),
        (lambda: rnn.pack_padded_sequence(X, [2, 2, 1]), "Is batch_first=False right"),
        (lambda: rnn.pack_padded_sequence(X, [2.5, 1]), "whole numbers"),
        (lambda: rnn.pack_sequence([]), "one length for each sequence"),
        (lambda: rnn.pad_packed_sequence(PACKED, total_length=2), "has 3 steps"),
        (lambda: rnn.pad_packed_sequence(X), "takes a PackedSequence"),
        (lambda: nn.GRU(5, 3)(PACKED), "5 features"),
        (lambda: nn.GRU(2, 3)(PACKED, md.ones(1, 3, 3)), r"= \(1, 2, 3\)"),
        (lambda: nn.GRU(2, 3)(PACKED._replace(batch_sizes=md.tensor([1, 3]))), "never rise"),
        (lambda: nn.GRU(2, 3)(md.Input((None, 2), lod_level=1)), "no values yet"),
    ],
)
def test_misuse_is_explained(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()
