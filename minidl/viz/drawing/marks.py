"""The few kinds of mark that a drawing is made of. svg.py and png.py each know how to paint them.

A colour is the name of one of the theme's, so that one drawing serves light and dark.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from minidl.engine import Array
from minidl.viz.drawing.placement import Area, Point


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
