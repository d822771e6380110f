"""How each figure of a step is drawn, so that they all fit on one row beside the explanation.

The choice depends on the step alone, so nothing moves when a cell is clicked.
"""

import re
from typing import NamedTuple

from minidl.engine import array_of
from minidl.viz.grids import excerpts, photos
from minidl.viz.grids.digits import Style
from minidl.viz.grids.grid import Grid
from minidl.viz.lettering import text_width
from minidl.viz.panel.scene import Figure, Scene

_WIDTH, _WHOLE_WIDTH = 585, 840  # pixels for all the figures, beside the explanation and over it
_HEIGHT = 134  # for the cells of one figure, and what is written over them
_ROWS = 5  # of examples, over a choice of classes


class Squeeze(NamedTuple):
    style: Style
    classes: int  # how many of them show
    longest: int  # label, in characters
    heat: int  # the most pixels across a heat map
    tiles: int  # the same for the tiles of heads or channels
    is_tight: bool = False  # vectors stand upright, and colour scales are short
    alone: tuple[str, ...] = ()  # the roles of the operands whose tiles are all that shows


_DATA, _ALL = ("input", "forward", "backward"), ("input", "forward", "backward", "parameter")
_SQUEEZES = [
    Squeeze("digits", 10, 14, 300, 200),
    Squeeze("short", 10, 14, 200, 200),
    Squeeze("short", 10, 12, 140, 140, True),
    Squeeze("short", 6, 12, 112, 112, True, _DATA),
    Squeeze("short", 5, 11, 84, 112, True, _DATA),
    Squeeze("short", 4, 10, 84, 112, True, _ALL),
    Squeeze("short", 4, 8, 64, 84, True, _ALL),
    Squeeze("short", 3, 7, 48, 56, True, _ALL),
]


def lay_out(scene: Scene) -> None:
    """Squeeze the figures until they fit. If they never do, the explanation goes below them."""
    plain = {figure: _plain(scene, figure) for figure in scene.figures}
    tried = []
    for squeeze in _SQUEEZES:
        tried.append(_attempt(scene, plain, squeeze))
        if tried[-1][0] <= _WIDTH:
            break
    else:
        tried.append(next((attempt for attempt in tried if attempt[0] <= _WHOLE_WIDTH), tried[-1]))
    for figure, grid in tried[-1][1].items():
        figure.grid = grid


def _attempt(
    scene: Scene, plain: dict[Figure, Grid], squeeze: Squeeze
) -> tuple[float, dict[Figure, Grid]]:
    """The grids and their width. Under a hard squeeze, the widest digits become heat maps."""
    grids = {f: _squeezed(scene, f, grid, squeeze) for f, grid in plain.items()}
    widths = {figure: _width(figure, grid) for figure, grid in grids.items()}
    for figure in sorted(grids, key=lambda f: (f is scene.result, -widths[f])):
        grid, is_over = grids[figure], sum(widths.values()) > _WIDTH
        is_wide = (
            grid.shows_digits and grid.plane[1] > 5 and excerpts.choice_axis(grid) != grid.sides[1]
        )
        if is_over and is_wide and squeeze.heat <= (84 if figure is scene.result else 112):
            grids[figure] = grid.but(style="heat", photo=_is_photo(figure, grid))
            widths[figure] = _width(figure, grids[figure])
    return sum(widths.values()), grids


def _plain(scene: Scene, figure: Figure) -> Grid:
    axes, values = figure.labelling or ((), None)
    grid = Grid(
        array_of(figure.tensor),
        figure.role,
        bands=figure.bands,
        faded=figure.faded,
        key=str(scene.figures.index(figure)),
        saturates=True,
        frozen=figure.is_frozen,
        axes=axes,
    )
    if grid.values.ndim == 1 or not any(axis.labels for axis in axes):  # or they say it already
        grid.words = values
    grid.photo = _is_photo(figure, grid) and not grid.shows_digits
    grid.tiled = _tiled_axis(grid)
    # An operand that is laid out like the result follows the result's choice.
    follows = figure is not scene.result and _stack(figure) == _stack(scene.result)
    if follows and not (scene.formula and scene.step.node.op.channels_first):
        grid.tiled = None
    grid.follows = [] if figure is scene.result else list(_shared_axes(figure, scene.result))
    return grid


def _shared_axes(figure: Figure, other: Figure) -> dict[int, int]:
    """The axes of one figure that the other has too, by name and size, and where it has them."""
    mine, theirs = (
        {(a.name, f.tensor.shape[k]): k for k, a in enumerate(f.labelling.axes) if a.name}
        if f.labelling
        else {}
        for f in (figure, other)
    )
    return {k: theirs[axis] for axis, k in mine.items() if axis in theirs}


def _is_photo(figure: Figure, grid: Grid) -> bool:
    is_real = grid.values.dtype.kind in "fu"
    return figure.is_data and is_real and bool(photos.channels_of(grid.axes, grid.values.shape))


def _stack(figure: Figure) -> tuple[int, ...]:
    return figure.tensor.shape[:-2]


def _tiled_axis(grid: Grid) -> int | None:
    """The filters if there are any, or else the channels or the heads."""
    leading = grid.axes[: -3 if grid.is_colour else -2]
    many = {axis.kind: k for k, axis in enumerate(leading) if grid.values.shape[k] > 1}
    return next((many[kind] for kind in ("filter", "channel", "head") if kind in many), None)


def _squeezed(scene: Scene, figure: Figure, plain: Grid, squeeze: Squeeze) -> Grid:
    shape = plain.values.shape
    is_vector = len(shape) == 1 and shape[0] > 2 and not plain.bands
    grid = plain.but(
        style=squeeze.style,
        longest=squeeze.longest,
        tile_room=max(squeeze.tiles, 112 if figure is scene.result else 0),
        is_tight=squeeze.is_tight,
        upright=is_vector and (squeeze.is_tight or bool(plain.words)),
        is_bare=is_vector and squeeze.heat <= 84 and figure is not scene.result and not plain.words,
    )
    if figure is not scene.result and figure.role in squeeze.alone:
        grid.tiles = "alone"
    axis, rows = excerpts.choice_axis(grid), grid.sides[0]
    if axis is not None:
        count = 7 if axis == rows else squeeze.classes
        if shape[axis] > count + (axis == rows):
            grid.kept[axis] = list(range(min(count, 8))), "likeliest"
    is_list = (axis is not None and axis != rows) or (grid.words and grid.upright)
    is_paged = bool(is_list) and rows is not None and shape[rows] > _ROWS + 1
    if is_paged and rows is not None:
        grid.kept[rows] = excerpts.page(shape[rows], _ROWS, 0)
    # Whatever stands over the cells takes its height from them.
    has_arrows = any(
        n > 1 and k not in (grid.tiled, *grid.follows) for k, n in enumerate(shape[:-2])
    )
    has_arrows |= is_paged and rows not in grid.follows
    has_title = len(shape) > 0 and grid.axes[-1].name and not photos.has_pixels(grid.axes)
    grid.room = squeeze.heat, _HEIGHT - 22 * has_arrows - 15 * bool(has_title)
    return grid


def _width(figure: Figure, grid: Grid) -> float:
    words = caption_of(figure, grid)
    sign = text_width(figure.sign, 17) + 6 if figure.sign else 0
    return max(grid.slice_width(), grid.legend().width, caption_width(words)) + sign + 6


def caption_of(figure: Figure, grid: Grid) -> str:
    """With the shape, unless the cells can be counted or the axes have names."""
    excerpt = "" if grid.is_bare else grid.excerpt()
    words = ", ".join(filter(None, [figure.caption, "frozen" * figure.is_frozen, excerpt]))
    is_counted = grid.shows_digits and grid.values.size and grid.values.ndim <= 2
    if is_counted or any(axis.name for axis in grid.axes):
        return words
    return f"{words} " + str(grid.values.shape).replace(" ", "\N{NO-BREAK SPACE}")


def caption_width(words: str) -> float:
    """The least that a caption needs, to take two lines or so. It may break after a dot."""
    longest_word = max(map(text_width, re.split(r"(?<=\.)| ", words)))
    return min(max(longest_word + 2, 0.5 * text_width(words) + 14), 140)


def bring_into_line(scene: Scene, grids: dict[Figure, Grid]) -> None:
    """Show the same example, head and classes in every figure: those of the picked cell."""
    leader = next((f for f, grid in grids.items() if grid.focus is not None), None)
    marked = (f for f in [scene.result, *grids] if grids[f].marks is not None)
    leader = leader or next(marked, scene.result)
    for figure, grid in grids.items():
        if figure is not leader and grid.values.size and grids[leader].values.size:
            places = {k: grids[leader].centre[j] for k, j in _shared_axes(figure, leader).items()}
            grid.turn_to(places)
    for figure, grid in grids.items():
        for axis, (kept, why) in grid.kept.items():
            if not why:
                size = grid.values.shape[axis]
                grid.kept[axis] = excerpts.page(size, len(kept), grid.centre[axis])
        # It has no arrows of its own only while the result's arrows tell the truth about it.
        shared, result = _shared_axes(figure, scene.result), grids[scene.result]
        if grid.values.size and result.values.size:
            grid.follows = [k for k in grid.follows if grid.centre[k] == result.centre[shared[k]]]
    _choose_classes(list(grids.values()))


def _choose_classes(grids: list[Grid]) -> None:
    long = [(grid, k) for grid in grids for k, (_, why) in grid.kept.items() if why]
    for size in {grid.values.shape[k] for grid, k in long}:
        alike = [(grid, k) for grid, k in long if grid.values.shape[k] == size]
        # Scores say best which classes matter, then their gradient, and last a table's weights.
        guide, along = min(alike, key=lambda p: (p[1] == 0, p[0].role == "backward"))
        is_scores = guide.role in ("input", "forward") and along == guide.values.ndim - 1
        whole = guide.but(
            kept={k: kept for k, kept in guide.kept.items() if k != along}, focus=guide.centre
        )
        best = excerpts.ranked(whole, along, 8, by_size=not is_scores)
        wanted = [  # the right answers, or the tokens that are looked up
            place
            for grid in grids
            if grid.values.dtype.kind in "iu" and grid.values.size
            for place in grid.matrix(grid.values, grid.centre[:-2]).ravel()[:8].tolist()
            if 0 <= place < size
        ]
        if guide.role == "parameter":
            best = list(dict.fromkeys([*wanted, *best]))
        pointed = [grid.centre[k] for grid, k in alike if grid.focus or _marks_one(grid, k)]
        for grid, axis in alike:
            places = excerpts.chosen(
                best[: len(grid.kept[axis][0])], wanted, next(iter(pointed), None)
            )
            is_top = is_scores and set(places) == set(best[: len(places)])
            grid.kept[axis] = places, "likeliest" if is_top else "some"


def _marks_one(grid: Grid, axis: int) -> bool:
    others = tuple(k for k in range(grid.values.ndim) if k != axis)
    return grid.marks is not None and grid.marks.any(axis=others).sum() == 1
