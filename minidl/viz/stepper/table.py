"""The answers that a saved page holds.

Every step is there. Clicks are too many to answer them all, so they are taken in rounds, the
likeliest first, until the time is up. A cell first gets only its why, which is quick, and in a
later round the figures redrawn around it. page.js offers only the clicks that were answered.
"""

import heapq
import itertools
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from minidl.viz.stepper.tour import Tour, answer, opening_keys

MOST_KERNEL_STEPS = 400
_CLICKABLE = re.compile(r'<(\w+) [^<>]*?\bdata-(pick|pick-at|follow|cell)="([^"]*)"')
# Where a heat map is sampled: its middle, and then ever finer lattices.
_SPOTS = [
    [f"{(i + 0.5) / n:g},{(j + 0.5) / n:g}" for j in range(n) for i in range(n)]
    for n in (1, 2, 4, 8)
]
# How many rounds these wait: redrawn figures, a kernel's steps, and a step that only rearranges.
_REDRAWN, _KERNEL, _MINOR = 5, 3, 5

Report = Callable[[str], None]


class Table:
    def __init__(self, top: Tour, report: Report | None) -> None:
        self.top, self.answers = top, dict[str, Any]()
        self._report, self._reported = report, 0.0
        self._wanted: list[tuple[int, str, int, int, str]] = []
        self._rounds: dict[str, int] = {}
        self._order, self._kernel_room = itertools.count(), MOST_KERNEL_STEPS

    def add_slides(self, steps: Iterable[int]) -> None:
        """Only these steps, each with its loss curve."""
        for key in ("overview||0|", "survey||0|"):
            self._keep(key)
        for index in steps:
            frame = self._add_frame("", index)
            for _, kind, token in _CLICKABLE.findall(frame["body"]):
                if kind == "cell" and self._has_curve(token):
                    self._keep(f"curve||{frame['pass']}|{token}")

    def add_steps(self, path: str, start: int = 0) -> None:
        """All the steps of a tour. Their clicks are wanted from the round `start` on."""
        keys = [*opening_keys(path, 0), f"survey|{path}|0|", f"names|{path}|0|"]
        overview, *_ = [self._keep(key) for key in keys]
        minor = set(overview["minor"])
        for index in range(overview["count"]):
            if not path:
                self._say(f"Saving: step {index + 1:,} of {overview['count']:,}")
            frame = self._add_frame(path, index)
            self._keep(f"question|{path}|{index}|")
            self._want_clicks(frame["body"], path, index, "", start + _MINOR * (index in minor))
            if frame["kernel"]:
                inner = f"overview|{path}/{frame['kernel']['step']}|0|"
                self._want(inner, start + _KERNEL, path, index)

    def add_clicks(self, seconds: float) -> None:
        began = time.process_time()
        while self._wanted and (spent := time.process_time() - began) < seconds:
            self._say(f"Saving: answers to clicks, {spent / seconds:.0%}")
            now, *_, key = heapq.heappop(self._wanted)
            kind, path, number, text = key.split("|")
            if key in self.answers:
                continue
            if kind == "overview":
                if self._kernel_room > 0:
                    self._kernel_room -= self._keep(key)["count"]
                    self.add_steps(path, now + _KERNEL)
            elif kind == "follow":  # of no use without the cell that it leads to
                found = self._keep(key)
                self._add_cell(
                    "pick" if ";" in found["pick"] else "why",
                    path,
                    found["step"],
                    found["pick"],
                    now,
                    now,
                )
            elif kind == "curve":
                self._keep(key)
            else:
                self._add_cell(kind, path, int(number), text, now, now + 2)

    def _keep(self, key: str) -> Any:
        if key not in self.answers:
            self.answers[key] = answer(self.top, key)
        return self.answers[key]

    def _add_frame(self, path: str, index: int) -> Any:
        frame = self._keep(f"frame|{path}|{index}|")
        for picture in [0, *(level["picture"] for level in frame["trail"])]:
            self._keep(f"picture|{path}|{picture}|")
        return frame

    def _add_cell(self, kind: str, path: str, index: int, text: str, now: int, onward: int) -> None:
        found = self._keep(f"{kind}|{path}|{index}|{text}")
        if kind == "why":
            self._want(f"pick|{path}|{index}|{text}", now + _REDRAWN, path, index)
            found = found[0] if found else ""
        aside = "".join(text.partition(";")[1:])
        self._want_clicks(found, path, index, aside, now + (_REDRAWN if aside else 2), onward)

    def _want_clicks(
        self, html: str, path: str, index: int, aside: str, start: int, onward: int | None = None
    ) -> None:
        """The first link is wanted in the round `onward`, so that a trail reaches its end."""
        seen, during = Counter[tuple[str, str]](), self._keep(f"frame|{path}|{index}|")["pass"]
        cell = "pick" if aside else "why"

        def want(kind: str, number: int, text: str, when: int) -> None:
            self._want(f"{kind}|{path}|{number}|{text}", when, path, index)

        for tag, kind, token in _CLICKABLE.findall(html):
            group = tag, token.partition(":")[0] if kind != "follow" else ""
            place, seen[group] = seen[group], seen[group] + 1
            if kind == "follow":
                when = onward if onward is not None and not place else start + 2 * (place > 0)
                want("follow", during, token, when)
            elif kind == "cell":
                if self._has_curve(token):
                    want("curve", during, token, 1 + 3 * start)
            elif kind == "pick-at":
                for fineness, spots in enumerate(_SPOTS):
                    for spot in spots:
                        want(cell, index, f"{token}@{spot}{aside}", start + 3 * fineness)
            elif tag == "g":  # a cell that shows its digits
                want(cell, index, token + aside, start + (place >= 16))
            else:  # an arrow, or the tile of a channel: the figures must be drawn again
                want("pick", index, token + aside, start + (place >= 8) + (place >= 16) * _REDRAWN)

    def _has_curve(self, target: str) -> bool:
        return not target.startswith("v") and self.top.curves["clicked"]

    def _want(self, key: str, when: int, path: str, index: int) -> None:
        """Within a round, one step's clicks are answered together, since they share its scene."""
        if when < self._rounds.get(key, when + 1):
            self._rounds[key] = when
            heapq.heappush(self._wanted, (when, path, index, next(self._order), key))

    def _say(self, progress: str) -> None:
        if self._report and time.monotonic() > self._reported + 0.2:
            self._reported = time.monotonic()
            self._report(progress)
