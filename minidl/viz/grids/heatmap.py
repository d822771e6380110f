"""Fit any matrix into a few pixels, without losing the one cell that matters."""

import base64
import io
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from minidl.diagnose.indexing import largest_cell
from minidl.engine import Array


def real(values: Array) -> Array:
    """What decides a cell's colour: its value, or for a complex number its magnitude."""
    return np.abs(values) if values.dtype.kind == "c" else values


def edges(size: int, most: int) -> Array:
    """Where to cut an axis into at most so many nearly equal blocks."""
    count = min(size, most)
    return np.arange(count + 1) * size // count


@np.errstate(invalid="ignore")  # what PyTorch's `empty` leaves in memory may be a NaN that signals
def shrunk(matrix: Array, rows: int, columns: int) -> Array:
    """Each block as its value furthest from 0, so that one NaN or spike among millions shows."""
    if matrix.shape[0] <= rows and matrix.shape[1] <= columns:
        return matrix.astype(np.float64)
    if 0 < abs(matrix.strides[0]) < abs(matrix.strides[1]):  # as W.T is: read it as it is stored
        return shrunk(matrix.T, columns, rows).T
    # Along a broadcast axis every block is alike, so a few cells stand for them all.
    matrix = matrix[: None if matrix.strides[0] else rows, : None if matrix.strides[1] else columns]
    bands = [matrix[start:stop] for start, stop in pairwise(edges(len(matrix), rows))]
    starts = edges(matrix.shape[1], columns)[:-1]
    high, low = (
        extreme.reduceat(list(map(extreme.reduce, bands)), starts, axis=1).astype(np.float64)
        for extreme in (np.maximum, np.minimum)
    )
    return np.where(high >= -low, high, low)


def png_uri(colours: Array) -> str:
    """A (height, width, 3) array of uint8 as a data URI."""
    file = io.BytesIO()
    Image.fromarray(colours).save(file, "png")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


class Summary(NamedTuple):
    low: Any  # of the finite values
    high: Any
    nans: int = 0
    infinities: int = 0
    first_bad: tuple[int, ...] | None = None

    @property
    def limit(self) -> float:
        """Where the colour scale ends."""
        return max(-float(self.low), float(self.high)) or 1.0


def summary(values: Array) -> Summary:
    """The range of some values, of which there is at least one, and what is not finite."""
    distinct = values[(*(slice(None if stride else 1) for stride in values.strides), ...)]
    copies, distinct = values.size // distinct.size, np.asarray(real(distinct))
    low, high = distinct.min(), distinct.max()
    if np.isfinite([low, high]).all():
        return Summary(low, high)
    finite, nans = np.isfinite(distinct), np.isnan(distinct)
    count, nan_count = int(np.count_nonzero(finite)), int(np.count_nonzero(nans))
    low = distinct.min(where=finite, initial=np.inf) if count else 0
    high = distinct.max(where=finite, initial=-np.inf) if count else 0
    first = largest_cell(nans if nan_count else ~finite)
    infinities = distinct.size - count - nan_count
    return Summary(low, high, nan_count * copies, infinities * copies, first)
