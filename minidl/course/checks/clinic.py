"""The checks of lesson 15: the clinic."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import minidl.nn.functional as F
from minidl import allclose, arange, concat, manual_seed, nn, optim, randn, tensor, where
from minidl.course.differences import labelled
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like, written
from minidl.engine import Tensor


def _step_of(calls: str, loss_of: Answer = F.cross_entropy) -> Answer:
    """A training step that computes the loss, and then makes these calls in this order."""

    def train_step(model: nn.Module, optimizer: optim.SGD, x: Tensor, y: Tensor) -> Tensor:
        loss: Tensor = loss_of(model(x), y)
        for call in calls.split():
            getattr(loss if call == "backward" else optimizer, call)()
        return loss

    return train_step


def _two_steps(train_step: Answer, x: Tensor, y: Tensor) -> dict[str, Any]:
    """It takes a second step to show a gradient that was left over from the first."""
    manual_seed(0)
    model, seen = nn.Linear(2, 3), {}
    optimizer = optim.SGD(model.parameters(), lr=0.5)
    for step in ("first", "second"):
        seen[f"the loss that the {step} step returns"] = written(train_step(model, optimizer, x, y))
        seen[f"the weight after the {step} step"] = model.weight.detach().clone()
    return seen


@exercise("train-step")
def _(train_step: Answer) -> None:
    """Clear, forward, backward, step: each update uses its own batch's gradient, and no other."""
    healthy = "zero_grad backward step"
    expect_like(
        train_step,
        _step_of(healthy),
        inputs=[(tensor([[1.0, 2], [-1, 0]]), tensor([2, 0]))],
        mistakes=[
            (
                _step_of("backward step"),
                "The second step also uses the first one's gradient. Call `optimizer.zero_grad()`.",
            ),
            (
                _step_of("backward zero_grad step"),
                "No weight moves. `step()` must be called, after `backward()`, and with no "
                "`zero_grad()` between them.",
            ),
            (
                _step_of("step zero_grad backward"),
                "Each update is a step late. Call `backward()` before `step()`.",
            ),
            (
                _step_of(healthy, F.nll_loss),
                "That is patient 2's mistake: `nll_loss` is given raw scores.",
            ),
            (
                _step_of(healthy, lambda scores, y: F.cross_entropy(scores.softmax(1), y)),
                "`cross_entropy` takes the softmax itself, so give it the raw scores.",
            ),
            (
                _step_of(healthy, lambda scores, y: F.nll_loss(scores.softmax(1), y)),
                "`nll_loss` takes the logarithms of the chances. Use `log_softmax`.",
            ),
            (
                lambda *arguments: [_step_of(healthy)(*arguments), None][1],
                "The update is right. Now return the loss.",
            ),
        ],
        by=_two_steps,
    )


def _spread(x: Tensor, correction: int = 1) -> Tensor:
    spread: Tensor = where(x.std(0) == 0, 1.0, x.std(0, correction=correction))
    return spread


def _by(mean: Answer, spread: Answer) -> Answer:
    return lambda training, test: [
        (x - mean(training)) / spread(training) for x in (training, test)
    ]


@exercise("standardise-columns")
def _(standardised: Answer) -> None:
    """The training data alone sets the scale, and a constant column does no harm."""
    tables = [
        ([[1.0, 100], [2, 300], [3, 500]], [[4.0, 0], [0, 700]]),
        ([[7.0, 10, 0.1], [7, 30, 0.2], [7, 20, 0.6]], [[7.0, 0, 0.3], [9, 50, 1]]),
    ]
    means = partial(Tensor.mean, dim=0)
    expect_like(
        standardised,
        _by(means, _spread),
        inputs=[tuple(map(tensor, pair)) for pair in tables],
        mistakes=[
            (
                _by(means, lambda x: x.std(0)),
                "A constant column gives 0 / 0. Divide that one by 1.",
            ),
            (
                _by(means, lambda x: x.std(0) + 1e-8),
                "A tiny number in place of 0 blows up any other value in `test`. Divide a "
                "constant column by 1.",
            ),
            (
                _by(means, partial(_spread, correction=0)),
                "Your deviation divides by n, as NumPy's does, which would serve as well. Here use "
                "the tensor's own `.std`, which divides by n − 1.",
            ),
            (_by(Tensor.mean, Tensor.std), "Each column needs a mean and a spread of its own."),
            (_by(means, lambda x: _spread(x) ** 2), "That is the variance. Divide by its root."),
            (
                lambda *both: [(x - x.mean(0)) / _spread(x) for x in both],
                "`test` is scaled by its own numbers. Use the mean and the spread of `training`.",
            ),
            (
                lambda *both: [(x - concat(both).mean(0)) / _spread(concat(both)) for x in both],
                "`test` must have no say in the mean and the spread.",
            ),
        ],
        returns=["new training", "new test"],
        tolerance=1e-4,
    )


def _mixes(model: Answer, x: Tensor, changing: Sequence[int] = range(4)) -> bool:
    for example in changing:
        changed, others = x.clone(), arange(len(x)) != example
        changed[example] += randn(x.shape[1])
        if not allclose(model(changed)[others], model(x)[others], atol=1e-5):
            return True
    return False


@exercise("mixes-examples")
def _(mixes_examples: Answer) -> None:
    """It found every leak, and blamed no healthy model. Keep this test for models of your own."""
    x = tensor([[1.0, -2, 0.5], [0, 1, 2], [-1, 0.5, 1], [2, 0, -1]])
    third = tensor([[0.0], [0], [1], [0]])
    models = [
        labelled("one that works on each number alone", lambda x: x.tanh() * 2),
        labelled("a log-softmax along axis 1", lambda x: x.log_softmax(1)),
        labelled("a log-softmax along axis 0", lambda x: x.log_softmax(0)),
        labelled("one that takes away each column's mean", lambda x: x - x.mean(0)),
        labelled("one that reshapes x.T to the shape of x", lambda x: x.T.reshape(x.shape)),
        labelled(
            "one in which example 2 sees example 1", lambda x: x + third[: len(x)] * x[1:2].sum()
        ),
    ]
    expect_like(
        mixes_examples,
        _mixes,
        inputs=[(model, x) for model in models],
        mistakes=[
            (
                partial(_mixes, changing=[0]),
                "You find most leaks, but not one between two examples in the middle. Try each "
                "example in turn.",
            ),
            (
                lambda model, x: True,
                "You blame every model. An example may change its own result, so look only at the "
                "others, and allow for rounding.",
            ),
            (
                lambda model, x: not _mixes(model, x),
                "Your answers are the wrong way round: True means that the examples mix.",
            ),
        ],
    )
