"""Whole models, through everything that a Graph can do."""

import copy
import io

import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(7, 8), nn.Embedding(6, 8)
        self.norm, self.qkv = nn.LayerNorm(8), nn.Linear(8, 24)
        self.mlp = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.Dropout(0.1))
        self.head = nn.Linear(8, 7, bias=False)
        self.head.weight = self.tokens.weight
        self.register_buffer("mask", md.tril(md.ones(6, 6)))

    def forward(self, ids):
        batch, time = ids.shape
        x = self.tokens(ids) + self.places(md.arange(time))
        parts = self.qkv(self.norm(x)).split(8, dim=2)
        q, k, v = (part.view(batch, time, 2, 4).transpose(1, 2) for part in parts)
        scores = (q @ k.transpose(-2, -1)).masked_fill(self.mask[:time, :time] == 0, -md.inf)
        y = scores.softmax(-1) @ v + F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + y.transpose(1, 2).contiguous().view(batch, time, 8)
        return F.cross_entropy(self.head(x + self.mlp(x)).view(-1, 7), ids.view(-1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.lstm = nn.Embedding(7, 3), nn.LSTM(3, 4, batch_first=True)

    def forward(self, ids):
        y, (_, cell) = self.lstm(self.tokens(ids))
        return y.sum() + cell.sum()


@pytest.mark.parametrize(("kind", "time"), [(GPT, "time"), (Recurrent, 5)])
def test_traced_with_unknown_sizes_then_copied_saved_and_differentiated(kind, time):
    model, file = kind().double(), io.BytesIO()
    graph = md.trace(model, md.Input(("batch", time), md.int64))
    md.save(copy.deepcopy(graph), file)
    loaded, ids = md.load(io.BytesIO(file.getvalue())), md.randint(0, 7, (3, 5))
    md.manual_seed(1)
    expected = md.autograd.grad(model(ids), list(model.parameters()))
    for each in (graph, loaded):
        md.manual_seed(1)
        got = each.gradient()(ids=ids)
        assert all(md.allclose(a, b) for a, b in zip(got, expected, strict=True))
    assert loaded.state_dict().keys() == model.state_dict().keys()
    summary = loaded.summary(batch=3, **({"time": 5} if kind is GPT else {}))
    assert sum(row.parameters for row in summary.rows) == sum(p.numel() for p in model.parameters())
    assert summary.flops == md.trace(model, ids).summary().flops
