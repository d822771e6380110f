"""Links, loss curves, the outline and `at=`: what the stepper answers besides its steps."""

import re

import numpy as np
import pytest

import minidl as md
from minidl import nn
from minidl.viz.stepper.tour import answer
from tests.viz import models
from tests.viz.training_steps import gan_step, gpt_step

LINK = re.compile(r'data-follow="(.*?)"')


def number_at(panel, token):
    node, cell, is_gradient, use = panel.targets.read(token)
    run = panel.run
    return (use.piece if use else (run.grads if is_gradient else run.values)[node])[cell].item()


@pytest.mark.parametrize(
    "program", [models.two_inputs, models.cnn, lambda: [gpt_step()], lambda: [gan_step()]]
)
def test_a_link_leads_to_a_why_about_the_same_number(program):
    tour, followed = md.step(*program())._tour, 0
    for index in range(0, len(tour.steps), 1 + len(tour.steps) // 40):
        frame = tour.frame(index)
        for token in LINK.findall(frame["body"])[:2]:
            found = answer(tour, f"follow||{frame['pass']}|{token}")
            body = answer(tour, f"pick||{found['step']}|{found['pick']}")
            reached = re.search(r'data-cell="(.*?)"', body)[1]
            there = tour._panels[tour.frame(found["step"])["pass"]]
            assert number_at(there, reached) == number_at(tour._panels[frame["pass"]], token)
            assert found["step"] <= index
            followed += 1
    assert followed > 10


def test_a_link_to_a_gradient_that_a_hook_changed_leads_to_the_hook():
    w = md.ones(2, requires_grad=True)
    with md.record() as run:
        h = w * 3
        h.register_hook(lambda grad: grad * 10)
        h.sum().backward()
    tour = md.step(run)._tour
    found = tour.follow(0, f"g:{run.nodes.index(run.find('h'))}:1")
    assert run.steps[found["step"]].change
    assert "h.grad[1] = 10?" in tour.pick(found["step"], found["pick"])


def curve_of(stepper, name, cell):
    tour = stepper._tour
    node = tour.run.nodes.index(tour.run.find(name))
    return answer(tour, f"curve||0|g:{node}:{cell}")


def test_each_point_of_a_curve_is_the_real_loss():
    w = md.tensor([0.5, 2.0], requires_grad=True)
    curve = curve_of(md.step(lambda w: (w**3).sum(), w), "w", 1)
    values, losses = (np.array([float(p[k]) for p in curve["points"]]) for k in ("value", "loss"))
    np.testing.assert_allclose(losses, values**3 + 0.125, rtol=3e-3)
    assert values[len(values) // 2] == 2
    # On the screen, the tangent runs as the curve does at the dot.
    line, tangent = (
        np.array(re.findall(r"([\d.]+),(-?[\d.]+)", path), float)
        for path in re.findall(r' d="(.*?)"', curve["html"])[1:]
    )
    np.testing.assert_allclose(tangent[11:14], line[11:14], atol=0.5)


def test_a_curve_stays_where_the_loss_is_a_number():
    curve = curve_of(
        md.step(lambda p: -p.log().sum(), md.tensor([0.01], requires_grad=True)), "p", 0
    )
    assert all(point["y"] is not None for point in curve["points"])
    assert (
        curve_of(md.step(lambda p: p.log().sum(), md.zeros(1, requires_grad=True)), "p", 0) is None
    )


def test_the_outline_has_each_layer_and_the_size_of_its_gradient():
    run = gpt_step()
    tour = md.step(run)._tour
    layers, sizes = tour.overview()["layers"], tour.survey()["sizes"]
    outermost = [layer["name"] for layer in layers if layer["parent"] is None]
    assert outermost == ["tokens", "places", "blocks.0", "blocks.1", "norm"]
    row = [layer["path"] for layer in layers].index("blocks.1.attention.mix")
    grads = [run.grad(f"blocks.1.attention.mix.{name}").flatten() for name in ("weight", "bias")]
    assert sizes[row] == pytest.approx(md.concat(grads).square().mean().sqrt().item(), rel=1e-4)
    assert [tour.frame(step)["layer"] for step in layers[row]["steps"].values()] == [row] * 3


def test_a_gradient_that_is_tiny_or_not_a_number_keeps_its_size():
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 1))
    for factor, size in [(1e-30, pytest.approx(1e-30, rel=1e-4, abs=0)), (np.nan, "NaN")]:
        with md.no_grad():
            for parameter in model.parameters():
                parameter.fill_(0.5)
        stepper = md.step(lambda x, factor=factor: model(x).sum() * factor, md.ones(1, 1))
        assert stepper._tour.survey()["sizes"][1:] == [None, size]


def test_every_step_of_a_gpt_has_a_place_in_the_picture():
    tour = md.step(gpt_step())._tour
    trails = [tour._trail(tour._op_of(step)) for step in tour.steps]
    names = {tuple(level["name"] for level in trail) for trail in trails}
    assert {("blocks.1", "attention"), ("blocks.1", "attention", "mix")} <= names


def test_each_stretch_of_a_gan_is_counted_by_itself():
    stepper = md.step(gan_step())
    stretches = stepper._tour.overview()["stretches"]
    assert [phase for phase, _ in stretches] == ["forward", "backward", "update"] * 2
    second = sum(count for _, count in stretches[:3])
    assert stepper._tour.title(second).startswith(f"Forward 1 of {stretches[3][1]}: ")


def test_it_opens_at_a_name_a_node_a_step_or_a_number():
    run = gpt_step()
    node = run.find("loss")
    index = next(i for i, step in enumerate(run.steps) if step.node is node)
    assert [md.step(run, at=at).index for at in ("loss", node, run.steps[index], index)] == [
        index
    ] * 4
    with pytest.raises(md.ArgumentError, match="Did you mean 'loss'"):
        md.step(run, at="los")
    assert len(md.step(lambda x, *, by: x * by, md.ones(2), by=3).steps) == 1
