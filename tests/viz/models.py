"""Small programs for the views to show. Each function returns the arguments of draw or step."""

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.course.gpt import GPT

TWO_INPUTS = """\
import minidl as md
from minidl import nn
from minidl.course.gpt import GPT

x1 = md.tensor([[1.0, 2], [0, -1], [2, 1], [-1, 0]], requires_grad=True)
x2 = md.tensor([[1.0, 0, 2], [-1, 1, -1], [2, 1, 0], [0, -2, 1]], requires_grad=True)
W = nn.Parameter(md.tensor([[1, 0, -1], [0.5, -1, 0], [0, 1, 1], [-1, 0, -0.5], [1, -1, 1]]))
b = nn.Parameter(md.tensor([0.5, -1, 0.5]))
c = md.concat([x1, x2], axis=1)
a = c @ W + b
h = a.relu()
loss = (h * x2).sum()
"""


def two_inputs():
    x1 = md.randn(4, 2, requires_grad=True)
    x2 = md.randn(4, 3, requires_grad=True)
    W, b = nn.Parameter(md.randn(5, 3)), nn.Parameter(md.randn(3))

    def forward(x1, x2, W, b):
        c = md.concat([x1, x2], axis=1)
        a = c @ W + b
        h = a.relu()
        loss = (h * x2).sum()
        return loss

    return forward, x1, x2, W, b


def _classifying(model, x, labels):
    def loss_of(x, labels):
        loss = F.cross_entropy(model(x), labels)
        return loss

    return loss_of, x, labels


def mlp():
    layers = [nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 10)]
    return _classifying(nn.Sequential(*layers), md.randn(8, 64), md.randint(0, 10, (8,)))


def cnn():
    layers = [nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 10))
    return _classifying(model, md.randn(2, 1, 8, 8), md.randint(0, 10, (2,)))


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, x):
        states, _ = self.lstm(x)
        return self.head(states[:, -1])


def lstm():
    return _classifying(Reader(), md.randn(2, 12, 3), md.randint(0, 2, (2,)))


def rnn(length=50):
    """Unrolled with a plain loop, so there is no layer to fold by."""
    Wx, Wh = nn.Parameter(md.randn(3, 4)).named("Wx"), nn.Parameter(md.randn(4, 4) / 2).named("Wh")

    def read(xs, h):
        for t in range(length):
            h = (xs[t] @ Wx + h @ Wh).tanh()
        loss = (h**2).mean()
        return loss

    return read, md.randn(length, 2, 3), md.zeros(2, 4)


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, h):
        batch, time, width = h.shape
        parts = self.qkv(self.norm1(h)).split(width, dim=2)
        q, k, v = (part.reshape(batch, time, self.heads, -1).transpose(1, 2) for part in parts)
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        h = h + self.mix(seen.transpose(1, 2).reshape(batch, time, width))
        return h + self.down(F.gelu(self.up(self.norm2(h)), approximate="tanh"))


class LanguageModel(nn.Module):
    def __init__(self, blocks, length, width, letters=65):
        super().__init__()
        self.tokens = nn.Embedding(letters, width)
        self.places = nn.Parameter(md.randn(length, width) / 10)
        self.blocks = nn.Sequential(*[Block(width, heads=4) for _ in range(blocks)])
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, letters)

    def forward(self, ids):
        h = self.blocks(self.tokens(ids) + self.places)
        return self.head(self.norm(h)).flatten(0, 1)


def transformer(blocks=2, batch=2, length=8, width=16):
    ids, labels = md.randint(0, 65, (batch, length)), md.randint(0, 65, (batch * length,))
    return _classifying(LanguageModel(blocks, length, width), ids, labels)


def ragged():
    W = nn.Parameter(md.randn(3, 2))

    def pooled_loss(words, W):
        h = (words @ W).tanh()
        sentences = md.sequence_pool(h, "sum")
        loss = (sentences**2).mean()
        return loss

    return pooled_loss, md.tensor(md.randn(6, 3).numpy(), lod=[[0, 3, 4, 6]]), W


def gpt(depth=2):
    """The course's model."""
    model = GPT(vocabulary=6, context=4, width=8, heads=2, depth=depth)

    def loss_of(ids, targets):
        scores = model(ids)
        loss = F.cross_entropy(scores.reshape(-1, 6), targets.reshape(-1))
        return loss

    return loss_of, md.tensor([[0, 1, 2, 3]]), md.tensor([[1, 2, 3, 0]])


class SmallCNN(nn.Module):
    """One variable and one pool serve throughout, as in most tutorials."""

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 2, 3, padding=1), nn.Conv2d(2, 3, 3, padding=1)
        self.pool, self.drop, self.fc = nn.MaxPool2d(2), nn.Dropout(0.25), nn.Linear(12, 3)

    def forward(self, x):
        x = self.pool(F.relu(self.conv1(x)))
        x = self.pool(F.relu(self.conv2(x)))
        x = x.flatten(1)
        return self.fc(self.drop(x))


def small_cnn():
    return _classifying(SmallCNN(), md.randn(2, 1, 8, 8), md.tensor([0, 2]))


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(channels), nn.BatchNorm2d(channels)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        identity = x
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += identity
        return self.relu(out)


def resnet():
    layers = [Residual(2), Residual(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 3)]
    return _classifying(nn.Sequential(*layers), md.randn(2, 2, 4, 4), md.tensor([0, 2]))
