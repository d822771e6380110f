"""Updates, warnings and the views, on PyTorch code."""

import copy
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest

import minidl as md
from minidl.viz.panel import Panel

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

from tests.pytorch.checks import assert_gradients, assert_same, ops_of  # noqa: E402


def mlp(library=nn):
    return library.Sequential(library.Linear(3, 4), library.Tanh(), library.Linear(4, 2))


@pytest.fixture
def batch():
    return torch.randn(5, 3), torch.tensor([0, 1, 1, 0, 1])


def train(model, optimizer, batch, clear=True):
    x, y = batch
    if clear:
        optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    return loss


def updates_of(run):
    return [step for step in run.steps if step.update]


class Signum(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.1})

    @torch.no_grad()
    def step(self):
        for p in self.param_groups[0]["params"]:
            p -= 0.1 * p.grad.sign()


OPTIMIZERS = {
    "SGD": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.01),
    "Adam": lambda p: torch.optim.Adam(p, 0.1, foreach=True),
    "AdamW": lambda p: torch.optim.AdamW(p, 0.1, fused=True),
    "RMSprop": torch.optim.RMSprop,
    "NAdam": torch.optim.NAdam,
    "Signum": Signum,
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_update_has_pytorchs_numbers_and_a_formula(name, batch):
    model = mlp()
    optimizer = OPTIMIZERS[name](model.parameters())
    train(model, optimizer, batch)
    before = copy.deepcopy(model)
    with md.record() as run:
        train(model, optimizer, batch)
    assert (run.notes, run.opaque) == ([], [])
    assert ops_of(run) == ["linear", "tanh", "linear", "cross_entropy"]
    assert run.events[-1].optimizer is run.own(optimizer)
    for step, old, new in zip(
        updates_of(run), before.parameters(), model.parameters(), strict=True
    ):
        assert_same(step.update.before, old)
        assert_same(step.update.after, new)
        assert step.update.optimizer.__name__ == name
        assert re.search("gradient|velocity", Panel(run).wording.of(step).formula)
    after = F.cross_entropy(model(batch[0]), batch[1]).item()
    assert run.loss_after(run.steps[-1]).item() == pytest.approx(after, rel=1e-5)


def test_a_scaled_loss_and_a_fused_step_of_a_large_weight():
    model, x, scaler = nn.Linear(200, 100), torch.randn(2, 200), torch.amp.GradScaler("cpu")
    plain, fused = (
        torch.optim.SGD(model.parameters(), 0.1),
        torch.optim.Adam(model.parameters(), fused=True),
    )
    with md.record() as run:
        scaler.scale(model(x).square().mean()).backward()
        scaler.step(plain)
    assert run.notes == [] and ops_of(run)[-1] == "mul"
    assert_same(updates_of(run)[0].update.gradient, model.weight.grad)
    fused.step()
    with md.record() as run:
        fused.step()
    assert_same(
        updates_of(run)[0].update.state_after["exp_avg"], fused.state[model.weight]["exp_avg"]
    )


@pytest.mark.filterwarnings("error:.*global hooks")
def test_a_compiled_model_runs_eagerly_and_quietly(batch):
    model = torch.compile(mlp(), backend="eager")
    filters = list(warnings.filters)
    run = md.record(model, batch[0])
    assert ops_of(run) == ["linear", "tanh", "linear"] and run.notes == []
    assert warnings.filters == filters


def test_the_loss_need_not_be_the_first_result(batch):
    model = mlp()

    def scores_and_loss(x, y):
        return (scores := model(x)), F.cross_entropy(scores, y)

    run = md.record(scores_and_loss, *batch)
    scores, loss = scores_and_loss(*batch)
    loss.backward()
    assert_gradients(run, model.parameters())
    assert md.why(scores_and_loss, *batch, at=(0, 1)).value == scores[0, 1].item()


def test_a_box_that_takes_no_float64_leaves_a_gradient_unchecked():
    class OnlyFloat32(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x @ torch.eye(2))
        backward = staticmethod(lambda ctx, grad: grad)

    w = torch.ones(2, requires_grad=True)
    answer = md.why(lambda w: OnlyFloat32.apply(w).sum(), w, of=w, at=0, grad=True)
    assert (answer.value, answer.check.verdict) == (1, "no float64")


def with_no_grad(w):
    with torch.no_grad():
        w -= 0.1 * w.grad
    w.grad.zero_()


def through_data(w):
    w.data -= 0.1 * w.grad.data
    w.grad = None


def by_new_data(w):
    w.data = w.data - 0.1 * w.grad
    w.grad.data.zero_()


@pytest.mark.parametrize("update", [with_no_grad, through_data, by_new_data])
@pytest.mark.parametrize("size", [3, 20_000])
def test_an_update_by_hand(update, size):
    w = torch.ones(size, requires_grad=True)
    with md.record() as run:
        for _ in range(2):
            (w * w).sum().backward()
            update(w)
    assert run.notes == [] and ops_of(run) == ["mul", "sum"] * 2
    assert [event.kind for event in run.events] == ["backward", "step", "zero_grad"] * 2
    assert [s.update.after[0].item() for s in updates_of(run)] == pytest.approx([0.8, 0.64])
    assert "0.1 × gradient" in Panel(run).wording.of(updates_of(run)[0]).formula


def test_clipping_accumulating_and_a_closure(batch):
    model, (x, y) = mlp(), batch
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with md.record() as run:
        for rows in (slice(2), slice(2, None)):
            F.cross_entropy(model(x[rows]), y[rows]).backward()
        total = model[0].weight.grad.clone()
        nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        optimizer.step()
    assert (run.notes, run.opaque) == ([], [])
    np.testing.assert_allclose(run.grad("0.weight").numpy(), total, atol=1e-6)
    assert_same(updates_of(run)[0].update.gradient, model[0].weight.grad)

    def closure():
        search.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        return loss

    search = torch.optim.LBFGS(model.parameters(), max_iter=3)
    with md.record() as run:
        search.step(closure)
    assert run.notes == [] and len(run.passes) == 3
    assert_gradients(run, model.parameters())
    assert_same(updates_of(run)[-1].update.after, model[2].bias)


def test_two_models_take_turns():
    forger, critic = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
    first, second = (torch.optim.Adam(m.parameters(), 0.1) for m in (critic, forger))
    with md.record() as run:
        fake = forger(torch.randn(4, 2))
        F.binary_cross_entropy(critic(fake.detach()), torch.zeros(4, 1)).backward()
        first.step()
        F.binary_cross_entropy(critic(fake), torch.ones(4, 1)).backward()
        second.step()
    assert run.notes == [] and run.warnings == []
    assert_gradients(run, [*forger.parameters(), *critic.parameters()])
    assert run.find("forger.weight") is run.find(forger.weight)


def test_a_function_is_looked_at_and_nothing_changes(batch):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, batch)

    def everything():
        memory = [x for state in optimizer.state.values() for x in state.values()]
        grads = [p.grad for p in model.parameters()]
        return [*model.state_dict().values(), *memory, *grads, torch.get_rng_state()]

    before = copy.deepcopy(everything())
    assert len(updates_of(md.record(train, model, optimizer, batch))) == 6
    assert md.record(lambda x, y: F.cross_entropy(model(x), y).backward(), *batch).passes
    assert md.record(model, batch[0].numpy()).value("3").shape == (5, 2)
    assert all(torch.equal(old, new) for old, new in zip(before, everything(), strict=True))


def test_the_mistake_warnings(batch):
    model, (x, y) = mlp(), batch
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    prediction, target = torch.randn(5, 1), torch.randn(5)
    mistakes = {
        r"prediction is \(5, 1\) and target is \(5,\)": lambda: prediction - target,
        "softmax": lambda: F.cross_entropy(model(x).softmax(1), y),
        "zero_grad": lambda: [train(model, optimizer, batch, clear=False) for _ in range(2)],
    }
    for words, mistake in mistakes.items():
        with pytest.warns(md.MistakeWarning, match=words) as caught, md.record() as run:
            mistake()
        assert caught[0].filename == __file__ and run.warnings and not run.notes


def test_the_views_take_pytorchs_modules(batch):
    model, (x, y) = mlp(), batch

    def loss_of(x, y):
        scores = model(x)
        return F.cross_entropy(torch.lgamma(scores.exp()), y)

    stepper = md.step(loss_of, x, y)
    assert {step.phase for step in stepper.steps} == {"forward", "backward"}
    panel = Panel(md.record(loss_of, x, y))
    assert any("Computed by PyTorch" in panel.body(step) for step in panel.run.steps)
    assert "torch.lgamma" in repr(md.draw(loss_of, x, y))
    answer = md.why(loss_of, x, y, of=model[0].weight, at=(0, 1), grad=True)
    loss_of(x, y).backward()
    assert answer.value == pytest.approx(model[0].weight.grad[0, 1].item(), rel=1e-4)
    optimizer = torch.optim.Adam(model.parameters())
    with md.record() as run:
        train(model, optimizer, batch)
    viz = md.viz
    plots = viz.gradient_flow(run), viz.gradient_flow(model), viz.gradient_flow(loss_of, x, y)
    plots += viz.update_ratios(run), viz.update_ratios(model, optimizer)
    assert all(len(ax.get_xticklabels()) == 2 for ax in plots)
    assert viz.histograms(model, x) is not None


def test_the_monitor_takes_a_loss_of_pytorchs():
    loss = torch.tensor([1.0, 2.0], requires_grad=True).mean()
    with md.viz.monitor() as watch:
        watch.log(loss=loss, rough=loss.bfloat16())
    assert watch.history == {"loss": [1.5], "rough": [1.5]}


def test_explain_names_the_line_of_a_nan_and_a_weight_left_out(batch):
    model, (x, y) = mlp(), batch
    optimizer = torch.optim.SGD(model[0].parameters(), 0.1)
    with md.record() as run:
        train(model, optimizer, batch)
    assert "linear2.weight" in repr(md.explain(run, model, optimizer)).replace(" 2.", " linear2.")
    with md.record() as run:
        logs = model(x).log()
        F.nll_loss(logs, y).backward()
    assert "logs = model(x).log()" in repr(md.explain(run))


def test_explain_takes_a_function_or_a_module(batch):
    model, (x, y) = nn.Sequential(nn.Linear(3, 8), nn.Linear(8, 2)), batch
    found = md.explain(lambda x, y: F.cross_entropy(model(x), y), x, y=y)
    assert [finding.kind for finding in found.findings] == ["no activation"]
    assert "No mistake" in repr(md.explain(mlp(), x))
    with pytest.raises(md.ArgumentError, match="only a model and an optimizer"):
        md.explain(md.record(model, x), optimiser=None)


def test_half_precisions_rounding_is_not_taken_for_a_leak(batch):
    model, (x, y) = mlp().bfloat16(), batch
    said = repr(md.explain(lambda: F.cross_entropy(model(x.bfloat16()), y)))
    assert "mixes" not in said and re.search("Not checked: leaks.*half precision", said)


def test_rounding_that_batch_norms_blow_up_is_not_taken_for_a_leak():
    torch.manual_seed(0)
    blocks = [(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(6)]
    layers = [layer for block in blocks for layer in block]
    model, x = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 2)), torch.randn(2, 8, 1, 1)
    found = md.explain(lambda: F.cross_entropy(model(x), torch.tensor([0, 1])))
    assert "examples leak" not in [finding.kind for finding in found.findings]


def test_memory_that_was_never_filled_gives_no_warning():
    x = torch.full((80, 80), 0x7FA00000, dtype=torch.int32).view(torch.float32)  # NaNs that signal
    with warnings.catch_warnings(action="error"):
        run = md.record(lambda x: x.clone(), x)
        assert "NaN" in Panel(run).body(run.steps[0])
    assert not run.notes and not run.opaque


def test_compare_finds_where_a_port_parts(batch):
    theirs, ours = mlp(), mlp(md.nn)
    ours.load_state_dict({name: md.tensor(x.numpy()) for name, x in theirs.state_dict().items()})
    x = batch[0]
    assert not any(
        md.compare(theirs, ours, given) for given in (x, x.numpy(), md.tensor(x.numpy()))
    )
    ours[1] = md.nn.Sigmoid()
    assert "sigmoid" in repr(md.compare(md.record(theirs, x), md.record(ours, x.numpy())))


@pytest.mark.parametrize("view", [md.step, md.draw, md.why, md.explain])
def test_a_bare_loss_is_shown_the_with_block(view):
    with pytest.raises(md.ArgumentError, match=r"with md.record\(\) as run:"):
        view(torch.ones(2, requires_grad=True).sum())


def test_long_work_shows_progress(monkeypatch, capsys, batch):
    md.record(mlp(), batch[0])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("minidl.pytorch.progress.PATIENCE", 0)
    md.record(mlp(), batch[0])
    assert "Recording" in capsys.readouterr().err


def test_minidl_never_imports_torch():
    code = "import sys, minidl as md; md.record(md.exp, md.ones(2)); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
