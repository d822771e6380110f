"""What the training steps of these tests share. `T` is minidl or PyTorch: the code is the same."""

from itertools import pairwise

import minidl as md


def net(T, forward, **layers):
    """A Module with these attributes, whose forward is `forward(self, *inputs)`."""
    model = type("Net", (T.nn.Module,), {"forward": forward})()
    for name, layer in layers.items():
        setattr(model, name, layer)
    return model


def mlp(T, *sizes, last=(), bend=None):
    layers = []
    for pair in pairwise(sizes):
        layers += [T.nn.Linear(*pair), (bend or T.nn.ReLU)()]
    return T.nn.Sequential(*layers[:-1], *last)


def batch(T, *shape, classes=4):
    return T.randn(*shape), T.randint(0, classes, shape[:1])


def train(T, model, loss_of, lr=0.05, optimizer=None, steps=1):
    optimizer = optimizer or T.optim.SGD(model.parameters(), lr=lr)
    with md.record() as run:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = loss_of()
            loss.backward()
            optimizer.step()
    return run


def classify(T, model, x, y, **options):
    return train(T, model, lambda: T.nn.functional.cross_entropy(model(x), y), **options)


def fit(T, model, x, y, **options):
    return train(T, model, lambda: T.nn.functional.mse_loss(model(x), y), **options)


def encoder(T, batch_first=True):
    return T.nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=batch_first)


def language_model(T, middle, **layers):
    nn = T.nn
    parts = {"embed": nn.Embedding(20, 16), "head": nn.Linear(16, 20), **layers}
    return net(T, lambda m, ids: m.head(middle(m, m.embed(ids))), **parts)


def next_token(T, model, ids, targets):
    loss = T.nn.functional.cross_entropy
    return train(T, model, lambda: loss(model(ids).reshape(-1, 20), targets.reshape(-1)))
