"""Steps as slides: a PNG, a PDF of one step a page, or a GIF. A browser takes the pictures."""

import importlib.util
import io
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from minidl.core.errors import ArgumentError
from minidl.viz.stepper.page import slide_page
from minidl.viz.stepper.tour import Tour

MOST_SLIDES = 300
_PAUSE = 1500  # milliseconds on each step of a GIF
_INSTALL = 'Run `pip install "minidl[slides]"` and then `playwright install chromium`.'


def to_slides(tour: Tour, steps: Sequence[int], file_format: str) -> bytes:
    if file_format == "png" and len(steps) != 1:
        raise ArgumentError(f"A PNG holds one step, not {len(steps)}. Save a .pdf or a .gif.")
    if not 0 < len(steps) <= MOST_SLIDES:
        raise ArgumentError(
            f"That is {len(steps):,} slides, and a file takes 1 to {MOST_SLIDES}. "
            "Choose some, as in steps=range(10, 30)."
        )
    if importlib.util.find_spec("playwright") is None:
        raise ImportError(f"Slides are made by a browser. {_INSTALL}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "page.html").write_text(slide_page(tour, steps), encoding="utf-8")
        # A process of its own, since Playwright will not run inside a notebook's event loop.
        camera = [sys.executable, "-P", str(Path(__file__).with_name("camera.py"))]
        done = subprocess.run(
            [*camera, name, file_format, *map(str, steps)], capture_output=True, errors="replace"
        )
        if done.returncode:
            raise RuntimeError(f"The browser made no slides. {_INSTALL}\n{done.stderr[-1500:]}")
        if file_format != "gif":
            return (folder / f"0.{file_format}").read_bytes()
        shots = (io.BytesIO((folder / f"{i}.png").read_bytes()) for i in range(len(steps)))
        frames, film = map(Image.open, shots), io.BytesIO()
        next(frames).save(film, "GIF", save_all=True, append_images=frames, duration=_PAUSE, loop=0)
        return film.getvalue()
