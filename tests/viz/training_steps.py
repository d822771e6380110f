"""Whole training steps, recorded."""

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.course.gpt import GPT


def gpt_step():
    model = GPT(vocabulary=6, context=4, width=32, heads=4, depth=2)
    optimizer = md.optim.Adam(model.parameters(), lr=0.002)
    ids, targets = md.tensor([[0, 1, 2, 3]]), md.tensor([[1, 2, 3, 0]])
    with md.record() as run:
        scores = model(ids)
        loss = F.cross_entropy(scores.flatten(0, 1), targets.flatten())
        loss.backward()
        optimizer.step()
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
