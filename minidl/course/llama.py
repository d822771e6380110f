"""The course's second language model. It has Llama's design: lesson 13's GPT with four changes.

RMSNorm takes the place of layer norm, rotary positions that of the table of places, and SwiGLU that
of GELU. While it writes, a cache keeps the keys and values of the places that it has already read.
"""

from dataclasses import dataclass

import minidl.nn.functional as F
from minidl import Tensor, arange, concat, multinomial, nn, no_grad, tensor

__all__ = ["Attention", "Block", "Cache", "Llama", "SwiGLU", "generate", "rotate"]


def rotate(x: Tensor, start: int = 0) -> Tensor:
    """Turn each row of x, (..., time, width), by its place. The first row is at place `start`."""
    time, width = x.shape[-2:]
    speeds = 10_000 ** (-arange(0, width, 2) / width)  # from 1 radian a place down to nearly 0
    angles = arange(start, start + time)[:, None] * speeds
    cos, sin = angles.cos(), angles.sin()
    across, up = x.chunk(2, dim=-1)
    return concat([across * cos - up * sin, across * sin + up * cos], dim=-1)


@dataclass
class Cache:
    """One layer's keys and values so far. Each is (batch, heads, places, width / heads)."""

    keys: Tensor | None = None
    values: Tensor | None = None

    @property
    def places(self) -> int:
        return 0 if self.keys is None else self.keys.shape[2]

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add the new places, and give back all of them."""
        self.keys = keys if self.keys is None else concat([self.keys, keys], dim=2)
        self.values = values if self.values is None else concat([self.values, values], dim=2)
        return self.keys, self.values


class Attention(nn.Module):
    """Causal attention in several heads. The places in x follow those in the cache."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or width % (2 * heads):
            raise ValueError(f"A width of {width} cannot be shared in pairs by {heads} heads.")
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        batch, time, width = x.shape
        qkv = self.qkv(x).reshape(batch, time, 3 * self.heads, width // self.heads)
        queries, keys, values = qkv.transpose(1, 2).chunk(3, dim=1)
        start = cache.places
        queries, keys = rotate(queries, start), rotate(keys, start)
        keys, values = cache.extend(keys, values)
        may_see = arange(start + time) <= arange(start, start + time)[:, None]
        gathered = F.scaled_dot_product_attention(queries, keys, values, may_see)
        mixed: Tensor = self.mix(gathered.transpose(1, 2).reshape(x.shape))
        return mixed


class SwiGLU(nn.Module):
    """One layer proposes numbers, and another decides how much of each gets through."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden, bias=False)
        self.widen = nn.Linear(width, hidden, bias=False)
        self.narrow = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        opening = F.silu(self.gate(x))
        passed = opening * self.widen(x)
        out: Tensor = self.narrow(passed)
        return out


class Block(nn.Module):
    """The places exchange what they know, and then each works on that alone."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1 = nn.RMSNorm(width, eps=1e-6)
        self.attention = Attention(width, heads)
        self.norm2 = nn.RMSNorm(width, eps=1e-6)
        self.swiglu = SwiGLU(width, 8 * width // 3)  # three matrices, as large as GPT's two

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        x = x + self.attention(self.norm1(x), cache)
        out: Tensor = x + self.swiglu(self.norm2(x))
        return out


class Llama(nn.Module):
    """From ids (batch, time) to scores for the token after each: (batch, time, vocabulary)."""

    def __init__(self, vocabulary: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList([Block(width, heads) for _ in range(depth)])
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.tokens.weight.data *= 0.02  # small, so that the first guesses are even

    def new_caches(self) -> list[Cache]:
        return [Cache() for _ in self.blocks]

    def forward(self, ids: Tensor, caches: list[Cache] | None = None) -> Tensor:
        if ids.ndim != 2 or not ids.shape[1]:
            raise ValueError(f"ids must be (batch, 1 or more tokens), not {ids.shape}.")
        x = self.tokens(ids)
        for block, cache in zip(self.blocks, caches or self.new_caches(), strict=True):
            x = block(x, cache)
        scores: Tensor = F.linear(self.norm(x), self.tokens.weight)
        return scores


def generate(model: Llama, prompt: list[int], count: int, temperature: float = 1.0) -> list[int]:
    """The prompt and `count` more tokens. At temperature 0, each is the likeliest one."""
    if not temperature >= 0:
        raise ValueError(f"The temperature must be 0 or more, not {temperature}.")
    ids, caches = list(prompt), model.new_caches()
    with no_grad():
        for _ in range(count):
            unread = ids[caches[0].places :]  # the whole prompt, and from then on one token
            scores = model(tensor([unread]), caches)[0, -1]
            if temperature == 0:
                ids.append(int(scores.argmax()))
            else:
                ids.append(int(multinomial((scores / temperature).softmax(0), 1)))
    return ids
