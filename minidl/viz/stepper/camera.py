"""Photographs a stepper's page: python camera.py FOLDER FORMAT STEP...

It reads FOLDER/page.html, and writes 0.pdf there, or 0.png, 1.png and so on. slides.py runs it.
"""

import shutil
import sys
from pathlib import Path

WIDTH, HEIGHT = 1120, 630  # of a slide, as stepper.css lays it out
_PIXELS_ACROSS = {"png": 1920, "gif": 1280, "pdf": WIDTH}


def photograph(folder: Path, file_format: str, steps: list[int]) -> None:
    from playwright.sync_api import sync_playwright

    installed = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=next(installed, None))
        page = browser.new_page(
            viewport={"width": WIDTH, "height": HEIGHT},
            device_scale_factor=_PIXELS_ACROSS[file_format] / WIDTH,
            offline=True,
        )
        page.goto((folder / "page.html").as_uri())
        page.wait_for_function("window.slides")
        if file_format == "pdf":
            page.evaluate("steps => slides.lineUp(steps)", steps)
            page.pdf(path=folder / "0.pdf", prefer_css_page_size=True, print_background=True)
            return
        for number, step in enumerate(steps):
            page.evaluate("step => slides.show(step)", step)
            page.screenshot(path=folder / f"{number}.png")


if __name__ == "__main__":
    photograph(Path(sys.argv[1]), sys.argv[2], [int(step) for step in sys.argv[3:]])
