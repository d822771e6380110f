"""Drawings as a slide wants them. The stepper's slides need a browser, and are in tests/browser."""

import re
from xml.etree import ElementTree

import pytest

import minidl as md
from tests.viz import models


def size(drawing):
    root = ElementTree.fromstring(drawing.svg)
    return int(root.get("width")), int(root.get("height"))


@pytest.mark.parametrize("model", [models.two_inputs, models.cnn])
def test_a_drawing_runs_the_way_it_is_told(model):
    sideways, upright = (md.draw(*model(), direction=way) for way in ("LR", "TB"))
    assert size(sideways)[0] > size(upright)[0] and size(sideways)[1] < size(upright)[1]
    assert "rankdir=LR" in sideways.source and "rankdir=TB" in upright.source
    with pytest.raises(md.ArgumentError, match='"LR" or "TB"'):
        md.draw(*model(), direction="left")


@pytest.mark.parametrize(
    ("part", "sign"), [("thumbnails", "<image"), ("legend", "+max"), ("buttons", '"toggle"')]
)
def test_each_part_can_be_left_out(part, sign):
    assert sign in md.draw(*models.transformer()).svg
    assert sign not in md.draw(*models.transformer(), **{part: False}).svg


def test_a_drawing_saves_as_a_pdf_of_its_own_size(tmp_path):
    drawing = md.draw(*models.mlp(), direction="LR")
    drawing.save(tmp_path / "graph.pdf")
    content = (tmp_path / "graph.pdf").read_bytes()
    corner = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", content).groups()
    assert list(map(float, corner)) == pytest.approx(size(drawing), abs=1)
    assert b"/FontFile2" in content  # its words are text


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.png", {"steps": range(3)}, "one step, not 3"),
        ("x.pdf", {"steps": []}, "0 slides"),
        ("x.gif", {"steps": [17]}, "no step 17"),
        ("x.gif", {"steps": "all"}, "whole number"),
        ("x.html", {"steps": 3}, "every step"),
        ("x.html", {"seconds": -1}, "0 or more"),
    ],
)
def test_bad_choices_of_steps_are_explained(tmp_path, name, options, message):
    with pytest.raises(md.MinidlError, match=message):
        md.step(*models.two_inputs()).save(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
