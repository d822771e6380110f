"""Small pieces of SVG, and a finished picture that shows in any notebook.

An untrusted notebook strips inline SVG and style sheets, but keeps an <img> with a data URI. So a
picture that stands alone is sent as one, on a card that is light or dark as the page is.
"""

import base64
import os
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from minidl.core.errors import ArgumentError
from minidl.core.features.display import Printable
from minidl.serialization.writing import write_whole
from minidl.viz import theme
from minidl.viz.lettering import text_width

CARD_MARGIN = 10
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


class Sketch(NamedTuple):
    """SVG elements, and the room that they take."""

    body: str
    width: float
    height: float

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:g},{y:g})">{self.body}</g>'

    def padded(self, left: float, top: float = 0, right: float = 0, bottom: float = 0) -> "Sketch":
        return Sketch(self.at(left, top), left + self.width + right, top + self.height + bottom)

    @property
    def svg(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width:g}" '
            f'height="{self.height:g}" font-size="12" font-family="{theme.FONT}" '
            f'text-anchor="middle">{self.body}</svg>'
        )


def colour(name: str) -> str:
    """The page's colour for a role, or the light one where there is no page."""
    return f"var(--md-{name},{theme.LIGHT[name]})"


def label(words: str, x: float, y: float, role: str = "muted", style: str = "") -> str:
    """Words centred on x, with y as their baseline."""
    text = escape(_NOT_XML.sub("", words))
    return f'<text x="{x:g}" y="{y:g}" style="fill:{colour(role)};{style}">{text}</text>'


def line(path: str, role: str = "text", width: float = 1.5, style: str = "") -> str:
    return (
        f'<path d="{path}" style="fill:none;stroke:{colour(role)};stroke-width:{width};{style}"/>'
    )


def box(
    x: float, y: float, width: float, height: float, role: str, fill: str = "", style: str = ""
) -> str:
    paint = (
        f"fill:{colour(fill) if fill else 'none'};stroke:{colour(role)};stroke-width:1.5;{style}"
    )
    return (
        f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" rx="2" style="{paint}"/>'
    )


def stacked(sketches: list[Sketch], gap: float = 0, centred: bool = True) -> Sketch:
    """One above the other."""
    width, y, parts = max(d.width for d in sketches), 0.0, []
    for sketch in sketches:
        parts.append(sketch.at((width - sketch.width) // 2 if centred else 0, y))
        y += sketch.height + gap
    return Sketch("".join(parts), width, y - gap)


def beside(sketches: list[Sketch], gap: float = 8) -> Sketch:
    """One after the other, with their tops in line."""
    x, parts = 0.0, []
    for sketch in sketches:
        parts.append(sketch.at(x, 0))
        x += sketch.width + gap
    return Sketch("".join(parts), x - gap, max(d.height for d in sketches))


def in_line(sketches: list[Sketch], share: float = 0.5, gap: float = 8) -> Sketch:
    """The same, with their middles in line. A `share` of 1 lines up their bottoms."""
    height = max(d.height for d in sketches)
    return beside([d.padded(0, (height - d.height) * share // 1) for d in sketches], gap)


def caption(words: str, role: str = "muted", bold: bool = False) -> Sketch:
    """One line of text that starts at its left edge."""
    style = "text-anchor:start;font-weight:600" if bold else "text-anchor:start"
    width = text_width("", bold=words) if bold else text_width(words)
    return Sketch(label(words, 0, 13, role, style), width, 18)


def on_card(sketch: Sketch) -> Sketch:
    width, height = sketch.width + 2 * CARD_MARGIN, sketch.height + 2 * CARD_MARGIN
    card = f'<rect width="{width:g}" height="{height:g}" rx="6" style="fill:{colour("page")}"/>'
    inside = card + sketch.at(CARD_MARGIN, CARD_MARGIN)
    return Sketch(f'<style>{theme.CARD_CSS}</style><g class="md-card">{inside}</g>', width, height)


def titled(title: Sketch, sketch: Sketch) -> str:
    """A finished picture as SVG: on a card, under its title."""
    return on_card(stacked([title, sketch], 6, centred=False)).svg


def as_image(svg: str, alt: str) -> str:
    """An <img> of the picture. It scrolls in a narrow window, since shrunk text is unreadable."""
    data = base64.b64encode(svg.encode()).decode()
    image = (
        f'<img src="data:image/svg+xml;base64,{data}" alt="{escape(alt)}" style="max-width:none">'
    )
    return f'<div style="overflow-x:auto">{image}</div>'


@dataclass(repr=False)
class Picture(Printable):
    """Shows in a notebook, prints as text in a terminal, and saves as SVG or PNG."""

    svg: str
    text: str

    def save(self, path: str | os.PathLike[str]) -> None:
        suffix = Path(path).suffix.lower()
        if suffix not in (".svg", ".png"):
            raise ArgumentError(
                f"A picture saves as .svg or .png, so {str(path)!r} must end in one."
            )
        if suffix == ".png":
            from minidl.viz.raster import painted  # late, since it loads matplotlib

        write_whole(path, painted(self.svg) if suffix == ".png" else self.svg)

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"text/html": as_image(self.svg, self.text), "text/plain": self.text}
