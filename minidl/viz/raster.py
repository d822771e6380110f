"""A picture as PNG or PDF, in the light colours and with no browser.

This reads only the little SVG that the views write, and has matplotlib paint it.
"""

import base64
import io
import math
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
from matplotlib import font_manager, patches, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from PIL import Image

from minidl.viz import theme

MOST_PIXELS = 40_000_000
_ALIGNED = {"start": "left", "middle": "center", "end": "right"}
_INHERITED = ("fill", "font-size", "font-weight", "text-anchor", "stroke-width")
_CODES = {"M": Path.MOVETO, "L": Path.LINETO, "Q": Path.CURVE3, "C": Path.CURVE4}


def painted(svg: str, file_format: str = "png") -> bytes:
    root = ElementTree.fromstring(re.sub(r"var\(--md-[\w-]+,(#\w+)\)", r"\1", svg))
    width, height = float(root.attrib["width"]), float(root.attrib["height"])
    sharpness = min(2, math.sqrt(MOST_PIXELS / (width * height)))
    # At 72 units an inch, matplotlib's points are the picture's pixels.
    figure = Figure((width / 72, height / 72), dpi=72 * sharpness)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    fonts = fonts_for("".join(root.itertext()).replace("\n", ""))
    for order, (element, look, moved) in enumerate(_flattened(root, {}, Affine2D())):
        if (artist := _paint(axes, element, look, moved, fonts)) is not None:
            artist.set_zorder(order)
    axes.set(xlim=(0, width), ylim=(height, 0))
    file = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # TrueType, so that the words stay text
        figure.savefig(file, format=file_format, dpi="figure", facecolor=theme.LIGHT["page"])
    return file.getvalue()


def fonts_for(text: str) -> list[str]:
    """matplotlib's own font, then installed ones for the characters that it lacks."""
    names, missing = [], set(map(ord, text))
    # Last Resort claims every character and draws boxes. Without it, matplotlib warns.
    installed = (f for f in font_manager.fontManager.ttflist if "Last Resort" not in f.name)
    for font in sorted(installed, key=lambda font: font.name != "DejaVu Sans"):
        if not missing:
            break
        if covered := missing & font_manager.get_font(font.fname).get_charmap().keys():
            names.append(font.name)
            missing -= covered
    return names


def _numbers(text: str) -> list[float]:
    return [float(found) for found in re.findall(r"-?[\d.]+(?:e[-+]?\d+)?", text)]


def _flattened(
    element: ElementTree.Element, outer: dict[str, str], moved: Affine2D
) -> Iterator[tuple[ElementTree.Element, dict[str, str], Affine2D]]:
    """Each element, with all its attributes and styles, and where its groups have put it."""
    styles = re.findall(r"([\w-]+):([^;]+)", element.get("style", ""))
    look = (
        {name: outer[name] for name in _INHERITED if name in outer} | element.attrib | dict(styles)
    )
    for kind, arguments in re.findall(r"(translate|rotate)\((.*?)\)", look.get("transform", "")):
        step = Affine2D().translate if kind == "translate" else Affine2D().rotate_deg
        moved = Affine2D(moved.get_matrix() @ step(*_numbers(arguments)).get_matrix())
    yield element, look, moved
    for child in element:
        yield from _flattened(child, look, moved)


def _paint(
    axes: Axes,
    element: ElementTree.Element,
    look: dict[str, str],
    moved: Affine2D,
    fonts: list[str],
) -> Any:
    x, y, width, height = (float(look.get(name, 0)) for name in ("x", "y", "width", "height"))
    place = moved + axes.transData
    match element.tag.rpartition("}")[2]:
        case "rect":
            corners = patches.BoxStyle.Round(pad=0, rounding_size=float(look.get("rx", 0)))
            shape: patches.Patch = patches.FancyBboxPatch((x, y), width, height, corners)
        case "polygon":
            shape = patches.Polygon(np.reshape(_numbers(look["points"]), (-1, 2)))
        case "circle":
            shape = patches.Circle((float(look["cx"]), float(look["cy"])), float(look["r"]))
        case "path" if look["d"]:
            shape = patches.PathPatch(_path(look["d"]))
        case "image":
            pixels = Image.open(io.BytesIO(base64.b64decode(look["href"].partition(",")[2])))
            extent = (x, x + width, y + height, y)
            return axes.imshow(
                np.array(pixels),
                extent=extent,
                aspect="auto",
                interpolation="nearest",
                transform=place,
            )
        case "text":
            size, align = _numbers(look["font-size"])[0], look.get("text-anchor", "start")
            font = {
                "family": fonts,
                "size": size,
                "color": look.get("fill", "black"),
                "parse_math": False,
            }
            if len(element):  # it starts with a <tspan>, in bold
                runs = [(element[0].text, "bold"), (element[0].tail, "normal")]
                parts: Any = [TextArea(s, textprops=font | {"weight": w}) for s, w in runs if s]
                line, share = HPacker(pad=0, sep=0, children=parts), 0.5 * (align == "middle")
                where: Any = {"xycoords": place, "box_alignment": (share, 0.5), "frameon": False}
                return axes.add_artist(AnnotationBbox(line, (x, y - 0.35 * size), **where))
            (cosine, _, _), (sine, _, _), _ = moved.get_matrix()
            font |= {"weight": "bold" if "font-weight" in look else "normal", "ha": _ALIGNED[align]}
            font |= {"rotation": -math.degrees(math.atan2(sine, cosine)), "rotation_mode": "anchor"}
            return axes.text(x, y, element.text or "", font, transform=place)
        case _:
            return None
    shape.set(
        transform=place,
        alpha=float(look["opacity"]) if "opacity" in look else None,
        facecolor=look.get("fill", "none"),
        edgecolor=look.get("stroke", "none"),
        linewidth=float(look.get("stroke-width", 1)),
        linestyle="--" if "stroke-dasharray" in look else "-",
    )
    return axes.add_artist(shape)


def _path(text: str) -> Path:
    points, codes, here, start = [], [], np.zeros(2), np.zeros(2)
    for letter, arguments in re.findall(r"([MLHVQCZmlhvqcz])([^MLHVQCZmlhvqcz]*)", text):
        numbers, origin = _numbers(arguments), here * letter.islower()
        match letter.upper():
            case "H":
                new = [np.array([origin[0] + numbers[0], here[1]])]
            case "V":
                new = [np.array([here[0], origin[1] + numbers[0]])]
            case "Z":
                new = [start]
            case _:
                new = list(origin + np.reshape(numbers, (-1, 2)))
        points += new
        codes += [_CODES.get(letter.upper(), Path.LINETO)] * len(new)
        here, start = new[-1], new[0] if letter in "Mm" else start
    return Path(points, codes)
