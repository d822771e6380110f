"""A stepper as one HTML file: the same shell, with the kernel's answers worked out beforehand.

Every step is there. Clicks are too many to answer them all, so the likeliest come first, for as
long as the page is given. page.js then offers only the clicks that the page can answer.
"""

import base64
import gzip
import heapq
import itertools
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.viz.stepper import shell
from minidl.viz.stepper.tour import Tour, answer

MOST_STEPS, MOST_KERNEL_STEPS = 2_000, 400
SECONDS = 4.0  # for the answers to clicks
_CLICKABLE = re.compile(r'<(\w+)[^<>]*? data-(pick|pick-at|follow|cell)="([^"]*)"')
# Where a heat map is sampled: its middle, and then ever finer lattices.
_SPOTS = [
    f"{(i + 0.5) / n:g},{(j + 0.5) / n:g}" for n in (1, 2, 4, 8) for j in range(n) for i in range(n)
]

Report = Callable[[str], None]


def to_page(tour: Tour, index: int, seconds: float = SECONDS, report: Report | None = None) -> str:
    if len(tour.steps) > MOST_STEPS:
        raise ArgumentError(
            f"This stepper has {len(tour.steps):,} steps, and a saved page holds up to "
            f"{MOST_STEPS:,}. Step through one layer, or through fewer time steps."
        )
    table = _Table(tour, report)
    table.add_steps("", range(len(tour.steps)))
    table.add_clicks(seconds)
    return _html(tour, table.answers, index)


def slide_page(tour: Tour, steps: Sequence[int]) -> str:
    """Only these steps, each with its loss curve, and nothing to click."""
    table = _Table(tour, None)
    table.keep("overview||0|")
    for index in steps:
        frame = table.add_frame("", index)
        for *_, kind, token in _CLICKABLE.findall(frame["body"]):
            if kind == "cell" and token[0] != "v" and tour.curves["clicked"]:
                table.keep(f"curve||{frame['pass']}|{token}")
    table.keep("survey||0|")
    return _html(tour, table.answers, steps[0], "md-slides")


def opening_keys(path: str, index: int) -> list[str]:
    """What stepper.js needs before it can show anything."""
    return [f"overview|{path}|0|", f"picture|{path}|0|", f"frame|{path}|{index}|"]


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


class _Table:
    """The answers so far, and a queue of those still wanted. A low rank comes first."""

    def __init__(self, top: Tour, report: Report | None) -> None:
        self.top, self.answers = top, dict[str, Any]()
        self._report, self._reported = report, 0.0
        self._wanted: list[tuple[float, int, str]] = []
        self._ranks: dict[str, float] = {}
        self._order, self._kernel_room = itertools.count(), MOST_KERNEL_STEPS

    def keep(self, key: str) -> Any:
        if key not in self.answers:
            self.answers[key] = answer(self.top, key)
        return self.answers[key]

    def add_frame(self, path: str, index: int) -> Any:
        frame = self.keep(f"frame|{path}|{index}|")
        for picture in [0, *(level["picture"] for level in frame["trail"])]:
            self.keep(f"picture|{path}|{picture}|")
        return frame

    def add_steps(self, path: str, steps: range, rank: float = 0) -> None:
        for key in [*opening_keys(path, 0), f"survey|{path}|0|", f"names|{path}|0|"]:
            self.keep(key)
        minor = set(self.answers[f"overview|{path}|0|"]["minor"])
        for index in steps:
            if not path:
                self._say(f"Saving: step {index + 1:,} of {len(steps):,}")
            frame = self.add_frame(path, index)
            self.keep(f"question|{path}|{index}|")
            self._want_clicks(frame["body"], path, index, "", rank + 4 * (index in minor))
            if frame["kernel"]:
                self._want(f"overview|{path}/{frame['kernel']['step']}|0|", rank + 2)

    def add_clicks(self, seconds: float) -> None:
        start = time.process_time()
        while self._wanted and (spent := time.process_time() - start) < seconds:
            self._say(f"Saving: answers to clicks, {spent / seconds:.0%}")
            rank, _, key = heapq.heappop(self._wanted)
            kind, path, number, text = key.split("|")
            if key in self.answers:
                continue
            if kind == "overview":
                if self._kernel_room > 0:
                    steps = range(self.keep(key)["count"])
                    self._kernel_room -= len(steps)
                    self.add_steps(path, steps, rank + 4)
            elif kind == "follow":  # of no use without the cell that it leads to
                found = self.keep(key)
                self._add_pick(path, found["step"], found["pick"], rank, is_followed=True)
            elif kind == "pick":
                self._add_pick(path, int(number), text, rank)
            else:
                self.keep(key)

    def _add_pick(
        self, path: str, index: int, text: str, rank: float, is_followed: bool = False
    ) -> None:
        body = self.keep(f"pick|{path}|{index}|{text}")
        aside = "".join(text.partition(";")[1:])
        self._want_clicks(body, path, index, aside, rank + 1, onward=rank if is_followed else None)

    def _want_clicks(
        self, body: str, path: str, index: int, aside: str, rank: float, onward: float | None = None
    ) -> None:
        """A trail that has begun goes on at the rank `onward`, so that some reach their end."""
        seen, during = Counter[tuple[str, str]](), self.keep(f"frame|{path}|{index}|")["pass"]
        for tag, kind, token in _CLICKABLE.findall(body):
            figure = token.partition(":")[0] if kind == "pick" else ""
            place = seen[tag, figure] = seen[tag, figure] + 1
            if kind == "follow":
                turn = onward if onward is not None and place == 1 else rank + place
                self._want(f"follow|{path}|{during}|{token}", turn)
            elif kind == "cell":
                if token[0] != "v" and self.top.curves["clicked"]:
                    self._want(f"curve|{path}|{during}|{token}", 1 + 3 * rank)
            elif kind == "pick":
                self._want(f"pick|{path}|{index}|{token}{aside}", rank + place / 8)
            else:
                for count, spot in enumerate(_SPOTS):
                    self._want(f"pick|{path}|{index}|{token}@{spot}{aside}", rank + count / 4)

    def _want(self, key: str, rank: float) -> None:
        if rank < self._ranks.get(key, float("inf")):
            self._ranks[key] = rank
            heapq.heappush(self._wanted, (rank, next(self._order), key))

    def _say(self, progress: str) -> None:
        if self._report and time.monotonic() > self._reported + 0.2:
            self._reported = time.monotonic()
            self._report(progress)
