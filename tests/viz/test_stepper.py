import base64
import gzip
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import minidl as md
from minidl import nn
from minidl.graph.recording import record
from minidl.viz.drawing.painter import STAGE_HEIGHT
from minidl.viz.stepper import page, table
from minidl.viz.stepper.kernel import can_step_into
from minidl.viz.stepper.tour import Tour, answer
from tests.cases import all_cases
from tests.viz import models
from tests.viz.reading import AWKWARD_NAMES, Page, svg_of


def ask(stepper, kind, number=0, tour=""):
    return answer(stepper._tour, f"{kind}|{tour}|{number}|")


def titles(stepper, tour=""):
    count = ask(stepper, "overview", tour=tour)["count"]
    return [ask(stepper, "frame", index, tour)["title"] for index in range(count)]


def saved_answers(stepper, path):
    stepper.save(path)
    packed = re.search(r'type="text/plain">(.*?)<', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def test_one_step_an_op_then_the_seed_then_one_a_handoff():
    stepper = md.step(*models.two_inputs())
    assert [step.phase for step in stepper.steps] == ["forward"] * 6 + ["backward"] * 11
    shown = titles(stepper)
    counts = [shown[index].partition(":")[0] for index in (0, 6, 14)]
    assert counts == ["Forward 1 of 6", "Backward 1 of 11", "Backward 9 of 11"]
    assert shown[14].endswith(stepper.steps[14].title.removeprefix("Backward"))


@pytest.mark.parametrize("model", [models.mlp, models.cnn, models.lstm, models.rnn])
def test_a_model_opens_to_no_more_than_the_height_of_the_stage(model):
    graph = ElementTree.fromstring(ask(md.step(*model()), "picture")["graph"])
    assert int(graph.get("height")) <= STAGE_HEIGHT


def test_the_index_is_checked():
    stepper = md.step(*models.two_inputs())
    stepper.index = np.int64(-1)
    assert stepper.index == 16 and "> Backward 11 of 11: " in repr(stepper)
    with pytest.raises(IndexError, match="has 17"):
        stepper.index = 17
    with pytest.raises(md.ArgumentError, match="whole number"):
        stepper.index = 1.5
    assert stepper.index == 16


def test_a_graph_steps_through_shapes_and_so_does_its_gradient_program():
    x = md.Input(("batch", 3), name="x")
    graph = md.Graph(x, (x @ nn.Parameter(md.ones(3, 2)).named("W")).tanh().sum())
    assert titles(md.step(graph))[0].startswith("Shapes 1 of 3: ")
    assert "(batch, 2)" in Page(ask(md.step(graph), "frame")["body"])["shapes"]
    assert any("W@GRAD" in title for title in titles(md.step(graph.gradient())))


def test_a_compiled_function_steps_into_its_fused_ops():
    compiled = md.compile(lambda x: ((x * 2).tanh() + 1).exp().sum())
    stepper = md.step(compiled, md.ones(3, requires_grad=True))
    assert stepper.steps[-1].phase == "backward"
    seen, paths = [], [""]
    for path in paths:
        for index, title in enumerate(titles(stepper, path)):
            seen.append(title)
            if title.startswith("Forward") and ask(stepper, "frame", index, path)["kernel"]:
                paths.append(f"{path}/{index}")
    assert any("tanh" in title for title in seen)


def test_every_definition_gives_the_numbers_of_its_kernel():
    entered = set()
    for case in all_cases():
        tour = Tour(record(lambda *xs, case=case: _scalar(case(*xs)), *case.tensors()))
        for index, step in enumerate(tour.steps):
            if not can_step_into(step) or (step.node.op, step.phase) in entered:
                continue
            entered.add((step.node.op, step.phase))
            inner = tour.kernel(index)
            assert inner.frame(0)["title"] and inner.picture(0)["graph"]
            by_name = {name.text: node for node, name in inner.run.names.items()}
            if step.handoff is None:
                got, wanted = (
                    inner.run.values[inner.run.outputs[0]],
                    tour.run.values[step.node],
                )
            elif step.node.inputs.count(source := step.node.inputs[step.handoff.position]) == 1:
                got, wanted = (
                    inner.run.grads[by_name[tour.run.names[source].text]],
                    step.handoff.piece,
                )
            np.testing.assert_allclose(got.numpy(), wanted.numpy(), 1e-5, 1e-7, err_msg=case.name)
    assert (md.registry["conv2d"], "backward") in entered


def _scalar(y):
    return (y.abs() ** 2).sum()


def test_into_a_loop_means_into_the_turn_that_is_running():
    stepper = md.step(*models.rnn(50))
    trails = [ask(stepper, "frame", index)["trail"] for index in (0, 5, 5 * 36 + 2)]
    assert [[level["name"] for level in trail] for trail in trails] == [
        ["turn 1 of 50"],
        ["turn 2 of 50"],
        ["turn 37 of 50"],
    ]


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (lambda x: (x - 1).log().sum(), {"step": 1, "name": "First NaN"}),
        (lambda x: (x.sqrt() * 0).sum(), {"step": 6, "name": "First NaN"}),
        (lambda x: (x + 100).exp().sum(), {"step": 1, "name": "First inf"}),
        (lambda x: x.masked_fill(x > 0, -np.inf).softmax(0).sum(), None),
    ],
)
def test_the_first_nan_is_found_in_either_pass(fn, expected):
    stepper = md.step(fn, md.tensor([0.0, 2.0], requires_grad=True))
    assert ask(stepper, "survey")["trouble"] == expected


def test_viewing_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MOST_KERNEL_STEPS", 10)
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(0.5))
    x, calls = md.randn(3, 2), []
    loss = model(x).square().sum()
    loss.backward()
    model[0].weight.register_hook(calls.append)

    def everything():
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters())]
        return [tensor.tolist() for tensor in tensors], x.grad, model.training

    before = everything()
    md.manual_seed(1)
    next_random = md.rand(3).tolist()
    md.manual_seed(1)
    for program in ([loss], [lambda x: model(x).square().sum(), x]):
        assert md.draw(*program).svg
        md.step(*program).save(tmp_path / "page.html", seconds=0.5)  # steps, kernels and clicks
    assert everything() == before and not calls
    assert md.rand(3).tolist() == next_random


def test_a_saved_page_holds_what_the_kernel_would_answer(tmp_path):
    stepper = md.step(lambda x: x.softmax(0)[0], md.tensor([1.0, 2.0], requires_grad=True))
    answers = saved_answers(stepper, tmp_path / "page.html")
    assert {key.split("|")[0] for key in answers} >= {
        "overview",
        "frame",
        "picture",
        "pick",
        "question",
    }
    assert "frame|/0|0|" in answers  # inside softmax
    for key, value in answers.items():
        assert value == json.loads(json.dumps(answer(stepper._tour, key))), key


def test_a_page_that_cannot_be_written_leaves_the_old_file(tmp_path, monkeypatch):
    stepper, path = md.step(*models.two_inputs()), tmp_path / "page.html"
    path.write_text("old")
    monkeypatch.setattr(page, "MOST_STEPS", 10)
    with pytest.raises(md.ArgumentError, match="17 steps.*up to 10"):
        stepper.save(path)
    with pytest.raises(md.ArgumentError, match=".html"):
        stepper.save(tmp_path / "page.svg")
    assert path.read_text() == "old"


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_stay_text(name):
    stepper = md.step(md.ones(2, requires_grad=True).named(name).sum())
    assert titles(stepper)[-1].endswith(f"loss → {name}")
    for svg in (ask(stepper, "picture")["graph"], svg_of(stepper)):
        assert name in Page(svg).words and "script" not in Page(svg).tags


def test_a_tensor_with_no_history_says_how_to_get_one(tmp_path):
    stepper = md.step(md.ones(2) * 2)
    assert stepper.steps == [] and "md.step(fn, x)" in repr(stepper)
    assert (
        "no history" in saved_answers(stepper, tmp_path / "page.html")["overview||0|"]["notes"][0]
    )
