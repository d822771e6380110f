"""Random programs for Hypothesis: a few steps, each of which reads any earlier values.

Every value is a (batch, 3) matrix, so any step fits after any other, and values get used twice or
not at all.
"""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import minidl as md
from minidl import nn

WIDTH = 3

# Each takes two earlier values, a (3, 3) weight and a (3,) bias.
STEPS = {
    "tanh": lambda a, b, w, c: a.tanh(),
    "relu": lambda a, b, w, c: a.relu(),
    "exp": lambda a, b, w, c: (-a * a).exp(),
    "log": lambda a, b, w, c: (a * a + 1).log(),
    "scale": lambda a, b, w, c: 1 - a * 0.5,
    "add": lambda a, b, w, c: a + b,
    "mul": lambda a, b, w, c: a * b.tanh(),
    "div": lambda a, b, w, c: a / (b * b + 1),
    "where": lambda a, b, w, c: md.where(a > 0.1, a, b),
    "detach": lambda a, b, w, c: a + b.detach(),
    "mmul": lambda a, b, w, c: a @ w,
    "mmul by transpose": lambda a, b, w, c: a @ w.T,
    "bias": lambda a, b, w, c: md.rowwise_add(a, c),
    "gain": lambda a, b, w, c: a * c,
    "centre": lambda a, b, w, c: a - b.mean(0),
    "row sums": lambda a, b, w, c: a * b.tanh().sum(1, keepdim=True),
    "by batch size": lambda a, b, w, c: a / a.shape[0],
    "join columns": lambda a, b, w, c: md.concat([a, b], axis=1)[:, 1::2],
    "join rows": lambda a, b, w, c: md.concat([a, b]).reshape(2, -1, WIDTH).sum(0),
    "pick columns": lambda a, b, w, c: a[:, [2, 0, 0]],
    "softmax": lambda a, b, w, c: a.softmax(1),
    "attend": lambda a, b, w, c: (a @ b.T).softmax(1) @ b,
}


@dataclass
class Program:
    input_count: int
    steps: list  # (name, position of a, position of b)
    seed: int

    def __post_init__(self):
        random = np.random.default_rng(self.seed)
        self.weight = nn.Parameter(md.tensor(random.normal(size=(WIDTH, WIDTH))))
        self.bias = nn.Parameter(md.tensor(random.normal(size=WIDTH)))

    def fn(self, *inputs):
        """One number, which depends on both parameters and on the last two values."""
        values = list(inputs)
        for name, a, b in self.steps:
            values.append(STEPS[name](values[a], values[b], self.weight, self.bias))
        return ((values[-1] @ self.weight + self.bias).tanh() * values[-2]).sum()

    def tensors(self, batch=4):
        random = np.random.default_rng([self.seed, batch])
        shape = (self.input_count, batch, WIDTH)
        return [md.tensor(values, requires_grad=True) for values in random.normal(size=shape)]

    def placeholders(self):
        return [
            md.Input(("batch", WIDTH), md.float64, name=f"x{i}", requires_grad=True)
            for i in range(self.input_count)
        ]


@st.composite
def programs(draw, most_steps=10):
    input_count, steps = draw(st.integers(1, 3)), []
    for count in range(input_count, input_count + draw(st.integers(1, most_steps))):
        earlier = st.integers(0, count - 1)
        # Counting back from the newest value makes long chains the common case.
        steps.append((draw(st.sampled_from(list(STEPS))), count - 1 - draw(earlier), draw(earlier)))
    return Program(input_count, steps, draw(st.integers(0, 1000)))
