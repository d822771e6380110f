"""What a report says besides its findings, and how far a loss alone gets."""

import pickle

import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn, optim
from minidl.course.gpt import GPT
from minidl.course.llama import Llama
from tests.diagnose.explain.healthy import HEALTHY
from tests.diagnose.explain.steps import batch, classify, mlp, net, next_token


def kinds(report):
    return [finding.kind for finding in report.findings]


def test_a_clean_report_lists_what_was_checked_and_why_the_rest_was_not():
    model, (x, y) = mlp(md, 6, 8, 4), batch(md, 12, 6)
    of_loss, of_run = (
        md.explain(F.cross_entropy(model(x), y)),
        md.explain(classify(md, model, x, y)),
    )
    assert "md.record" in of_loss.unchecked["the loop's order"]
    assert list(of_run.unchecked) == ["seeing the answer"]
    assert "Checked: NaN and inf, warnings, the loop's order" in repr(of_run)
    assert "Not checked: seeing the answer; that is for a model" in repr(of_run)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("contrastive", "contrastive loss"),
        ("lora", "LoRA"),
        ("masked_language_model", "masked language model"),
        ("layer_scale_and_a_skipped_layer", "LayerScale"),
        ("layer_scale_and_a_skipped_layer", "dynamic net"),
        ("vae_evaluated", "samples"),
        ("warm_up", "warm-up"),
    ],
)
def test_what_may_be_meant_is_a_note(name, words):
    assert any(words in note for note in md.explain(HEALTHY[name](md)).notes)


def test_a_runs_notes_are_printed():
    w = md.ones(3, requires_grad=True)
    earlier = w * 2
    with md.record() as run:
        earlier.sum().backward()
    assert f"Note: {run.notes[0]}" in repr(md.explain(run))


def test_a_replay_has_the_warnings_of_its_own_ops_and_no_others():
    model, (x, y) = mlp(md, 6, 8, 4), batch(md, 12, 6)

    def loss_of(last):
        return F.cross_entropy(last(model(x)), y)

    with pytest.warns(md.MistakeWarning):
        twice = loss_of(nn.Softmax(1))
    assert not md.explain(loss_of(nn.Identity()))
    assert kinds(md.explain(twice)) == ["warning"]


def test_a_replay_has_the_warning_of_the_update_that_followed_it():
    w = md.ones(3, requires_grad=True)
    optimizer = optim.SGD([w], lr=0.1)
    with pytest.warns(md.MistakeWarning):
        for _ in range(2):
            (loss := (w * w).sum()).backward()
            optimizer.step()
    assert "zero_grad" in str(md.explain(loss).findings[0])


def test_a_loss_alone_shows_a_plain_list_and_a_new_tensor():
    x, y = batch(md, 12, 6)
    parts = {"layers": [nn.Linear(6, 8)], "head": nn.Linear(8, 4)}
    loss = F.cross_entropy(net(md, lambda m, x: m.head(m.layers[0](x).relu()), **parts)(x), y)
    assert kinds(md.explain(loss)) == ["missing from the optimizer"]
    wrapped = md.tensor(loss.item(), requires_grad=True)
    (finding,) = md.explain(wrapped).findings
    assert "new tensor" in finding.what and "wrapped = " in finding.location.text


@pytest.mark.parametrize(
    ("lr", "found"), [(1e-7, ["rate too low"]), (1e-3, []), (3, ["rate too high"])]
)
def test_a_copy_of_the_optimizer_tries_a_step_and_nothing_changes(lr, found):
    model, (x, y) = mlp(md, 6, 8, 4), batch(md, 12, 6)
    optimizer, before = optim.Adam(model.parameters(), lr=lr), model[0].weight.tolist()
    optim.lr_scheduler.StepLR(optimizer, 10)
    assert kinds(md.explain(F.cross_entropy(model(x), y), model, optimizer)) == found
    assert model[0].weight.tolist() == before
    assert model[0].weight.grad is None and not optimizer.state


def test_a_replay_says_that_a_nan_came_from_before_what_it_can_see():
    x = md.tensor([[1.0, -1.0]]).log()
    (finding,) = md.explain(nn.Linear(2, 1)(x).sum()).findings
    assert "before what a replay can see" in finding.advice
    assert "input" not in str(finding) and finding.location is None


def test_a_label_says_which_axis_is_the_batch():
    rnn, x = nn.GRU(3, 2), md.randn(6, 5, 3)
    report = md.explain(rnn(x)[0].square().mean())
    assert not report and "batch_first" in report.notes[0]
    x = md.label(x, "batch", "time", "feature")
    assert kinds(md.explain(rnn(x)[0].square().mean())) == ["examples leak"]


@pytest.mark.parametrize("make", [lambda: GPT(20, 8, 16, 2, 2), lambda: Llama(20, 16, 2, 2)])
def test_the_courses_language_models_are_healthy(make):
    text = md.randint(20, (4, 9))
    assert not md.explain(next_token(md, make(), text[:, :-1], text[:, 1:]))


def test_a_finding_is_still_five_fields_and_opens_the_stepper_at_its_op():
    model, (x, y) = mlp(md, 6, 8, 4, last=[nn.ReLU()]), batch(md, 12, 6)
    (finding,) = md.explain(classify(md, model, x, y)).findings
    kind, _, _, cell, _ = finding
    assert (kind, cell) == ("wrong input to the loss", None)
    assert pickle.loads(pickle.dumps(finding))[:3] == finding[:3]
    stepper = finding.step()
    assert stepper.steps[stepper.index].node is finding.node
    assert finding.node.op.name == "relu"


@pytest.mark.parametrize("target", [3.0, "loss", md.ones(3), nn.Linear(1, 1)])
def test_what_is_no_run_and_no_loss_is_refused(target):
    with pytest.raises(md.ArgumentError):
        md.explain(target)


def test_a_loss_whose_batch_is_gone_says_what_it_could_not_check():
    model = mlp(md, 64, 8, 4, last=[nn.Softmax(1)])
    with pytest.warns(md.MistakeWarning):
        losses = [F.cross_entropy(model(md.randn(64, 64)), md.randint(4, (64,))) for _ in range(2)]
    for loss in losses:
        loss.backward()
    report = md.explain(losses[0], optimizer=optim.SGD(model[0].parameters()))
    assert kinds(report) == ["warning", "missing from the optimizer"]
    assert report.unchecked["leaks between examples"] == "there are no numbers"
    assert "Shapes only" in report._repr_html_()
