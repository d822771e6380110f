"""A drawing in a live notebook, where a click opens or closes a group."""

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from minidl.core.errors import ArgumentError
from minidl.viz import theme
from minidl.viz.drawing import svg

_SCRIPT = """
export default { render({ model, el }) {
  const show = () => {
    el.innerHTML = `<div class="md-view md-folding"><p></p>${model.get("picture")}</div>`;
    el.querySelector("p").textContent = model.get("refusal");
  };
  el.addEventListener("click", (event) => {
    const part = event.target.closest(".md-fold, .toggle")?.closest("[data-group]");
    if (part) model.send({ group: Number(part.dataset.group) });
  });
  model.on("change:picture", show);
  model.on("change:refusal", show);
  show();
} };
"""
_STYLE = """
.md-folding {overflow-x: auto}
.md-folding svg {max-width: none}
.md-folding p {margin: 0; color: var(--md-error)}
.md-folding :is(.md-fold, .toggle) {cursor: pointer}
"""


class FoldingWidget(anywidget.AnyWidget):
    _esm = _SCRIPT
    _css = theme.CSS + svg.CSS + _STYLE
    picture = traitlets.Unicode().tag(sync=True)
    refusal = traitlets.Unicode().tag(sync=True)

    def __init__(self, picture: str, toggle: Callable[[int], None]) -> None:
        super().__init__(picture=picture)
        self._toggle = toggle
        self.on_msg(self._clicked)

    def _clicked(self, _: Any, message: dict[str, int], buffers: Any) -> None:
        try:
            self._toggle(message["group"])
            self.refusal = ""
        except ArgumentError as error:
            self.refusal = str(error)
