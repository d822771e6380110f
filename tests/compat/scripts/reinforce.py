"""REINFORCE in a corridor: the agent starts in the middle, and is paid at the right end."""

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.distributions import Categorical

torch.manual_seed(0)
CELLS, GAMMA = 7, 0.9

model = nn.Sequential(nn.Linear(CELLS, 16), nn.PReLU(), nn.Linear(16, 2))
optimizer = optim.Adam(model.parameters(), lr=2e-2)


def policy(cell):
    state = torch.zeros(CELLS).scatter_(0, torch.tensor(cell), value=1)
    return Categorical(F.softmax(model(state.unsqueeze(0)), dim=1))


def play():
    cell, episode = CELLS // 2, []
    while 0 < cell < CELLS - 1 and len(episode) < 20:
        action = policy(cell).sample().item()
        after = cell + 2 * action - 1
        episode.append((cell, action, {0: -1.0, CELLS - 1: 1.0}.get(after, 0.0)))
        cell = after
    return episode


def loss_of(episode):
    total, terms = 0, []
    for cell, action, reward in reversed(episode):
        total = reward + GAMMA * total
        m = policy(cell)
        terms.append(-m.log_prob(torch.tensor([action])) * total - 0.01 * m.entropy())
    return torch.cat(terms).sum()


for _ in range(60):
    optimizer.zero_grad()
    loss_of(play()).backward()
    optimizer.step()

with torch.no_grad():
    score = sum(play()[-1][2] == 1 for _ in range(20)) / 20
example = [(3, 0, 0.0), (2, 1, 0.0), (3, 1, 0.0), (4, 1, 0.0), (5, 1, 1.0)]
