"""A scene as SVG.

Each mark carries its light colour, which any program can read, and a class through which a style
sheet swaps it for the dark one.
"""

import math
from html import escape

from minidl.viz import theme
from minidl.viz.drawing.marks import Arrowhead, Cluster, Curve, Mark, Pixels, Rectangle, Scene, Text
from minidl.viz.drawing.placement import Area
from minidl.viz.grids.heatmap import png_uri


def _recoloured(colours: dict[str, str]) -> str:
    return "".join(
        f".md-drawing .{paint}-{name}{{{paint}:{colour}}}"
        for name, colour in colours.items()
        for paint in ("fill", "stroke")
    )


# For a drawing inside a view, which takes its colours from the page.
CSS = _recoloured({name: f"var(--md-{name})" for name in theme.LIGHT})


def to_svg(scene: Scene, alone: bool = False) -> str:
    """If `alone`, it has a page of its own behind it, and follows the reader's colour scheme."""
    width, height = math.ceil(scene.width), math.ceil(scene.height)
    content = "".join(map(_element, scene.marks))
    if alone:
        style = f"<style>@media (prefers-color-scheme: dark){{{_recoloured(theme.DARK)}}}</style>"
        content = style + _element(Rectangle(Area(0, 0, width, height), None, "page")) + content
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


def _element(mark: Mark) -> str:
    match mark:
        case Rectangle(area, stroke, fill, radius, opacity, css):
            faded = f' opacity="{opacity:.2f}"' if opacity < 1 else ""
            return f'<rect {_place(area)} rx="{radius}" {_paint(fill, stroke, css)}{faded}/>'
        case Text((x, y), text, colour, size, centred, bold):
            start = f'<tspan font-weight="bold">{escape(bold, False)}</tspan>' if bold else ""
            anchor = ' text-anchor="middle"' if centred else ""
            return (
                f'<text x="{x:.1f}" y="{y + 0.35 * size:.1f}" font-size="{size}"{anchor} '
                f"{_paint(colour)}>{start}{escape(text, False)}</text>"
            )
        case Curve(points, stroke):
            first, *rest = (f"{x:.1f},{y:.1f}" for x, y in points)
            return f'<path d="M{first}C{" ".join(rest)}" {_paint(None, stroke)}/>'
        case Arrowhead(corners, fill, css):
            listed = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
            return f'<polygon points="{listed}" {_paint(fill, None, css)}/>'
        case Pixels(area, colours):
            return (
                f'<image {_place(area)} preserveAspectRatio="none" '
                f'style="image-rendering:pixelated" href="{png_uri(colours)}"/>'
            )
        case Cluster(marks, css, data, tooltip, (x, y)):
            attributes = f' class="{css}"' if css else ""
            attributes += "".join(f' data-{k}="{escape(str(v))}"' for k, v in data.items())
            attributes += f' transform="translate({x:.1f} {y:.1f})"' if x or y else ""
            title = f"<title>{escape(tooltip, False)}</title>" if tooltip else ""
            return f"<g{attributes}>{title}{''.join(map(_element, marks))}</g>"
