"""The lessons' healthy models get no finding, when they start or while they learn."""

import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from tests.diagnose.explain.steps import classify, mlp, net


def deep_net(block):
    model = nn.Sequential(nn.Linear(64, 64), *[block() for _ in range(18)], nn.Linear(64, 10))
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return model


def normed_block():
    return nn.Sequential(nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 64))


MODELS = {
    "two layers": lambda: mlp(md, 64, 64, 10),
    "Kaiming": lambda: deep_net(lambda: nn.Sequential(nn.ReLU(), nn.Linear(64, 64))),
    "layer norm": lambda: deep_net(normed_block),
    "residuals": lambda: deep_net(lambda: net(md, lambda m, x: x + m.f(x), f=normed_block())),
}


def digit_batches():
    digits = md.datasets.digits()
    pixels = digits.images.reshape(-1, 64)
    images = (pixels - pixels.mean()) / pixels.std()
    while True:
        batch = md.randint(0, len(images), (64,))
        yield images[batch], digits.labels[batch]


@pytest.mark.parametrize("name", MODELS)
def test_the_first_step_is_healthy(name):
    md.manual_seed(0)
    report = md.explain(classify(md, MODELS[name](), *next(digit_batches()), lr=0.02))
    assert not report, report


def test_one_overshoot_of_a_net_that_is_learning_is_only_a_note():
    md.manual_seed(0)
    model = MODELS["layer norm"]()
    optimizer = md.optim.SGD(model.parameters(), lr=0.02)
    for _, (x, y) in zip(range(200), digit_batches(), strict=False):
        run = classify(md, model, x, y, optimizer=optimizer)
        before, after = run.value("loss").item(), F.cross_entropy(model(x), y).item()
        if before < 2 and 1.15 * before < after < 2 * before:
            break
    report = md.explain(run)
    assert not report and "raises the loss on its own batch" in report.notes[0], report
    assert md.explain(classify(md, model, x, y, lr=1.0)).findings[0].kind == "rate too high"
