"""What md.explain found, in a notebook: each finding with a picture, and a way into the stepper."""

from html import escape
from typing import Any

import ipywidgets
import numpy as np
import traitlets

from minidl.diagnose.finding import Evidence, Finding, report_html
from minidl.graph.text import number
from minidl.viz import theme
from minidl.viz.grids.grid import Grid
from minidl.viz.grids.heatmap import real, shrunk
from minidl.viz.lettering import text_width
from minidl.viz.picture import Sketch, as_image, box, caption, label, line, titled
from minidl.viz.widgets.live import LiveWidget, script, style
from minidl.viz.widgets.still import WithStill

_MOST_BARS, _LONG, _TALL, _ROW = 64, 320, 64, 20
_SCRIPT = """
export default { render({ model, el }) {
  el.innerHTML = `<div class="md-view md-findings">${model.get("_page")}</div>`;
  const root = el.firstChild, notice = root.appendChild(document.createElement("div"));
  notice.className = "md-notice";
  const call = connect(model, root), failed = (error) => { notice.textContent ||= error.message; };
  for (const button of root.querySelectorAll("button"))
    button.onclick = () => call(Number(button.value)).catch(failed);
} };
"""
_CSS = """
.md-findings pre {font-size:13px; line-height:1.35}
.md-findings button {min-height:28px; margin:2px 0 10px; padding:0 12px; font:inherit;
  color:var(--md-text); background:var(--md-card); border:1px solid var(--md-line);
  border-radius:6px; cursor:pointer}
"""


def _bar(x: float, y: float, width: float, height: float, is_wrong: bool) -> str:
    """A wrong one is red and also solid, so that colour is not all that tells it apart."""
    role, fill = ("error", "error") if is_wrong else ("forward", "forward-fill")
    return box(x, y, max(width, 0.5), max(height, 0.5), role, fill, "stroke-width:1")


def _spans(values: Any, room: float) -> tuple[Any, float]:
    """Where each bar ends, and where 0 is. An infinity runs to the edge."""
    limit = 1.3 * theme.limit_of(values)
    values = np.nan_to_num(values, nan=limit, posinf=limit, neginf=-limit)
    low, high = min(values.min(), 0), max(values.max(), 0)
    return (values - low) * room / (high - low or 1), -low * room / (high - low or 1)


def _named_bars(values: Any, labels: list[str], wrong: Any) -> Sketch:
    left, (ends, zero) = max(map(text_width, labels)) + 8, _spans(values, _LONG * 0.6)
    parts = []
    for k, (name, value, end) in enumerate(zip(labels, values, ends, strict=True)):
        parts.append(label(name, left - 8, k * _ROW + 14, "text", "text-anchor:end"))
        parts.append(_bar(left + min(end, zero), k * _ROW + 3, abs(end - zero), 14, wrong[k]))
        at = left + max(end, zero) + 6
        parts.append(label(number(value), at, k * _ROW + 14, "text", "text-anchor:start"))
    return Sketch("".join(parts), left + _LONG * 0.6 + 70, len(labels) * _ROW)


def _counted_bars(values: Any, wrong: Any) -> Sketch:
    count = len(values)
    values, wrong = shrunk(np.stack([values, wrong]), 2, _MOST_BARS)
    (ends, zero), step = _spans(values, _TALL), min(_LONG / len(values), 28)
    left, floor = 56, _TALL + 6
    parts = [line(f"M{left} {floor - zero}h{step * len(values)}", "line", 1)]
    for k, end in enumerate(ends):
        top = floor - max(end, zero)
        parts.append(_bar(left + k * step + 1, top, step - 2, abs(end - zero), wrong[k]))
    for y, value in ((10, max(values.max(), 0)), (floor + 4, min(values.min(), 0))):
        parts.append(label(number(value), left - 6, y, style="text-anchor:end"))
    for k, place in {0: 0, len(values) - 1: count - 1}.items():
        parts.append(label(str(place), left + (k + 0.5) * step, floor + 16))
    return Sketch("".join(parts), left + step * len(values) + 12, floor + 20)


def picture(evidence: Evidence) -> str:
    values, wrong = evidence.values, evidence.wrong
    if values.ndim == 2:
        drawn = Grid(values, marks=wrong).draw()
    else:
        values = real(values).astype(np.float64)
        wrong = np.zeros(len(values), bool) if wrong is None else wrong
        labels = [name[-40:] for name in evidence.labels]
        drawn = _named_bars(values, labels, wrong) if labels else _counted_bars(values, wrong)
    return as_image(titled(caption(evidence.caption), drawn), evidence.caption)


def page(findings: list[Finding], rest: list[str], buttons: bool = False) -> str:
    parts = []
    for place, finding in enumerate(findings):
        parts.append(report_html(str(finding)))
        if finding.evidence and finding.evidence.values.size:
            parts.append(picture(finding.evidence))
        if buttons and finding.run and finding.node and len(finding.run.steps):
            name = escape(finding.run.names[finding.node].text)
            parts.append(f'<button value="{place}">Open the stepper at {name}</button>')
    return "".join([*parts, *map(report_html, rest)])


class _Board(LiveWidget):
    _esm, _css = script(_SCRIPT), style(_CSS)
    _page = traitlets.Unicode().tag(sync=True)


class Report(WithStill):
    """The findings, and under them the stepper once that is opened."""

    def __init__(self, findings: list[Finding], rest: list[str], text: str) -> None:
        self._findings, self._rest, self._text = findings, rest, text

    def __repr__(self) -> str:
        return self._text

    def _still(self) -> str:
        return page(self._findings, self._rest)

    def _live(self) -> tuple[LiveWidget, str] | None:
        if not any(finding.node for finding in self._findings):
            return None
        board = _Board(self._open, _page=page(self._findings, self._rest, buttons=True))
        self._box = ipywidgets.VBox([board])
        self.model_id = self._box.model_id
        return board, "open the stepper at a finding"

    def _open(self, place: int) -> None:
        board, *earlier = self._box.children
        self._box.children = (board, self._findings[place].step())
        for stepper in earlier:
            stepper.close()
