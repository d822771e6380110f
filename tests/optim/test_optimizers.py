import copy

import numpy as np
import pytest

import minidl as md
from minidl import optim

OPTIMIZERS = [
    ("SGD", dict(lr=0.05)),
    ("SGD", dict(lr=0.05, momentum=0.9, dampening=0.1, weight_decay=0.1)),
    ("SGD", dict(lr=0.05, momentum=0.9, nesterov=True, maximize=True)),
    ("RMSprop", {}),
    ("RMSprop", dict(momentum=0.5, centered=True, weight_decay=0.1, alpha=0.9)),
    ("Adam", {}),
    ("Adam", dict(lr=0.1, betas=(0.5, 0.6), weight_decay=0.1, amsgrad=True)),
    ("AdamW", dict(lr=0.1)),
]
SCHEDULES = [
    ("StepLR", dict(step_size=3, gamma=0.5)),
    ("MultiStepLR", dict(milestones=[0, 2, 5, 5])),
    ("ExponentialLR", dict(gamma=0.9)),
    ("CosineAnnealingLR", dict(T_max=4, eta_min=0.01)),
    ("LambdaLR", dict(lr_lambda=lambda epoch: 1 / (1 + epoch))),
]


def setup(T, name, settings, dtype="float64"):
    start = np.random.default_rng(0).normal(size=(2, 2, 3))
    start = (start + 1j * start[::-1] if dtype == "complex128" else start).astype(dtype)
    weights = [T.tensor(w, requires_grad=True) for w in (*start, start[0, 0, 0], start[0])]
    groups = [{"params": weights[:1]}, {"params": weights[1:], "lr": 0.02}]
    return weights, getattr(T.optim, name)(groups, **settings)


def train(weights, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        a, b, c, _unused = weights
        (a * b + c - 1).abs().sum().backward()
        optimizer.step()
    return [w.detach().numpy().copy() for w in weights]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_steps_and_state_are_pytorchs(torch, name, settings, dtype):
    ours, theirs = (setup(T, name, settings, dtype) for T in (md, torch))
    for got, expected in zip(train(*ours, 8), train(*theirs, 8), strict=True):
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(got, expected, rtol=1e-4 if dtype == "float32" else 1e-10)
    got, expected = ours[1].state_dict(), theirs[1].state_dict()
    assert {k: set(v) for k, v in got["state"].items()} == {
        k: set(v) for k, v in expected["state"].items()
    }
    assert got["param_groups"][1].items() <= expected["param_groups"][1].items()


@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_a_loaded_state_continues_exactly_and_shares_nothing(name, settings):
    weights, optimizer = setup(md, name, settings)
    train(weights, optimizer, 3)
    twins, resumed = setup(md, name, settings)
    for twin, weight in zip(twins, weights, strict=True):
        twin.data.copy_(weight.data)
    resumed.load_state_dict(optimizer.state_dict())
    np.testing.assert_equal(train(twins, resumed, 3), train(weights, optimizer, 3))


def test_a_state_that_does_not_fit_changes_nothing():
    weights, optimizer = setup(md, "Adam", {})
    train(weights, optimizer, 1)
    state = copy.deepcopy(optimizer.state_dict())
    state["param_groups"][0]["lr"], state["state"][1]["exp_avg"] = 9, md.zeros(7)
    with pytest.raises(md.ShapeError, match=r"exp_avg of parameter 1 is \(7,\)"):
        optimizer.load_state_dict(state)
    with pytest.raises(md.ArgumentError, match="another optimizer's"):
        optimizer.load_state_dict(setup(md, "SGD", {})[1].state_dict())
    assert optimizer.param_groups[0]["lr"] == 1e-3


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda w: optim.SGD(w), r"write \[w\]"),
        (lambda w: optim.SGD([]), "no parameters"),
        (lambda w: optim.SGD(md.nn.Linear(1, 1)), r"model.parameters\(\)"),
        (lambda w: optim.SGD([w * 2]), "only update leaves"),
        (lambda w: optim.SGD([w, w]), "listed twice"),
        (lambda w: optim.SGD([w], lr=-1), "lr must be 0 or more"),
        (lambda w: optim.SGD([w], nesterov=True), "needs a momentum"),
        (lambda w: optim.SGD([{"params": [w], "momentun": 0.9}]), "Did you mean 'momentum'"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), "betas must be"),
    ],
)
def test_bad_arguments_name_their_cause(make, cause):
    with pytest.raises(md.ArgumentError, match=cause):
        make(md.ones(2, requires_grad=True))


def rates(optimizer, schedule, steps):
    found = []
    for _ in range(steps):
        found.append([group["lr"] for group in optimizer.param_groups])
        assert schedule.get_last_lr() == found[-1]
        optimizer.step()
        schedule.step()
    return found


def scheduled(T, name, settings):
    optimizer = setup(T, "SGD", dict(lr=0.1))[1]
    return optimizer, getattr(T.optim.lr_scheduler, name)(optimizer, **settings)


@pytest.mark.parametrize(("name", "settings"), SCHEDULES)
def test_schedules_are_pytorchs(torch, name, settings):
    ours, theirs = (rates(*scheduled(T, name, settings), 14) for T in (md, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.parametrize(("name", "settings"), SCHEDULES)
def test_a_schedule_resumes(name, settings):
    first, second = scheduled(md, name, settings), scheduled(md, name, settings)
    rates(*first, 3)
    second[1].load_state_dict(first[1].state_dict())
    assert rates(*second, 6) == rates(*first, 6)


@pytest.mark.parametrize("shape", [(70_001,), (301, 299), (2, 40_000)])
def test_sgd_updates_every_element_of_a_large_weight(shape):
    w = md.zeros(shape, requires_grad=True)
    w.grad = md.randn(shape)
    optim.SGD([w], lr=0.5).step()
    assert md.equal(w, -0.5 * w.grad)
