"""A stepper as one HTML file: the same shell, with the kernel's answers worked out beforehand."""

import base64
import gzip
import json
from collections.abc import Sequence
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.viz.stepper import shell
from minidl.viz.stepper.table import Report, Table
from minidl.viz.stepper.tour import Tour

MOST_STEPS = 2_000
SECONDS = 6.0  # for the answers to clicks


def to_page(tour: Tour, index: int, seconds: float = SECONDS, report: Report | None = None) -> str:
    if len(tour.steps) > MOST_STEPS:
        raise ArgumentError(
            f"This stepper has {len(tour.steps):,} steps, and a saved page holds up to "
            f"{MOST_STEPS:,}. Step through one layer, or through fewer time steps."
        )
    table = Table(tour, report)
    table.add_steps("")
    table.add_clicks(seconds)
    return _html(tour, table.answers, index)


def slide_page(tour: Tour, steps: Sequence[int]) -> str:
    """Only these steps, each with its loss curve, and nothing to click."""
    table = Table(tour, None)
    table.add_slides(steps)
    return _html(tour, table.answers, steps[0], "md-slides")


def _html(tour: Tour, answers: dict[str, Any], index: int, css: str = "") -> str:
    # The answers for one step are nearly alike, so they pack well. And base64 cannot end a script.
    table = json.dumps(answers, sort_keys=True).encode()
    packed = base64.b64encode(gzip.compress(table, 6, mtime=0)).decode()
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>minidl stepper</title>
<link rel="icon" href="data:,">
<style>{shell.PAGE_CSS}</style>
<body class="md-page {css}" data-index="{index}">
{shell.HTML}
<noscript>{tour.picture(0)["graph"]}<p>Stepping needs JavaScript.</noscript>
<script id="answers" type="text/plain">{packed}</script>
<script type="module">{shell.PAGE_SCRIPT}</script>
</html>
"""
