"""Whole models, from transformers and from torch.nn."""

import pytest

import minidl as md

torch = pytest.importorskip("torch")
pytest.importorskip("transformers", minversion="5")

from tests.pytorch.checks import assert_gradients, assert_same, ops_of  # noqa: E402
from tests.pytorch.models import MODELS, gpt2, words  # noqa: E402


def first_attention(run):
    return next(step.node for step in run.steps if step.node.op.name == "attention_weights")


def one_step(build, training, recording):
    torch.manual_seed(0)
    model, compute = build()
    optimizer = torch.optim.AdamW(model.train(training).parameters())
    with recording as run:
        optimizer.zero_grad()
        loss = compute()
        loss.backward()
        optimizer.step()
    return run, model, loss, torch.rand(3)


@pytest.mark.parametrize("training", [False, True], ids=["eval", "train"])
@pytest.mark.parametrize("build", MODELS)
def test_a_step_is_followed_and_left_as_it_was(build, training):
    run, model, loss, drawn = one_step(build, training, md.record())
    assert run.opaque == [] and run.notes == [] and run.warnings == []
    assert [event.kind for event in run.events] == ["zero_grad", "backward", "step"]
    assert [mode for call, mode in run.modes.items() if call.module is run.own(model)] == [training]
    assert_same(run.value(loss), loss)
    assert all(weight.grad is not None for weight in model.parameters())
    assert_gradients(run, model.parameters())
    moved = {step.node: step.update for step in run.steps if step.update}
    for weight in model.parameters():
        assert_same(moved[run.find(weight)].after, weight)

    _, alone, same_loss, same_draw = one_step(build, training, torch.enable_grad())
    assert torch.equal(loss, same_loss) and torch.equal(drawn, same_draw)
    assert all(map(torch.equal, model.state_dict().values(), alone.state_dict().values()))


def test_layers_lines_and_names_are_those_of_transformers():
    model, batch = gpt2()[0].eval(), words()
    run = md.record(model, **batch)
    result = model(**batch, output_hidden_states=True)
    assert_same(run.value("lm_head"), result.logits)
    assert_same(run.value("transformer.h.0"), result.hidden_states[1])
    assert_same(run.value("input_ids"), batch["input_ids"])
    assert run.find("lm_head.weight") is run.find("transformer.wte.weight")
    assert run.grad("transformer.h.1.mlp.c_fc.weight").shape == (16, 64)
    assert all(weight.grad is None for weight in model.parameters())

    weights = first_attention(run)
    assert run.paths[weights.layer.module] == "transformer.h.0.attn"
    assert "transformers" in weights.location.file
    assert "scaled_dot_product_attention" in weights.location.text
    assert run.value("inputs_embeds").shape == (2, 6, 16)
    assert ops_of(run).count("attention_weights") == 2


def test_words_reach_the_axes_of_an_attention_head():
    model, tokens = gpt2()[0].eval(), ["the", "cat", "sat"]
    ids = md.label(torch.tensor([[5, 6, 7]]), "batch", "time", time=tokens)
    with md.record() as run:
        model(ids, labels=ids).loss.backward()
    weights = first_attention(run)
    assert [axis.labels for axis in run.axes(weights)[2:]] == [tuple(tokens)] * 2


def test_twelve_blocks_fold():
    model, batch = gpt2(layers=12)[0].eval(), words()
    text = repr(md.draw(md.record(model, **batch)))
    assert "12" in text and len(text.splitlines()) < 60


def test_a_model_past_the_limit_is_told_which_part_to_record():
    model, batch = gpt2()[0].eval(), words()
    for limit in ({"most_bytes": 10_000}, {"most_ops": 50}):
        with pytest.warns(match=r"md.record\(model.transformer.h\[0\], "), md.record(**limit):
            loss = model(**batch).loss
            loss.backward()
        assert torch.equal(loss, model(**batch).loss)
