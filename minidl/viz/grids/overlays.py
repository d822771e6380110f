"""What is drawn over and around a grid of cells: outlines, fences, rings and the colour scale."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from minidl.engine import Array, LoD, Shape
from minidl.graph.text import number
from minidl.viz import theme
from minidl.viz.lettering import text_width
from minidl.viz.picture import Sketch, label, line

INK = theme.LIGHT["text"]  # cells keep their light colours on a dark page
_ON_PHOTO = "#ffd400"  # shows on black and on white
MOST_BANDS = 64
_MOST_RINGS, _MOST_STROKES = 12, 200


class Band(NamedTuple):
    """A stretch of one axis, fenced off and named: a piece of a concat, or a sequence."""

    axis: int
    start: int
    stop: int
    name: str
    is_major: bool = False  # it also starts a group of sequences
    short_name: str = ""  # for where the name does not fit


def sequence_bands(lod: LoD) -> list[Band]:
    """The innermost sequences. In a nested LoD, 1.0 is the first of the second group."""
    if not lod or len(lod[-1]) > MOST_BANDS + 1:
        return []
    names = [str(i) for i in range(len(lod[0]) - 1)]
    for level in lod[:-1]:
        groups = zip(names, pairwise(level), strict=True)
        names = [f"{name}.{i}" for name, (start, stop) in groups for i in range(stop - start)]
    spans = zip(names, pairwise(lod[-1]), strict=True)
    return [Band(0, *span, f"seq {name}", name.endswith(".0"), name) for name, span in spans]


def fences(bands: Sequence[Band], shape: Shape, width: float, height: float) -> Sketch:
    """Lines between the bands, and their names. Its size is the room needed left and above."""
    parts, left, top = [], 0.0, 0.0
    for band in bands[:MOST_BANDS]:
        back = len(shape) - band.axis  # 1 for columns, 2 for rows
        if back > 2 or band.start == band.stop:
            continue
        step = (width if back == 1 else height) / shape[band.axis]
        start, stop = round(band.start * step, 1), round(band.stop * step, 1)
        if back == 1:
            fence, bracket = f"M{start} 0V{height}", f"M{start + 2} -5H{stop - 2}"
            room = stop - start + 6
            words = band.name if text_width(band.name) <= room else band.short_name
            fits = bool(words) and text_width(words) <= room
            name = label(words, (start + stop) / 2, -9)
            top = max(top, 20 if fits else 5)
        else:
            fence, bracket = f"M0 {start}H{width}", f"M-5 {start + 2}V{stop - 2}"
            fits = stop - start >= 12
            name = label(band.name, -9, (start + stop) / 2 + 4, style="text-anchor:end")
            left = max(left, text_width(band.name) + 9 if fits else 5)
        if band.start:
            dashes = "" if band.is_major else 'stroke-dasharray="4 2"'
            parts.append(f'<path d="{fence}" stroke="{INK}" stroke-width="1.5" {dashes}/>')
        if stop - start > 5:
            parts.append(line(bracket, "muted"))
        if fits:
            parts.append(name)
    return Sketch("".join(parts), left, top)


def outline(marks: Array, width: float, height: float, on_photo: bool = False) -> str:
    """The border of the marked cells, with straight runs joined."""
    dy, dx = height / marks.shape[0], width / marks.shape[1]
    rows, columns = (np.flatnonzero(marks.any(axis)) for axis in (1, 0))
    if not len(rows):
        return ""
    padded = np.pad(marks, 1)
    level = [
        f"M{start * dx:.1f} {row * dy:.1f}H{stop * dx:.1f}"
        for row, start, stop in _runs(np.diff(padded, axis=0))
    ]
    upright = [
        f"M{column * dx:.1f} {start * dy:.1f}V{stop * dy:.1f}"
        for column, start, stop in _runs(np.diff(padded, axis=1).T)
    ]
    strokes, is_fine = level + upright, min(dx, dy) <= 8
    # Draw round cells that are too scattered to trace, or so thin that a line would cover them.
    if len(strokes) > _MOST_STROKES or (is_fine and len(strokes) == 4):
        top, bottom = max(rows[0] * dy - 2, 0), min((rows[-1] + 1) * dy + 2, height)
        left, right = max(columns[0] * dx - 2, 0), min((columns[-1] + 1) * dx + 2, width)
        strokes = [f"M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}z"]
    ink = _ON_PHOTO if on_photo else INK
    paint = f'fill="none" stroke="{ink}" stroke-width="{1.5 if is_fine else 2.2}"'
    return f'<path class="md-marks" d="{"".join(strokes)}" {paint} stroke-linecap="square"/>'


def _runs(borders: Array) -> list[list[int]]:
    """(row, start, stop) for each run of True. The first and last columns are padding."""
    rows, ends = np.nonzero(np.diff(borders, axis=1))
    runs: list[list[int]] = np.stack([rows[::2], ends[::2], ends[1::2]], axis=1).tolist()
    return runs


def rings(blocks: Array, width: float, height: float) -> str:
    """A ring round each NaN and infinity of a heat map, since a lone pixel is easy to miss."""
    bad = np.argwhere(~np.isfinite(blocks))
    centres = (bad + 0.5) / blocks.shape * (height, width) if len(bad) <= _MOST_RINGS else []
    paint = f'fill="none" stroke="{theme.hex_of(theme.NAN)}" stroke-width="2" pointer-events="none"'
    return "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="7" {paint}/>' for y, x in centres)


def scale_bar(
    limit: float, is_open: bool, magnitude: bool, signed: bool, is_short: bool = False
) -> Sketch:
    """The colour scale between its two ends, which are printed. Open ones take in all beyond."""
    high = number(limit, 2 if limit < 1 else 3)
    low, high = (f"≤-{high}", f"≥{high}") if is_open else (f"-{high}", high)
    if signed and is_short:
        low, high = "", f"±{high}".replace("±≥", "≥±")
    if not signed:
        low = "|z|: 0" if magnitude else "0"
    return _bar(low, theme.scale(np.linspace(-1 if signed else 0, 1, 7), 1), high)


def grey_bar(black: float, white: float) -> Sketch:
    shades = np.linspace([0] * 3, [255] * 3, 7).astype(np.uint8)
    return _bar(number(black, 2), shades, number(white, 3))


def _bar(low: str, shades: Array, high: str) -> Sketch:
    left = text_width(low) + 3
    body = "".join(
        f'<rect x="{left + 5 * i}" y="4" width="5" height="8" fill="{theme.hex_of(shade)}"/>'
        for i, shade in enumerate(shades)
    )
    body += label(low, left - 3, 12, style="text-anchor:end")
    body += label(high, left + 38, 12, style="text-anchor:start")
    return Sketch(f'<g class="md-scale">{body}</g>', left + 38 + text_width(high), 16)
