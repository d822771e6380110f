"""Every control of the stepper, worked in real JupyterLab and in a saved page."""

import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect

import minidl as md
from tests.browser import lab as harness
from tests.browser.screen import Screen
from tests.viz import models
from tests.viz.reading import AWKWARD_NAMES

CELLS = [
    models.TWO_INPUTS + "loss.backward()",
    "first = md.step(loss)\nfirst",
    "from tests.viz import models\nsecond = md.step(*models.transformer())\nsecond",
    "md.step(lambda x: (x.exp() - 2).log().sum(), md.tensor([0.0, 1.0], requires_grad=True))",
    "md.draw(*models.transformer(blocks=12))",
]


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.open(CELLS) as opened:
        opened.run_all()
        yield opened
        assert not opened.errors()


@pytest.fixture
def first(notebook):
    screen = Screen(notebook.output(1))
    screen.root.press("Home")
    screen.shows("Forward 1 of 6")
    return screen


def test_next_back_and_keys_show_the_true_gradients(notebook, first):
    places = first.places()
    expect(first.box("h").locator(".value")).to_be_hidden()
    first.press(*["Next"] * 13)
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft"):
        notebook.page.keyboard.press(key)
    first.shows("Backward 9 of 11: c @ W → W")
    assert first.numbers("W.grad") == notebook.evaluate("W.grad.flatten().tolist()")
    expect(first[".md-line mark"]).to_have_text("c @ W")
    expect(first[".md-box.active"]).to_have_attribute("data-name", "mmul")
    expect(first[".md-edge.active"]).to_have_count(1)
    expect(first.box("W").locator(".gradient")).to_be_visible()
    expect(first.box("x1").locator(".gradient")).to_be_hidden()
    first.root.press("End")
    first.shows("Backward 11 of 11")
    assert first.numbers("x2.grad") == notebook.evaluate("x2.grad.flatten().tolist()")
    first.press("Back")
    first.shows("Backward 10 of 11")
    assert first.places() == places


def test_two_steppers_keep_their_own_index_in_step_with_python(notebook, first):
    second = Screen(notebook.output(2))
    notebook.evaluate("[setattr(first, 'index', 3), setattr(second, 'index', 1)]")
    first.shows("Forward 4 of 6")
    first.press("Next")
    first.shows("Forward 5 of 6")
    second.shows("Forward 2 of")
    assert notebook.evaluate("[first.index, second.index]") == [4, 1]


def test_the_timeline_and_clicks_on_nodes(first):
    first[".md-timeline"].fill("7")
    first.shows("Backward 2 of 11")
    first.box("h").click()
    first.shows("h → a")
    first.box("h").click()
    first.shows("Forward 4 of 6: h")
    first.box("b").click()
    first.shows("Forward 3 of 6")


def test_play_runs_to_the_end_and_can_be_paused(notebook, first):
    first[".md-timeline"].fill("14")
    first.press("Play")
    first.shows("Backward 11 of 11")
    first.press("Play")  # from the start again
    first.shows("Forward")
    first.press("Pause")
    paused_at = first.title.inner_text()
    notebook.page.wait_for_timeout(1200)
    assert first.title.inner_text() == paused_at


def explain_and_quiz(screen, W_grad):
    screen[".md-timeline"].fill("14")
    screen.shows("c @ W → W")
    screen.cells("W.grad").nth(14).click()
    expect(screen[".md-why"]).to_contain_text(f"Why is W.grad[4, 2] = {W_grad[4][2]:g}?")
    expect(screen[".md-check"]).to_contain_text("✓")

    screen.press("Back", "Quiz me")  # asks about the next step
    expect(screen[".md-step-body"]).to_contain_text("What is W.grad[")
    expect(screen.box("W").locator(".gradient")).to_be_hidden()
    asked = re.search(r"What is W.grad\[(\d), (\d)\]", screen[".md-step-body"].inner_text())
    screen.guess("99")
    expect(screen[".md-message"]).to_contain_text("Not yet")
    screen.guess(str(W_grad[int(asked[1])][int(asked[2])]))
    expect(screen[".md-message"]).to_contain_text("Right")
    expect(screen.box("W").locator(".gradient")).to_be_visible()

    screen.root.press("Home")
    expect(screen[".md-step-body"]).to_contain_text("What is the shape")
    assert "(4, 5)" not in screen[".md-step-body"].inner_text()
    expect(screen.box("c").locator(".shape")).to_be_hidden()
    screen.press("Show me")
    expect(screen.box("c").locator(".shape")).to_be_visible()
    screen.press("Quiz me")
    expect(screen[".md-guess"]).to_be_hidden()


def test_why_and_quiz(notebook, first):
    explain_and_quiz(first, notebook.evaluate("W.grad.tolist()"))


def test_into_over_and_out_of_a_layer_and_a_kernel(notebook):
    screen = Screen(notebook.output(2))
    screen.root.press("Home")
    screen.box("blocks.0").click()
    screen.shows("Forward 3 of")
    screen.press("Into")
    expect(screen[".md-trail"]).to_have_text("Inside blocks.0")
    screen.root.press("ArrowDown")
    screen.root.press("ArrowDown")
    expect(screen[".md-trail"]).to_have_text("Inside blocks.0 › norm1 › definition of layer_norm")
    screen.shows("Forward 1 of")
    screen.root.press("End")
    screen.press("Next")  # past its end is the step that called it
    screen.shows("Forward 3 of")
    screen.press("Out", "Out", "Over")
    expect(screen[".md-box.active"]).to_have_attribute("data-name", "blocks.1")
    expect(screen[".md-trail"]).to_contain_text("This op is in blocks.1")
    screen.box("blocks.1").locator(".toggle").click()
    expect(screen[".md-trail"]).to_have_text("Inside blocks.1")


def test_the_view_follows_the_active_node_and_heat_maps_answer_clicks(notebook):
    screen = Screen(notebook.output(2))
    last = notebook.evaluate("sum(step.phase == 'forward' for step in second.steps) - 1")
    for index, name in ((last, "loss"), (0, "tokens")):
        screen[".md-timeline"].fill(str(index))
        expect(screen[".md-box.active"]).to_have_attribute("data-name", name)
        expect(screen[".md-box.active"]).to_be_in_viewport(ratio=0.99)
    screen["[data-pick-at]"].last.click(position={"x": 1, "y": 1})
    expect(screen[".md-why"]).to_contain_text("tokens[0, 0, 0]")


def test_the_jump_to_the_first_nan(notebook, first):
    expect(first.root.get_by_role("button", name="First NaN")).to_have_count(0)
    screen = Screen(notebook.output(3))
    screen.press("First NaN")
    screen.shows("Forward 3 of 4: log")
    expect(screen.box("log").get_by_text("NaN", exact=True)).to_be_visible()


def test_a_click_opens_and_closes_a_drawing(notebook):
    drawing = notebook.output(4)
    drawing.locator('.md-fold[data-name="blocks"]').click()
    drawing.locator('.md-fold[data-name="blocks.0"]').click()
    expect(drawing.locator('[data-name="blocks.0.qkv"]')).to_be_visible()
    expect(drawing).to_contain_text("Block ×11 more")
    drawing.locator(".toggle", has_text="−").first.click()
    expect(drawing.locator('.md-fold[data-name="blocks"]')).to_be_visible()


def test_it_follows_the_dark_theme(notebook, first):
    name = first.box("W").locator("text").first
    expect(name).to_have_css("fill", "rgb(31, 35, 40)")
    notebook.set_theme("Dark")
    try:
        expect(name).to_have_css("fill", "rgb(230, 237, 243)")
    finally:
        notebook.set_theme("Light")


def test_the_saved_page_works_with_no_kernel_and_no_network(
    notebook, first, offline_page, tmp_path
):
    with notebook.page.expect_download() as download:
        first.press("Save")
        expect(first[".md-notice"]).to_contain_text("Saving: ")
    download.value.save_as(tmp_path / "saved.html")
    offline_page.goto((tmp_path / "saved.html").as_uri())
    saved, W_grad = Screen(offline_page), notebook.evaluate("W.grad.tolist()")
    saved.shows("Forward 1 of 6")
    saved.press(*["Next"] * 14)
    saved.shows("c @ W → W")
    np.testing.assert_array_equal(saved.numbers("W.grad"), np.ravel(W_grad))
    explain_and_quiz(saved, W_grad)


def test_a_saved_page_shows_names_as_typed_and_steps_into_kernels(offline_page, tmp_path):
    names = [*AWKWARD_NAMES, "</script><!--", "</noscript><img src=x>"]
    y = md.tensor([1.0, 2.0], requires_grad=True)
    for index, name in enumerate(names):
        y = (y.softmax(0) if index == 0 else y.sin() if index % 4 else y.cos()).named(name)
    md.step(y).save(tmp_path / "names.html")
    offline_page.goto((tmp_path / "names.html").as_uri())
    saved = Screen(offline_page)
    saved.press("Into")
    expect(saved[".md-trail"]).to_have_text("Inside definition of softmax")
    saved.press("Out")
    for index, name in enumerate(names):
        saved[".md-timeline"].fill(str(index))
        saved.shows(f": {name}")
        expect(saved[".md-box.active text"].first).to_contain_text(name)


def pictures_in(area):
    images = area.locator('img[src^="data:image/svg"]')
    expect(images).to_have_count(2)
    return images.evaluate_all(
        "images => Promise.all(images.map(i => i.decode().then(() => i.width)))"
    )


def test_an_untrusted_notebook_and_nbconvert_show_pictures(lab, offline_page, tmp_path):
    cells = [models.TWO_INPUTS, "md.step(loss)", CELLS[2].splitlines()[0] + "\n" + CELLS[4]]
    nbformat.write(harness.notebook_of(cells), tmp_path / "views.ipynb")

    def nbconvert(*options):
        command = [sys.executable, "-m", "nbconvert", "views.ipynb", *options]
        subprocess.run(command, cwd=tmp_path, env=harness.environment(tmp_path), check=True)

    nbconvert("--execute", "--inplace", "--ExecutePreprocessor.store_widget_state=False")
    with lab.open(tmp_path / "views.ipynb") as untrusted:  # another Jupyter ran it
        assert min(pictures_in(untrusted.page)) > 400
    nbconvert("--to", "html", "--template", "basic")  # the others load scripts from the network
    offline_page.goto((tmp_path / "views.html").as_uri())
    assert min(pictures_in(offline_page)) > 400
