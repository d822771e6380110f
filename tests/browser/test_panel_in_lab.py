"""Tensor views and the step panel in real JupyterLab."""

import io

import nbformat
from PIL import Image
from playwright.sync_api import expect

import minidl as md

SETUP = "import minidl as md\nmd.manual_seed(0);"
# Nothing in the panel may stick out of it, or be set smaller than 12 px.
FAULTS = """panel => [...panel.querySelectorAll("text, div, span")].filter(part => {
    const box = part.getBoundingClientRect(), room = panel.getBoundingClientRect();
    return box.right > room.right + 1 || parseFloat(getComputedStyle(part).fontSize) < 12;
}).map(part => part.textContent)"""


def test_a_click_on_a_heat_map_explains_the_cell_under_it(lab):
    cell = "x, W = md.randn(20, 30), md.randn(30, 25)\nmd.step(lambda x, W: x @ W, x, W)"
    with lab.open([SETUP, cell]) as notebook:
        notebook.run_all()
        panel = notebook.output(1).locator(".md-panel")
        result = panel.locator("[data-pick-at='2:']")
        size = result.bounding_box()
        result.click(position={"x": size["width"] * 7.5 / 25, "y": size["height"] * 12.5 / 20})
        value = notebook.evaluate("(x @ W)[12, 7].item()")
        expect(panel.locator(".md-why")).to_contain_text(
            f"[12, 7] = {value:.4g}?".replace("-", "−")
        )
        panel.get_by_text("source of this op").click()
        expect(panel.locator("pre")).to_contain_text("def mmul(")
        assert panel.evaluate(FAULTS) == []


def test_a_click_on_a_head_shows_its_tokens(lab):
    cell = """x = md.label(md.randn(1, 4, 3, 2), "batch", "head", "time", None, time="abc")
md.step(lambda x: x @ x.mT, x)"""
    with lab.open([SETUP, cell]) as notebook:
        notebook.run_all()
        panel = notebook.output(1).locator(".md-panel:visible")
        expect(panel).to_contain_text("head")
        tile = panel.locator("image[data-pick*=':0,2,']").last
        before = tile.bounding_box()
        tile.click()
        expect(panel.locator("g[data-pick$=':0,2,1,1']").last).to_be_visible()
        assert min(before["width"], before["height"]) >= 24
        assert panel.evaluate(FAULTS) == []


def test_an_untrusted_notebook_shows_the_pictures_in_its_theme(lab, tmp_path):
    things = [md.randn(3, 3), md.randn(50, 50), md.viz.shapes(md.mmul, (2, 3), (3, 4))]
    outputs = [nbformat.v4.new_output("display_data", x._repr_mimebundle_()) for x in things]
    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell("", outputs=outputs)]
    path = tmp_path / "unsigned.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    with lab.open(path) as notebook:
        assert not notebook.page.evaluate(
            "jupyterapp.shell.currentWidget.model.cells.get(0).trusted"
        )
        images = notebook.output(0).locator("img")
        expect(images).to_have_count(3)
        for image in images.all():
            assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
        assert corner_of(images.first) == (255, 255, 255)
        notebook.set_theme("Dark")
        try:
            assert corner_of(images.first) == (17, 17, 17)
        finally:
            notebook.set_theme("Light")


def corner_of(image):
    return Image.open(io.BytesIO(image.screenshot())).convert("RGB").getpixel((5, 5))
