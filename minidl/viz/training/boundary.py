"""The playground's picture: what the model says all over the plane, the points, and the losses."""

import numpy as np
from PIL import ImageColor

from minidl.engine import Array
from minidl.viz import theme
from minidl.viz.grids.heatmap import png_uri
from minidl.viz.lettering import shortened
from minidl.viz.picture import Sketch, beside, box, caption, label, stacked
from minidl.viz.training.chart import chart, round_ticks, tick_texts
from minidl.viz.training.experiment import Experiment

SIDE, GRID, MOST_DRAWN = 340, 68, 300  # pixels, samples along a side, points of each part
_LEFT = 46  # room for the numbers on the vertical axis
# Pink and green first, as for numbers. A class has a shape too, so colour is never the only sign.
_COLOURS = ["#c2388a", "#3d8527", "#2f6fc7", "#b86200", "#8250c8"]
_COLOURS += ["#11807a", "#7a5230", "#59636e", "#8a8000", "#1f2328"]
_SHAPES = [
    "m-3.5,0a3.5,3.5 0 1 0 7,0a3.5,3.5 0 1 0 -7,0z",
    "m0,-4.5l4.2,7.5h-8.4z",
    "m-3.2,-3.2h6.4v6.4h-6.4z",
    "m0,-4.6l4.2,4.6l-4.2,4.6l-4.2,-4.6z",
    "m0,4.5l4.2,-7.5h-8.4z",
    "m-4.5,0l7.5,4.2v-8.4z",
    "m4.5,0l-7.5,4.2v-8.4z",
    "m-5,-2h10v4h-10z",
    "m-2,-5h4v10h-4z",
    "m-4,-4h8l-8,8h8z",
]
_PAPER, _INK = theme.LIGHT["page"], theme.LIGHT["text"]  # the map is light in both themes


def picture(experiment: Experiment) -> Sketch:
    losses = chart(experiment.losses, max(experiment.steps, 10), 420, 290, "from zero")
    train, held_out = experiment.accuracies
    scores = caption(f"Correct: {train:.0%} of train, {held_out:.0%} of held-out", "text")
    lines = [losses, scores.padded(58, 8, bottom=2)]
    if not np.isfinite(experiment.losses["train loss"].values[-1]):
        advice = caption("The run has diverged. Lower the learning rate, then Reset.", "error")
        lines += [advice.padded(58, bottom=2)]
    plane = stacked([_plane(experiment), _key(experiment.data.classes)], gap=4, centred=False)
    return beside([plane, stacked(lines, centred=False)], gap=14)


def _plane(experiment: Experiment) -> Sketch:
    everything = np.concatenate([experiment.data.train.x, experiment.data.held_out.x])
    low, high = everything.min(axis=0), everything.max(axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1 + 0.1 * np.abs(high))
    low, high = low - margin, high + margin
    centres = low + (np.arange(GRID)[:, None] + 0.5) / GRID * (high - low)
    grid = np.stack(np.meshgrid(centres[:, 0], centres[::-1, 1]), axis=-1)  # its top row is highest
    logs = experiment.log_chances(grid.reshape(-1, 2)).reshape(GRID, GRID, -1)

    size = f'width="{SIDE}" height="{SIDE}"'
    parts = [f'<image href="{png_uri(_shades(np.exp(logs)))}" {size}/>']
    parts += [f'<path d="{_border(logs)}" style="fill:none;stroke:{_INK};stroke-width:1.4"/>']
    for (x, y), is_hollow in ((experiment.data.train, False), (experiment.data.held_out, True)):
        share = (x[:MOST_DRAWN] - low) / (high - low)
        pixels = np.column_stack([share[:, 0], 1 - share[:, 1]]) * SIDE
        parts += [_marks(pixels[y[:MOST_DRAWN] == k], k, is_hollow) for k in range(logs.shape[-1])]
    parts += [box(0, 0, SIDE, SIDE, "line")]
    parts += [label(text, at, SIDE + 15) for at, text in _ticks(low[0], high[0])]
    end = "text-anchor:end"
    parts += [label(text, -5, SIDE - at + 4, style=end) for at, text in _ticks(low[1], high[1])]
    return Sketch("".join(parts), SIDE, SIDE).padded(_LEFT, 2, 2, 18)


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Round numbers along one side, each with its distance in pixels from the low end."""
    ticks = [tick for tick in round_ticks(low, high) if low <= tick <= high]
    places = [(tick - low) / (high - low) * SIDE for tick in ticks]
    return list(zip(places, tick_texts(ticks), strict=True))


def _shades(chances: Array) -> Array:
    """The likeliest class's colour, paler where the model is less sure, and red where it is NaN."""
    palette = np.array([ImageColor.getrgb(colour) for colour in _COLOURS])
    ranked = np.sort(np.nan_to_num(chances), axis=-1)
    lead = (ranked[..., -1] - ranked[..., -2])[..., None]
    shades: Array = 255 + (0.04 + 0.3 * lead) * (palette[chances.argmax(axis=-1)] - 255)
    shades[np.isnan(chances).any(axis=-1)] = ImageColor.getrgb(theme.LIGHT["error-fill"])
    return shades.astype(np.uint8)


def _border(logs: Array) -> str:
    """The decision boundary: in each square of four samples, join the places where classes tie."""
    winner, path = logs.argmax(axis=-1), []
    corner = winner[:-1, :-1]
    mixed = (corner != winner[1:, :-1]) | (corner != winner[:-1, 1:]) | (corner != winner[1:, 1:])
    for i, j in np.argwhere(mixed & np.isfinite(logs).all()).tolist():
        ring, ties = [(i, j), (i, j + 1), (i + 1, j + 1), (i + 1, j)], []
        for a, b in zip(ring, [*ring[1:], ring[0]], strict=True):
            if winner[a] != winner[b]:
                lead_a, lead_b = (logs[at][winner[a]] - logs[at][winner[b]] for at in (a, b))
                along = lead_a / (lead_a - lead_b)
                y, x = (
                    (p + along * (q - p) + 0.5) * SIDE / GRID for p, q in zip(a, b, strict=True)
                )
                ties.append(f"{x:.1f},{y:.1f}")
        path.append("M" + " ".join(ties))
    return "".join(path)


def _marks(pixels: Array, k: int, is_hollow: bool) -> str:
    path = "".join(f"M{x:.1f},{y:.1f}{_SHAPES[k]}" for x, y in pixels.tolist())
    fill, edge, width = (_PAPER, _COLOURS[k], 1.4) if is_hollow else (_COLOURS[k], _PAPER, 0.6)
    return f'<path d="{path}" style="fill:{fill};stroke:{edge};stroke-width:{width}"/>'


def _key(classes: list[str]) -> Sketch:
    rows: list[list[Sketch]] = [[]]
    for k, name in enumerate(classes):
        words = caption(shortened(f"class {name}", SIDE - 19), "text")
        chip = f'<rect width="16" height="16" y="1" rx="3" fill="{_PAPER}"/>'
        mark = chip + _marks(np.array([[8, 9]]), k, False)
        entry = Sketch(mark + words.at(19, 0), words.width + 19, 18)
        rows += [[]] if rows[-1] and beside([*rows[-1], entry]).width > SIDE else []
        rows[-1].append(entry)
    notes = [caption("Hollow points are held out: never trained on.")]
    notes += [caption("Deeper colour: the model is surer.")]
    return stacked([*map(beside, rows), *notes], centred=False).padded(_LEFT)
