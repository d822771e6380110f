"""What is timed. Each workload is written once, for any library spelled like PyTorch.

A workload returns its step: a function that does one unit of work and returns a number, by which
the contenders are checked against each other.
"""

from itertools import pairwise

import numpy as np

MLPS = {"tiny": ((2, 16, 16, 1), 32), "mlp": ((784, 256, 128, 10), 128)}  # (widths, batch)
ON_IMAGES = ("cnn", "resnet", "depthwise")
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


def started(T, model):
    """The model, with the same weights in every library."""
    weights = list(model.parameters())
    for weight, start in zip(weights, starting_weights([w.shape for w in weights]), strict=True):
        weight.data.copy_(T.tensor(start))
    return model


def training_step(T, wrap, model, criterion, x, y, method="SGD"):
    optimizer = getattr(T.optim, method)(started(T, model).parameters(), lr=RATE)
    forward, y = wrap(lambda x, y: criterion(model(x), y)), T.tensor(y)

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
    return training_step(T, wrap, T.nn.Sequential(*layers[:-1]), criterion, T.tensor(x), y)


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
    return _on_images(T, wrap, model, (batch, 1, 28, 28), channels_last)


def _on_images(T, wrap, model, shape, channels_last):
    images = T.tensor(draw(0, *shape))
    if channels_last:
        model, images = (x.to(memory_format=T.channels_last) for x in (model, images))
    return training_step(T, wrap, model, T.nn.CrossEntropyLoss(), images, classes(10, shape[0]))


def _two_residual_blocks(T, wrap, scale, channels_last, convolutions):
    nn = T.nn

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = (nn.Conv2d(32, 32, bias=False, **c) for c in convolutions)
            self.norm1, self.norm2 = nn.BatchNorm2d(32), nn.BatchNorm2d(32)

        def forward(self, x):
            hidden = self.norm1(self.first(x)).relu()
            return (x + self.norm2(self.second(hidden))).relu()

    stem = nn.Conv2d(3, 32, 3, stride=2, padding=1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)
    model = nn.Sequential(stem, Residual(), Residual(), *head)
    return _on_images(T, wrap, model, (round(32 * scale), 3, 32, 32), channels_last)


def resnet(T, wrap, scale, channels_last=False):
    full = {"kernel_size": 3, "padding": 1}
    return _two_residual_blocks(T, wrap, scale, channels_last, [full, full])


def depthwise(T, wrap, scale, channels_last=False):
    separable = [{"kernel_size": 3, "padding": 1, "groups": 32}, {"kernel_size": 1}]
    return _two_residual_blocks(T, wrap, scale, channels_last, separable)


def letters(T, wrap, scale):
    nn, batch = T.nn, round(32 * scale)
    hidden = [
        layer
        for inputs in (30, 100)
        for layer in (nn.Linear(inputs, 100, bias=False), nn.BatchNorm1d(100), nn.Tanh())
    ]
    model = nn.Sequential(nn.Embedding(27, 10), nn.Flatten(), *hidden, nn.Linear(100, 27))
    text = classes(27, batch, 4)
    context, following = T.tensor(text[:, :3].copy()), text[:, 3].copy()
    return training_step(T, wrap, model, nn.CrossEntropyLoss(), context, following, "Adam")


def _next_letters(T, wrap, model, batch, time, method):
    text = classes(65, batch, time + 1)
    inputs, targets = T.tensor(text[:, :-1].copy()), text[:, 1:].flatten()
    return training_step(T, wrap, model, T.nn.CrossEntropyLoss(), inputs, targets, method)


def _recurrent(T, wrap, scale, layer):
    nn = T.nn

    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.letters, self.recurrent = nn.Embedding(65, 32), layer(32, 128, batch_first=True)
            self.head = nn.Linear(128, 65)

        def forward(self, text):
            outputs, _ = self.recurrent(self.letters(text))
            return self.head(outputs).flatten(0, 1)

    return _next_letters(T, wrap, Reader(), round(32 * scale), 48, "Adam")


def lstm(T, wrap, scale):
    return _recurrent(T, wrap, scale, T.nn.LSTM)


def gru(T, wrap, scale):
    return _recurrent(T, wrap, scale, T.nn.GRU)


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
    return _next_letters(T, wrap, transformer_model(T), round(16 * scale), 64, "SGD")


def encoder(T, wrap, scale):
    nn, shape = T.nn, (round(16 * scale), 64, 64)
    settings = {"dropout": 0.0, "activation": "gelu", "batch_first": True}
    model = nn.Sequential(*(nn.TransformerEncoderLayer(64, 4, 256, **settings) for _ in range(2)))
    inputs, targets = T.tensor(draw(0, *shape)), draw(1, *shape)
    return training_step(T, wrap, model, nn.MSELoss(), inputs, targets, "AdamW")


def sampling(T, wrap, scale):
    model = wrap(started(T, transformer_model(T, depth=4)).eval())
    text = T.tensor(classes(65, max(round(scale), 1), 64))

    @T.no_grad()
    def step():
        return model(text)[-1].softmax(0).max()

    return step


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


WORKLOADS = {
    workload.__name__: workload
    for workload in (
        tiny, letters, mlp, cnn, resnet, depthwise, lstm, gru, transformer, encoder, sampling,
        chain, chain_backward, overhead,
    )
}  # fmt: skip
