"""Learners' copies of the released lessons are never updated, so what they import must stay."""

import pickle
from pathlib import Path

import pytest

import minidl as md
from minidl import nn
from minidl.course import source
from minidl.course.listing import SHOWN

# Each line as a released lesson or page has it, and some text that the lesson then talks about.
RELEASED = [
    ("from minidl.core.node import Node", "source(Node.__init__)", "self.inputs"),
    ("from minidl.core.node import ancestors", "source(ancestors)", "stack"),
    (
        "from minidl.core.autodiff import walk",
        'source(walk).between("while newest_first", "earlier + piece")',
        "run_rules",
    ),
    ("from minidl.core.autodiff import _fetch", "source(_fetch)", "edited"),
    ("from minidl.ops.fit import sum_to", "source(sum_to)", "keepdim"),
    ("from minidl.ops.attention import attend", "source(attend)", "weights"),
    ("from minidl.ops.layer_norm import _standardised", "source(_standardised)", "eps"),
    ("from minidl.nn.init import _kaiming_std", "source(_kaiming_std)", "sqrt"),
    ("from minidl.nn.cells import Rule, tanh_step", "source(Rule.step, tanh_step)", "tanh"),
    ("from minidl.compiler.passes.dead_code import dead_code", "source(dead_code)", "graph"),
    ("from minidl.compiler import rewrite, runs", "source(rewrite, runs)", "def runs"),
    ("from minidl.course.gpt import GPT, Attention, Block, generate", "source(GPT)", "forward"),
    ("from minidl.course.pretrained import load_gpt2, their_name", "source(their_name)", "def"),
    ("from minidl.graph.recording import record", "source(record)", "def record"),
    ("", "source(md.optim.Adam._update)", "sqrt"),
    ("", "source(md.rules.broadcast_shapes, md.rules.same_size)", "def same_size"),
    ("", "source(md.dot.infer, md.rowwise_add.infer, md.concat.infer)", "Spec"),
    ("", 'source(md.registry["layer_norm"].plain, md.registry["conv2d"].kernel)', "bias"),
]


@pytest.mark.parametrize(("imports", "line", "text"), RELEASED, ids=[row[1] for row in RELEASED])
def test_a_released_lesson_still_finds_its_source(imports, line, text):
    namespace = {"md": md, "nn": nn, "source": source}
    exec(imports, namespace)
    assert text in eval(line, namespace).text


@pytest.mark.parametrize("name", SHOWN)
def test_each_stable_name_has_source(name):
    assert "def " in source(name).text


def test_an_unknown_name_lists_the_known():
    with pytest.raises(md.ArgumentError, match="walk"):
        source("wlak")


def test_a_model_pickled_with_the_first_release_still_runs():
    saved = pickle.loads(Path(__file__).with_name("model_0_1.pickle").read_bytes())
    assert md.allclose(saved["model"](saved["x"]), saved["y"])
    assert md.equal(saved["top"].values, saved["x"].max(1).values)
    md.optim.Adam(saved["model"].parameters()).load_state_dict(saved["optimizer"])


def test_functions_and_a_loader_pickled_with_the_first_release_still_open():
    saved = pickle.loads(Path(__file__).with_name("functions_0_1.pickle").read_bytes())
    assert len(saved["functions"]) > 100
    for name, function in saved["functions"].items():
        assert function is eval(name, {"md": md, "F": nn.functional}), name
    assert [batch.tolist() for (batch,) in saved["loader"]] == [[3, 1], [0]]
    assert saved["histogram"].hist.tolist() == [0, 2]
