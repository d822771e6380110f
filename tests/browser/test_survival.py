"""What is left of the widgets when their kernel is gone."""

from playwright.sync_api import expect

from tests.browser.screen import Screen
from tests.viz import models

CELLS = [
    models.TWO_INPUTS + "from tests.viz import models\nimport ipywidgets",
    "display(md.step(loss))\nipywidgets.Button(description='Mine')",
    "md.draw(*models.transformer(blocks=4))",
    "md.viz.playground()",
]
WIDGETS = (1, 2, 3)


def expect_live(notebook):
    for cell in WIDGETS:
        expect(notebook.output(cell).locator(".md-live")).to_be_visible()
        expect(notebook.output(cell).locator(".md-still")).to_be_hidden()
    expect(notebook.output(1).get_by_role("button", name="Mine")).to_be_visible()


def test_after_a_restart_and_after_reopening_each_says_what_to_do(lab):
    with lab.open(CELLS) as notebook:
        notebook.run_all()
        expect_live(notebook)

        notebook.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        notebook.page.goto(notebook.address)  # with the same kernel, they come back to life
        expect_live(notebook)

        notebook.restart_kernel()
        Screen(notebook.output(1)).press("Next")  # even though that step was fetched in advance
        notebook.output(2).locator(".md-fold").first.click()
        notebook.output(3).get_by_role("button", name="Train").click()
        for cell in WIDGETS:
            expect(notebook.output(cell).locator(".md-notice")).to_contain_text("has restarted or")
            assert "Cannot send" not in notebook.output(cell).inner_text()
        expect(notebook.output(3).get_by_role("button", name="Train")).to_be_visible()

        notebook.reopen()
        assert notebook.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(1).trusted")
        # Another's widget in the same cell is left alone, error and all.
        expect(notebook.output(1).get_by_text("model not found").last).to_be_visible()
        for cell in WIDGETS:
            output = notebook.output(cell)
            expect(output.locator(".md-still img")).to_be_visible()
            expect(output.get_by_text("Run this cell to")).to_be_visible()
            assert output.inner_text().count("model not found") == (cell == 1)

        notebook.run_all()
        expect_live(notebook)
