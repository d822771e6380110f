"""A widget that answers its script's requests. connect.js is the other end of the line."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from minidl.core.errors import MinidlError
from minidl.viz import theme


def script(own: str) -> str:
    return Path(__file__).with_name("connect.js").read_text(encoding="utf-8") + own


def style(own: str) -> str:
    return theme.CSS + Path(__file__).with_name("live.css").read_text(encoding="utf-8") + own


class LiveWidget(anywidget.AnyWidget):
    """`answer(request)` returns what JSON can hold. What it raises is shown in the browser."""

    _id = traitlets.Unicode().tag(sync=True)

    def __init__(self, answer: Callable[[Any], Any], **traits: Any) -> None:
        super().__init__(**traits)
        self._answer, self._id = answer, self.model_id
        self.on_msg(lambda widget, message, buffers: self._received(message))

    def _received(self, message: dict[str, Any]) -> None:
        reply = {"id": message["id"]}
        try:
            reply["value"] = self._answer(message["request"])
        except MinidlError as error:
            reply["error"] = str(error)
        except Exception as error:  # a learner's model may raise anything, and no cell is there
            reply["error"] = f"{type(error).__name__}: {error}"
        self.send(reply)

    def _report(self, progress: str) -> None:
        """Say how a long answer is coming on."""
        self.send({"progress": progress})

    def _bundle(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """anywidget's own data and metadata, whatever a subclass shows in their place."""
        return anywidget.AnyWidget._repr_mimebundle_(self) or ({}, {})
