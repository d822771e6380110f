"""Make the pictures in docs/training.md, in a real JupyterLab.

python -m scripts.training_pictures [FOLDER] [Light|Dark]
"""

import sys
import tempfile
from pathlib import Path

from tests.browser import lab as harness

SETUP = """
import minidl as md
import minidl.nn.functional as F
from minidl import nn

md.manual_seed(0)
digits = md.datasets.digits()
x, y = digits.images.reshape(-1, 64), digits.labels

def deep(bend, depth):
    layers = [layer for _ in range(depth) for layer in (nn.Linear(64, 64), bend())]
    for layer in layers[::2]:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*layers, nn.Linear(64, 10))
"""
CELLS = {
    "monitor": """
model = deep(nn.ReLU, 2)
optimizer = md.optim.SGD(model.parameters(), lr=0.05)
with md.viz.monitor() as watch:
    for step in range(1000):
        rows = md.randint(0, 1400, (32,))
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x[rows]), y[rows])
        loss.backward()
        optimizer.step()
        watch.log(loss=loss)
        if step % 50 == 0:
            scores, labels = model(x[1400:]), y[1400:]
            right = scores.argmax(1) == labels
            watch.log(val_loss=F.cross_entropy(scores, labels), accuracy=right.float().mean())
""",
    "gradient_flow": """
ax = md.viz.gradient_flow(F.cross_entropy(deep(nn.Sigmoid, 20)(x), y), label="sigmoid")
md.viz.gradient_flow(F.cross_entropy(deep(nn.ReLU, 20)(x), y), ax=ax, label="ReLU")
""",
    "histograms": "md.viz.histograms(F.cross_entropy(deep(nn.Tanh, 4)(16 * x), y))",
    "update_ratios": """
ax = md.viz.update_ratios(model, optimizer, label="SGD")
md.viz.update_ratios(model, md.optim.Adam(model.parameters()), ax=ax, label="Adam")
""",
    "playground": """
play = md.viz.playground(data="spirals", depth=3, width=16, activation="relu")
play.train(400)
play
""",
}


def main(folder="docs/images", theme="Light"):
    with (
        tempfile.TemporaryDirectory() as home,
        harness.chromium() as browser,
        harness.serve(browser, Path(home)) as lab,
        lab.open([SETUP, *(cell.strip() for cell in CELLS.values())]) as notebook,
    ):
        notebook.set_theme(theme)
        notebook.run_all()
        for cell, name in enumerate(CELLS, start=1):
            view = notebook.output(cell).locator(
                ".md-playground" if name == "playground" else "img"
            )
            view.screenshot(path=Path(folder, f"{name}.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
