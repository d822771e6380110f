"""A picture that stays in a saved notebook, where a widget would not.

A trusted notebook never falls back from a widget to its HTML: it prints "model not found". So the
still is an output of its own, just before the widget, and style rules show one or the other.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minidl.core.features.display import Printable

if TYPE_CHECKING:
    from minidl.viz.widgets.live import LiveWidget

_VIEW = "application/vnd.jupyter.widget-view+json"
# In JupyterLab, hide the output after a still unless it came to life. connect.js hides the still.
_STYLE = (
    "<style>.jp-OutputArea-child:has(> * > .md-still) + .jp-OutputArea-child:not(:has(.md-live))"
    "{display:none}</style>"
)


class WithStill(Printable):
    """Shows as its widget while the kernel has it, and otherwise as its still."""

    def _still(self) -> str:
        """A picture, as HTML that even an untrusted notebook shows."""
        raise NotImplementedError

    def _live(self) -> tuple[LiveWidget, str] | None:
        """The widget, if there is anything to click, and what running the cell lets one do."""
        raise NotImplementedError

    def _bundles(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """The still's data, the widget's, and the metadata without which Colab shows no widget."""
        still = {"text/plain": repr(self), "text/html": self._still()}
        if (live := self._live()) is None:
            return still, {}, {}
        widget, purpose = live
        still["text/html"] = (
            f'<div class="md-still md-still-{widget.model_id}">'
            f"<p>Run this cell to {purpose}.</p>{still['text/html']}</div>"
        )
        data, metadata = widget._bundle()
        # A box of widgets is shown whole.
        view = data[_VIEW] | {"model_id": getattr(self, "model_id", widget.model_id)}
        return still, {_VIEW: view}, metadata

    def _repr_mimebundle_(self, **options: Any) -> Any:
        still, live, metadata = self._bundles()
        return (still | live, metadata) if metadata else still | live

    def _ipython_display_(self) -> None:
        from IPython.display import display

        still, live, metadata = self._bundles()
        if live:
            still["text/html"] += _STYLE
        display(still, raw=True)
        if live:  # where it cannot be shown, the still has said it all
            display(
                live | {"text/plain": "", "text/html": "<span></span>"}, metadata=metadata, raw=True
            )
