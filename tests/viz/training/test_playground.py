import re
from xml.etree import ElementTree

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.core.features.random import default_generator
from minidl.viz.training import boundary, points

X = np.random.default_rng(0).normal(size=(80, 2))
Y = X[:, 0] > 0


@pytest.mark.parametrize("data", points.DATA_SETS)
def test_every_data_set_can_be_learned(data):
    play = md.viz.playground(data=data, depth=3, width=16, activation="relu")
    play.train(300)
    assert min(play._experiment.accuracies) > 0.9
    assert play.history["step"] == list(range(0, 301, 10))
    for name, (x, y) in zip(["train loss", "held-out loss"], play._experiment.data, strict=False):
        loss = F.cross_entropy(play.model(md.tensor(x).float()), md.tensor(y))
        assert play.history[name][-1] == pytest.approx(loss.item(), abs=1e-5)


def test_a_quarter_of_each_class_is_held_out():
    train, held_out, classes = points.split((X, ["cat"] * 60 + ["dog"] * 20), seed=0)
    assert classes == ["cat", "dog"] and np.bincount(held_out.y).tolist() == [15, 5]
    assert sorted([*train.x.tolist(), *held_out.x.tolist()]) == sorted(X.tolist())


def test_the_drawn_boundary_is_the_models():
    model = nn.Linear(2, 1)
    model.load_state_dict({"weight": md.tensor([[1.0, 2.0]]), "bias": md.tensor([-0.5])})
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    svg = md.viz.playground(model, (corners, [0, 1, 0, 1]))._picture.svg
    path = re.search(r'<image .*?<path d="(.*?)"', svg)[1]
    pixels = np.array(re.findall(r"([\d.]+),([\d.]+)", path), float)
    x, y = ((pixels / boundary.SIDE * 2 - 1) * [1.16, -1.16]).T  # with a margin of 8% a side
    assert len(x) > 100
    np.testing.assert_allclose(x + 2 * y, 0.5, atol=0.002)


def test_it_leaves_your_model_and_the_random_state_alone():
    model = nn.Sequential(
        nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1)
    ).double()

    def everything():
        weights = [t.tolist() for t in model.state_dict().values()]
        return weights, default_generator.get_state(), np.random.get_state()[1].tolist()

    before = everything()
    play = md.viz.playground(model, (md.tensor(X), 2 * Y - 1))
    play.train(30)
    first = play.history
    play.reset()
    play.stepper()
    play.train(30)
    md.viz.playground().train(3)
    assert play.history == first and first["train loss"][-1] < first["train loss"][0]
    assert everything() == before and model[0].weight.grad is None


def test_the_stepper_shows_the_very_step_that_comes_next():
    model = nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 2))
    play = md.viz.playground(model, optimizer="SGD", lr=0.5)
    play.train(3)
    recording = play.stepper()._tour.run
    node = next(n for n, name in recording.names.items() if name.text == "linear0.weight")
    expected = recording.values[node].detach().numpy() - 0.5 * recording.grads[node].numpy()
    play.train()
    np.testing.assert_allclose(play.model[0].weight.detach().numpy(), expected, rtol=1e-5)
    assert recording.outputs[0].location.text.strip() == "loss = F.cross_entropy(scores, labels)"


def test_a_new_rate_carries_on_and_a_new_network_starts_again():
    play = md.viz.playground()
    play.train(5)
    optimizer = play._experiment.optimizer
    play.set(lr=0.25)
    assert play._experiment.optimizer is optimizer and optimizer.param_groups[0]["lr"] == 0.25
    play.set(optimizer="momentum")
    assert play._experiment.optimizer.param_groups[0]["momentum"] == 0.9 and play.history[
        "step"
    ] == [0, 5]
    with pytest.raises(md.MinidlError):
        play.set(width=0)
    assert play.history["step"] == [0, 5]
    play.set(depth=1, width=5, activation="none")
    assert [p.shape for p in play.model.parameters()] == [(5, 2), (5,), (2, 5), (2,)]
    assert play.history["step"] == [0]


def test_a_run_that_diverges_says_so_and_class_names_are_text():
    data = (X, np.where(Y, "<b>&", "猫"))
    play = md.viz.playground(data=data, depth=4, activation="none", optimizer="SGD", lr=100)
    play.train(30)
    words = " ".join(ElementTree.fromstring(play._picture.svg).itertext())
    assert all(part in words for part in ["diverged", "first NaN", "class <b>&", "class 猫"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(data="moon"), "one of .'moons'"),
        (dict(data=X), "a pair"),
        (dict(data=(np.ones((80, 3)), Y)), r"\(80, 3\)"),
        (dict(data=(X, Y[:5])), "80 points need 80 labels"),
        (dict(data=(X, X[:, 0])), "80 different values"),
        (dict(data=(X, np.ones(80))), "1 different value"),
        (dict(data=(X * np.nan, Y)), "Point 0 holds NaN"),
        (dict(data=(X[:2], [0, 1])), "at least 2 points"),
        (dict(model=X), "must be an nn.Module"),
        (dict(model=nn.ReLU()), "cannot learn"),
        (dict(model=nn.Linear(2, 2), data="blobs"), "has 3 classes"),
        (dict(model=nn.Linear(2, 2), depth=3), "not your own model"),
        (dict(depth=9), "from 0 to 8"),
        (dict(lr=0), "above 0"),
        (dict(widht=3), "Did you mean 'width'"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(md.MinidlError, match=message):
        md.viz.playground(**arguments)


def test_a_mistake_in_the_model_is_on_the_board_before_any_training():
    play = md.viz.playground(nn.Sequential(nn.Linear(2, 1), nn.Sigmoid()))
    assert "sigmoid" in play._board.shown["notes"].lower()
    play._obey({"do": "train"})
    assert len(play._experiment.notes) == 1 and play._experiment.notes[0] in repr(play)
    with pytest.warns(md.MistakeWarning, match="(?i)sigmoid"):
        play.train()


@pytest.mark.parametrize("scaled", [X * 100, X + 2000, X / 1000])
def test_unscaled_points_are_pointed_out(scaled):
    assert "not scaled" in md.viz.playground(data=(scaled, Y))._board.shown["notes"]
    cured = (scaled - scaled.mean(0)) / scaled.std(0)
    assert md.viz.playground(data=(cured, Y))._board.shown["notes"] == ""


def test_a_new_run_closes_the_stepper_and_a_custom_rate_stays_on_the_menu():
    play = md.viz.playground(lr=0.025)
    play._obey({"do": "open"})
    play.set(lr=0.1)
    assert len(play.children) == 3 and 0.025 in play._board.shown["controls"][-1]["options"]
    play.set(data="xor")
    assert len(play.children) == 1


def test_a_long_class_name_does_not_widen_the_picture():
    short, long = (np.where(Y, name + "a", name + "b") for name in ("", "W" * 200))
    pictures = [md.viz.playground(data=(X, labels))._picture for labels in (short, long)]
    assert pictures[1].width == pictures[0].width
    assert "Wa<" in pictures[1].svg and "Wb<" in pictures[1].svg
