"""A few rows or columns in place of very many: the likeliest words, and a page of the examples."""

from collections.abc import Iterable, Sequence

import numpy as np

from minidl.engine import Array
from minidl.viz.grids import heatmap
from minidl.viz.grids.grid import MOST_DIGITS, Grid

_VOCABULARY = 64  # with more labels than this, an axis is taken for a choice even without a loss
_MOST_LABELS = 40  # along a side of a picture that stands alone


def choice_axis(grid: Grid) -> int | None:
    """The side of the grid that lists classes or words. An attention map has none."""
    sides = [axis for axis in grid.sides if axis is not None]
    found = [
        axis
        for axis in sides
        if (grid.axes[axis].kind == "class")
        or (grid.axes[axis].kind != "time" and len(grid.axes[axis].labels or ()) > _VOCABULARY)
    ]
    return found[0] if len(found) == 1 and grid.values.size else None


def page(size: int, count: int, place: int) -> tuple[list[int], str]:
    """The run of neighbours that holds this place. The last run is as long as the others."""
    first = min(place - place % count, size - count)
    return list(range(first, first + count)), ""


def ranked(grid: Grid, axis: int, count: int, by_size: bool) -> list[int]:
    """The best places along the axis, in the rows that show. Each row's best comes first."""
    scores = heatmap.real(grid.matrix(grid.values, grid.centre[:-2]))
    scores = scores.T if axis == grid.sides[0] else scores
    scores = scores[:: max(len(scores) // 16, 1)].astype(float)
    scores = np.abs(scores) if by_size else scores
    with np.errstate(all="ignore"):
        behind: Array = (scores.max(axis=1, keepdims=True) - scores).min(axis=0)
    behind[np.isnan(behind)] = np.inf
    return [int(i) for i in np.argsort(behind, kind="stable")[:count]]


def likeliest(grid: Grid) -> Grid:
    """A grid by itself, with only the best of its classes or words if it has too many."""
    axis = choice_axis(grid)
    if axis is None or grid.values.shape[axis] <= _MOST_LABELS:
        return grid
    is_scores = axis == grid.sides[1] and grid.role != "parameter"
    best = ranked(grid, axis, MOST_DIGITS, by_size=not is_scores)
    bad = grid.summary.first_bad
    places = chosen(best, (), bad[axis] if bad and grid.summary.nans else None)
    return grid.but(kept={axis: (places, "likeliest" if is_scores else "largest")})


def chosen(best: Sequence[int], wanted: Iterable[int], focus: int | None) -> list[int]:
    """As many places as `best`. Up to half go to those `wanted`, and the last to the focus."""
    count = len(best)
    extra = [i for i in dict.fromkeys(wanted) if i not in best[: count // 2]][: count // 2]
    places = [*[i for i in best if i not in extra][: count - len(extra)], *extra]
    return places if focus is None or focus in places else [*places[:-1], focus]
