"""From equal weights, the same model code trains the same way on minidl and on PyTorch."""

import math

import numpy as np
import pytest

import minidl as md
from minidl import nn

STEPS, VOCABULARY, LONGEST = 20, 11, 8


def mlp(T):
    nn = T.nn
    return nn.Sequential(
        nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 3)
    )


def cnn(T):
    nn = T.nn
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 6, 3, stride=2, padding=1),
        nn.BatchNorm2d(6),
        nn.LeakyReLU(0.1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(6, 3),
    )


def lstm(T):
    nn = T.nn

    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(VOCABULARY, 5, padding_idx=0)
            self.lstm = nn.LSTM(5, 7, num_layers=2, batch_first=True)
            self.head = nn.Linear(7, VOCABULARY)

        def forward(self, ids):
            outputs, _ = self.lstm(self.tokens(ids))
            return self.head(outputs)

    return Reader()


def gpt(T, width=12, heads=3):
    nn, F = T.nn, T.nn.functional

    class Attention(nn.Module):
        def __init__(self, by_hand):
            super().__init__()
            self.by_hand = by_hand
            self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.register_buffer("past", T.tril(T.ones(LONGEST, LONGEST))[None, None])

        def forward(self, x):
            batch, time, _ = x.size()
            parts = self.qkv(x).split(width, dim=2)
            q, k, v = (p.view(batch, time, heads, width // heads).transpose(1, 2) for p in parts)
            if self.by_hand:
                scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
                scores = scores.masked_fill(self.past[:, :, :time, :time] == 0, float("-inf"))
                seen = F.softmax(scores, dim=-1) @ v
            else:
                seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            return self.mix(seen.transpose(1, 2).contiguous().view(batch, time, width))

    class Block(nn.Module):
        def __init__(self, by_hand):
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.attention = Attention(by_hand)
            self.mlp = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), nn.Dropout(0.0)
            )

        def forward(self, x):
            x = x + self.attention(self.norm1(x))
            return x + self.mlp(self.norm2(x))

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.ModuleDict(
                {
                    "tokens": nn.Embedding(VOCABULARY, width),
                    "places": nn.Embedding(LONGEST, width),
                    "blocks": nn.ModuleList([Block(by_hand=True), Block(by_hand=False)]),
                    "norm": nn.LayerNorm(width),
                }
            )
            self.head = nn.Linear(width, VOCABULARY, bias=False)
            self.body.tokens.weight = self.head.weight
            self.apply(self.start_small)

        def start_small(self, module):
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, mean=0.0, std=0.1)

        def forward(self, ids):
            places = T.arange(0, ids.size(1), dtype=T.long, device=ids.device)
            x = self.body.tokens(ids) + self.body.places(places)
            for block in self.body.blocks:
                x = block(x)
            return self.head(self.body.norm(x))

    return GPT()


def labelled(*shape):
    x = np.random.default_rng(0).normal(size=(STEPS, 16, *shape))
    return x, x.reshape(STEPS, 16, 3, -1).sum(-1).argmax(-1)


def counting():
    """Sequences in which each token is followed by the next."""
    starts = np.random.default_rng(0).integers(VOCABULARY, size=(STEPS, 4, 1))
    ids = (starts + np.arange(LONGEST + 1)) % VOCABULARY
    return ids[..., :-1], ids[..., 1:]


def train(T, model, make_optimizer, data):
    optimizer, losses = make_optimizer(T.optim, model.parameters()), []
    for x, labels in zip(*data, strict=True):
        logits = model(T.tensor(x))
        flat = logits.view(-1, logits.size(-1))
        loss = T.nn.functional.cross_entropy(flat, T.tensor(labels).reshape(-1))
        optimizer.zero_grad()
        loss.backward()
        T.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    ("build", "make_optimizer", "data"),
    [
        (mlp, lambda optim, p: optim.RMSprop(p, 0.01), labelled(6)),
        (cnn, lambda optim, p: optim.SGD(p, 0.1, momentum=0.9), labelled(2, 6, 6)),
        (lstm, lambda optim, p: optim.Adam(p, 0.03), counting()),
        (gpt, lambda optim, p: optim.AdamW(p, 0.01, weight_decay=0.1), counting()),
    ],
    ids=["mlp", "cnn", "lstm", "gpt"],
)
def test_the_loss_follows_pytorchs(torch, build, make_optimizer, data):
    torch.manual_seed(0)
    ours, theirs = build(md).double(), build(torch).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    got, expected = (train(T, m, make_optimizer, data) for T, m in ((md, ours), (torch, theirs)))
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-8)
    assert np.mean(got[-5:]) < np.mean(got[:5])
    unseen = data[0][0][::-1].copy()
    np.testing.assert_allclose(
        ours.eval()(md.tensor(unseen)), theirs.eval()(torch.tensor(unseen)).detach(), 0, 1e-8
    )


def test_the_gpt_traces_with_unknown_batch_and_time():
    model = gpt(md).double()
    graph = md.trace(model, md.Input(("batch", "time"), md.int64))
    assert str(graph.outputs[0].shape) == f"(batch, time, {VOCABULARY})"
    for shape in [(1, 1), (3, 5), (2, LONGEST)]:
        ids, found = md.randint(VOCABULARY, shape), []
        for run in (graph, model):
            logits = run(ids)
            found.append([logits, *md.autograd.grad(logits.square().sum(), [*model.parameters()])])
        for got, expected in zip(*found, strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-12)


def test_batch_norm_and_dropout_in_a_graph_follow_train_and_eval():
    def build():
        md.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))

    model, placeholder, x = build(), md.Input(("batch", 3)), md.randn(16, 3) + 5
    graph = md.Graph(placeholder, build()(placeholder))
    for training in (True, False, True):
        results = []
        for run in (graph, model):
            md.manual_seed(1)
            results.append([run.train(training)(x), *run.buffers()])
        assert (results[0][0] == 0).any().item() == training
        for got, expected in zip(*results, strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-5)
    assert model[1].num_batches_tracked.item() == 2
