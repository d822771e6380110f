"""The third phase of the stepper: each weight's update, from the optimizer's own code."""

import numpy as np
import pytest

import minidl as md
from minidl import nn, optim
from minidl.viz.formulas.updates import all_in, arithmetic
from minidl.viz.panel import Panel
from tests.viz.reading import Page


class Signum(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.1})

    @md.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                trend = self.state[p].setdefault("trend", md.zeros_like(p))
                trend.mul_(0.5).add_(p.grad)
                p.data -= group["lr"] * trend.sign()


class ByHand:
    def __init__(self, params, how):
        self.params, self.how = list(params), how

    def zero_grad(self):
        for p in self.params:
            p.grad = None

    def step(self):
        with md.no_grad():
            for p in self.params:
                self.how(p)


def subtract(w):
    w -= 0.1 * w.grad


def replace(w):
    w.data = w.data - 0.1 * w.grad.data


def twice(w):
    w.mul_(0.5)
    w.sub_(w.grad / w.grad.norm())


def in_numpy(w):
    w.copy_(md.tensor(w.numpy() - 0.1 * w.grad.numpy()))


FORMULAS = {
    "Δweight = −0.1 × gradient": lambda ps: optim.SGD(ps, 0.1),
    "Δweight = −0.1 × velocity": lambda ps: optim.SGD(ps, 0.1, 0.9),
    "Δweight = −0.1 × (gradient + 0.01 × weight)": lambda ps: optim.SGD(ps, 0.1, weight_decay=0.01),
    "= −0.1 × mean gradient ÷ 0.19 ÷ (√(mean square ÷ 0.001999) + 1e-8)": lambda ps: optim.Adam(
        ps, 0.1
    ),
    "new weight = 0.999 × weight − 0.1 × mean gradient": lambda ps: optim.AdamW(ps, 0.1),
    "Δweight = −0.01 × gradient ÷ (√mean square + 1e-8)": optim.RMSprop,
    "÷ (√sum of squares + 1e-10)": optim.Adagrad,
    "old mean square step": optim.Adadelta,
    "Δweight = −0.1 × sign(trend)": Signum,
    "−0.1 × gradient": lambda ps: ByHand(ps, subtract),
    "0.1 × gradient": lambda ps: ByHand(ps, replace),
    "new weight = 0.5 × weight − gradient ÷ ": lambda ps: ByHand(ps, twice),
    "Δweight = new weight − weight": lambda ps: ByHand(ps, in_numpy),
}


def trained(make, clip=None, size=3):
    md.manual_seed(0)
    model, x = nn.Linear(size, size), md.randn(5, size)
    optimizer = make(model.parameters())
    for _ in range(2):
        before = model.weight.detach().clone()
        with md.record() as run:
            optimizer.zero_grad()
            loss = (model(x) - 1).square().mean()
            loss.backward()
            if clip:
                clip(model.parameters())
            optimizer.step()
    return run, model, before, (model(x) - 1).square().mean().item()


@pytest.mark.parametrize("formula", FORMULAS)
def test_every_optimizer_gets_its_formula_and_true_numbers(formula):
    run, model, before, loss_after = trained(FORMULAS[formula])
    assert [event.kind for event in run.events] == ["zero_grad", "backward", "step"]
    weight, _, outcome = steps = [step for step in run.steps if step.phase == "update"]
    assert run.steps[-3:] == steps  # an update's own ops are not shown as forward steps
    assert md.equal(weight.update.before, before) and md.equal(weight.update.after, model.weight)
    panel = Panel(run)
    assert formula in panel.wording.of(weight).formula
    if term := weight.update.term_at((1, 2)):
        assert term.value == model.weight[1, 2].item()
        for part in all_in(term):  # the arithmetic that is written gives the number
            if part.op and part.value is not None:
                assert np.isclose(arithmetic(part, None).at(9), part.value, rtol=1e-4)
    for step in steps:
        for token in Page(panel.body(step)).cells:
            assert "Why is" in Page(panel.body(step, token))["why"]
        assert panel.wording.of(step).latex and panel.question(step).html
    assert run.loss_after(outcome).item() == loss_after
    assert f"to {loss_after:.4g}" in Page(panel.body(outcome))["sentence"]


def test_a_large_weight_is_worked_through_one_cell_at_a_time():
    run, model, *_ = trained(optim.Adam, size=800)
    update = next(step.update for step in run.steps if step.update)
    assert update.term_at((7, 299)).value == model.weight[7, 299].item()
    scene = Panel(run).scene(run.steps[-3])
    assert "first 655 of 800 rows" in scene.sentence
    assert md.equal(scene.result.tensor, (update.after - update.before)[:655])


def scale_by_hand(parameters):
    for p in parameters:
        p.grad *= 0.01


@pytest.mark.parametrize(
    "clip",
    [
        lambda ps: nn.utils.clip_grad_norm_(ps, 0.01),
        lambda ps: nn.utils.clip_grad_value_(ps, 0.01),
        scale_by_hand,
    ],
)
def test_a_clipped_gradient_is_shown_before_and_after(clip):
    run, model, *_ = trained(lambda ps: optim.SGD(ps, 0.1), clip)
    step = run.steps[-3]
    found, used = Panel(run).scene(step).operands
    assert md.equal(found.tensor, run.grad(model.weight)) and found.tensor.abs().max() > 0.1
    assert md.equal(used.tensor, model.weight.grad) and "clipped" in used.caption
    assert [s.phase for s in run.steps].count("forward") == 4


def test_a_grid_is_captioned_grad_only_if_it_is_that():
    w = md.tensor([1.0, 2.0], requires_grad=True)
    w.grad = md.ones(2)
    with md.record() as run:
        h = w * 3
        h.register_hook(lambda g: -g)
        (loss := h.sum()).backward()
    for shown in (run, md.record(loss)):
        panel = Panel(shown)
        figures = [figure for step in shown.steps for figure in panel.scene(step).figures]
        grids = [figure.tensor.tolist() for figure in figures if figure.caption == "w.grad"]
        assert grids == ([w.grad.tolist()] if shown is run else [])
    assert "hook(∂loss/∂h)" in " ".join(Panel(run).wording.of(step).formula for step in run.steps)


def test_an_update_that_cannot_be_followed_still_shows_its_numbers():
    w = md.tensor([1.0, 2.0], requires_grad=True)
    z = md.tensor([1 + 2j], requires_grad=True)
    searching, adam = optim.LBFGS([w], max_iter=2), optim.Adam([z])

    def closure():
        searching.zero_grad()
        (loss := (w**4).sum()).backward()
        return loss

    with md.record() as run:
        searching.step(closure)
        z.abs().sum().backward()
        adam.step()
    updates = [step for step in run.steps if step.update]
    assert md.equal(updates[-2].update.after, w) and md.equal(updates[-1].update.after, z)
    for step in updates:
        assert "new weight − weight" in Page(Panel(run.during(step.within)).body(step))["formula"]


def test_the_layer_plots_take_a_run_and_print_its_notes():
    run, model, before, _ = trained(lambda ps: optim.SGD(ps, 0.1))
    grads = np.concatenate([p.grad.numpy().ravel() for p in model.parameters()])
    size = np.sqrt(np.mean(grads**2))
    weights = np.concatenate([before.numpy().ravel(), run.value(model.bias).numpy()])
    assert np.isclose(md.viz.gradient_flow(run).lines[0].get_ydata()[0], size)
    moved = md.viz.update_ratios(run).lines[1].get_ydata()[0]
    assert np.isclose(moved, 0.1 * size / np.sqrt(np.mean(weights**2)), rtol=1e-4)
    loss = model(md.ones(2, 3)).tanh().sum()
    with md.no_grad():
        model.bias += 1
    for plot in (md.viz.histograms, md.viz.gradient_flow):
        assert "changed after" in plot(loss).figure.get_supxlabel()
    assert md.viz.histograms(run).figure.get_supxlabel() == ""
