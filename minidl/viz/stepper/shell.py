"""The parts of the stepper that the live widget and a saved page share."""

from pathlib import Path

from minidl.viz import panel, theme
from minidl.viz.drawing import svg


def _joined(*names: str) -> str:
    return "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


_SCRIPT = _joined("stage.js", "finder.js", "why.js", "stepper.js")
HTML = _joined("stepper.html")
CSS = svg.CSS + panel.CSS + _joined("stepper.css")
WIDGET_SCRIPT = _SCRIPT + _joined("widget.js")
PAGE_SCRIPT = _SCRIPT + _joined("page.js")
PAGE_CSS = theme.CSS + CSS + _joined("page.css")
