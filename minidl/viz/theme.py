"""The one theme: what each colour means, in pages, drawings and plots, on light and on dark.

Grey is an input, violet a parameter, blue the forward pass, orange the backward pass, and red is
kept for errors. Numbers run from pink (negative) through white to green (positive).
"""

from typing import Any

import numpy as np

from minidl.engine import Array

FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"
MONO = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"

# A role's colour is for lines and text, and its `-fill` goes behind ordinary text.
LIGHT = {
    "page": "#ffffff",
    "card": "#f6f8fa",
    "line": "#d0d7de",
    "text": "#1f2328",
    "muted": "#59636e",
    "input": "#737d87",
    "input-fill": "#f1f3f5",
    "parameter": "#8250c8",
    "parameter-fill": "#f4edfc",
    "forward": "#2f6fc7",
    "forward-fill": "#e3eefb",
    "backward": "#d97400",
    "backward-fill": "#ffe9cc",
    "error": "#cf222e",
    "error-fill": "#ffebe9",
}
DARK = {
    "page": "#111111",
    "card": "#212429",
    "line": "#454c56",
    "text": "#e6edf3",
    "muted": "#a5aeb9",
    "input": "#9aa4af",
    "input-fill": "#2a2e34",
    "parameter": "#b992f5",
    "parameter-fill": "#32264a",
    "forward": "#6aa9ff",
    "forward-fill": "#1b3050",
    "backward": "#ffa133",
    "backward-fill": "#4d3210",
    "error": "#ff7b72",
    "error-fill": "#4c1d1d",
}


def _variables(colours: dict[str, str]) -> str:
    return "".join(f"--md-{name}:{colour};" for name, colour in colours.items())


# JupyterLab and VS Code say which theme is on. A saved page, whose body has the class `md-page`,
# follows the system's.
CSS = f"""
.md-view {{{_variables(LIGHT)} color:var(--md-text); font:14px/1.4 {FONT}}}
[data-jp-theme-light="false"] .md-view, .vscode-dark .md-view {{{_variables(DARK)}}}
@media (prefers-color-scheme: dark) {{
  .md-page {{background:{DARK["page"]}}}
  .md-page .md-view {{{_variables(DARK)}}}
}}
"""

# For a picture in an <img>, which no style sheet reaches. It is told the page's colour scheme.
CARD_CSS = f"@media (prefers-color-scheme: dark) {{.md-card {{{_variables(DARK)}}}}}"

# Pink to green stays apart in every common kind of colour blindness. The ends are light enough
# for dark digits.
_NEGATIVE, _ZERO, _POSITIVE = (222, 112, 180), (252, 252, 252), (116, 178, 92)
NAN, INFINITE = (207, 34, 46), (31, 35, 40)


def limit_of(values: Array) -> float:
    """Where the scale ends for these real values: at the largest finite magnitude, or else 1."""
    magnitudes = np.abs(np.asarray(values, np.float64))
    return float(magnitudes.max(where=np.isfinite(magnitudes), initial=0.0)) or 1.0


def scale(values: Array, limit: float | None = None) -> Array:
    """The colour of each real value, as uint8 (..., 3). NaN is red and an infinity near black."""
    values = np.asarray(values, np.float64)
    limit = limit or limit_of(values)
    share = np.clip(np.nan_to_num(values), -limit, limit)[..., None] / limit
    end = np.where(share < 0, _NEGATIVE, _POSITIVE)
    colours: Array = np.rint(_ZERO + np.abs(share) * (end - _ZERO)).astype(np.uint8)
    colours[np.isnan(values)] = NAN
    colours[np.isinf(values)] = INFINITE
    return colours


def hex_of(colour: Any) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


# For `matplotlib.rc_context`. A figure keeps its white page, so that it reads on dark too.
_SERIES = [LIGHT["forward"], LIGHT["backward"], LIGHT["parameter"], "#2a8c82", LIGHT["input"]]
PLOT_STYLE: dict[str, Any] = {
    "figure.facecolor": LIGHT["page"],
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "text.color": LIGHT["text"],
    "axes.facecolor": LIGHT["page"],
    "axes.edgecolor": LIGHT["input"],
    "axes.labelcolor": LIGHT["text"],
    "axes.prop_cycle": f"cycler(color={_SERIES}) + cycler(linestyle=['-', '--', '-.', ':', '-'])",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": LIGHT["line"],
    "grid.linewidth": 0.5,
    "xtick.color": LIGHT["muted"],
    "ytick.color": LIGHT["muted"],
    "legend.frameon": False,
}
