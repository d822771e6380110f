"""Errors as a notebook shows them, and reports as a narrow encoding prints them."""

import contextlib
import io
from types import SimpleNamespace

import pytest
from IPython.core.ultratb import AutoFormattedTB

import minidl as md
from minidl import nn
from minidl.viz import errors


@pytest.fixture
def pictures(monkeypatch):
    shown = []
    shell = SimpleNamespace(kernel=None, InteractiveTB=AutoFormattedTB(mode="Plain"))
    monkeypatch.setattr(errors, "get_ipython", lambda: shell)
    monkeypatch.setattr(errors, "display", shown.append)
    return shown


def test_the_picture_is_drawn_once_however_often_ipython_asks(pictures):
    with pytest.raises(md.ShapeError) as caught:
        md.ones(2, 3) @ md.ones(2, 3)
    assert caught.value._render_traceback_() == caught.value._render_traceback_()
    assert len(pictures) == 1


def test_the_learners_cause_is_shown_and_kept(pictures):
    def fail():
        try:
            {}["the first problem"]
        except KeyError as error:
            raise md.ShapeError("the second") from error

    with pytest.raises(md.ShapeError) as caught:
        fail()
    assert "direct cause" in "".join(caught.value._render_traceback_())
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_cause_inside_the_engine_is_left_out(pictures):
    with pytest.raises(md.ShapeError) as caught:
        md.tensor([[1], [2, 3]])
    text = "".join(caught.value._render_traceback_())
    assert "direct cause" not in text
    assert "convert.py" not in text


def test_a_token_out_of_range_is_no_misfit_of_shapes():
    ids, table = md.tensor([[7, 1]]), md.ones(5, 9)
    for look_up in (lambda: nn.functional.embedding(ids, table), lambda: nn.Embedding(5, 9)(ids)):
        with pytest.raises(IndexError, match="token 7") as caught:
            look_up()
        assert "fit" not in str(caught.value) + repr(md.viz.shapes(caught.value))


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "utf-8"])
def test_reports_print_in_any_encoding(encoding):
    w = md.ones(2, dtype=md.float64, requires_grad=True)
    loss = (w * w).sum()
    why, checked = md.why(loss, of=w, at=0, grad=True), md.gradcheck(md.exp, w)
    broken = md.explain((w - 2).log().sum())
    reports = [why, why.check, checked, *checked.comparisons, md.explain(loss), broken]
    reports += [*broken.findings, md.check_op(md.exp, w), md.viz.shapes(loss), md.draw(loss)]
    pipe = io.TextIOWrapper(io.BytesIO(), encoding)
    with contextlib.redirect_stdout(pipe):
        print(*reports, md.step(loss), flush=True)
    assert ("✓" if encoding == "utf-8" else "[ok]") in pipe.buffer.getvalue().decode(encoding)
