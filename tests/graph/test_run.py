"""`md.record` keeps what really happened, and changes nothing of it."""

import copy
import random

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn


def weight(*values):
    return md.tensor(values or [1.0, 2.0], requires_grad=True)


def same(a, b):
    return a.dtype == b.dtype and a.numpy().tobytes() == b.numpy().tobytes()


def kinds(run):
    return [event.kind for event in run.events]


def small_model():
    md.manual_seed(0)
    layers = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(0.3)
    return nn.Sequential(*layers, nn.Linear(4, 2)), md.randn(6, 3), md.tensor([0, 1, 1, 0, 1, 0])


def train_step(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    return loss


def test_a_training_step_is_kept_in_its_order():
    model, x, y = small_model()
    optimizer, first = md.optim.Adam(model.parameters()), model[0].weight.detach().clone()
    with md.record() as run:
        optimizer.zero_grad()
        scores = model(x)
        loss = F.cross_entropy(scores, y)
        loss.backward()
        optimizer.step()
    assert kinds(run) == ["zero_grad", "backward", "step"]
    assert list(dict.fromkeys(step.phase for step in run.steps)) == [
        "forward",
        "backward",
        "update",
    ]
    grad = model[0].weight.grad.clone()
    train_step(model, optimizer, x, y)  # later training changes nothing in it
    for name in ("0.weight", "model.0.weight", model[0].weight):
        assert same(run.value(name), first) and same(run.grad(name), grad)
    for name in ("scores", "4", scores, model[4]):
        assert same(run.value(name), scores)
    assert run.notes == []


def test_a_wrong_name_gets_the_nearest():
    w = weight()
    with md.record() as run:
        hidden = w * 2
        with pytest.raises(md.ArgumentError, match="still being recorded"):
            run.value(hidden)
    with pytest.raises(md.ArgumentError, match="Did you mean 'hidden'"):
        run.value("hiden")
    with pytest.raises(md.GradientError, match="no backward pass"):
        run.grad(w)


def test_training_is_the_same_with_and_without():
    ends = []
    for is_recorded in (False, True):
        model, x, y = small_model()
        optimizer = md.optim.AdamW(model.parameters(), 0.1)
        for _ in range(3):
            with md.record() if is_recorded else md.enable_grad():
                train_step(model, optimizer, x, y)
        ends.append([*model.state_dict().values(), md.rand(3)])
    assert all(map(same, *ends))


def random_program(seed, weights, x, kept):
    """A loss, by way of edits, hooks, views, dropout and batch norm. `kept` gets each result."""
    rng, norm = random.Random(seed), nn.BatchNorm1d(4)
    made = [x @ weights[0]]
    for _ in range(rng.randrange(2, 9)):
        h, other, w = rng.choice(made) * 1.5, rng.choice(made), rng.choice(weights)
        match rng.randrange(12):
            case 0:
                h.relu_()
            case 1:
                h[1:3] += other[:2]
            case 2:
                h.register_hook(lambda g: -2 * g)
            case 3:
                h.data.clamp_(-0.5, 0.5)
            case 4:
                h = F.dropout(h, 0.4)
            case 5:
                h = norm(h)
            case 6:
                h = (h @ w).tanh() + other
            case 7:
                with md.no_grad():
                    mask = other.clone()
                    mask[0] = 2
                    mask.abs_()
                h = h * mask
            case 8:
                h = h.T[[0, 0, 2, 3]].T * other.detach()
            case 9:
                with md.no_grad():
                    h.mul_(0.5)
            case 10:
                h = md.stack([h[:, 0], h[:, 1], other[:, 1], h[:, 0]], 1)
            case 11:
                h.T.mul_(w[0, :, None])
        made.append(h)
    for h in made:
        h.retain_grad()
    kept += made
    return sum((h * h).mean() for h in made)


@pytest.mark.parametrize("seed", range(60))
def test_a_run_is_real_bit_for_bit_and_a_replay_is_right_or_says_so(seed):
    md.manual_seed(seed)
    weights, x, kept = [md.randn(4, 4, requires_grad=True) for _ in range(2)], md.randn(5, 4), []
    if seed % 5 == 0:
        weights[0].register_hook(lambda g: g.clamp(-0.1, 0.1))
    if seed % 7 == 0:
        weights[0].grad = md.ones(4, 4)
    plain = copy.deepcopy(weights)
    plain[0].grad = weights[0].grad.clone() if seed % 7 == 0 else None
    md.manual_seed(seed)
    with md.record() as run:
        loss = random_program(seed, weights, x, kept)
        loss.backward()
    used = [w for w in weights if w.grad is not None]
    for real in [*kept, *used]:
        assert same(run.value(real), real)
        assert same(run.grad(real), real.grad)
    assert same(run.value(loss), loss)
    assert same(run.replay()[run.outputs[0]], loss)

    md.manual_seed(seed)
    random_program(seed, plain, x, []).backward()
    if seed % 5:
        assert all(
            b.grad is None or md.equal(a.grad, b.grad) for a, b in zip(weights, plain, strict=True)
        )

    replay = md.record(loss)
    assert replay.notes or all(md.allclose(replay.grad(w), w.grad, atol=1e-5) for w in used)
    assert md.why(run, of=used[0], at=(0, 1), grad=True).value == used[0].grad[0, 1].item()
    assert md.why(run, of=used[0], at=(0, 1), grad=True).check.verdict != "differs"


def test_ops_without_gradients_stay_connected():
    x = md.ones(3)
    with md.record() as run, md.no_grad():
        h = x * 2
        h.relu_()
        h[0] = 5
        total = h.sum()
    assert [step.node.op.name for step in run.steps] == ["mul", "relu", "put", "sum"]
    assert run.replay({run.find(x): md.zeros(3)})[run.find(total)].item() == 5


def test_a_gan_has_two_passes_and_two_updates():
    md.manual_seed(0)
    maker, judge = nn.Linear(2, 2), nn.Linear(2, 1)
    steppers = [md.optim.SGD(net.parameters(), 0.5) for net in (maker, judge)]
    with md.record() as run:
        fake = maker(md.randn(4, 2))
        judge(fake.detach()).square().mean().backward()
        steppers[1].step()
        steppers[0].zero_grad()
        (judge(fake) - 1).square().mean().backward()
        steppers[0].step()
    assert kinds(run) == ["backward", "step", "zero_grad", "backward", "step"]
    for w in (*maker.parameters(), *judge.parameters()):
        assert same(run.grad(w), w.grad)
        answer = md.why(run, of=w, at=(0,) * w.ndim, grad=True)
        assert (answer.value, answer.check.verdict) == (w.grad.flatten()[0].item(), "agrees")
    assert "earlier passes" in md.why(run, of=judge.bias, at=0, grad=True).arithmetic


def test_a_gradient_penalty_is_followed_through_the_first_pass():
    w, x = weight(), weight(3.0, 4.0)
    with md.record() as run:
        (slope,) = md.autograd.grad((w * x * x).sum(), x, create_graph=True)
        slope.square().sum().backward()
    assert same(run.grad(w), w.grad)
    assert md.why(run, of=w, at=1, grad=True).check.verdict == "agrees"


def test_several_seeds_and_a_given_gradient():
    w = weight()
    with md.record() as run:
        md.autograd.backward([w * w, w.exp().sum()], [md.tensor([2.0, 3.0]), None])
    answer = md.why(run, of=w, at=1, grad=True)
    assert (answer.value, answer.check.verdict) == (w.grad[1].item(), "agrees")


def test_ops_from_before_the_block_are_noted():
    w = weight()
    early = w * 3
    with md.record() as run:
        (early * w).sum().backward()
    assert same(run.grad(w), w.grad)
    assert "before the recording began" in run.notes[0]


@pytest.mark.parametrize("limit", [{"most_ops": 5}, {"most_bytes": 100}])
def test_past_a_limit_the_code_runs_on(limit):
    w = weight()
    with pytest.warns(UserWarning, match="stopped at its limit"), md.record(**limit) as run:
        h = w
        for _ in range(20):
            h = h * 2
        h.sum().backward()
    assert w.grad.tolist() == [2**20] * 2
    assert 0 < len(run.steps) < 20 and "stopped" in run.notes[0]


def test_an_error_ends_the_block_and_keeps_what_came_before():
    with pytest.raises(md.ShapeError), md.record() as run:
        h = md.ones(2) * 2
        h + md.ones(3)
    assert run.value("h").tolist() == [2, 2] and "ShapeError" in run.notes[0]
    assert md.engine.state.recorder is None


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls, self.seen = nn.Linear(3, 2), 0, []
        self.register_buffer("avg", md.zeros(2))

    def forward(self, x):
        h = self.layer(x)
        self.avg = 0.9 * self.avg + 0.1 * h.detach().mean(0)
        self.calls += 1
        self.seen.append(np.random.rand())
        return h - self.avg


@pytest.mark.parametrize("look", [md.record, md.step, md.draw])
@pytest.mark.parametrize("warm", [0, 2])
def test_looking_at_a_function_changes_nothing(look, warm):
    ends = []
    for does_look in (False, True):
        _, x, y = small_model()
        np.random.seed(0)
        model, totals = Averaging(), {"sum": md.zeros(())}
        optimizer = md.optim.Adam(model.parameters(), 0.1)
        schedule = md.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)

        def step(x, model=model, optimizer=optimizer, schedule=schedule, totals=totals, y=y):
            loss = train_step(model, optimizer, x, y)
            schedule.step()
            totals["sum"] = totals["sum"] + loss.detach()
            return loss

        for turn in range(warm + 2):
            if does_look and turn == warm:
                look(step, x)
            step(x)
        ends.append(
            [*model.state_dict().values(), totals["sum"], md.tensor([model.calls, *model.seen])]
        )
    assert all(map(same, *ends))


@pytest.mark.parametrize("stream", [np.random.default_rng, np.random.RandomState, random.Random])
def test_looking_puts_back_a_random_stream_of_the_learners(stream):
    own = stream(0)
    md.record(lambda x: x * own.random(), md.ones(2))
    assert own.random() == stream(0).random()


def test_looking_puts_back_modes_and_frozen_weights():
    model = nn.BatchNorm1d(2)
    md.record(lambda x: model.eval().requires_grad_(False)(x), md.randn(3, 2))
    assert model.training and model.weight.requires_grad


def test_a_replay_of_other_values_gets_no_tick_before_any_backward():
    w = weight()
    h = w * 3
    h.data.clamp_(-1, 1)
    answer = md.why((h * h).sum(), of=w, at=0, grad=True)
    assert "edited at" in answer.notes[0] and "✓" not in repr(answer)


def stale(w):
    loss = (w * w).sum()
    loss.backward()
    md.optim.SGD([w], 0.25).step()
    return loss


def hooked(w):
    h = w * w
    h.register_hook(lambda g: -g)
    (loss := h.sum()).backward()
    return loss


def clamped(w):
    h = w * 3
    h.data.clamp_(-1, 1)
    (loss := (h * h).sum()).backward()
    return loss


def summed(w):
    (w * w).sum().backward()
    (loss := (w * w).sum()).backward()
    return loss


@pytest.mark.parametrize("program", [stale, hooked, clamped, summed])
def test_a_replay_that_differs_says_so_and_a_run_does_not_differ(program):
    w = weight()
    answer = md.why(program(w), of=w, at=0, grad=True)
    assert "md.record" in answer.notes[0] and answer.notes[0] in repr(answer)
    assert "✓" not in repr(answer) and f"The real one is {w.grad[0].item():g}" in repr(
        answer
    ).replace("−", "-")
    w = weight()
    with md.record() as run:
        program(w)
    assert md.why(run, of=w, at=0, grad=True).value == w.grad[0].item()
    assert run.notes == []


def test_a_replay_says_that_a_nan_came_from_before_it():
    x = md.tensor([-1.0, 1.0]).log()
    assert "before what a replay can see" in md.record((x * weight()).sum()).notes[0]


def conv_before_norm():
    md.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3))
    return net(md.randn(4, 2, 6, 6)).relu().square().mean(), net[0].bias


def against_itself():
    w = weight(0.3, 0.7)
    return F.mse_loss(w, w.detach()), w


def cancelling():
    w = weight(0.3, 0.7)
    return (w[:, None] * md.tensor([0.1, 0.2, -0.3, 1e4, -1e4])).sum(), w


@pytest.mark.parametrize("make", [conv_before_norm, against_itself, cancelling])
def test_a_right_gradient_of_zero_gets_no_cross(make):
    loss, w = make()
    for at in range(len(w)):
        answer = md.why(loss, of=w, at=at, grad=True)
        assert answer.check.verdict == "agrees"
        assert answer.value == 0 or "up to rounding" in repr(answer)
