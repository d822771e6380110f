"""What a widget sends to a notebook."""

import sys
import types

import ipywidgets
import pytest
from IPython import display

import minidl as md
from tests.viz import models

VIEW = "application/vnd.jupyter.widget-view+json"
each_widget = pytest.mark.parametrize(
    "make",
    [
        lambda: md.step(*models.two_inputs()),
        lambda: md.draw(*models.transformer()),
        lambda: md.viz.playground(),
    ],
    ids=["stepper", "drawing", "playground"],
)


def outputs_of(thing, monkeypatch):
    sent = []
    monkeypatch.setattr(display, "display", lambda data, **rest: sent.append((data, rest)))
    thing._ipython_display_()
    return sent


@each_widget
def test_the_still_is_an_output_of_its_own_before_the_widget(make, monkeypatch):
    monkeypatch.delattr(ipywidgets.Widget, "_repr_mimebundle_")  # ipywidgets 7 has none
    (still, _), (live, _) = outputs_of(make(), monkeypatch)
    assert VIEW not in still and "<img" in still["text/html"]
    assert "Run this cell" in still["text/html"]
    assert live[VIEW]["model_id"] and "<img" not in live["text/html"]


@each_widget
def test_colab_gets_the_metadata_that_it_needs(make, monkeypatch):
    colab = types.SimpleNamespace(
        enable_custom_widget_manager=lambda: None,
        _widgets=types.SimpleNamespace(_installed_url="manager.js"),
    )
    monkeypatch.setitem(sys.modules, "google.colab.output", colab)
    thing, wanted = make(), {VIEW: {"colab": {"custom_widget_manager": {"url": "manager.js"}}}}
    data, metadata = thing._repr_mimebundle_()
    assert metadata == wanted and {VIEW, "text/html", "text/plain"} == data.keys()
    assert outputs_of(thing, monkeypatch)[1][1]["metadata"] == wanted


def test_a_drawing_with_nothing_to_click_is_only_a_picture(monkeypatch):
    ((still, _),) = outputs_of(md.draw(*models.two_inputs()), monkeypatch)
    assert "Run this cell" not in still["text/html"]
