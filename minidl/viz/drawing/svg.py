"""The few kinds of mark that a drawing is made of, as SVG. A colour is given by its theme's name.

Each mark carries its light colour, which any program can read, and a class through which a style
sheet swaps it for the dark one.
"""

import math
from collections.abc import Mapping, Sequence
from html import escape

from minidl.engine import Array
from minidl.viz import theme
from minidl.viz.drawing.placement import Area, Point
from minidl.viz.grids.heatmap import png_uri
from minidl.viz.picture import Sketch


def _recoloured(colours: dict[str, str]) -> str:
    return "".join(
        f".md-drawing .{paint}-{name}{{{paint}:{colour}}}"
        for name, colour in colours.items()
        for paint in ("fill", "stroke")
    )


# For a drawing inside a view, which takes its colours from the page.
CSS = _recoloured({name: f"var(--md-{name})" for name in theme.LIGHT})


def to_svg(sketch: Sketch, alone: bool = False) -> str:
    """If `alone`, it has a page of its own behind it, and follows the reader's colour scheme."""
    width, height = math.ceil(sketch.width), math.ceil(sketch.height)
    content = sketch.body
    if alone:
        style = f"<style>@media (prefers-color-scheme: dark){{{_recoloured(theme.DARK)}}}</style>"
        content = style + rectangle(Area(0, 0, width, height), None, "page") + content
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="md-drawing" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}" font-family="{theme.FONT}" '
        f'stroke-width="1.3" xml:space="preserve">{content}</svg>'
    )


def _paint(fill: str | None, stroke: str | None = None, css: str = "") -> str:
    given = {paint: name for paint, name in (("fill", fill), ("stroke", stroke)) if name}
    colours = {"fill": "none"} | {paint: theme.LIGHT.get(n, n) for paint, n in given.items()}
    classes = [f"{paint}-{name}" for paint, name in given.items() if name in theme.LIGHT]
    attributes = colours | {"class": " ".join([*classes, css]).strip()}
    return " ".join(f'{name}="{value}"' for name, value in attributes.items())


def _place(area: Area) -> str:
    return " ".join(f'{name}="{value:.1f}"' for name, value in area._asdict().items())


def rectangle(
    area: Area,
    stroke: str | None,
    fill: str | None = None,
    radius: float = 0,
    opacity: float = 1,
    css: str = "",
) -> str:
    faded = f' opacity="{opacity:.2f}"' if opacity < 1 else ""
    return f'<rect {_place(area)} rx="{radius}" {_paint(fill, stroke, css)}{faded}/>'


def text_line(
    at: Point,
    text: str,
    colour: str = "text",
    size: int = 12,
    centred: bool = False,
    bold: str = "",
) -> str:
    """`bold` and then `text`, with their middle at the height of `at`."""
    start = f'<tspan font-weight="bold">{escape(bold, False)}</tspan>' if bold else ""
    anchor = ' text-anchor="middle"' if centred else ""
    return (
        f'<text x="{at[0]:.1f}" y="{at[1] + 0.35 * size:.1f}" font-size="{size}"{anchor} '
        f"{_paint(colour)}>{start}{escape(text, False)}</text>"
    )


def bezier(points: Sequence[Point], stroke: str) -> str:
    """`points` has a start, and then three for each cubic piece."""
    return f'<path d="M{_listed(points[:1])}C{_listed(points[1:])}" {_paint(None, stroke)}/>'


def polygon(corners: Sequence[Point], fill: str, css: str) -> str:
    return f'<polygon points="{_listed(corners)}" {_paint(fill, None, css)}/>'


def pixels(area: Area, colours: Array) -> str:
    return (
        f'<image {_place(area)} preserveAspectRatio="none" '
        f'style="image-rendering:pixelated" href="{png_uri(colours)}"/>'
    )


def cluster(
    marks: Sequence[str],
    css: str = "",
    data: Mapping[str, object] | None = None,
    tooltip: str = "",
    shift: Point = (0, 0),
) -> str:
    """Marks that belong together. Scripts find them by `css`, and read their `data`."""
    attributes = f' class="{css}"' if css else ""
    attributes += "".join(f' data-{k}="{escape(str(v))}"' for k, v in (data or {}).items())
    attributes += f' transform="translate({shift[0]:.1f} {shift[1]:.1f})"' if any(shift) else ""
    title = f"<title>{escape(tooltip, False)}</title>" if tooltip else ""
    return f"<g{attributes}>{title}{''.join(marks)}</g>"


def _listed(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
