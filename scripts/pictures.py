"""Take the screenshots in docs/images, in real JupyterLab. It needs Chromium and the `test` extra,
and for the picture of distilgpt2 the `peers` extra and the network.

python scripts/pictures.py            the pictures that the docs use
python scripts/pictures.py FOLDER     a stepper and a drawing of each model, light and dark
"""

import re
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from tests.browser.lab import chromium, serve  # noqa: E402

SETUP = """
import minidl as md
from tests.viz import models, training_steps
md.manual_seed(0)
run = training_steps.gpt_step(after=3)
backward = [step for step in run.steps if step.handoff]
"""
FOR_THE_DOCS = {
    "stepper": "md.step(run, at='blocks.0.attention.weights')",
    "stepper-gradient": "md.step(run, at=backward[0])",
    "draw-transformer": "md.draw(*models.transformer(blocks=12))",
    "draw-loop": "md.draw(*models.rnn(50))",
}
FOR_PYTORCH = {"pytorch-attention": "md.step(run, at='transformer.h.4.attn.weights')"}
QUIETLY = "%%capture\n"  # transformers writes to stderr, which would count as an error
MODELS = ["two_inputs", "mlp", "cnn", "lstm", "transformer", "ragged"]
GALLERY = {f"draw-{name}": f"md.draw(*models.{name}())" for name in MODELS} | {
    f"step-{name}": f"s = md.step(*models.{name}())\ns.index = len(s.steps) * 3 // 4\ns"
    for name in MODELS
}


def pytorch_example() -> str:
    """The code that docs/pytorch.md opens with."""
    page = (REPOSITORY / "docs" / "pytorch.md").read_text(encoding="utf-8")
    return re.findall(r"```py\n(.*?)```", page, re.DOTALL)[0]


def take(cells: dict[str, str], folder: Path, themes: dict[str, str], setup: str = SETUP) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as home,
        chromium() as browser,
        serve(browser, Path(home)) as lab,
        lab.open([setup, *cells.values()], width=1480) as notebook,
    ):
        notebook.run_all()
        for theme, suffix in themes.items():
            notebook.set_theme(theme)
            for cell, name in enumerate(cells, 1):
                output = notebook.output(cell)
                output.locator(".md-box, img:visible").first.wait_for()
                notebook.page.wait_for_timeout(3000)  # for the outline's bars and the loss curve
                picture = output.locator(".md-stepper, .md-folding svg, img:visible").first
                picture.screenshot(path=folder / f"{name}{suffix}.png")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        take(GALLERY, Path(sys.argv[1]), {"Light": "-light", "Dark": "-dark"})
    else:
        images = REPOSITORY / "docs" / "images"
        take(FOR_THE_DOCS, images, {"Light": ""})
        take(FOR_PYTORCH, images, {"Light": ""}, QUIETLY + pytorch_example())
