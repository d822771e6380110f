import re

import nbformat
import numpy as np
import pytest

import minidl as md
from minidl.course import source
from minidl.course.gpt import GPT, Attention, Block, generate
from minidl.course.handout import notebooks


def stirred(model):
    """With no parameter left at 0 or 1, a mix-up between any two shows."""
    for parameter in model.parameters():
        parameter.data += 0.1 * md.randn_like(parameter)
    return model


@pytest.fixture
def model():
    return stirred(GPT(vocabulary=71, context=32, width=64, heads=4, depth=2))


def test_the_lessons_recipe_for_pytorch_gives_the_same_scores(torch, model, tmp_path, monkeypatch):
    (path,) = (path for path in notebooks() if path.stem == "13_transformer")
    ending = nbformat.read(path, as_version=4).cells[-2].source
    imports, loading = re.findall(r"```python\n(.*?)```", ending, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    md.save(model.state_dict(), "constitution.safetensors")

    theirs = {}
    exec("\n".join([imports, source(Attention, Block, GPT).text, loading]), theirs)

    ids = md.randint(0, 71, (3, 32))
    scores = theirs["model"](torch.tensor(ids.tolist()))
    assert isinstance(scores, torch.Tensor)
    np.testing.assert_allclose(model(ids).detach(), scores.detach().numpy(), atol=1e-4)


def test_no_place_sees_a_later_one(model):
    ids = md.randint(0, 71, (2, 9))
    for time in range(1, 9):
        assert md.allclose(model(ids[:, :time]), model(ids)[:, :time], atol=1e-4)


def test_generating_past_the_context_reads_the_latest_tokens(model):
    prompt = md.randint(0, 71, (31,)).tolist()
    written = generate(model, prompt, 4, temperature=0)
    assert written[:31] == prompt and len(written) == 35
    assert written[-1] == model(md.tensor([written[-33:-1]]))[0, -1].argmax()


def test_tokens_are_drawn_by_their_chances_at_the_temperature():
    model = stirred(GPT(vocabulary=3, context=1, width=8, heads=1, depth=0))
    drawn = [generate(model, [0], 1, temperature=0.5)[-1] for _ in range(1000)]
    chances = (2 * model(md.tensor([[0]]))[0, 0]).softmax(0).detach()
    np.testing.assert_allclose(np.bincount(drawn, minlength=3) / 1000, chances, atol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(md.zeros(1, 33).long()), "1 to 32 tokens"),
        (lambda model: model(md.tensor([1, 2])), "must be .batch"),
        (lambda model: generate(model, [], 1), "1 to 32 tokens"),
        (lambda model: generate(model, [1], 1, temperature=-1), "temperature"),
        (lambda model: Attention(width=10, heads=4), "shared equally"),
    ],
)
def test_bad_arguments_are_refused(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
