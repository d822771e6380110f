"""A scene as PNG or PDF, painted by matplotlib in the light colours."""

import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib import patches, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from minidl.viz import theme
from minidl.viz.drawing.marks import Arrowhead, Cluster, Curve, Mark, Pixels, Rectangle, Scene, Text
from minidl.viz.drawing.placement import Point
from minidl.viz.raster import MOST_PIXELS, fonts_for


def painted(scene: Scene, file_format: str) -> bytes:
    sharpness = min(2, math.sqrt(MOST_PIXELS / (scene.width * scene.height)))
    # At 72 units an inch, matplotlib's points are the scene's pixels.
    figure = Figure((scene.width / 72, scene.height / 72), dpi=72 * sharpness)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    marks = list(_flattened(scene.marks, (0, 0)))
    fonts = fonts_for("".join(m.bold + m.text for m, _ in marks if isinstance(m, Text)))
    for order, (mark, shift) in enumerate(marks):
        _paint(axes, mark, shift, fonts).set_zorder(order)
    axes.set(xlim=(0, scene.width), ylim=(scene.height, 0))
    file = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # TrueType, so that the words stay text
        figure.savefig(file, format=file_format, dpi="figure", facecolor=theme.LIGHT["page"])
    return file.getvalue()


def _flattened(marks: Sequence[Mark], shift: Point) -> Iterator[tuple[Mark, Point]]:
    for mark in marks:
        if isinstance(mark, Cluster):
            yield from _flattened(mark.marks, (shift[0] + mark.shift[0], shift[1] + mark.shift[1]))
        else:
            yield mark, shift


def _paint(axes: Axes, mark: Mark, shift: Point, fonts: list[str]) -> Any:
    def colour(name: str | None) -> str:
        return "none" if name is None else theme.LIGHT.get(name, name)

    moved = Affine2D().translate(*shift) + axes.transData
    match mark:
        case Rectangle((x, y, width, height), stroke, fill, radius, opacity):
            style = patches.BoxStyle.Round(pad=0, rounding_size=radius)
            patch: Any = patches.FancyBboxPatch((x, y), width, height, style)
            patch.set(facecolor=colour(fill), edgecolor=colour(stroke))
            patch.set_alpha(opacity if opacity < 1 else None)
        case Curve(points, stroke):
            path = Path(points, [Path.MOVETO] + [Path.CURVE4] * (len(points) - 1))
            patch = patches.PathPatch(path, facecolor="none", edgecolor=colour(stroke))
        case Arrowhead(corners, fill):
            patch = patches.Polygon(corners, facecolor=colour(fill), edgecolor="none")
        case Pixels((x, y, width, height), colours):
            extent = (x, x + width, y + height, y)
            return axes.imshow(
                colours, extent=extent, aspect="auto", interpolation="nearest", transform=moved
            )
        case Text(at, text, name, size, centred, bold):
            font = {"family": fonts, "size": size, "color": colour(name), "parse_math": False}
            runs: list[Any] = [
                TextArea(run, textprops=font | {"weight": weight})
                for run, weight in ((bold, "bold"), (text, "normal"))
                if run
            ]
            line = HPacker(pad=0, sep=0, align="baseline", children=runs)
            alignment = (0.5 if centred else 0, 0.5)
            placed = AnnotationBbox(
                line, at, xycoords=moved, frameon=False, box_alignment=alignment
            )
            return axes.add_artist(placed)
    patch.set(transform=moved, linewidth=1.3)
    return axes.add_artist(patch)
