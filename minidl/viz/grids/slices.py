"""Which cells of a tensor a picture shows: a slice of its last two axes, or a part of one."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from minidl.diagnose.indexing import Index, largest_cell
from minidl.engine import Array
from minidl.ops.labelling import Axis
from minidl.viz.grids import heatmap
from minidl.viz.lettering import label_text


@dataclass
class Slices:
    values: Array
    _: KW_ONLY
    marks: Array | None = None  # the cells to outline
    focus: Index | None = None  # a cell whose slice must show
    key: str | None = None  # makes the cells clickable, with tokens that start with it
    axes: Sequence[Axis] = ()
    longest: int = 24  # label, in characters
    upright: bool = False  # a vector as a column
    # For an axis of the plane, the few places that show, and why those: "" for a page.
    kept: dict[int, tuple[list[int], str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.axes = self.axes or (Axis(),) * self.values.ndim

    @property
    def sides(self) -> tuple[int | None, int | None]:
        """The axes of the rows and of the columns. A vector has only one of them."""
        rank = self.values.ndim
        if rank < 2:
            return (None, None) if not rank else (0, None) if self.upright else (None, 0)
        return rank - 2, rank - 1

    def places(self, axis: int | None) -> Sequence[int]:
        if axis in self.kept and axis is not None:
            return self.kept[axis][0]
        return range(1 if axis is None else self.values.shape[axis])

    @property
    def plane(self) -> tuple[int, int]:
        """How many rows and columns one slice shows."""
        rows, columns = (len(self.places(axis)) for axis in self.sides)
        return rows, columns

    @functools.cached_property
    def summary(self) -> heatmap.Summary:
        return heatmap.summary(self.values)

    @functools.cached_property
    def centre(self) -> Index:
        """The cell that must show: the focus, the first that is marked, or the first NaN."""
        if self.focus is None and self.marks is not None and self.marks.any():
            return largest_cell(self.marks)
        return self.focus or self.summary.first_bad or (0,) * self.values.ndim

    def turn_to(self, places: dict[int, int]) -> None:
        """Show these places along some axes, unless that would hide all the marked cells."""
        key = tuple(places.get(axis, slice(None)) for axis in range(self.values.ndim))
        if self.marks is None or not self.marks.any():
            self.centre = tuple(places.get(axis, i) for axis, i in enumerate(self.centre))
        elif (marks := self.marks[key]).any():
            rest = iter(largest_cell(marks))
            self.centre = tuple(i if isinstance(i, int) else next(rest) for i in key)

    def token(self, index: Index) -> str:
        return f"{self.key}:{','.join(map(str, index))}"

    def matrix(self, array: Array, leading: Index) -> Array:
        matrix = array[leading]
        for axis, (places, _) in self.kept.items():
            matrix = matrix[(*[slice(None)] * (axis - len(leading)), places)]
        return np.reshape(matrix, self.plane)

    def index(self, leading: Index, row: int, column: int) -> Index:
        at = zip(self.sides, (row, column), strict=True)
        return (*leading, *(self.places(axis)[i] for axis, i in at if axis is not None))

    def name_of(self, axis: int, place: int) -> str:
        """Such as "head 2", or the place's label."""
        name, labels, _ = self.axes[axis]
        if labels:
            return label_text(labels[place], self.longest)
        return f"{label_text(name)} {place}" if name else f"axis {axis}: {place}"

    def excerpt(self) -> str:
        """Such as "likeliest 6 of 50,257"."""
        found = [(axis, *kept) for axis, kept in self.kept.items() if kept[1]]
        return ", ".join(
            f"{why} {len(at)} of {self.values.shape[k]:,}".removeprefix("some ")
            for k, at, why in found
        )
