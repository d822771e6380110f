"""A Llama block with complex rotary embeddings learns to repeat the token two places back."""

import math

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

torch.set_default_device("cpu")
torch.random.manual_seed(0)
TOKENS, LENGTH, WIDTH, HEADS, KV_HEADS = 6, 8, 32, 4, 2
HEAD = WIDTH // HEADS


def rotations(length, theta=100.0):
    speeds = 1.0 / theta ** (torch.arange(0, HEAD, 2).float() / HEAD)
    angles = torch.outer(torch.arange(length).float(), speeds)
    return torch.polar(torch.ones_like(angles), angles)


def rotate(x, turns):
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * turns[: x.shape[1], None]).flatten(3).type_as(x)


class Llama(nn.Module):
    def __init__(self, gpu_dtype=torch.bfloat16):
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.attention_norm, self.ffn_norm = nn.RMSNorm(WIDTH, eps=1e-5), nn.RMSNorm(WIDTH)
        self.wqkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD, bias=False)
        self.wo = nn.Linear(WIDTH, WIDTH, bias=False)
        self.w13, self.w2 = nn.Linear(WIDTH, 128, bias=False), nn.Linear(64, WIDTH, bias=False)
        self.output = nn.Linear(WIDTH, TOKENS, bias=False)
        self.register_buffer("turns", rotations(LENGTH), persistent=False)
        if torch.cuda.is_available():
            self.to("cuda", gpu_dtype)

    def attention(self, x):
        batch, length, _ = x.shape
        heads = self.wqkv(x).view(batch, length, -1, HEAD)
        q, k, v = heads.tensor_split([HEADS, HEADS + KV_HEADS], dim=2)
        q, k = rotate(q, self.turns), rotate(k, self.turns)
        k, v = (y.repeat_interleave(HEADS // KV_HEADS, dim=2) for y in (k, v))
        q, k, v = (y.transpose(1, 2) for y in (q, k, v))
        mask = torch.triu(torch.full((length, length), float("-inf")), diagonal=1)
        weights = F.softmax(q @ k.transpose(2, 3) / math.sqrt(HEAD) + mask, dim=-1)
        return self.wo((weights @ v).transpose(1, 2).contiguous().view(batch, length, -1))

    def forward(self, tokens):
        h = self.embedding(tokens)
        h = h + self.attention(self.attention_norm(h))
        gate, up = self.w13(self.ffn_norm(h)).chunk(2, dim=-1)
        return self.output(h + self.w2(F.silu(gate) * up))


def loss_of(tokens):
    tokens = torch.as_tensor(tokens)
    return F.cross_entropy(model(tokens)[:, 2:].flatten(0, 1), tokens[:, :-2].flatten())


model = Llama()
if dist.is_available() and dist.is_initialized():
    model = DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, fused=True)
for _ in range(100):
    optimizer.zero_grad(set_to_none=True)
    loss_of(torch.randint(TOKENS, (32, LENGTH))).backward()
    optimizer.step()

with torch.inference_mode():
    tokens = torch.randint(TOKENS, (50, LENGTH))
    probs = F.softmax(model(tokens)[:, 2:] / 0.5, dim=-1)
    drawn = torch.argmax(probs / torch.empty_like(probs).exponential_(1), dim=-1)
score = (drawn == tokens[:, :-2]).float().mean().item()
example = [[0, 1, 2, 3, 4, 5, 0, 2], [5, 5, 1, 0, 3, 3, 2, 4]]
