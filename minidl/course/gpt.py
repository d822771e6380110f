"""The course's language model. It has GPT-2's design, so GPT-2's weights fit it at their size.

It is written as a user would write it, and runs in PyTorch if the imports below say `torch`.
"""

import minidl.nn.functional as F
from minidl import Tensor, arange, multinomial, nn, no_grad, tensor

__all__ = ["GPT", "Attention", "Block", "generate"]


class Attention(nn.Module):
    """Each place gathers from itself and the places before it, in several heads at once."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise ValueError(f"A width of {width} cannot be shared equally by {heads} heads.")
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)

    def split(self, x: Tensor) -> list[Tensor]:
        """The queries, keys and values. Each is (batch, heads, time, width / heads)."""
        batch, time, width = x.shape
        qkv = self.qkv(x).reshape(batch, time, 3 * self.heads, width // self.heads)
        return list(qkv.transpose(1, 2).chunk(3, dim=1))

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.split(x)
        gathered = F.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        mixed: Tensor = self.mix(gathered.transpose(1, 2).reshape(x.shape))
        return mixed


class Block(nn.Module):
    """The places exchange what they know, and then each works on that alone."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width)
        self.widen = nn.Linear(width, 4 * width)
        self.narrow = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        hidden = F.gelu(self.widen(self.norm2(x)), approximate="tanh")
        out: Tensor = x + self.narrow(hidden)
        return out


class GPT(nn.Module):
    """From ids (batch, time) to scores for the token after each: (batch, time, vocabulary)."""

    def __init__(self, vocabulary: int, context: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.context = context
        self.tokens = nn.Embedding(vocabulary, width)
        self.places = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(depth)])
        self.norm = nn.LayerNorm(width)
        for table in (self.tokens, self.places):
            table.weight.data *= 0.02  # small, so that the first guesses are even

    def embed(self, ids: Tensor) -> Tensor:
        """What each token is, plus where it is."""
        if ids.ndim != 2 or not 1 <= ids.shape[1] <= self.context:
            raise ValueError(f"ids must be (batch, 1 to {self.context} tokens), not {ids.shape}.")
        x: Tensor = self.tokens(ids) + self.places(arange(ids.shape[1]))
        return x

    def score(self, x: Tensor) -> Tensor:
        """How well x matches each token's vector. So one table serves both ends of the model."""
        scores: Tensor = F.linear(self.norm(x), self.tokens.weight)
        return scores

    def forward(self, ids: Tensor) -> Tensor:
        return self.score(self.blocks(self.embed(ids)))


def generate(model: GPT, prompt: list[int], count: int, temperature: float = 1.0) -> list[int]:
    """The prompt and `count` more tokens. At temperature 0, each is the likeliest one."""
    if not temperature >= 0:
        raise ValueError(f"The temperature must be 0 or more, not {temperature}.")
    ids = list(prompt)
    with no_grad():
        for _ in range(count):
            x = model.blocks(model.embed(tensor([ids[-model.context :]])))
            scores = model.score(x[0, -1])  # only the last place predicts something new
            if temperature == 0:
                ids.append(int(scores.argmax()))
            else:
                ids.append(int(multinomial((scores / temperature).softmax(0), 1)))
    return ids
