"""Whole training steps, recorded."""

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.course.gpt import GPT

WORDS = ["the", "cat", "sat", "on", "mat", "dog"]


def gpt_step(after=0):
    """The course's GPT learns "the cat sat on the", `after` some steps that are not recorded."""
    model = GPT(vocabulary=len(WORDS), context=4, width=32, heads=4, depth=2)
    optimizer = md.optim.Adam(model.parameters(), lr=0.002)
    ids = md.label(md.tensor([[0, 1, 2, 3]]), "batch", "time", time=WORDS[:4])
    md.label(model.tokens.weight, "word", "feature", word=WORDS)
    targets = md.tensor([1, 2, 3, 0])

    def train():
        optimizer.zero_grad()
        scores = model(ids)[0]
        loss = F.cross_entropy(scores, targets)
        loss.backward()
        optimizer.step()

    for _ in range(after):
        train()
    with md.record() as run:
        train()
    return run


def gan_step():
    maker, critic = nn.Linear(2, 2), nn.Linear(2, 1)
    makers, critics = (md.optim.SGD(m.parameters(), lr=0.1) for m in (maker, critic))
    noise = md.randn(3, 2)
    with md.record() as run:
        fake = maker(noise)
        caught = critic(fake.detach()).tanh().mean()
        caught.backward()
        critics.step()
        fooled = -critic(fake).tanh().mean()
        fooled.backward()
        makers.step()
    return run
