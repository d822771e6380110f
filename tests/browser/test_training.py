"""The monitor, the plots and the playground in a real JupyterLab."""

import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser import lab as harness

SETUP = """
import threading, time
import matplotlib.pyplot as plt, numpy as np
import minidl as md
from minidl import nn
model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))
loss = model(md.randn(8, 2)).sum()
loss.backward()
"""
LOOP = """
with md.viz.monitor() as watch:
    for step in range(100):
        watch.log(loss=1 / (step + 1))
"""
OWN = """
class Spy(nn.Linear):
    threads, is_broken = set(), False
    def forward(self, x):
        Spy.threads.add(threading.current_thread().name)
        if Spy.is_broken:
            raise ValueError("<b>broken</b>")
        return super().forward(x)
x = np.random.default_rng(0).normal(size=(60, 2))
own = md.viz.playground(Spy(2, 2), (x, x[:, 0] > 0))
own
"""
SHOWN_ONCE = [
    "ax = md.viz.gradient_flow(model, label='a')\nmd.viz.gradient_flow(loss, ax=ax, label='b')",
    "md.viz.gradient_flow(model, ax=ax, label='in a later cell')",
    "md.viz.histograms(loss)",
    "md.viz.update_ratios(model, md.optim.Adam(model.parameters()))",
    "md.viz.gradient_flow(model, ax=plt.subplots()[1])",
    LOOP,
    "watch.plot()",
    "unclosed = md.viz.monitor()\nfor i in range(9): unclosed.log(loss=i)",
]


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.open([SETUP, "play = md.viz.playground()\nplay", OWN, *SHOWN_ONCE]) as opened:
        opened.run_all()
        yield opened
        assert not opened.errors()


def press(output, name):
    output.get_by_role("button", name=name, exact=True).click()


def test_each_plot_shows_once(notebook):
    for cell in range(3, 3 + len(SHOWN_ONCE)):
        expect(notebook.output(cell).locator("img")).to_have_count(1)
    expect(notebook.output(8).locator("img")).to_have_attribute("alt", "step 99 | loss 0.01")
    expect(notebook.output(10).locator("img")).to_have_attribute("alt", "step 8 | loss 8")
    assert not any(notebook.output(cell).locator("pre").count() for cell in (3, 4, 5, 6, 8, 9))


def test_step_train_pause_and_reset(notebook):
    board, status = notebook.output(1), notebook.output(1).locator(".md-status")
    first = board.locator(".md-picture").inner_html()
    random_state = notebook.evaluate("md.core.random.default_generator.get_state()[1]")
    press(board, "Step")
    expect(status).to_have_text("step 1 · 114 parameters")
    press(board, "Train")
    while notebook.evaluate("play.history['step'][-1]") < 50:  # the kernel answers meanwhile
        notebook.page.wait_for_timeout(100)
    press(board, "Pause")
    notebook.page.wait_for_timeout(1000)
    history = notebook.evaluate("play.history")
    expect(status).to_contain_text(f"step {history['step'][-1]:,} ")
    expect(board).to_contain_text(f"held-out loss: {history['held-out loss'][-1]:.4g}")
    assert history["train loss"][-1] < history["train loss"][0]
    assert notebook.evaluate("md.core.random.default_generator.get_state()[1]") == random_state
    expect(notebook.output(2).locator(".md-status")).to_contain_text("step 0 ")
    press(board, "Reset")
    expect(status).to_contain_text("step 0 ")
    assert board.locator(".md-picture").inner_html() == first


def test_each_menu_and_the_stepper(notebook):
    board = notebook.output(1)
    choices = {"Data": "blobs", "Hidden layers": "1", "Units in each": "4", "Activation": "relu"}
    for title, choice in (choices | {"Optimizer": "SGD", "Learning rate": "0.3"}).items():
        board.get_by_label(title, exact=True).select_option(choice)
    press(board, "Step")
    expect(board.locator(".md-status")).to_have_text("step 1 · 27 parameters")
    expect(board).to_contain_text("class 2")
    assert "ReLU" in notebook.evaluate("repr(play.model)")
    optimizer = notebook.evaluate("repr(play._experiment.optimizer)")
    assert optimizer.startswith("SGD") and "lr: 0.3" in optimizer
    notebook.evaluate("play.set(lr=0.25)")
    expect(board.get_by_label("Learning rate", exact=True)).to_have_value("0.25")

    press(board, "Open in stepper")
    expect(board.locator(".md-stepper")).to_contain_text("scores = model(points)")
    board.get_by_role("button", name="Next").click()
    expect(board.locator(".md-stepper")).to_contain_text("Forward 2 of 4")
    press(board, "Step")
    press(board, "Open in stepper")
    expect(board).to_contain_text("Step 3: forward and backward")
    expect(board.locator(".md-stepper")).to_have_count(1)


def test_your_own_model_trains_between_cells_and_reports_its_errors(notebook):
    board = notebook.output(2)
    expect(board.locator("select")).to_have_count(3)
    board.get_by_label("Data", exact=True).select_option("blobs")
    expect(board.get_by_role("alert")).to_contain_text("The data has 3 classes")
    expect(board.get_by_label("Data", exact=True)).to_have_value("your data")
    press(board, "Train")
    expect(board.locator(".md-status")).not_to_contain_text("step 0 ")
    before, _, after = notebook.evaluate(
        "[own._experiment.steps, time.sleep(1), own._experiment.steps]"
    )
    assert before == after
    assert notebook.evaluate("list(Spy.threads)") == ["MainThread"]
    notebook.evaluate("setattr(Spy, 'is_broken', True)")
    expect(board.get_by_role("alert")).to_have_text("ValueError: <b>broken</b>")
    expect(board.get_by_role("button", name="Train")).to_be_visible()


def test_the_monitor_draws_while_the_loop_runs(lab):
    loop = "with md.viz.monitor() as w:\n    while not os.path.exists('stop'): w.log(loss=1.0)"
    with lab.open(["import os, minidl as md\n" + loop]) as running:
        running.page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        picture = running.output(0).locator("img[alt^='step']")
        seen = picture.get_attribute("alt")
        expect(picture).not_to_have_attribute("alt", seen)
        (lab.folder / "stop").touch()
        expect(picture).to_have_attribute("alt", running.evaluate("repr(w)"))
        assert not running.errors()


def test_pictures_outlive_the_kernel(lab, offline_page, tmp_path):
    cells = ["import minidl as md", LOOP, "md.viz.playground()"]
    nbformat.write(harness.notebook_of(cells), tmp_path / "run.ipynb")
    execute = ["--execute", "--inplace", "--ExecutePreprocessor.store_widget_state=False"]
    for options in (execute, ["--to=html", "--template=basic"]):
        command = [sys.executable, "-m", "nbconvert", "run.ipynb", *options]
        subprocess.run(command, cwd=tmp_path, env=harness.environment(tmp_path), check=True)
    offline_page.goto((tmp_path / "run.html").as_uri())
    with lab.open(tmp_path / "run.ipynb") as untrusted:
        for page in (offline_page, untrusted.page):
            for start in ("step 99", "A playground at step 0"):
                picture = page.locator(f"img[alt^='{start}']")
                expect(picture).to_be_visible()
                assert picture.evaluate("image => image.naturalWidth") > 600
