import numpy as np
import pytest

import minidl as md
from minidl.course import check, exercise, expect, source


@exercise("example-double")
def _(double):
    """You doubled it."""
    for x in (md.randn(2), md.tensor([1.0, 2.0])):
        expect(double(x), x.numpy() * 2, "Each element should be twice as large.")


def unfinished(x):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [
        (lambda x: x + x, "passed", "You doubled it."),
        (..., "not yet", "write your answer"),
        (lambda x: ..., "not yet", "write your answer"),
        (unfinished, "not yet", "write your answer"),
        (lambda x: x * x, "try again", "twice as large.\n  Expected"),
        (lambda x: x.sum(), "try again", "Expected shape (2,), not ()"),
        (lambda x: None, "try again", "`return` missing"),
        (lambda x: "<b>", "try again", "Expected numbers"),
        (lambda x: x.twice, "try again", "AttributeError at line"),
    ],
)
def test_verdicts(answer, status, words):
    verdict = check("example-double", answer)
    assert (verdict.status, bool(verdict)) == (status, status == "passed")
    assert words in verdict.message
    assert "'<b>'" not in verdict._repr_html_()


def test_a_check_leaves_the_random_stream_alone():
    expected = md.randn(3).numpy()
    md.manual_seed(0)
    check("example-double", lambda x: x * 2)
    np.testing.assert_equal(md.randn(3).numpy(), expected)


def test_an_unknown_exercise_gets_a_suggestion():
    with pytest.raises(md.ArgumentError, match="Did you mean 'example-double'"):
        check("example-doubel", ...)


def test_source_shows_an_ops_kernel_and_rules():
    text = repr(source(md.tanh))
    assert text.startswith("# minidl/ops/")
    assert "np.tanh(x" in text
    assert '@tanh.gradient("x")' in text


def test_a_listing_can_be_cut_down_to_some_lines():
    part = source(md.rules.same_size).between("if a == b", "return a")
    assert repr(part) == "# minidl/core/rules.py, in part\nif a == b:\n    return a"
    with pytest.raises(md.ArgumentError, match="no 'while'"):
        source(md.rules.same_size).between("while", "return")
