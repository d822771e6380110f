"""The words around a grid: what its rows and columns count, and what each one is called."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from minidl.viz.lettering import label_text, text_width
from minidl.viz.picture import Sketch, label

_LINE, PITCH = 13, 17  # the least room for each label: of a row, and of a column
_SLANT = 45  # degrees, for labels that are wider than their columns
_END = "text-anchor:end"


class Ruler(NamedTuple):
    """One side of a grid. Where there is no room for every label, the `first` is still shown."""

    title: str = ""
    labels: Sequence[str] = ()
    first: int | None = None


def rise(width: float) -> int:
    """The height of a slanted label."""
    return round(width * math.sin(math.radians(_SLANT))) + 8


def _spaced(ruler: Ruler, length: float, pitch: float, longest: int) -> list[tuple[float, str]]:
    """Where each label goes. If they would overlap, only every so many are kept."""
    count = len(ruler.labels)
    if not count:
        return []
    every = math.ceil(pitch * count / length)
    places = range((ruler.first or 0) % every, count, every)
    return [((i + 0.5) * length / count, label_text(ruler.labels[i], longest)) for i in places]


def around(cells: Sketch, rows: Ruler, columns: Ruler, longest: int) -> Sketch:
    """The cells with their rulers. Labels are cut to `longest` characters."""
    parts, left, top, right = [], 0.0, 0.0, 0.0
    for y, words in _spaced(rows, cells.height, _LINE, longest):
        parts.append(label(words, -5, y + 4, "text", _END))
        left = max(left, text_width(words) + 5)
    heads = _spaced(columns, cells.width, PITCH, longest)
    room = cells.width / max(len(heads), 1)
    if all(text_width(words) <= room for _, words in heads):
        parts += [label(words, x, -6, "text") for x, words in heads]
        top = 16 if heads else 0
    else:
        cosine = math.cos(math.radians(_SLANT))
        for x, words in heads:
            text = label(words, 0, 0, "text", "text-anchor:start")
            parts.append(f'<g transform="translate({x - 2:g},-5) rotate(-{_SLANT})">{text}</g>')
            top = max(top, rise(text_width(words)))
            right = max(right, round(x + text_width(words) * cosine - cells.width))
    if rows.title and rows.labels and columns.labels:  # in the corner that the labels leave
        parts.append(label(rows.title, -5, -6, style=_END))
        left = max(left, text_width(rows.title) + 5)
    elif rows.title and text_width(rows.title) <= cells.height + 6:
        turned = f"translate({-left - 6:g},{cells.height / 2:g}) rotate(-90)"
        parts.append(f'<g transform="{turned}">{label(rows.title, 0, 0)}</g>')
        left += 15
    elif rows.title and not rows.labels:
        parts.append(label(rows.title, -5, cells.height / 2 + 4, style=_END))
        left += text_width(rows.title) + 5
    if columns.title:
        width = text_width(columns.title)
        start = max((cells.width - width) / 2, -left)
        parts.append(label(columns.title, start + width / 2, -top - 6))
        top, right = top + 15, max(right, start + width - cells.width)
    return cells._replace(body=cells.body + "".join(parts)).padded(left + 3, top + 3, right + 3, 3)
