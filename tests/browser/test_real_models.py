"""The stepper on a GPT and a CNN, in a small JupyterLab window with its file browser open."""

import io
import re

import nbformat
import pytest
from PIL import Image, ImageSequence
from playwright.sync_api import expect

import minidl as md
from tests.browser.screen import Screen
from tests.viz import models, test_quiz

CELLS = [
    "import minidl as md\nfrom tests.viz import models\nmd.manual_seed(0)\nruns = []",
    "runs.append(1)\nprogram = models.cnn()\ncnn = md.step(*program)\ncnn",
    "from tests.viz.training_steps import gpt_step\ngpt = md.step(gpt_step())\ngpt",
]
# What sticks out of the notebook's window or of the stepper, or is too small to read or to hit.
FAULTS = """root => {
    const outer = root.closest(".jp-WindowedPanel-outer").getBoundingClientRect();
    const whole = root.getBoundingClientRect();
    const faults = whole.height > outer.height ? ["too tall"] : [];
    const parts = ".md-toolbar > *, .md-line button, .md-arithmetic, .md-guess, .md-message";
    for (const part of root.querySelectorAll(parts)) {
        const box = part.getBoundingClientRect();
        if (box.bottom > whole.bottom || box.right > whole.right) faults.push(part.className);
    }
    for (const { offsetWidth, offsetHeight, outerHTML } of root.querySelectorAll("button"))
        if (offsetWidth && Math.min(offsetWidth, offsetHeight) < 24) faults.push(outerHTML);
    return faults;
}"""


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.open(CELLS, height=720, width=1280) as opened:
        opened.page.evaluate("jupyterapp.shell.expandLeft()")
        opened.run_all()
        yield opened
        assert not opened.errors()


@pytest.fixture
def cnn(notebook):
    return Screen(notebook.output(1))


@pytest.fixture
def gpt(notebook):
    return Screen(notebook.output(2))


def go(notebook, screen, name, index):
    screen.go(index)
    expect(screen.title).to_have_text(notebook.evaluate(f"{name}._tour.title({index})"))


def test_every_step_of_a_cnn_and_a_quiz_verdict_fit_the_window(notebook, cnn, gpt):
    for index in range(notebook.evaluate("len(cnn.steps)")):
        go(notebook, cnn, "cnn", index)
        assert cnn.root.evaluate(FAULTS) == [], cnn.title.inner_text()
    for index in range(0, notebook.evaluate("len(gpt.steps)"), 7):
        go(notebook, gpt, "gpt", index)
        assert gpt.root.evaluate(FAULTS) == [], gpt.title.inner_text()
    go(notebook, cnn, "cnn", 0)
    cnn.press("Quiz me")
    cnn.guess("7")
    expect(cnn[".md-message"]).to_contain_text("Not yet")
    assert cnn.root.evaluate(FAULTS) == []
    cnn.guess("(2, 4, 8, 8)")
    expect(cnn[".md-message"]).to_contain_text("Right")
    notebook.page.keyboard.press("ArrowRight")
    expect(cnn[".md-guess input"]).to_be_focused()
    cnn.press("Quiz me")


def follow_to_the_end(screen):
    stops = []
    while screen["[data-follow]"].count():
        stops.append(screen[".md-why"].get_attribute("data-name"))
        screen.follow()
    return stops


def test_from_the_loss_to_one_pixel_and_back(notebook, cnn):
    go(notebook, cnn, "cnn", 0)
    cnn.find("loss")
    expect(cnn[".md-why"]).to_have_attribute("data-name", "loss")
    stops = follow_to_the_end(cnn)
    pixel = cnn[".md-why"].get_attribute("data-name")
    assert re.fullmatch(r"x\[\d, 0, \d, \d\]", pixel) and len(stops) > 5
    value = notebook.evaluate(f"program[1]{pixel[1:]}.item()")
    expect(cnn[".md-why"]).to_contain_text(f"{abs(value):.4g}")
    expect(cnn[".md-followed"]).to_have_text(f"Trail: loss › … › {stops[-1]} › {pixel}")
    cnn[".md-followed a"].get_by_text("…").click()
    cnn[".md-followed a"].nth(2).click()
    expect(cnn[".md-followed"]).to_have_text(f"Trail: {' › '.join(stops[:3])}")


def test_a_gradient_has_a_curve_to_drag_and_leads_to_the_loss(notebook, cnn):
    cnn.root.press("End")
    cnn.shows("Backward")
    cnn[".md-search input"].fill("weight")
    cnn[".md-found button"].first.click()
    expect(cnn[".md-why"]).to_have_attribute("data-name", re.compile(r"weight\.grad\["))
    loss = notebook.evaluate("program[0](*program[1:]).item()")
    assert float(cnn[".md-curve-loss"].inner_text()) == pytest.approx(loss, abs=1e-3)
    before = float(cnn[".md-curve-value"].inner_text())
    cnn[".md-plot"].drag_to(cnn[".md-plot"], target_position={"x": 180, "y": 30})
    assert float(cnn[".md-curve-value"].inner_text()) > before
    assert float(cnn[".md-curve-loss"].inner_text()) != pytest.approx(loss, abs=1e-3)
    while "loss" not in cnn[".md-why"].get_attribute("data-name"):
        links = cnn["[data-follow]"].evaluate_all("links => links.map(a => a.dataset.follow[0])")
        cnn.follow(next((i for i, kind in enumerate(links) if kind != "v"), 0))
        if not cnn["[data-follow]"].count():
            break
    assert "loss" in cnn[".md-why"].get_attribute("data-name")


def test_the_outline_the_search_and_the_reshapes(notebook, gpt):
    go(notebook, gpt, "gpt", 0)
    layer = gpt.root.get_by_role("button", name="attention", exact=True).first
    expect(layer).to_be_hidden()
    gpt.press("Open or close blocks.1")
    layer.click()
    expect(gpt[".md-trail"]).to_contain_text("Inside blocks.1")
    expect(gpt['.md-layers [aria-current="true"]']).to_have_text("qkv")
    assert layer.locator("i").bounding_box()["width"] > 0

    start = notebook.evaluate("gpt.index")
    gpt.press("Next")
    expect(gpt[".md-timeline"]).not_to_have_value(str(start))
    assert gpt[".md-timeline"].input_value() != str(start + 1)  # it passed over the reshapes
    gpt.press("Back", "Reshapes", "Next")
    expect(gpt[".md-timeline"]).to_have_value(str(start + 1))
    gpt.press("Reshapes")

    gpt.find("blocks.0 gathered")
    gpt.shows("blocks.0 › attention › gathered")
    expect(gpt[".md-box.active"]).to_contain_text("gathered")
    gpt[".md-search input"].fill("no such name")
    expect(gpt[".md-found"]).to_have_text("Nothing here has that name.")
    gpt.root.press("End")
    gpt.shows("Update")


def test_full_screen_a_clicker_and_the_latex_button(notebook, gpt):
    page = notebook.page
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    go(notebook, gpt, "gpt", 0)
    gpt.press("LaTeX")
    expect(gpt['[data-do="latex"]']).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == notebook.evaluate(
        "gpt.steps[0].latex"
    )
    gpt.press("Full screen")
    expect(gpt.root).to_have_class(re.compile("md-whole"))
    assert gpt.root.bounding_box() == pytest.approx(dict(x=0, y=0, width=1280, height=720), abs=1)
    page.keyboard.press("PageDown")
    expect(gpt[".md-timeline"]).not_to_have_value("0")
    page.keyboard.press("PageUp")
    expect(gpt[".md-timeline"]).to_have_value("0")
    gpt.press("Full screen")
    expect(gpt.root).not_to_have_class(re.compile("md-whole"))


def test_the_notebooks_own_keys_still_work(notebook, cnn):
    page = notebook.page
    go(notebook, cnn, "cnn", 0)
    cnn.press("Next")
    page.keyboard.press("Space")
    expect(cnn['[data-do="play"]']).to_have_text("Pause")
    page.keyboard.press("Space")
    page.keyboard.press("x")  # which would cut the cell
    page.keyboard.press("Control+s")
    page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty")
    assert [bool(cell.outputs) for cell in nbformat.read(notebook.path, 4).cells] == [0, 1, 1]
    page.keyboard.press("Shift+Enter")
    cnn.shows("Forward 1 of")
    assert notebook.evaluate("runs") == [1, 1]


def test_a_saved_page_offers_only_what_it_can_answer(offline_page, tmp_path):
    stepper = md.step(*models.cnn())
    stepper.save(tmp_path / "cnn.html", seconds=1)
    offline_page.goto((tmp_path / "cnn.html").as_uri())
    saved, answered = Screen(offline_page), 0
    for index in range(0, len(stepper.steps), 3):
        for kind in ("[data-pick]", "[data-pick-at]", "[data-follow]"):
            saved.go(index + 1 if index == 0 else 0)
            saved.go(index)
            expect(saved.title).to_have_text(stepper._tour.title(index))
            if saved[kind].count():
                why = saved[".md-why"].element_handle()
                saved[kind].last.dispatch_event("click")
                why.wait_for_element_state("hidden")
                expect(saved[".md-message"]).not_to_contain_text("does not hold")
                answered += 1
    assert answered > 5


def test_a_saved_page_marks_answers_as_python_does(offline_page, tmp_path):
    md.step(md.ones(1, requires_grad=True).sum()).save(tmp_path / "page.html")
    offline_page.goto((tmp_path / "page.html").as_uri())
    script = offline_page.locator("script[type=module]").text_content()
    marking = script[script.index("const NUMBER") : script.index("// For most cells")]
    for slopes, right, wrong in test_quiz.MARKING:
        arguments = [right + wrong, test_quiz.gradient_question(*slopes).accepted]
        mark = f"([replies, a]) => {{ {marking}; return replies.filter(r => isRight(r, a)); }}"
        assert offline_page.evaluate(mark, arguments) == right


def test_slides(browser, tmp_path):
    stepper = md.step(*models.two_inputs())
    stepper.save(tmp_path / "step.png", 14)
    stepper.save(tmp_path / "steps.pdf", range(5, 9))
    stepper.save(tmp_path / "steps.gif", slice(3))
    assert Image.open(tmp_path / "step.png").size == (1920, 1080)
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "steps.pdf").read_bytes())) == 4
    film = Image.open(io.BytesIO((tmp_path / "steps.gif").read_bytes()))
    assert len({frame.convert("RGB").tobytes() for frame in ImageSequence.Iterator(film)}) == 3
