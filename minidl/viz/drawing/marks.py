"""The few kinds of mark that a drawing is made of. svg.py and png.py each know how to paint them.

A colour is the name of one of the theme's, so that one drawing serves light and dark.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from minidl.core.dtypes import Array
from minidl.viz.drawing.layout import Area, Point


class Rectangle(NamedTuple):
    area: Area
    stroke: str | None
    fill: str | None = None
    radius: float = 0
    opacity: float = 1
    css: str = ""


class Text(NamedTuple):
    """One line, whose middle is at the height of `at`."""

    at: Point
    text: str
    colour: str = "text"
    size: int = 12
    centred: bool = False
    bold: str = ""  # goes before `text`


class Curve(NamedTuple):
    points: list[Point]  # a start, then three for each cubic piece
    stroke: str


class Arrowhead(NamedTuple):
    corners: list[Point]
    fill: str
    css: str


class Pixels(NamedTuple):
    area: Area
    colours: Array  # (rows, columns, 3)


class Cluster(NamedTuple):
    """Marks that belong together. Scripts find them by `css`, and read their `data`."""

    marks: Sequence[Mark]
    css: str = ""
    data: Mapping[str, object] = {}
    tooltip: str = ""
    shift: Point = (0, 0)


Mark: TypeAlias = Rectangle | Text | Curve | Arrowhead | Pixels | Cluster


class Scene(NamedTuple):
    width: float
    height: float
    marks: Sequence[Mark]


def text_width(text: str, size: int = 12, bold: str = "") -> float:
    """Enough room in the widest of the usual fonts. Only the browser knows which it has."""

    def ems(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%…":
            return 1.0
        if character in " iljtfr.,:;!|'()[]":
            return 0.37
        return 0.8 if character.isupper() or character in "=+<>×#&" else 0.63

    return size * (sum(map(ems, text)) + 1.13 * sum(map(ems, bold)))
