"""A drawing in a live notebook, where a click opens or closes a group."""

import traitlets

from minidl.viz.drawing import svg
from minidl.viz.widgets.live import LiveWidget, script, style

_SCRIPT = """
export default { render({ model, el }) {
  el.innerHTML = `<div class="md-view md-folding"><div class="md-notice" role="status"></div>
    <p role="alert"></p><div class="md-picture"></div></div>`;
  const call = connect(model, el.firstElementChild), refusal = el.querySelector("p");
  const show = () => { el.querySelector(".md-picture").innerHTML = model.get("picture"); };
  el.addEventListener("click", async (event) => {
    const part = event.target.closest(".md-fold, .toggle")?.closest("[data-group]");
    if (!part) return;
    refusal.textContent = await call(Number(part.dataset.group)).catch((error) => error.message);
  });
  model.on("change:picture", show);
  show();
} };
"""
# A drawing can be taller than the window, so what it has to say stays in sight.
_STYLE = """
.md-folding > :is(.md-notice, p) {position: sticky; top: 0}
.md-folding .md-picture {overflow-x: auto}
.md-folding svg {max-width: none}
.md-folding p {margin: 0; color: var(--md-error); background: var(--md-page)}
.md-folding :is(.md-fold, .toggle) {cursor: pointer}
"""


class FoldingWidget(LiveWidget):
    """Its requests are the numbers of the groups to open or close."""

    _esm = script(_SCRIPT)
    _css = style(svg.CSS + _STYLE)
    picture = traitlets.Unicode().tag(sync=True)
