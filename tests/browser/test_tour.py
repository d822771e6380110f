"""The tour, as a learner meets it, and what a mistake looks like in a notebook."""

import nbformat
import numpy as np
from playwright.sync_api import expect

from minidl.course.handout import notebooks
from tests.browser.screen import Screen


def test_the_tours_stepper_shows_the_real_gradients(lab):
    tour = notebooks()[0]
    cells = nbformat.read(tour, as_version=4).cells
    neuron, layer, last = (i for i, cell in enumerate(cells) if "md.step(" in cell.source)
    with lab.open(tour) as notebook:
        notebook.run_all()
        screen = Screen(notebook.output(neuron))
        screen.press(*["Next"] * 6)
        screen.shows("Backward 4 of 4")
        expect(screen.box("w")).to_contain_text("20")

        notebook.evaluate("(h * x2).sum().backward()")
        screen = Screen(notebook.output(layer))
        screen.shows("Forward 1 of 6")
        screen.press(*["Next"] * 16)
        screen.shows("Backward 11 of 11")
        assert screen.numbers("x2.grad") == np.ravel(notebook.evaluate("x2.grad.tolist()")).tolist()
        screen.press("Back", "Back")
        screen.shows("Backward 9 of 11")
        assert screen.numbers("W.grad") == np.ravel(notebook.evaluate("W.grad.tolist()")).tolist()

        recorded = Screen(notebook.output(last))
        recorded.go(recorded[".md-timeline"].get_attribute("max"))
        recorded.shows("Update")
        expect(notebook.page.get_by_text("held-out digits are read correctly").last).to_be_visible()
        assert notebook.evaluate("accuracy") >= 0.95


def test_a_traceback_ends_at_the_learners_line_under_a_picture(lab):
    cells = [
        "import minidl as md\ndef predict(pixels, weights):\n    return pixels @ weights",
        "predict(md.zeros(4, 5), md.zeros(3, 5))",
    ]
    with lab.open(cells) as notebook:
        notebook.command("notebook:run-all-cells")
        output = notebook.output(1)
        expect(output).to_contain_text("With weights.T the shapes would fit")
        expect(output.locator("img, svg").first).to_be_visible()
        (traceback,) = notebook.errors()
        assert "predict" in traceback
        assert ".py" not in traceback
