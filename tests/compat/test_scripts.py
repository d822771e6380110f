"""PyTorch programs in the usual style run with only their imports changed.

Each in scripts/ leaves a trained `model`, its `score` from 0 to 1, and `loss_of(example)`.
"""

import functools
import re
from pathlib import Path

import pytest

import minidl as md

SCRIPTS = Path(__file__).with_name("scripts")
NAMES = sorted(path.stem for path in SCRIPTS.glob("*.py"))


@functools.cache
def run(name, library):
    code = (SCRIPTS / f"{name}.py").read_text(encoding="utf-8")
    code = re.sub(r"^import torch$", f"import {library} as torch", code, flags=re.MULTILINE)
    code = re.sub(r"^(import|from) torch\b", rf"\1 {library}", code, flags=re.MULTILINE)
    names = {"__name__": name}
    exec(compile(code, f"{name}.py", "exec"), names)
    return names


@pytest.mark.filterwarnings("error::minidl.MistakeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_it_learns(name):
    script = run(name, "minidl")
    assert isinstance(script["model"], md.nn.Module) and script["score"] >= 0.9


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", NAMES)
def test_with_equal_weights_the_loss_and_gradients_are_pytorchs(torch, name):
    ours, theirs = run(name, "minidl"), run(name, "torch")
    weights = ours["model"].state_dict()
    theirs["model"].load_state_dict({key: torch.tensor(x.numpy()) for key, x in weights.items()})

    def outcome(script):
        script["model"].zero_grad()
        loss = script["loss_of"](script["example"])
        loss.backward()
        return loss.item(), {key: p.grad.numpy() for key, p in script["model"].named_parameters()}

    md.testing.assert_close(outcome(ours), outcome(theirs), rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("name", ["llama", "seq2seq"])
def test_the_model_can_be_stepped_traced_and_compiled(name):
    script = run(name, "minidl")
    model, tokens = script["model"], md.tensor(script["example"])
    inputs = [tokens] * (1 if name == "llama" else 2)
    graph = md.trace(model, *[md.Input(("batch", tokens.shape[1]), md.int64) for _ in inputs])

    def outcome(fn):
        out = fn(*inputs)
        return out, md.autograd.grad(out.sin().mean(), list(model.parameters()))

    for fn in (graph, md.compile(model)):
        md.testing.assert_close(outcome(fn), outcome(model), rtol=1e-3, atol=1e-4)
    assert len(md.step(script["loss_of"](tokens)).steps) > 1


@pytest.fixture(autouse=True)
def default_device_put_back(torch):
    """A script that names one leaves a mode on PyTorch's stack, for every later test."""
    yield
    torch.set_default_device(None)
