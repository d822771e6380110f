"""The parts of the stepper that the live widget and a saved page share."""

from pathlib import Path

from minidl.viz import panel, theme
from minidl.viz.drawing import svg


def _beside_this_file(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


HTML = _beside_this_file("stepper.html")
WIDGET_SCRIPT = _beside_this_file("stepper.js") + _beside_this_file("widget.js")
PAGE_SCRIPT = _beside_this_file("stepper.js") + _beside_this_file("page.js")
CSS = theme.CSS + svg.CSS + panel.CSS + _beside_this_file("stepper.css")
