"""A stepper as one HTML file: the same shell, with the kernel's answers worked out beforehand."""

import base64
import gzip
import itertools
import json
from collections.abc import Iterator
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.viz.stepper import shell
from minidl.viz.stepper.tour import Tour, answer

MOST_STEPS = 2_000
# Past the steps themselves, a page holds this many steps inside kernels, and answers to clicks.
MOST_KERNEL_STEPS, MOST_PICKS = 400, 2_000


def to_page(tour: Tour, index: int) -> str:
    if len(tour.steps) > MOST_STEPS:
        raise ArgumentError(
            f"This stepper has {len(tour.steps):,} steps, and a saved page holds up to "
            f"{MOST_STEPS:,}. Step through one layer, or through fewer time steps."
        )
    table = json.dumps(_answers(tour)).encode()
    # The answers for one step are nearly alike, so they pack well. And base64 cannot end a script.
    packed = base64.b64encode(gzip.compress(table, 6, mtime=0)).decode()
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>minidl stepper</title>
<link rel="icon" href="data:,">
<style>{shell.CSS} .md-stepper {{margin: 16px auto}}</style>
<body class="md-page" data-index="{index}">
{shell.HTML}
<noscript>{tour.picture(0)["graph"]}<p>Stepping needs JavaScript.</noscript>
<script id="answers" type="text/plain">{packed}</script>
<script type="module">{shell.PAGE_SCRIPT}</script>
</html>
"""


def _answers(top: Tour) -> dict[str, Any]:
    answers: dict[str, Any] = {}

    def keep(key: str) -> Any:
        if key not in answers:
            answers[key] = answer(top, key)
        return answers[key]

    tours, room = {"": top}, MOST_KERNEL_STEPS
    paths = list(tours)
    for path in paths:  # the list grows as kernels are found
        tour = tours[path]
        for key in opening_keys(path, 0):
            keep(key)
        for index in range(len(tour.steps)):
            frame = keep(f"frame|{path}|{index}|")
            keep(f"question|{path}|{index}|")
            for level in frame["trail"]:
                keep(f"picture|{path}|{level['picture']}|")
            if frame["kernel"] and frame["kernel"]["step"] == index and room > 0:
                inner = tours[f"{path}/{index}"] = tour.kernel(index)
                paths.append(f"{path}/{index}")
                room -= len(inner.steps)
    for key in itertools.islice(_pick_keys(tours), MOST_PICKS):
        keep(key)
    return answers


def opening_keys(path: str, index: int) -> list[str]:
    """What stepper.js needs before it can show anything."""
    return [f"overview|{path}|0|", f"picture|{path}|0|", f"frame|{path}|{index}|"]


def _pick_keys(tours: dict[str, Tour]) -> Iterator[str]:
    for path, tour in tours.items():
        for index, step in enumerate(tour.steps):
            yield from (f"pick|{path}|{index}|{token}" for token in tour.panel.picks(step))
