"""What is timed. Each workload is written once, for any library spelled like PyTorch.

A workload returns its step: a function that does one unit of work and returns a number, by which
the contenders are checked against each other.
"""

from itertools import pairwise

import numpy as np

MLPS = {"tiny": ((2, 16, 16, 1), 32), "mlp": ((784, 256, 128, 10), 128)}  # (widths, batch)
RATE = 1e-3


def draw(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def classes(count, *shape):
    return np.random.default_rng(1).integers(count, size=shape)


def mlp_problem(name, scale):
    """The starting weights, inputs and targets of one of the two MLPs, as arrays."""
    widths, batch = MLPS[name]
    batch = round(batch * scale)
    shapes = [s for i, o in pairwise(widths) for s in ((o, i), (o,))]
    targets = draw(1, batch, 1) if name == "tiny" else classes(widths[-1], batch)
    return starting_weights(shapes), draw(0, batch, widths[0]), targets


def starting_weights(shapes):
    return [draw(seed, *shape) * np.float32(0.1) for seed, shape in enumerate(shapes, start=2)]


def sgd_step(T, wrap, model, criterion, x, y):
    weights = list(model.parameters())
    for weight, start in zip(weights, starting_weights([w.shape for w in weights]), strict=True):
        weight.data.copy_(T.tensor(start))
    optimizer, forward = T.optim.SGD(weights, lr=RATE), wrap(lambda x, y: criterion(model(x), y))
    y = T.tensor(y)

    def step():
        optimizer.zero_grad()
        loss = forward(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _mlp(name, T, wrap, scale, activation, criterion):
    weights, x, y = mlp_problem(name, scale)
    layers = [m for w in weights[::2] for m in (T.nn.Linear(*w.shape[::-1]), activation())]
    return sgd_step(T, wrap, T.nn.Sequential(*layers[:-1]), criterion, T.tensor(x), y)


def tiny(T, wrap, scale):
    return _mlp("tiny", T, wrap, scale, T.nn.Tanh, T.nn.MSELoss())


def mlp(T, wrap, scale):
    return _mlp("mlp", T, wrap, scale, T.nn.ReLU, T.nn.CrossEntropyLoss())


def cnn(T, wrap, scale, channels_last=False):
    nn, batch = T.nn, round(64 * scale)
    stages = [
        layer
        for channels in ((1, 16), (16, 32))
        for layer in (nn.Conv2d(*channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
    ]
    model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    images = T.tensor(draw(0, batch, 1, 28, 28))
    if channels_last:
        model, images = (x.to(memory_format=T.channels_last) for x in (model, images))
    return sgd_step(T, wrap, model, nn.CrossEntropyLoss(), images, classes(10, batch))


def transformer_model(T, letters=65, time=64, width=64, heads=4, depth=2):
    nn, F = T.nn, T.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm1, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
            self.mix, self.norm2 = nn.Linear(width, width), nn.LayerNorm(width)
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

        def forward(self, x):
            by_head = (*x.shape[:2], heads, width // heads)
            q, k, v = self.qkv(self.norm1(x)).split(width, dim=-1)
            q, k, v = (part.reshape(by_head).transpose(1, 2) for part in (q, k, v))
            attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
            return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.places = nn.Parameter(T.zeros(time, width))
            self.letters = nn.Embedding(letters, width)
            self.blocks = nn.Sequential(*(Block() for _ in range(depth)))
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, letters)

        def forward(self, text):
            return self.head(self.norm(self.blocks(self.letters(text) + self.places))).flatten(0, 1)

    return Transformer()


def transformer(T, wrap, scale):
    text = classes(65, round(16 * scale), 65)
    inputs, targets = T.tensor(text[:, :-1].copy()), text[:, 1:].flatten()
    return sgd_step(T, wrap, transformer_model(T), T.nn.CrossEntropyLoss(), inputs, targets)


def _eight_ops(x):
    x = (x * 1.5 + 0.25).relu()
    return ((x - 0.5).abs() * 0.75 + 1.0) * 2.0


def _with_backward(fn, x):
    def step():
        x.grad = None
        fn(x).backward()
        return x.grad.flatten()[0]

    return step


def chain(T, wrap, scale):
    fn, x = wrap(_eight_ops), T.tensor(draw(0, round(scale * 2**24)))
    return lambda: fn(x)[0]


def chain_backward(T, wrap, scale):
    x = T.tensor(np.abs(draw(0, round(scale * 2**24))), requires_grad=True)
    return _with_backward(wrap(lambda x: _eight_ops(x).sum()), x)


def overhead(T, wrap, scale):
    def scalar_ops(x):
        for _ in range(round(500 * scale)):
            x = x * 1.001
            x = x + 0.001
        return x

    return _with_backward(wrap(scalar_ops), T.tensor(1.0, requires_grad=True))


WORKLOADS = {f.__name__: f for f in (tiny, mlp, cnn, transformer, chain, chain_backward, overhead)}
