"""L-BFGS visits the places that PyTorch's does."""

import numpy as np
import pytest

import minidl as md
from tests.cases import complex_normal, normal


def rosenbrock(a, b):
    return (100 * (b - a**2) ** 2 + (1 - a) ** 2).sum()


def wavy(a, b):
    return ((a * b).abs() - 1).square().sum() + (3 * b).sin().sum()


class Fit:
    def __init__(self, T, loss, start, **options):
        self.weights = [T.tensor(x, requires_grad=True) for x in (*start, normal(2))]  # one unused
        self.optimizer, self.loss, self.seen = T.optim.LBFGS(self.weights, **options), loss, []

    def closure(self):
        self.optimizer.zero_grad()
        loss = self.loss(*self.weights[:2])
        loss.backward()
        self.seen.append(loss.item())
        return loss

    def run(self, steps):
        firsts = [self.optimizer.step(self.closure).item() for _ in range(steps)]
        return np.array(firsts), np.array(self.seen), [w.detach().numpy() for w in self.weights]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", [rosenbrock, wavy])
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 4},
        {"lr": 0.2, "max_iter": 5, "max_eval": 3, "history_size": 2},
        {"line_search_fn": "strong_wolfe", "max_iter": 5},
        {"line_search_fn": "strong_wolfe", "max_iter": 3, "max_eval": 30, "lr": 40},
        {"line_search_fn": "strong_wolfe", "max_iter": 3, "lr": 1e-3},
    ],
)
def test_every_loss_that_it_asks_for_is_pytorchs(torch, seed, loss, options):
    first = complex_normal if loss is wavy else normal
    start = first(2, 2, seed=seed), normal(2, seed=seed)
    ours, theirs = (Fit(T, loss, start, **options).run(3) for T in (md, torch))
    md.testing.assert_close(ours, theirs, rtol=1e-6, atol=1e-8)


def test_it_finds_the_bottom_and_stays_there():
    fit = Fit(md, rosenbrock, (np.float32(-1.2), np.float32(1)), line_search_fn="strong_wolfe")
    np.testing.assert_allclose(fit.run(8)[2][:2], 1, atol=1e-3)


def test_the_line_search_backs_away_from_nan():
    def loss(a, b):
        return a - a.log() + b * b

    fit = Fit(md, loss, (np.array(3.0), np.array(0.0)), lr=50, line_search_fn="strong_wolfe")
    np.testing.assert_allclose(fit.run(4)[2][0], 1, atol=1e-3)


def test_it_continues_from_a_file(tmp_path):
    first = Fit(md, rosenbrock, (normal(3), normal(3, seed=1)), lr=0.1, max_iter=3)
    second = Fit(md, rosenbrock, first.run(2)[2][:2])
    md.save(first.optimizer.state_dict(), tmp_path / "state")
    second.optimizer.load_state_dict(md.load(tmp_path / "state"))
    md.testing.assert_close(second.run(2)[2], first.run(2)[2], rtol=0, atol=0)


def test_a_recorded_step_shows_every_pass_and_changes_no_result():
    watched, plain = (Fit(md, rosenbrock, (normal(2), normal(2)), max_iter=3) for _ in range(2))
    with md.record() as run:
        watched.optimizer.step(watched.closure)
    assert {step.phase for step in run.steps} == {"forward", "backward", "update"}
    md.testing.assert_close(watched.run(0)[1:], plain.run(1)[1:], rtol=0, atol=0)


def test_mistakes_are_named():
    w, v = (md.ones(1, requires_grad=True) for _ in range(2))
    for closure in (None, lambda: None):
        with pytest.raises(md.ArgumentError, match="returns the loss"):
            md.optim.LBFGS([w]).step(closure)
    with pytest.raises(md.ArgumentError, match="one group"):
        md.optim.LBFGS([{"params": [w]}, {"params": [v]}])
    with pytest.raises(md.ArgumentError, match="strong_wolfe"):
        md.optim.LBFGS([w], line_search_fn="wolfe")
